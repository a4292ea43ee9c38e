"""How ticks, scenarios, workflows and runs end."""

from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from krkn_plugins.model.errors import Cancelled, explain


class Verdict(StrEnum):
    """In order from best to worst. A failure outranks the aborts that it causes."""

    PASSED = "passed"
    SKIPPED = "skipped"
    INCONCLUSIVE = "inconclusive"
    ABORTED = "aborted"
    FAILED = "failed"
    DIRTY = "dirty"

    @property
    def acceptable(self) -> bool:
        """Whether a workflow goes on after a step that ends so."""
        return self in (Verdict.PASSED, Verdict.SKIPPED, Verdict.INCONCLUSIVE)


class Result(NamedTuple):
    verdict: Verdict
    message: str

    @staticmethod
    def of_error(error: Exception) -> "Result":
        if isinstance(error, Cancelled):
            return Result(Verdict.ABORTED, f"ended early by {error}")
        return Result(Verdict.FAILED, explain(error))


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(Verdict).index)


class Outcome(Enum):
    """Of a tick, in order of precedence: the first that any tick had decides the scenario."""

    DIRTY = auto()
    FAILED = auto()
    BREACHED = auto()
    INCONCLUSIVE = auto()
    PASSED = auto()
    CUT_SHORT = auto()
    DRY_RUN = auto()
    HELD_BACK = auto()
    NO_TARGET = auto()
    NOT_STARTED = auto()

    @property
    def verdict(self) -> Verdict:
        match self:
            case Outcome.DIRTY | Outcome.INCONCLUSIVE | Outcome.PASSED:
                return Verdict[self.name]
            case Outcome.FAILED | Outcome.NO_TARGET:
                return Verdict.FAILED
            case Outcome.CUT_SHORT | Outcome.BREACHED:
                return Verdict.ABORTED
            case _:
                return Verdict.SKIPPED


class TickResult(NamedTuple):
    outcome: Outcome
    message: str


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    PAUSED = "Paused"
    COMPLETED = "Completed"
    FAILED = "Failed"
    ABORTED = "Aborted"
    SKIPPED = "Skipped"

    @staticmethod
    def of(verdict: Verdict) -> "Phase":
        if verdict.acceptable:
            return Phase.COMPLETED
        return Phase.ABORTED if verdict is Verdict.ABORTED else Phase.FAILED

    @property
    def ended(self) -> bool:
        return self not in (Phase.PENDING, Phase.RUNNING, Phase.PAUSED)
