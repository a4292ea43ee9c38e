"""Sets what a burst reports against the times of the fault."""

import math
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from krkn_plugins.base import clock
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.middleware.support.ledger import Answered, Finished, Gap, LoadReport, Slice
from krkn_plugins.model.events import LoadEnded, LoadSliced, Outage, Stage
from krkn_plugins.model.latency import Traffic, seconds_of
from krkn_plugins.model.measurements import LoadErrors, Measurements
from krkn_plugins.model.values import Duration

TAIL_SECONDS = 2
_LATE_SHARE = 0.05
# With more errors than this, a percentile is that of the errors.
_MOST_ERRORS_FOR_LATENCY = 0.05
# Any shorter time without an answer may be chance.
_STALL_SECONDS = 2

Check = tuple[str, bool, str]


@dataclass(frozen=True)
class Limits:
    error_rate: float | None
    p99: Duration | None
    outage: Duration | None


class LoadResults:
    def __init__(self, recorder: Recorder, measured: Measurements, hung_after: float = math.inf) -> None:
        """A request that takes `hung_after` counts as failed, unless some did so before the fault."""
        self._hung_after = hung_after
        self._recorder = recorder
        self._measured = measured
        self._lock = threading.Lock()
        self._slices: list[tuple[Stage, Slice]] = []
        self._gaps: list[Gap] = []
        self._unstaged: list[Slice] | None = None
        self.answered = False
        self.finished_at: float | None = None

    def on_report(self, report: LoadReport) -> None:
        with self._lock:
            match report:
                case Answered():
                    self.answered = True
                case Finished(at):
                    self.finished_at = at
                case Gap():
                    self._gaps.append(report)
                    self._recorder.record(Outage(report.seconds), report.at)
                case Slice() if self._unstaged is not None:
                    self._unstaged.append(report)
                    if self._measured.started_at:
                        self._stage_the_rest()
                case Slice():
                    self._stage(report)

    def expect_fault(self) -> None:
        """That it has started is known only a little later, so slices wait until then."""
        with self._lock:
            self._unstaged = []

    def close(self) -> None:
        with self._lock:
            self._stage_the_rest()
        total = self._traffic(*Stage)
        self._recorder.record(LoadEnded(total.requests, total.errors, total.percentile(0.99), not self._lost_rate()))
        failing = [each for stage, each in self._slices if each.causes and stage in self._judged]
        if failing:
            causes = sum((each.causes for each in failing), Counter[str]())
            last_at, never_ended = failing[-1].at + failing[-1].seconds, bool(self.unended_outage())
            self._measured.load_errors = LoadErrors(causes, failing[0].at, last_at, never_ended, self._earlier_errors())

    @property
    def is_failing(self) -> bool:
        """Whether the latest requests that have ended include a stretch with no success."""
        with self._lock:
            latest = [each for _, each in self._slices[-4:]]
            return any(each.causes and not each.first_answer_at for each in latest)

    def unended_outage(self) -> Gap | None:
        return next((gap for gap in self._judged_gaps() if not gap.ended and gap.seconds >= 1), None)

    def failures_so_far(self) -> tuple[float, Counter[str]]:
        """For how long it has been sending, and what went wrong."""
        with self._lock:
            slices = [each for _, each in self._slices]
        return sum(each.seconds for each in slices), sum((each.causes for each in slices), Counter[str]())

    def checks(self, limits: Limits) -> Iterator[Check]:
        """Each limit must hold during the fault and after it, so that a longer load dilutes nothing."""
        if not (judged := [(when, found) for when, found in self._parts() if found.requests]):
            return
        if limits.error_rate is not None:
            when, worst = max(judged, key=lambda each: each[1].errors / each[1].requests)
            said = f"{worst.errors} of {worst.requests} requests failed{when}, and the limit is {limits.error_rate:.2%}"
            holds = worst.errors <= limits.error_rate * worst.requests
            stall = self._stall() or self._hung(limits.error_rate) if holds and limits.error_rate < 1 else None
            yield "maxErrorRate", holds and not stall, stall or said
        if limits.p99:
            p99, when = max((found.percentile(0.99) or 0, when) for when, found in judged)
            yield "maxP99", p99 <= limits.p99, f"p99 is {p99 * 1000:.0f}ms{when}, and the limit is {limits.p99}"
        if limits.outage is not None:
            longest = max((gap.seconds for gap in self._judged_gaps()), default=0)
            stall = self._stall(limits.outage) if longest <= limits.outage else None
            said = f"the longest outage is {longest:.2f}s, and the limit is {limits.outage}"
            yield "maxOutage", longest <= limits.outage and not stall, stall or said

    def _parts(self) -> Iterator[tuple[str, Traffic]]:
        if not self._measured.started_at:
            yield "", self._traffic(Stage.BEFORE)
            return
        yield " during the fault", self._traffic(Stage.DURING)
        yield " after the recovery", self._traffic(Stage.AFTER)
        # The wait for removed pods to exit may be long, so each end of it is judged on its own too.
        if exit_at := self._measured.stopping_until:
            yield " right after the recovery", self._traffic(Stage.AFTER, until=self._over_at() + TAIL_SECONDS)
            yield " as the removed pods exited", self._traffic(Stage.AFTER, since=exit_at - TAIL_SECONDS)

    def settled_breaches(self, limits: Limits, planned: float | None) -> Iterator[Check]:
        """Of a burst that was cut short: those that the rest of it could not have made good."""
        allowed = 0 if limits.error_rate == 0 else planned and planned * (limits.error_rate or 0)
        too_many = allowed is not None and self._traffic(*self._judged).errors > allowed
        return (
            each
            for each in self.checks(limits)
            if not each[1] and {"maxErrorRate": too_many, "maxOutage": True}.get(each[0])
        )

    def doubts(self, limits: Limits, advice: str = "leave out its `duration`") -> Iterator[str]:
        """`advice` is for a load that ended too soon."""
        started_at, finished_at = self._measured.started_at, self.finished_at or 0
        during, judges_errors = self._traffic(Stage.DURING), (limits.error_rate, limits.outage) != (None, None)
        if started_at and finished_at <= started_at:
            yield f"the load ended before the fault began; {advice}"
        elif started_at and finished_at < self._over_at():
            yield f"the load ended {self._over_at() - finished_at:.1f}s before the fault and its recovery did; {advice}"
        elif started_at and finished_at < (self._measured.stopping_until or 0):
            yield f"the load ended while a removed pod was still running; {advice}"
        elif started_at and not self._traffic(Stage.DURING).requests:
            yield "no request of the load met the fault; send more of them"
        elif (started_at or limits.outage is not None) and self.unended_outage():
            yield "an outage outlasted the load, so its length is not known"
        elif limits.p99 and not judges_errors and during.errors > _MOST_ERRORS_FOR_LATENCY * during.requests:
            yield f"{during.errors} of {during.requests} requests failed, so their p99 says little; add maxErrorRate"
        if self._lost_rate() and (started_at or limits != Limits(None, None, None)):
            yield "the load could not keep its rate; lower it, or give the run more CPU"

    @property
    def _judged(self) -> tuple[Stage, ...]:
        return (Stage.DURING, Stage.AFTER) if self._measured.started_at else (Stage.BEFORE,)

    def _judged_gaps(self) -> list[Gap]:
        return [gap for gap in self._gaps if gap.at + gap.seconds > (self._measured.started_at or 0)]

    def _over_at(self) -> float:
        return self._measured.over_at or self._measured.ended_at or clock.now() + 1

    def _stage_the_rest(self) -> None:
        waiting, self._unstaged = self._unstaged or [], None
        for each in waiting:
            self._stage(each)

    def _stage(self, part: Slice) -> None:
        """One that was under way when the fault began has met it."""
        started_at = self._measured.started_at
        if started_at is None or max(part.until, part.at + part.seconds) < started_at:
            stage = Stage.BEFORE
        else:
            stage = Stage.DURING if part.at < self._over_at() else Stage.AFTER
        self._slices.append((stage, part))
        self._recorder.record(LoadSliced(stage, part.seconds, dict(part.statuses), dict(part.latencies)), part.at)

    def _traffic(self, *stages: Stage, since: float = -math.inf, until: float = math.inf) -> Traffic:
        traffic = Traffic()
        for stage, each in self._slices:
            if stage in stages and since <= each.at < until:
                traffic.add(each.statuses, each.latencies)
        return traffic

    def _lost_rate(self) -> bool:
        judged = [each for stage, each in self._slices if stage in self._judged]
        first = [each for stage, each in self._slices if stage is self._judged[0]]
        late, sent = sum(each.late for each in first), sum(each.statuses.total() for each in first)
        return any(each.skipped for each in judged) or late > _LATE_SHARE * sent

    def _earlier_errors(self) -> str:
        """Those before the fault, if it made them not even twice as frequent."""
        before, during = self._traffic(Stage.BEFORE), self._traffic(Stage.DURING)
        if before.errors and during.errors * before.requests < 2 * before.errors * during.requests:
            return f"{before.errors} of {before.requests}"
        return ""

    def _hung(self, error_rate: float) -> str | None:
        def slow(traffic: Traffic) -> int:
            return sum(count for bucket, count in traffic.latencies.items() if seconds_of(bucket) > self._hung_after)

        during = self._traffic(Stage.DURING)
        if slow(during) > error_rate * during.requests and not slow(self._traffic(Stage.BEFORE)):
            hung = f"{slow(during)} of {during.requests} requests hung for over {self._hung_after:g}s during the fault"
            return f"{hung}; to allow that, give requests.timeout"
        return None

    def _stall(self, longer_than: float = 0) -> str | None:
        """Requests that hang until the fault is lifted may then succeed, within a long timeout."""
        held = [each for each in self._measured.started if each.ended_at]
        start, end = (
            max((each.started_at or 0 for each in held), default=0),
            min((each.ended_at or 0 for each in held), default=0),
        )
        inside = [each for _, each in self._slices if start <= each.at < end]
        if end - start < max(_STALL_SECONDS, longer_than) or len(inside) < 2 or (self.finished_at or 0) < end:
            return None
        if any(each.first_answer_at and each.first_answer_at < end - 0.5 for each in inside):
            return None
        return f"no request was answered in the {end - start:.1f}s that the fault held"
