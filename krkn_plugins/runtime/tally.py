"""From the outcomes of ticks to a scenario's verdict."""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import counted


class Outcome(Enum):
    """In order of precedence: the first that any tick had decides the scenario."""

    DIRTY = auto()
    FAILED = auto()
    BREACHED = auto()
    PASSED = auto()
    CUT_SHORT = auto()
    DRY_RUN = auto()
    HELD_BACK = auto()
    NO_TARGET = auto()
    NOT_STARTED = auto()

    @property
    def verdict(self) -> Verdict:
        match self:
            case Outcome.DIRTY:
                return Verdict.DIRTY
            case Outcome.PASSED:
                return Verdict.PASSED
            case Outcome.FAILED | Outcome.NO_TARGET:
                return Verdict.FAILED
            case Outcome.CUT_SHORT | Outcome.BREACHED:
                return Verdict.ABORTED
            case _:
                return Verdict.SKIPPED


class TickResult(NamedTuple):
    outcome: Outcome
    message: str


class Tally:
    def __init__(self) -> None:
        self._counts: Counter[Outcome] = Counter()
        self._first_message: dict[Outcome, str] = {}

    def add(self, tick: TickResult) -> None:
        self._counts[tick.outcome] += 1
        self._first_message.setdefault(tick.outcome, tick.message)

    def result(self, aborted_by: str | None) -> Result:
        if aborted_by and not (self._counts[Outcome.FAILED] or self._counts[Outcome.DIRTY]):
            return Result(Verdict.ABORTED, f"ended early by {aborted_by}")
        ticks = self._counts.total() - self._counts[Outcome.NOT_STARTED]
        if not ticks:
            return Result(Verdict.SKIPPED, "it ended before its first tick")
        deciding = next(outcome for outcome in Outcome if self._counts[outcome])
        message = self._first_message[deciding]
        if ticks > 1:
            message = f"{self._counts[deciding]} of {counted(ticks, 'tick')}: {message}"
        if self._counts[Outcome.CUT_SHORT]:
            message += "; the last tick ended before its recovery was seen"
        return Result(deciding.verdict, message)
