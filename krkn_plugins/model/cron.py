"""Cron schedules."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import ClassVar, Self
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from krkn_plugins.model.values import Duration, TextValue

_CRON_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; write one such as UTC or Europe/Paris") from None
    return name


@dataclass(frozen=True)
class Cron(TextValue):
    expression: str
    zone: str = ""
    """Empty for local time."""

    fields: ClassVar[tuple[int, ...]] = (5,)

    @classmethod
    def parse(cls, text: str) -> Self:
        expression = _CRON_MACROS.get(text.lower(), " ".join(text.split()))
        rule = "write five fields, such as '*/10 9-17 * * 1-5'"
        if expression.count(" ") + 1 not in cls.fields:
            raise ValueError(f"{text!r} is not a cron schedule; {rule}")
        try:
            next(CronSim(expression, datetime(2000, 1, 1)))
        except CronSimError as error:
            raise ValueError(f"{text!r} is not a cron schedule ({str(error).lower()}); {rule}") from None
        except StopIteration:
            raise ValueError(f"{text!r} never comes") from None
        return cls(expression)

    def next_after(self, moment: float) -> float:
        """An hour that the clocks repeat is not run twice."""
        zone = ZoneInfo(self.zone) if self.zone else None
        matches = CronSim(self.expression, datetime.fromtimestamp(moment, zone).replace(tzinfo=None))
        return next(due for match in matches if (due := match.replace(tzinfo=zone, fold=0).timestamp()) > moment)

    def matches_of_all_fields(self, after: datetime) -> Iterator[datetime]:
        """As ChaosPlane reads a window. In cron proper, either the day or the weekday is enough."""
        matches = CronSim(self.expression, after)
        matches.day_and = True
        return matches

    def __str__(self) -> str:
        return f"CRON_TZ={self.zone} {self.expression}" if self.zone else self.expression


class ScheduleCron(Cron):
    """It may start with `CRON_TZ=UTC`, have seconds first, or be `@every 90s`, which first ticks after one period."""

    fields = (5, 6)

    @classmethod
    def from_data(cls, given: object) -> Self:
        return super().from_data(str(given) if isinstance(given, Cron) else given)

    @classmethod
    def parse(cls, text: str) -> Self:
        if zoned := re.fullmatch(r"(?:CRON_)?TZ=(\S+) ([^=]*)", text):
            return replace(cls.parse(zoned[2].strip()), zone=known_zone(zoned[1]))
        if not text.startswith("@every"):
            return super().parse(text.replace("?", "*"))
        if not (period := Duration.parse(text.removeprefix("@every").strip())):
            raise ValueError("@every needs a period above 0")
        return cls(f"@every {period}")

    @property
    def every(self) -> Duration | None:
        period = self.expression.partition("@every ")[2]
        return Duration.parse(period) if period else None

    def next_after(self, moment: float) -> float:
        return moment + self.every if self.every else super().next_after(moment)
