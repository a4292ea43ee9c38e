"""What a tick saw. Nothing here is a verdict: `judge` makes those."""

from dataclasses import dataclass, field
from enum import Enum, auto

from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Target
from krkn_plugins.model.verdicts import TickResult


class FaultState(Enum):
    PLANNED = auto()
    RECORDED = auto()
    PREPARED = auto()
    UNKNOWN = auto()
    """What starts it was sent, and it is not known yet whether it has started."""
    ACTIVE = auto()
    UNDONE = auto()
    STUCK = auto()
    """Its record stays, for `recover`."""


class EarlyEnd(Enum):
    UNDONE_BY_OTHERS = auto()
    TARGET_GONE = auto()


@dataclass(eq=False)
class FaultMeasurement:
    target: Target
    action: str
    lifetime: Lifetime
    state: FaultState = FaultState.PLANNED
    started_at: float | None = None
    ended_at: float | None = None
    early_end: EarlyEnd | None = None
    flaw: str = ""
    """Why it cannot be said to have held."""
    leftover: str = ""
    """What could not be undone."""
    recovered_after: float | None = None
    not_recovered: str = ""
    """What its target still lacked when the wait for it ended."""
    recovery_unseen: str = ""
    """Why the state of its target says nothing about its recovery."""

    @property
    def held_for(self) -> float | None:
        return None if self.started_at is None or self.ended_at is None else self.ended_at - self.started_at

    def __str__(self) -> str:
        return f"{self.action} of {self.target}"


@dataclass
class WaveMeasurement:
    """Faults that are meant to be in place together. A tick has one wave, unless it goes node by node."""

    faults: list[FaultMeasurement]
    hold: float = 0
    max_duration: float | None = None
    """The lowest of the enforced policies."""
    recovery_timeout: float = 0


@dataclass
class Measurements:
    waves: list[WaveMeasurement] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)
    """Why a match was left alone."""
    no_target: str = ""
    observation: str = ""
    """What a kind that only reads has seen, or what a dry run would do."""
    dry_run: bool = False
    stopped_by: str | None = None
    failed_checks: list[str] = field(default_factory=list)
    breaches: list[str] = field(default_factory=list)
    """The abort conditions that fired."""
    overruled: TickResult | None = None
    """What a middleware returned in place of the result that it was given."""

    @property
    def faults(self) -> list[FaultMeasurement]:
        return [fault for wave in self.waves for fault in wave.faults]
