"""Sets a load's history against the times of its fault and against its limits. No I/O."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from krkn_plugins.load.history import TAIL_SECONDS, FaultTimes, History
from krkn_plugins.load.ledger import SLICE_SECONDS, Slice
from krkn_plugins.load.outages import Outage
from krkn_plugins.model.events import Stage
from krkn_plugins.model.latency import Traffic
from krkn_plugins.model.measurements import Limit, LoadErrors
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import most_common

LEAD_SECONDS = 3
_LATE_SHARE = 0.05
# With more errors than this, a percentile is that of the errors.
_MOST_ERRORS_FOR_LATENCY = 0.05
# Any shorter time without an answer may be chance.
_STALL_SECONDS = 2


@dataclass(frozen=True)
class Limits:
    error_rate: float | None = None
    p99: Duration | None = None
    outage: Duration | None = None
    hung_after: float = math.inf
    """A request that takes this long counts as failed, unless some did so before the fault."""
    interval: float = 0
    """Between two operations. It is 0 if each starts as the last one ends."""
    waits: float = 0
    """For how long an operation may wait on purpose."""
    noun: str = "requests"

    @property
    def are_given(self) -> bool:
        return (self.error_rate, self.p99, self.outage) != (None, None, None)


class Check(NamedTuple):
    limit: Limit
    holds: bool
    message: str


def errors_in(part: Slice) -> str:
    return failed_steps_in(part) or most_common(part.causes)


def failed_steps_in(part: Slice) -> str:
    ranked = sorted(part.failed_steps.items(), key=lambda each: -each[1].errors)
    said = (
        f"the step {name} failed {each.errors} of {each.requests} times: {each.first_error}" for name, each in ranked
    )
    return "; ".join(list(said)[:2])


@dataclass(frozen=True)
class Checker:
    history: History
    times: FaultTimes
    limits: Limits

    def checks(self) -> list[Check]:
        """Each limit must hold during the fault and after it, so that a longer load dilutes nothing."""
        checks = self._checks_of(dict(self._parts()), since=self.times.started_at or 0)
        if checks and checks[0].limit is Limit.ERROR_RATE and checks[0].holds and (hang := self._hang()):
            checks[0] = Check(Limit.ERROR_RATE, False, hang)
        if steps := failed_steps_in(self.history.between(*self._judged)):
            return [each if each.holds else each._replace(message=f"{each.message}; {steps}") for each in checks]
        return checks

    def judge(self, planned: float, why_missed: str | None) -> tuple[list[Check], list[str]]:
        """The checks and doubts of a load that ran to its end, with `planned` operations from the fault's start on."""
        doubts = list(self.doubts())
        if why_missed and self.limits.are_given and not doubts:
            doubts.append(why_missed)
        # What is missing may have been successes.
        return self.checks() if self.is_complete else self.settled_breaches(planned), doubts

    def settled_breaches(self, planned: float | None) -> list[Check]:
        """Of a load that was cut short: those that the rest of its `planned` operations could not have made good."""
        settled, rate = {Limit.OUTAGE}, self.limits.error_rate
        if rate == 0 or (rate and planned and self.history.between(*self._judged).traffic.errors > rate * planned):
            settled.add(Limit.ERROR_RATE)
        return [each for each in self.checks() if not each.holds and each.limit in settled]

    def doubts(self) -> Iterator[str]:
        """Why limits that held prove nothing."""
        if not self.is_complete:
            yield "a part of the load's history is missing: lines of its pod's log did not arrive, or the pod went away"
        elif doubt := self._why_not_covered():
            yield doubt
        if not self.kept_rate and (self.times.started_at or self.limits.are_given):
            yield "the load could not keep its rate; lower it, or give the run more CPU"

    def trouble_before(self) -> str | None:
        """Why no fault may start now: what is wrong with the last seconds of the load."""
        history, slices = self.history, self.history.slices
        if history.lost_until == math.inf:
            return "is no longer sent, since a pod that sent it went away"
        if outage := history.current_outage:
            steps = failed_steps_in(history.between(since=outage.at - SLICE_SECONDS))
            return f"has had no successful answer for {outage.seconds:.1f}s" + f" ({steps})" * bool(steps)
        since = slices[-1].at + SLICE_SECONDS - LEAD_SECONDS if slices else 0
        latest = history.between(since=since)
        for check in self._checks_of({"": latest.traffic}, since):
            if not check.holds:
                causes = f" ({errors_in(latest)})" if latest.causes else ""
                return f"breaches {check.limit} already: {check.message}{causes}"
        return None

    @property
    def is_failing(self) -> bool:
        """Whether the latest operations include a stretch with no success."""
        latest = self.history.slices[-4:]
        return bool(self.history.current_outage) or any(each.causes and not each.first_success_at for each in latest)

    @property
    def unended_outage(self) -> Outage | None:
        outage = self.history.current_outage
        return outage if outage and outage.seconds >= 1 else None

    @property
    def why_not_recovered(self) -> str | None:
        if self.is_complete and (outage := self.unended_outage):
            return f"the app did not recover: no request succeeded in the last {outage.seconds:.0f}s"
        return None

    @property
    def is_complete(self) -> bool:
        return self.history.lost_until is None or self.history.lost_until < (self.times.started_at or 0)

    @property
    def kept_rate(self) -> bool:
        first = self.history.between(self._judged[0])
        return not self.history.between(*self._judged).skipped and first.late <= _LATE_SHARE * first.statuses.total()

    @property
    def errors(self) -> LoadErrors | None:
        judged = self.history.between(*self._judged)
        if judged.first_error_at is None or judged.last_error_at is None:
            return None
        before, during = self._traffic(Stage.BEFORE), self._traffic(Stage.DURING)
        # If the fault made them not even twice as frequent, it made little difference.
        is_usual = during.errors * before.requests < 2 * before.errors * during.requests
        earlier = f"{before.errors} of {before.requests}" if is_usual else ""
        never_ended = bool(self.unended_outage)
        took = self.history.between(since=judged.last_error_at - 1).traffic.percentile(0.5) or 0
        return LoadErrors(judged.causes, judged.first_error_at, judged.last_error_at, never_ended, took, earlier)

    @property
    def _judged(self) -> tuple[Stage, ...]:
        """A kind that only reads has no fault, and its load is judged as a whole."""
        return (Stage.DURING, Stage.AFTER) if self.times.started_at else (Stage.BEFORE,)

    def _traffic(self, stage: Stage, since: float = -math.inf, until: float = math.inf) -> Traffic:
        return self.history.between(stage, since=since, until=until).traffic

    def _parts(self) -> Iterator[tuple[str, Traffic]]:
        if not self.times.started_at:
            yield "", self._traffic(Stage.BEFORE)
            return
        yield " during the fault", self._traffic(Stage.DURING)
        # Slow requests from before the fault have met it too, and must not dilute those that left in it.
        yield " from the fault's start on", self._traffic(Stage.DURING, since=self.times.started_at - SLICE_SECONDS)
        yield " after the recovery", self._traffic(Stage.AFTER)
        # That time may be long, so each end of it is judged on its own too.
        yield " right after the recovery", self._traffic(Stage.AFTER, until=self.times.over_at + TAIL_SECONDS)
        if exit_at := self.times.exit_at:
            yield " as the removed pods exited", self._traffic(Stage.AFTER, since=exit_at - TAIL_SECONDS)

    def _checks_of(self, parts: dict[str, Traffic], since: float) -> list[Check]:
        limits, checks = self.limits, list[Check]()
        if not (judged := {when: traffic for when, traffic in parts.items() if traffic.requests}):
            return checks
        if limits.error_rate is not None:
            when, worst = max(judged.items(), key=lambda each: each[1].errors / each[1].requests)
            failed = f"{worst.errors} of {worst.requests} {limits.noun} failed{when}"
            said = f"{failed}, and the limit is {limits.error_rate:.2%}"
            checks.append(Check(Limit.ERROR_RATE, worst.errors <= limits.error_rate * worst.requests, said))
        if limits.p99:
            when = max(judged, key=lambda each: judged[each].percentile(0.99) or 0)
            p99 = judged[when].percentile(0.99) or 0
            said = f"p99 is {p99 * 1000:.0f}ms{when}, and the limit is {limits.p99}"
            checks.append(Check(Limit.P99, p99 <= limits.p99, said))
        if limits.outage is not None:
            longest = self.history.outages.longest(since, self.history.until)
            said = f"the longest outage is {longest:.2f}s, and the limit is {limits.outage}"
            checks.append(Check(Limit.OUTAGE, longest <= limits.outage, said))
        return checks

    def _why_not_covered(self) -> str | None:
        times, limits, during = self.times, self.limits, self._traffic(Stage.DURING)
        ended_at, advice = self.history.whole_until, "leave out its `duration`"
        if times.started_at:
            if ended_at <= times.started_at:
                return f"the load ended before the fault began; {advice}"
            if ended_at < times.over_at:
                return f"the load ended {times.over_at - ended_at:.1f}s before the fault and its recovery did; {advice}"
            if ended_at < (times.exit_at or 0):
                return f"the load ended while a removed pod was still running; {advice}"
            held = self.history.between(since=times.held_since, until=times.held_until - SLICE_SECONDS).traffic
            is_long = 1 <= times.held_until - times.held_since < math.inf
            if not during.requests or (is_long and limits.interval and not held.requests):
                return "no request of the load met the fault; send more of them"
        if limits.outage is not None and limits.interval > max(limits.outage, SLICE_SECONDS):
            return f"an outage of {limits.outage} could fall between two requests; raise the load's `rate`"
        if (times.started_at or limits.outage is not None) and self.unended_outage:
            return "an outage outlasted the load, so its length is not known"
        judges_only_latency = limits.p99 and limits.error_rate is None and limits.outage is None
        if judges_only_latency and during.errors > _MOST_ERRORS_FOR_LATENCY * during.requests:
            return f"{during.errors} of {during.requests} requests failed, so their p99 says little; add maxErrorRate"
        return None

    def _hang(self) -> str | None:
        """Requests that hang until the fault is lifted may then succeed, within a long timeout."""
        times, rate, hung_after = self.times, self.limits.error_rate or 0, self.limits.hung_after
        if rate == 1 or self.limits.waits == math.inf:
            return None
        held, seconds = self.history.between(since=times.held_since, until=times.held_until), 0.0
        if times.held_until <= self.history.whole_until and held.traffic.requests > 1:
            seconds = times.held_until - times.held_since
        usual = (self._traffic(Stage.BEFORE).percentile(0.5) or 0) + self.limits.waits
        if seconds >= _STALL_SECONDS + usual and (held.first_success_at or math.inf) >= times.held_until - 0.5:
            return f"no request was answered in the {seconds:.1f}s that the fault held"
        during = self._traffic(Stage.DURING)
        hung = during.slower_than(hung_after)
        if hung > rate * during.requests and not self._traffic(Stage.BEFORE).slower_than(hung_after):
            said = f"{hung} of {during.requests} requests hung for over {hung_after:g}s during the fault"
            return f"{said}; to allow that, give requests.timeout"
        return None
