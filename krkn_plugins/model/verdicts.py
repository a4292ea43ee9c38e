"""How ticks, scenarios, workflows and runs end."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class Verdict(StrEnum):
    """In order from best to worst. A failure outranks the aborts that it causes."""

    PASSED = "passed"
    SKIPPED = "skipped"
    ABORTED = "aborted"
    FAILED = "failed"
    DIRTY = "dirty"

    @property
    def acceptable(self) -> bool:
        return self in (Verdict.PASSED, Verdict.SKIPPED)


class Result(NamedTuple):
    verdict: Verdict
    message: str


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(Verdict).index)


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
