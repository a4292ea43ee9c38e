"""The shape of the JSON report, from which its published schema is made. Times are RFC 3339, in UTC."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from krkn_plugins.model.events import Durability
from krkn_plugins.model.verdicts import Phase, Verdict


class Effect(TypedDict):
    observed: bool
    count: float
    unit: str
    detail: str
    suffered: NotRequired[str]


class Eviction(TypedDict):
    namespace: str
    pod: str
    afterSeconds: float
    replacement: str | None
    backAfterSeconds: float | None


class Node(TypedDict):
    """What a node went through. Its times are from the start of its fault."""

    notReadyAfterSeconds: float | None
    pressures: list[str]
    evicted: list[Eviction]


class Target(TypedDict):
    kind: str
    name: str
    uid: str
    action: str
    detail: str
    at: str | None
    liftedAt: str | None
    recoveredAfterSeconds: float | None
    effect: NotRequired[Effect | None]
    node: NotRequired[Node]


class Check(TypedDict):
    name: str
    type: str
    passed: bool
    at: str | None
    message: str


class Traffic(TypedDict):
    """Latencies are in seconds, from when each request was due. The errors include those that `timedOut`."""

    requests: int
    errors: int
    unknown: NotRequired[int]
    timedOut: NotRequired[int]
    cutOff: int
    p50: float | None
    p90: float | None
    p99: float | None
    max: float | None


class Outage(TypedDict):
    startTime: str | None
    endTime: str | None
    seconds: float


class Step(TypedDict):
    """Of a journey. Its stages are those of the journeys, and its latency has the repeats of `within`."""

    name: str
    total: Traffic
    before: Traffic
    during: Traffic
    after: Traffic
    firstError: str | None


class Command(TypedDict):
    """The status and the end of the output are of its first run that failed, or else of its last."""

    name: str
    runs: int
    failures: int
    exitStatus: int | None
    output: str


class Errors(TypedDict):
    requests: int
    errors: int


class Load(TypedDict):
    """Its own figures count what `counts` says: requests, journeys, writes to a store, or runs of a command.

    `unendedOutage` is the length so far of an outage that was still going on when the load stopped.
    """

    method: str
    url: str
    counts: NotRequired[str]
    keptRate: bool
    showsNoFault: NotRequired[bool]
    complete: NotRequired[bool]
    total: Traffic
    before: Traffic
    during: Traffic
    after: Traffic
    outages: list[Outage]
    longestOutage: NotRequired[float]
    unendedOutage: NotRequired[float]
    worstTick: NotRequired[Errors]
    steps: NotRequired[list[Step]]
    durability: NotRequired[Durability]


class Loss(TypedDict):
    """Writes that were acknowledged in the `seconds` from `at`, which counts from 1970, and are gone."""

    at: float
    seconds: float
    count: int


class Writes(TypedDict):
    """Of all ticks, and `secondsLost` of the worst. What was not read back is null. Its lists are cut short."""

    acknowledged: int
    unknown: int
    refused: int
    lost: int | None
    duplicated: int | None
    unexpected: int | None
    refusedButPresent: int | None
    secondsLost: float | None
    lostIds: list[str]
    duplicatedIds: list[str]
    losses: list[Loss]
    notTested: list[str]
    doubt: str | None


Failover = TypedDict("Failover", {"from": str, "to": str | None, "seconds": float | None, "at": float})


class ReadyPoint(TypedDict):
    at: float
    workload: str
    ready: int


class RequestSlice(TypedDict):
    at: float
    seconds: float
    requests: int
    errors: int
    p99: float | None


class Timeline(TypedDict):
    """Its times are seconds since 1970."""

    ready: list[ReadyPoint]
    requests: list[RequestSlice]


class Diagnosis(TypedDict):
    """Sentences about the first tick that did not pass. Their times count from the start of its fault."""

    cause: str
    errors: list[str]
    restarts: list[str]
    readiness: list[str]
    events: list[str]
    unread: list[str]


class Scenario(TypedDict):
    name: str
    kind: str
    namespace: str
    workflow: NotRequired[str]
    step: NotRequired[str]
    trialOf: NotRequired[str]
    verdict: Verdict
    message: str
    dryRun: bool
    retried: bool
    image: str | None
    startTime: str | None
    endTime: str | None
    ticks: int
    omitted: int
    targets: list[Target]
    checks: list[Check]
    load: Load | None
    command: NotRequired[Command]
    writes: NotRequired[Writes]
    failover: NotRequired[Failover]
    timeline: Timeline
    diagnosis: NotRequired[Diagnosis]


class Progress(TypedDict):
    name: str
    phase: Phase
    startTime: str | None
    endTime: str | None
    message: str


class Condition(TypedDict):
    type: str
    status: Literal["True", "False"]
    reason: str
    message: str
    lastTransitionTime: str | None
    observedGeneration: int


class GraphNode(TypedDict):
    name: str
    type: str
    dependencies: list[str]
    members: list[str]
    ifTrue: str | None
    ifFalse: str | None


class WorkflowStatus(TypedDict):
    phase: Phase
    startTime: str | None
    endTime: str | None
    message: str
    progress: str
    observedGeneration: int
    conditions: list[Condition]
    templateStatuses: list[Progress]


class Workflow(WorkflowStatus):
    name: str
    namespace: str
    graph: list[GraphNode]
    rolledBack: NotRequired[list[str]]


FindingStatus = Literal["suspected", "proved", "not-reproduced", "not-tried", "ignored"]


class Finding(TypedDict):
    """One weakness of one workload. `fix` is a kubectl command where the spec can fix it, and otherwise the `advice`.

    `dependencies` are those with which it has this status, and `dependency` is the one that the evidence is about.
    """

    rule: str
    title: NotRequired[str]
    workload: str
    dependency: NotRequired[str]
    dependencies: NotRequired[list[str]]
    otherDependencies: NotRequired[dict[str, FindingStatus]]
    status: FindingStatus
    severity: int
    evidence: str
    reason: NotRequired[str]
    advice: str
    fix: str
    scenario: NotRequired[str]


Dependency = TypedDict(
    "Dependency",
    {
        "from": str,
        "to": str,
        "port": int,
        "seen": bool,
        "declared": bool,
        "exercised": NotRequired[bool],
        "need": Literal["hard", "soft", "unknown"],
    },
)


class Workload(TypedDict):
    name: str
    kind: str
    replicas: int
    services: list[str]
    budgets: list[str]
    autoscalers: list[str]
    exercised: NotRequired[bool]


class Coverage(TypedDict):
    """Of the audit of one namespace. `gaps` is what would keep it from passing, beside its findings."""

    namespace: str
    summary: str
    entryPoints: list[str]
    rules: list[str]
    workloads: NotRequired[list[str]]
    unchecked: list[str]
    gaps: list[str]
    starterLoad: NotRequired[str]


SearchOutcome = Literal["holds", "breaks", "unclear"]
WORSE_WHEN_LOWER = ("rate", "replicas", "reserve", "burst")
CLOSE_ENOUGH = 1.25
"""A search ends once its two values are within this factor."""
FAILING_ERROR_RATE = 0.05
"""With more errors before a fault, the app was failing without it."""


class SearchTrial(TypedDict):
    value: float
    shown: str
    outcome: SearchOutcome
    message: str
    scenario: str
    p99: float | None
    errorRate: float | None


class Search(TypedDict):
    """Values are in the field's base unit: seconds, percent, bytes, bytes a second or pods."""

    field: str
    holds: float | None
    breaks: float | None
    trials: list[SearchTrial]


class Report(TypedDict):
    schemaVersion: Literal[1]
    runId: str
    cluster: NotRequired[str]
    seed: int
    verdict: Verdict
    message: str
    startTime: str | None
    endTime: str | None
    warnings: NotRequired[list[str]]
    scenarios: list[Scenario]
    workflow: NotRequired[Workflow]
    otherWorkflows: NotRequired[list[Workflow]]
    coverage: NotRequired[list[Coverage]]
    workloads: NotRequired[list[Workload]]
    dependencies: NotRequired[list[Dependency]]
    findings: NotRequired[list[Finding]]
    search: NotRequired[Search]
