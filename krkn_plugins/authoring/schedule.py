"""When a scenario ticks."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins.model.cron import ScheduleCron
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.spec import AsInput, Choice, Spec, refuse
from krkn_plugins.model.values import Duration, PositiveDuration


class When(Choice):
    ONCE = "once"
    PERIODIC = "periodic"


class Schedule(Spec):
    when: When | None = Field(None, description="Tick once, or repeat by interval or cron.")
    interval: PositiveDuration | None = Field(None, description="Start a period this often, such as 5m.")
    cron: ScheduleCron | None = Field(None, description="Tick at these local times, in cron's fields, or `@every 90s`.")
    wait: Duration = Field(Duration(0), description="Inject this long after a period starts.")
    catch_up: Annotated[bool, AsInput(hidden=True)] = False
    catch_up_within: Annotated[PositiveDuration | None, AsInput(hidden=True)] = None

    @model_validator(mode="after")
    def _has_one_schedule(self) -> Self:
        if self.interval and self.cron:
            refuse("cron", "cannot stand beside interval; keep one")
        if self.when is When.ONCE and self.repeats:
            refuse("interval" if self.interval else "cron", "cannot stand beside `when: once`; keep one")
        if self.when is not When.ONCE and not self.repeats:
            refuse("when", "a schedule is required: give `when: once`, an interval or a cron")
        if self.interval and self.wait >= self.interval:
            refuse("wait", f"{self.wait} should be less than the interval of {self.interval}")
        if self.cron and self.start_delay:
            refuse("wait", "cannot stand beside cron; put the time in the cron schedule")
        if self.catch_up and self.interval:
            refuse("catchUp", "belongs beside cron, and not beside interval")
        if self.catch_up_within and not self.catch_up:
            refuse("catchUpWithin", "give `catchUp: true` too")
        return self

    @property
    def repeats(self) -> bool:
        return bool(self.interval or self.cron)

    @property
    def start_delay(self) -> float:
        """From the start of a period to its fault."""
        return self.wait

    @property
    def schedule_text(self) -> str:
        if self.interval:
            return f"every {self.interval}"
        return f"at cron {self.cron}" if self.cron else "once"

    def is_endless(self, options: RunOptions) -> bool:
        return self.repeats and not options.is_bounded

    def once(self) -> Self:
        return self.model_copy(update={"when": When.ONCE, "interval": None, "cron": None})

    def next_period(self, origin: float, previous: float | None, now: float) -> float | None:
        """When the next period starts. One whose start passed during the last tick is dropped, or caught up."""
        if self.cron and previous is None:
            return self.cron.next_after(now)
        if previous is None:
            return origin
        if self.cron and self.catch_up:
            earliest = max(previous, now - self.catch_up_within) if self.catch_up_within else previous
            return max(now, self.cron.next_after(earliest))
        if self.cron and not self.cron.every:
            return self.cron.next_after(max(now, previous))
        if not (length := self.cron.every if self.cron else self.interval):
            return None
        following = round((previous - origin) / length) + 1
        return origin + max(following, math.ceil((now - origin) / length)) * length
