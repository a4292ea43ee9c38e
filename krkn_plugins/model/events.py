"""What can happen in a run. Logs, reports and the exit status are all made from these."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from krkn_plugins.model.latency import Ending, StepTraffic, Traffic
from krkn_plugins.model.objects import Target
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.model.words import counted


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
    endless: bool = False
    interval: float | None = None
    cron: str = ""


@dataclass(frozen=True)
class MeasuredEffect:
    """What a fault really did, such as 812 packets dropped."""

    count: float
    unit: str
    detail: str = ""
    suffered: str = ""
    """What the app went through under a fault that counted nothing."""
    oom_kills: int = 0
    """In the container that it was charged to."""
    missed: str = ""
    """A sign that the app does work of that sort which the fault did not meet, or that a stress was starved."""
    earlier_oom_kills: int = 0
    """In that container, before the fault was in place. Its injector's start may have caused them."""

    @property
    def observed(self) -> bool:
        return self.count > 0 or bool(self.suffered)

    def __str__(self) -> str:
        return ", ".join(filter(None, (f"{self.count:,.10g} {self.unit}", self.detail, self.suffered, self.missed)))


@dataclass(frozen=True)
class FaultInjected:
    target: Target
    action: str
    dry_run: bool = False
    detail: str = ""
    """What it is made with, or where it is."""
    effect: MeasuredEffect | None = None
    """Of one that is not held."""


@dataclass(frozen=True)
class ImageUsed:
    """By a step's container, or as an injector."""

    image: str


@dataclass(frozen=True)
class FaultLifted:
    target: Target
    action: str
    effect: MeasuredEffect | None = None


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
class ReadyChanged:
    workload: str
    ready: int


ABORT_CHECK = "abortCondition"
"""The type of check whose failure ends the whole run."""
BEFORE_FAULT_CHECK = "beforeFault"
"""The name of the check by which a load keeps a fault from being injected."""


@dataclass(frozen=True)
class CheckMade:
    name: str
    type: str
    passed: bool
    message: str


@dataclass(frozen=True)
class RoundChecked:
    """All the `testing` checks of one tick."""

    passed: bool


class Stage(StrEnum):
    """`during` is from the first fault until the tick has ended, recovery included."""

    BEFORE = "before"
    DURING = "during"
    AFTER = "after"


class Durability(StrEnum):
    CHECKED = "checked"
    NOT_CHECKED = "not checked"


NOT_CHECKED = "durability was not checked, since the load has no `writes`"


@dataclass(frozen=True)
class LoadStarted:
    method: str
    url: str
    rate: float
    noun: str = "requests"
    """What it counts, which may also be `journeys`, `writes` to a store, or `runs` of a command."""
    durability: Durability | None = None
    """Of a load that writes."""

    @property
    def subject(self) -> str:
        if self.noun == "writes":
            return f"the load on {self.url}"
        if self.noun == "requests":
            return f"{self.method} {self.url}"
        return f"the journey at {self.url}" if self.noun == "journeys" else f"the command {self.url}"


@dataclass(frozen=True)
class StepSliced:
    endings: dict[Ending, int]
    latencies: dict[int, int]
    first_error: str = ""

    @property
    def traffic(self) -> StepTraffic:
        return StepTraffic(Counter(self.endings), Counter(self.latencies), self.first_error)


@dataclass(frozen=True)
class LoadSliced:
    """The requests that were due in the `seconds` from the event's time."""

    stage: Stage
    seconds: float
    statuses: dict[str, int]
    latencies: dict[int, int]
    endings: dict[Ending, int] | None = None
    steps: dict[str, StepSliced] | None = None
    slowest_request: float = 0
    """In seconds, of the journeys' single requests."""
    timed_out: int = 0

    @property
    def traffic(self) -> Traffic:
        endings = Counter(self.endings)
        if self.endings is None:  # Stored event lines may have only the statuses of HTTP.
            for status, count in self.statuses.items():
                endings[_ENDINGS_OF_HTTP.get(status, Ending.OK)] += count
        return Traffic(endings, Counter(self.latencies))


_ENDINGS_OF_HTTP = {"4xx": Ending.FAILED, "canceled": Ending.CUT_OFF} | dict.fromkeys(
    ("5xx", "timeout", "error"), Ending.UNKNOWN
)


@dataclass(frozen=True)
class Outage:
    """From the event's time, no request was answered with success."""

    seconds: float
    is_over: bool = True
    """False if the load ended first."""


@dataclass(frozen=True)
class LoadEnded:
    requests: int
    errors: int
    p99: float | None
    kept_rate: bool
    complete: bool = True
    """False if a part of its history is missing."""
    suffered: str = ""
    """For the effects of the tick's faults, if only the load has shown that they were felt."""
    noun: str = "requests"
    shows_no_fault: bool = False
    """None of it failed or was clearly late, so it may not have needed the targets at all."""


@dataclass(frozen=True)
class CommandRan:
    """In one tick. The status and the output are of its first run that failed, or else of its last."""

    name: str
    runs: int
    failures: int
    exit_status: int | None
    """None if it timed out."""
    output: str


@dataclass(frozen=True)
class Loss:
    """Writes that were acknowledged in the `seconds` from `at`, and are gone."""

    at: float
    seconds: float
    count: int


@dataclass(frozen=True)
class WritesFound:
    lost: int
    duplicated: int
    unexpected: int
    refused_but_present: int
    seconds_lost: float
    lost_ids: tuple[str, ...]
    duplicated_ids: tuple[str, ...]
    losses: tuple[Loss, ...]
    """These three have only the first few."""
    sees_duplicates: bool = True


@dataclass(frozen=True)
class WritesChecked:
    """In one tick."""

    acknowledged: int
    unknown: int
    refused: int
    found: WritesFound | None = None
    """None if they could not be read back."""
    doubt: str = ""
    """Why it proves nothing that none was found to be lost."""


@dataclass(frozen=True)
class PrimaryChanged:
    former: str
    successor: str | None = None
    """None if no other pod took over."""
    seconds: float | None = None
    """From the start of the fault."""


@dataclass(frozen=True)
class Eviction:
    """Its times are from the start of the fault."""

    namespace: str
    pod: str
    seconds: float
    replacement: str | None = None
    back_after_seconds: float | None = None


@dataclass(frozen=True)
class NodeObserved:
    """What a node went through, in seconds from the start of its fault."""

    target: Target
    not_ready_after_seconds: float | None
    pressures: tuple[str, ...]
    evictions: tuple[Eviction, ...]

    def __str__(self) -> str:
        parts = ["stayed Ready"]
        if self.not_ready_after_seconds is not None:
            parts = [f"turned NotReady after {self.not_ready_after_seconds:.0f}s"]
        parts += (f"had {each}" for each in self.pressures)
        if not self.evictions:
            return f"{self.target} {', '.join(parts)}, and lost no pod"
        back = sum(each.back_after_seconds is not None for each in self.evictions)
        return f"{self.target} {', '.join(parts)}, and lost {counted(len(self.evictions), 'pod')}, with {back} replaced"


@dataclass(frozen=True)
class TickEnded:
    number: int
    verdict: Verdict
    message: str
    seconds: float = 0
    short: bool = False
    """It hit fewer targets than its `count`, and no floor or budget was the reason."""


@dataclass(frozen=True)
class Diagnosis:
    """Sentences about the first tick that did not pass, with times from the fault's start."""

    cause: str = ""
    errors: tuple[str, ...] = ()
    restarts: tuple[str, ...] = ()
    readiness: tuple[str, ...] = ()
    events: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    """What could not be looked at."""


@dataclass(frozen=True)
class ScenarioEnded:
    verdict: Verdict
    message: str
    recoverable: bool = False
    """It is dirty only for records that are still open, so whoever undoes those leaves nothing."""
    diagnosis: Diagnosis | None = None


@dataclass(frozen=True)
class StepOutline:
    name: str
    type: str
    dependencies: tuple[str, ...]
    members: tuple[str, ...]
    if_true: str | None
    if_false: str | None


@dataclass(frozen=True)
class Reported:
    """One entry for a further section of the report, such as an audit's `findings`."""

    section: str
    entry: dict[str, Any]


@dataclass(frozen=True)
class WorkflowStarted:
    steps: tuple[StepOutline, ...]
    dry_run: bool
    generation: int


@dataclass(frozen=True)
class StepChanged:
    step: str
    status: Status


@dataclass(frozen=True)
class RolledBack:
    """By a workflow, at its end."""

    change: str


@dataclass(frozen=True)
class WorkflowChanged:
    status: Status
    verdict: Verdict | None = None
    """Once the workflow has ended, or has been left to another process."""


ScenarioFact = (
    Note
    | ScenarioStarted
    | FaultInjected
    | ImageUsed
    | FaultLifted
    | TargetRecovered
    | TargetNotRecovered
    | ReadyChanged
    | CheckMade
    | RoundChecked
    | LoadStarted
    | LoadSliced
    | Outage
    | LoadEnded
    | CommandRan
    | WritesChecked
    | PrimaryChanged
    | NodeObserved
    | Reported
    | TickEnded
    | ScenarioEnded
)
Fact = ScenarioFact | WorkflowStarted | StepChanged | RolledBack | WorkflowChanged


@dataclass(frozen=True)
class Event:
    at: float
    subject: Subject
    fact: Fact
    replayed: bool = False
    """It happened in an earlier process of the run, whose log has it."""
