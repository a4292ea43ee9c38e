"""What a tick saw. Nothing here is a verdict: `judge` makes those."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from krkn_plugins.model.events import MeasuredEffect, PrimaryChanged
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Target
from krkn_plugins.model.roles import Role
from krkn_plugins.model.verdicts import TickResult

RESEND_SECONDS = 0.2
"""TCP waits at least this long before it sends a lost packet again."""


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
    FINISHED = auto()
    """The pod that bore it has done its work, as a Job's does."""
    RESTARTED = auto()
    """The container that bore it was restarted, as a liveness probe has a frozen one."""
    NO_ROOM = auto()
    """Its node has evicted or killed its injector, for lack of memory or disk."""


class Needs(Enum):
    """What a fault must find in order to have an effect."""

    TIME = auto()
    TRAFFIC = auto()
    REQUESTS = auto()
    FREE_SPACE = auto()
    ROOM = auto()
    """Some of its container's CPU or memory."""
    FILE_CALLS = auto()


@dataclass(frozen=True)
class Callers:
    """Of a pod whose fault is on the calls that it serves."""

    spared: Mapping[str, int]
    """By address, about how many calls came that the fault is not known to have hit."""
    delay: float
    """A call that it hits fails, or takes this much longer. With 0, it can only fail."""
    share: float
    """It hits this much of what it matches."""


@dataclass(eq=False)
class FaultMeasurement:
    target: Target
    action: str
    lifetime: Lifetime
    state: FaultState = FaultState.PLANNED
    started_at: float | None = None
    ended_at: float | None = None
    early_end: EarlyEnd | None = None
    ended_by: str = ""
    """Who undid it early, as the object's field managers name them."""
    effect: MeasuredEffect | None = None
    needs: Needs = Needs.TIME
    loses_answers: bool = False
    cuts_off_a_node: bool = False
    role: Role | None = None
    """That for which its target was chosen."""
    callers: Callers | None = None
    restarts: str = ""
    """Of its target's containers, since it started."""
    flaw: str = ""
    """Why it cannot be said to have held."""
    leftover: str = ""
    """What could not be undone."""
    recovered_after: float | None = None
    not_recovered: str = ""
    """What its target still lacked when the wait for it ended."""
    recovery_unseen: str = ""
    """Why the state of its target says nothing about its recovery."""
    gone_for_good: bool = False
    """Its pod has gone, and has no controller to replace it."""
    joined: bool = False
    """Its pod was born while the other faults of its wave held."""
    over_at: float | None = None
    """When it had ended and its target was back."""

    @property
    def held_for(self) -> float | None:
        return None if self.started_at is None or self.ended_at is None else self.ended_at - self.started_at

    @property
    def is_felt(self) -> bool:
        return self.effect is not None and self.effect.observed

    @property
    def may_be_felt_uncounted(self) -> bool:
        """It counted nothing, but the count of traffic leaves out the probes and whatever looks like them."""
        return self.needs in (Needs.TRAFFIC, Needs.REQUESTS) and self.effect is not None and not self.effect.count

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
    allows_restarts: bool = False


class Limit(StrEnum):
    ERROR_RATE = "maxErrorRate"
    P99 = "maxP99"
    OUTAGE = "maxOutage"
    COMMAND = "command"
    LOST = "maxLost"
    SECONDS_LOST = "maxSecondsLost"
    DUPLICATED = "maxDuplicated"
    UNEXPECTED = "unexpectedWrites"


@dataclass(frozen=True)
class LoadErrors:
    """From the start of the fault on."""

    causes: Mapping[str, int]
    first_at: float
    last_at: float
    never_ended: bool
    last_took: float
    """The median latency in their last second."""
    earlier: str = ""
    """How many failed before the fault, if it made little difference."""
    is_forwarded: bool = False
    """The load went to a port of this machine."""


@dataclass
class Measurements:
    waves: list[WaveMeasurement] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)
    """Why a match was left alone."""
    remarks: list[str] = field(default_factory=list)
    count: int = 0
    """How many targets were asked for by number, unless a floor or budget has kept some."""
    no_target: str = ""
    observation: str = ""
    """What a kind that only reads has seen, or what a dry run would do."""
    dry_run: bool = False
    only_reads: bool = False
    ended_at: float | None = None
    """Of the tick itself, without what its middlewares add."""
    stopping_until: float | None = None
    """When a removed pod was last seen running, if that was after the recovery."""
    ready: list[tuple[float, str, int]] = field(default_factory=list)
    """When each targeted workload came to have how many Ready pods."""
    failover: PrimaryChanged | None = None
    """Of a fault that is meant to cause one."""
    is_checked: bool = False
    """A limit or a `with` block judges the app, beside the recovery."""
    has_load: bool = False
    spares_load: str | None = None
    """Why the load may not have been in the fault's way."""
    unless_load_suffers: list[str] = field(default_factory=list)
    """Those of the doubts and remarks that a load takes back if it shows the fault."""
    load_errors: LoadErrors | None = None
    breached_limits: set[Limit] = field(default_factory=set)
    load_gave_up: bool = False
    """The app did not come back, which fails the tick even with no limit."""
    stopped_by: str | None = None
    failed_checks: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why a check that held proves nothing."""
    leftovers: list[str] = field(default_factory=list)
    """What a middleware made and could not remove."""
    breaches: list[str] = field(default_factory=list)
    """The abort conditions that fired."""
    overruled: TickResult | None = None
    """What a middleware returned in place of the result that it was given."""

    @property
    def faults(self) -> list[FaultMeasurement]:
        return [fault for wave in self.waves for fault in wave.faults]

    @property
    def started(self) -> list[FaultMeasurement]:
        return [fault for fault in self.faults if fault.started_at is not None]

    @property
    def frozen(self) -> list[FaultMeasurement]:
        return [fault for fault in self.started if fault.action == "pod-freeze"]

    @property
    def has_spared_pods(self) -> bool:
        """Of a workload that it has hit."""
        return any(ready > len(self.started) for _, _, ready in self.ready)

    @property
    def started_at(self) -> float | None:
        return min((fault.started_at or 0 for fault in self.started), default=None)

    @property
    def over_at(self) -> float | None:
        """None while any fault is in place, or any target is not back."""
        ends = [fault.over_at for fault in self.started]
        return max(filter(None, ends)) if ends and all(ends) else None

    @property
    def is_short(self) -> bool:
        return 0 < sum(not each.joined for each in self.started) < self.count
