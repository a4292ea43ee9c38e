"""Folds one sender's operations into slices of time, so that any number of them takes the same memory. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from krkn_plugins.load.writes.history import Write
from krkn_plugins.model.events import Stage
from krkn_plugins.model.latency import Ending, StepTraffic, Traffic, bucket_of

SLICE_SECONDS = 0.25
MOMENTS_A_SECOND = 100
_LATE_SECONDS = 0.25


class StepResult(NamedTuple):
    name: str
    ending: Ending
    seconds: float
    error: str = ""


class Reply(NamedTuple):
    ending: Ending
    status: str
    """One of a few labels, for metrics, such as `2xx` or `error`."""
    cause: str = ""
    """Of one that is not ok, in few and fixed words."""
    steps: Sequence[StepResult] = ()
    slowest_request: float = 0
    """These two are for an operation that makes several requests."""


@dataclass
class Moment:
    """What happened in one. Outages are worked out from these, once those of all senders are together."""

    sent: bool = False
    succeeded: bool = False
    error_sent_in: int = -1
    """Of the operations that failed in it, the moment in which the latest had left."""
    lost: bool = False
    """What a sender reported from here on did not arrive."""

    def add(self, other: "Moment") -> None:
        self.sent |= other.sent
        self.succeeded |= other.succeeded
        self.error_sent_in = max(self.error_sent_in, other.error_sent_in)
        self.lost |= other.lost


@dataclass
class Slice:
    """The operations that left in the SLICE_SECONDS from `at`, or a sum of such slices."""

    at: float
    until: float
    """When the last of them had ended."""
    traffic: Traffic = field(default_factory=Traffic)
    statuses: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    first_success_at: float | None = None
    first_error_at: float | None = None
    last_error_at: float | None = None
    """These two are times of sending."""
    late: int = 0
    skipped: int = 0
    """Those that were never sent, because the sender had fallen too far behind."""
    stage: Stage = Stage.BEFORE
    steps: dict[str, StepTraffic] = field(default_factory=dict)
    slowest_request: float = 0

    @property
    def failed_steps(self) -> dict[str, StepTraffic]:
        return {name: each for name, each in self.steps.items() if each.errors}

    def step(self, name: str) -> StepTraffic:
        if name not in self.steps:
            self.steps[name] = StepTraffic()
        return self.steps[name]

    def add(self, other: "Slice") -> None:
        self.until = max(self.until, other.until)
        self.traffic.add(other.traffic)
        self.statuses.update(other.statuses)
        self.causes.update(other.causes)
        self.first_success_at = min(filter(None, (self.first_success_at, other.first_success_at)), default=None)
        self.first_error_at = min(filter(None, (self.first_error_at, other.first_error_at)), default=None)
        self.last_error_at = max(filter(None, (self.last_error_at, other.last_error_at)), default=None)
        self.late += other.late
        self.skipped += other.skipped
        self.slowest_request = max(self.slowest_request, other.slowest_request)
        for name, traffic in other.steps.items():
            self.step(name).add(traffic)


@dataclass(frozen=True)
class Batch:
    """What a sender has learnt since its last batch."""

    until: float
    """Every moment before this time is now known. It stands still once the sending has stopped."""
    settled: float
    """Every slice before this time is now known."""
    slices: list[Slice]
    moments: dict[int, Moment]
    is_last: bool = False
    source: str = ""
    """The address from which its operations leave."""
    writes: list[Write] = field(default_factory=list)
    """Those that have ended, if they are to be read back."""


class Operation(NamedTuple):
    sent_at: float
    due_at: float
    part: Slice


class Ledger:
    def __init__(self) -> None:
        self._slices: dict[float, Slice] = {}
        self._open: Counter[float] = Counter()
        self._moments = defaultdict[int, Moment](Moment)
        self._stopped_at: float | None = None

    def send(self, at: float, due_at: float) -> Operation:
        part = self._slice_at(at)
        if at - due_at > _LATE_SECONDS:
            part.late += 1
        self._open[part.at] += 1
        self._moments[moment_of(at)].sent = True
        return Operation(at, due_at, part)

    def skip(self, at: float, number: int) -> None:
        if number:
            self._slice_at(at).skipped += number

    def end(self, operation: Operation, reply: Reply, at: float) -> None:
        sent_at, due_at, part = operation
        self._open[part.at] -= 1
        part.until = max(part.until, at)
        part.statuses[reply.status] += 1
        part.traffic.endings[reply.ending] += 1
        part.traffic.latencies[bucket_of(at - due_at)] += 1
        part.slowest_request = max(part.slowest_request, reply.slowest_request)
        for result in reply.steps:
            step = part.step(result.name)
            step.endings[result.ending] += 1
            step.latencies[bucket_of(result.seconds)] += 1
            step.first_error = step.first_error or result.error
        if reply.ending is Ending.OK:
            part.first_success_at = min(part.first_success_at or at, at)
        else:
            part.causes[reply.cause] += 1
            part.first_error_at = min(part.first_error_at or sent_at, sent_at)
            part.last_error_at = max(part.last_error_at or sent_at, sent_at)
        if self._stopped_at is not None:
            return  # Once nothing is sent, a time with no answer says nothing of the app.
        moment = self._moments[moment_of(at)]
        if reply.ending is Ending.OK:
            moment.succeeded = True
        else:
            moment.error_sent_in = max(moment.error_sent_in, moment_of(sent_at))

    def stop(self, at: float) -> None:
        self._stopped_at = at

    def take(self, now: float) -> Batch:
        """The slices whose operations have all ended, up to the first that has one open."""
        settled = min([_slice_start(now), *(at for at, number in self._open.items() if number)])
        slices = [self._slices.pop(at) for at in sorted(self._slices) if at < settled]
        for part in slices:
            del self._open[part.at]
        until = self._stopped_at or now
        moments = {each: self._moments.pop(each) for each in sorted(self._moments) if each < moment_of(until)}
        return Batch(until, settled, slices, moments)

    def close(self) -> Batch:
        """Operations that are still open were cut off."""
        assert self._stopped_at is not None
        for at, number in self._open.items():
            if number:
                self._slices[at].statuses[Ending.CUT_OFF] += number
                self._slices[at].traffic.endings[Ending.CUT_OFF] += number
        slices = list(self._slices.values())
        return Batch(self._stopped_at, self._stopped_at, slices, dict(self._moments), is_last=True)

    def _slice_at(self, at: float) -> Slice:
        start = _slice_start(at)
        if start not in self._slices:
            self._slices[start] = Slice(start, at)
        return self._slices[start]


def moment_of(at: float) -> int:
    return int(at * MOMENTS_A_SECOND)


def _slice_start(at: float) -> float:
    """The same for all senders, so that their slices can be added."""
    return at - at % SLICE_SECONDS
