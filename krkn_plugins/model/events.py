"""What can happen in a run. Logs, reports and the exit status are all made from these."""

from dataclasses import dataclass
from enum import StrEnum

from krkn_plugins.model.objects import Target
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Verdict


@dataclass(frozen=True, slots=True)
class Subject:
    """The document that an event is about and, in a workflow, the step that runs it."""

    kind: str
    name: str
    namespace: str
    workflow: "Subject | None" = None
    step: str = ""


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True)
class Note:
    text: str
    level: Level = Level.INFO


@dataclass(frozen=True)
class ScenarioStarted:
    schedule: str
    dry_run: bool


@dataclass(frozen=True)
class FaultInjected:
    target: Target
    action: str
    dry_run: bool = False


@dataclass(frozen=True)
class FaultLifted:
    target: Target
    action: str


@dataclass(frozen=True)
class TargetRecovered:
    target: Target
    seconds: float
    scheduled_after_seconds: float = 0
    replacement: str = ""


@dataclass(frozen=True)
class TargetNotRecovered:
    target: Target
    reason: str


@dataclass(frozen=True)
class TickEnded:
    number: int
    verdict: Verdict
    message: str


@dataclass(frozen=True)
class ScenarioEnded:
    verdict: Verdict
    message: str


@dataclass(frozen=True)
class WorkflowStarted:
    steps: tuple[str, ...]
    dry_run: bool
    generation: int


@dataclass(frozen=True)
class StepChanged:
    step: str
    status: Status


@dataclass(frozen=True)
class WorkflowChanged:
    status: Status
    verdict: Verdict | None = None
    """For a workflow whose phase says too little."""


ScenarioFact = (
    Note
    | ScenarioStarted
    | FaultInjected
    | FaultLifted
    | TargetRecovered
    | TargetNotRecovered
    | TickEnded
    | ScenarioEnded
)
Fact = ScenarioFact | WorkflowStarted | StepChanged | WorkflowChanged


@dataclass(frozen=True)
class Event:
    at: float
    subject: Subject
    fact: Fact
    replayed: bool = False
    """It happened in an earlier process of the run, whose log has it."""
