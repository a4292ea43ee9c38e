"""Cron schedules."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Self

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


@dataclass(frozen=True)
class Cron(TextValue):
    expression: str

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
        """In local time. An hour that the clocks repeat is not run twice."""
        matches = CronSim(self.expression, datetime.fromtimestamp(moment))
        return next(due for match in matches if (due := match.replace(fold=0).timestamp()) > moment)

    def matches_of_all_fields(self, after: datetime) -> Iterator[datetime]:
        """As ChaosPlane reads a window. In cron proper, either the day or the weekday is enough."""
        matches = CronSim(self.expression, after)
        matches.day_and = True
        return matches

    def __str__(self) -> str:
        return self.expression


class ScheduleCron(Cron):
    """It may also have seconds first, or be `@every 90s`, whose first tick comes after one period."""

    fields = (5, 6)

    @classmethod
    def from_data(cls, given: object) -> Self:
        return super().from_data(str(given) if isinstance(given, Cron) else given)

    @classmethod
    def parse(cls, text: str) -> Self:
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
