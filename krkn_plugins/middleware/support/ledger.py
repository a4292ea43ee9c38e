"""Turns a burst's answers into slices of time and outage windows. No I/O."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from krkn_plugins.model.latency import bucket_of, is_failure

SLICE_SECONDS = 0.25
LATE_SECONDS = 0.25


@dataclass(slots=True)
class Sent:
    at: float
    """When it left."""
    late_by: float = 0
    skipped: int = 0
    """Those right before it that were never sent, because the generator had fallen too far behind."""
    status: str | None = None
    cause: str = ""
    """Of a failure: its status code, or what went wrong."""
    latency: float = 0
    """From when it was due."""


@dataclass
class Slice:
    """The requests that left in the `seconds` from `at`."""

    at: float
    seconds: float = 0
    until: float = 0
    """When the last of them had ended."""
    first_answer_at: float | None = None
    statuses: Counter[str] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    late: int = 0
    skipped: int = 0


@dataclass(frozen=True)
class Gap:
    """Every request that left in the `seconds` from `at` failed."""

    at: float
    seconds: float
    ended: bool


@dataclass(frozen=True)
class Answered:
    """The first request has succeeded."""

    at: float


@dataclass(frozen=True)
class Finished:
    at: float
    """When the last request left."""


LoadReport = Slice | Gap | Answered | Finished


class Ledger:
    """Requests are settled in the order in which they left, so it holds only those since the oldest open one."""

    def __init__(self, emit: Callable[[LoadReport], None]) -> None:
        self._emit = emit
        self._open: deque[Sent] = deque()
        self._slice: Slice | None = None
        self._failing_since: float | None = None
        self._answered = False

    def send(self, at: float, late_by: float = 0, skipped: int = 0) -> Sent:
        self._open.append(sent := Sent(at, late_by, skipped))
        return sent

    def answer(self, sent: Sent, status: str, cause: str, latency: float) -> None:
        sent.status, sent.cause, sent.latency = status, cause, latency
        if not (self._answered or is_failure(status)):
            self._answered = True
            self._emit(Answered(sent.at))

    def settle(self) -> None:
        while self._open and self._open[0].status:
            self._count(self._open.popleft())

    def close(self, at: float, skipped: int = 0) -> None:
        for sent in (each for each in self._open if not each.status):
            sent.status = "canceled"
        self.settle()
        if self._slice:
            self._slice.skipped += skipped
            self._slice.until = max(self._slice.until, at)
        self._end_slice(at)
        self._end_gap(at, ended=False)
        self._emit(Finished(at))

    def _count(self, sent: Sent) -> None:
        if self._slice is None or sent.at >= self._slice.at + SLICE_SECONDS:
            self._end_slice(sent.at)
            self._slice = Slice(sent.at)
        part, status, ended_at = self._slice, str(sent.status), sent.at - sent.late_by + sent.latency
        part.statuses[status] += 1
        part.late += sent.late_by > LATE_SECONDS
        part.skipped += sent.skipped
        part.until = max(part.until, sent.at, ended_at)
        if status == "canceled":
            return
        part.latencies[bucket_of(sent.latency)] += 1
        if is_failure(status):
            part.causes[sent.cause] += 1
            self._failing_since = sent.at if self._failing_since is None else self._failing_since
        else:
            part.first_answer_at = min(part.first_answer_at or ended_at, ended_at)
            self._end_gap(sent.at, ended=True)

    def _end_slice(self, at: float) -> None:
        if done := self._slice:
            done.seconds, self._slice = at - done.at, None
            self._emit(done)

    def _end_gap(self, at: float, ended: bool) -> None:
        if self._failing_since is not None:
            since, self._failing_since = self._failing_since, None
            self._emit(Gap(since, at - since, ended))
