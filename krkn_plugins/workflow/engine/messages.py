"""What the engine is told, and what it asks for."""

from dataclasses import dataclass
from enum import IntEnum, auto

from krkn_plugins.model.events import StepChanged, WorkflowChanged
from krkn_plugins.model.verdicts import Result


class Purpose(IntEnum):
    WAIT_IS_OVER = auto()
    NEXT_ATTEMPT = auto()
    STEP_TIMEOUT = auto()
    WORKFLOW_TIMEOUT = auto()


@dataclass(frozen=True, order=True)
class Timer:
    """A command to be woken at that time, and the input when it has come. A stale one is ignored."""

    at: float
    purpose: Purpose
    step: str = ""
    attempt: int = 0


@dataclass(frozen=True)
class Began:
    """The first input, also of a restored state."""

    at: float


@dataclass(frozen=True)
class StepEnded:
    at: float
    step: str
    result: Result


@dataclass(frozen=True)
class StepReturned:
    """It was cancelled before it did anything, and may start afresh."""

    at: float
    step: str


@dataclass(frozen=True)
class Approved:
    at: float
    gate: str
    message: str = "approved"


@dataclass(frozen=True)
class AbortRequested:
    at: float
    reason: str


@dataclass(frozen=True)
class Failed:
    """Something other than a step has."""

    at: float
    message: str


@dataclass(frozen=True)
class Halted:
    """Start nothing more: another process will go on from here."""

    at: float


@dataclass(frozen=True)
class Closed:
    at: float
    problem: Result | None = None


@dataclass(frozen=True)
class StartStep:
    step: str
    attempt: int
    adopt: bool = False
    """An earlier process started this attempt."""


@dataclass(frozen=True)
class CancelStep:
    step: str
    reason: str


@dataclass(frozen=True)
class Close:
    """Lift what the steps hold, and revert their restarts or let them stand. Answered by `Closed`."""

    revert: bool


Input = Began | StepEnded | StepReturned | Approved | AbortRequested | Failed | Halted | Closed | Timer
Command = StartStep | CancelStep | Close | Timer | StepChanged | WorkflowChanged
