"""Turns a burst's answers into slices of time and outage windows. No I/O."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from krkn_plugins.model.events import LoadSliced, Outage, Stage
from krkn_plugins.model.latency import Traffic, bucket_of, is_failure

SLICE_SECONDS = 0.25
# A request that the end of a burst cuts off after this long, and twice the slowest answer, was not merely unlucky.
STALL_SECONDS = 1


@dataclass(slots=True)
class Sent:
    due: float
    status: str | None = None
    latency: float = 0


class Ledger:
    """Requests are settled in the order in which they were due, so it holds only those since the oldest open one."""

    def __init__(self, emit: Callable[[LoadSliced | Outage, float], None]) -> None:
        self._emit = emit
        self._open: deque[Sent] = deque()
        self._slice = Traffic()
        self._slice_at: float | None = None
        self._slice_stage = Stage.BEFORE
        self._failing_since: float | None = None
        self.fault_at: float | None = None
        self.recovered_at: float | None = None
        self.total = Traffic()
        self.longest_outage = 0.0
        self.closed_at: float | None = None
        self.ended_in_outage = False
        self._slowest = 0.0

    def send(self, due: float) -> Sent:
        self._open.append(sent := Sent(due))
        return sent

    def settle(self) -> None:
        while self._open and self._open[0].status:
            self._count(self._open.popleft())

    def close(self, at: float) -> None:
        for sent in (each for each in self._open if not each.status):
            sent.status, sent.latency = "canceled", at - sent.due
        self.settle()
        self._end_slice(at)
        self.closed_at = at
        self.ended_in_outage = self._failing_since is not None and at - self._failing_since >= STALL_SECONDS
        self._end_outage(at)

    def _count(self, sent: Sent) -> None:
        status, stage = str(sent.status), self._stage_at(sent.due)
        if self._slice_at is None or stage is not self._slice_stage or sent.due >= self._slice_at + SLICE_SECONDS:
            self._end_slice(sent.due)
            self._slice_at, self._slice_stage = sent.due, stage
        self._slice.statuses[status] += 1
        stalled = status == "canceled" and sent.latency >= max(STALL_SECONDS, 2 * self._slowest)
        if status != "canceled" or stalled:
            self._slice.latencies[bucket_of(sent.latency)] += 1
        if is_failure(status) or stalled:
            self._failing_since = sent.due if self._failing_since is None else self._failing_since
        elif status != "canceled":
            self._slowest = max(self._slowest, sent.latency)
            self._end_outage(sent.due)

    def _stage_at(self, due: float) -> Stage:
        if self.fault_at is None or due < self.fault_at:
            return Stage.BEFORE
        return Stage.DURING if self.recovered_at is None or due < self.recovered_at else Stage.AFTER

    def _end_slice(self, at: float) -> None:
        if self._slice_at is not None:
            done, self._slice = self._slice, Traffic()
            self.total.add(done.statuses, done.latencies)
            sliced = LoadSliced(self._slice_stage, at - self._slice_at, dict(done.statuses), dict(done.latencies))
            self._emit(sliced, self._slice_at)

    def _end_outage(self, at: float) -> None:
        if self._failing_since is not None:
            since, self._failing_since = self._failing_since, None
            self.longest_outage = max(self.longest_outage, at - since)
            self._emit(Outage(at - since), since)
