"""What was seen around one trial."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from krkn_plugins.load.checks import Limits
from krkn_plugins.model.causes import STOPS_A_CONTAINER, WarningEvent
from krkn_plugins.model.events import BEFORE_FAULT_CHECK, Stage
from krkn_plugins.model.latency import Traffic
from krkn_plugins.model.measurements import Limit
from krkn_plugins.model.objects import Pod
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.report import shape
from krkn_plugins.report.json_report import scenario_as_json
from krkn_plugins.report.scenario_record import ScenarioRecord, Slice

CLEAN_ERROR_RATE = 0.01
LOST_RESULTS = "a part of the load's results was lost; run the audit again"
_NOTICEABLE_SECONDS = 1.5
_LAST_SECONDS, _SETTLE_SECONDS = 1.5, 0.5


class Stopped(Exception):
    """No further trial may start. `record` is of the one that was cut short."""

    def __init__(self, verdict: Verdict, message: str, record: ScenarioRecord | None = None) -> None:
        self.result, self.record = Result(verdict, message), record


def unclean_control(why: str) -> Stopped:
    return Stopped(Verdict.INCONCLUSIVE, f"no fault was injected, since the control was not clean: {why}")


class Halted(Stopped):
    """A trial that ran beside it has stopped the audit."""

    def __init__(self) -> None:
        super().__init__(Verdict.INCONCLUSIVE, "the audit has stopped")


@dataclass
class PodLife:
    """Its times are those at which each state was first seen."""

    name: str
    first: Pod
    last: Pod
    ready_at: float | None = None
    unready_at: float | None = None
    restarted_at: float | None = None
    back_at: float | None = None
    """When it counted as Ready after that restart."""
    gone_at: float | None = None
    was_killed: bool = False
    """Whether its containers' end took SIGKILL."""

    def see(self, pod: Pod, at: float) -> None:
        self.last = pod
        if pod.ready:
            self.ready_at = self.ready_at or at
        elif self.ready_at:
            self.unready_at = self.unready_at or at
        if pod.restarts > self.first.restarts or pod.last_exit_at > self.first.last_exit_at:
            self.restarted_at = self.restarted_at or at
            self.back_at = (self.back_at or at) if pod.ready else None
        if pod.phase in ("Succeeded", "Failed"):
            self.gone_at = self.gone_at or at


class Failures(NamedTuple):
    errors: int
    requests: int
    noun: str = "requests"

    def __str__(self) -> str:
        return f"{self.errors} of {self.requests} {self.noun} failed"


NO_REQUESTS = Failures(0, 0)


def total_of(counts: Iterable[Failures]) -> Failures:
    given = list(counts)
    return Failures(sum(each.errors for each in given), sum(each.requests for each in given))


@dataclass
class Outcome:
    record: ScenarioRecord
    lives: Sequence[PodLife] = ()
    """Of the workload's pods."""
    events: Sequence[WarningEvent] = ()
    """Those on its victims, with the times at which they were first seen."""
    now: float | None = None
    """Set while the fault holds."""
    usual: Failures = NO_REQUESTS
    """Of earlier times with no fault."""
    earlier: Sequence["Outcome"] = ()
    """Of the same trial, if it is repeated."""
    was_cut_short: bool = False
    """Its fault ended before its time, and neither the audit nor the end of its container was the cause."""
    has_missed: bool = False
    """It was to end a container, and none was seen to restart."""
    broken_for: float | None = None
    """For how long requests went on failing after the fault, if they never stopped by themselves."""
    stayed_broken: bool = False
    was_replaced: bool = False
    cured_by_replacement: bool = False
    stuck_caller: str | None = None
    """A workload whose requests failed from the fault on, until its own pods were replaced."""

    @property
    def report(self) -> shape.Scenario:
        return scenario_as_json(self.record)

    @property
    def hit(self) -> set[str]:
        """By UID, since a StatefulSet gives the same name to the replacement."""
        return {each.target.uid for each in self.record.hits}

    @property
    def victims(self) -> list[PodLife]:
        return [each for each in self.lives if each.first.uid in self.hit]

    @property
    def was_restarted(self) -> bool:
        return any(each.restarted_at for each in self.victims)

    @property
    def newcomers(self) -> list[PodLife]:
        return [each for each in self.lives if each.first.uid not in self.hit and not each.first.ready]

    @property
    def start(self) -> float:
        return min((each.at for each in self.record.hits), default=math.inf)

    @property
    def end(self) -> float:
        return self.now or max((each.lifted_at for each in self.record.hits if each.lifted_at), default=self.start)

    @property
    def known_seconds(self) -> float:
        """From the fault's start, for how long it is known what became of the requests."""
        return max((each.at + each.seconds - self.start for each in self.record.slices), default=0)

    @property
    def effect(self) -> float:
        return sum(each.effect.count for each in self.record.hits if each.effect)

    @property
    def requests(self) -> int:
        """Those that were sent while the fault held."""
        return sum(each["requests"] for each in self.slices(self.start, self.end))

    @property
    def noun(self) -> str:
        """What its load counts: `requests`, `journeys`, or `runs` of a command."""
        return self.record.load.noun if self.record.load else "requests"

    @property
    def failed_step(self) -> str | None:
        """Of a journey, the one that failed most often."""
        steps = self.record.load.steps if self.record.load else {}
        errors = {name: stages[Stage.DURING].errors + stages[Stage.AFTER].errors for name, stages in steps.items()}
        return max(filter(errors.get, errors), key=errors.__getitem__, default=None)

    @property
    def longest_delay(self) -> float:
        """By how much an operation that met the fault took longer than any before it."""
        slowest = max((each.p99 or 0 for each in self.under_way(self.start, math.inf)), default=0)
        return slowest - self.usual_answer_seconds

    @property
    def made_the_load_wait(self) -> bool:
        return bool(self.failures()) or self.longest_delay >= _NOTICEABLE_SECONDS

    @property
    def longest_outage(self) -> float:
        return max((seconds for _, seconds in self.record.outages), default=0)

    @property
    def usual_answer_seconds(self) -> float:
        """The p99 before the fault."""
        return self.traffic(Stage.BEFORE).percentile(0.99) or 0

    @property
    def fewest_ready(self) -> int | None:
        return min((each.ready for _, each in self.record.ready), default=None)

    @property
    def ends_with_errors(self) -> bool:
        return any(each["errors"] for each in self._last_slices if each["at"] > self.end)

    @property
    def still_fails(self) -> bool:
        """Whether the last requests failed though they left after the fault was over."""
        return any(each["errors"] for each in self._last_slices if each["at"] > self.end + _SETTLE_SECONDS)

    @property
    def fails_altogether(self) -> bool:
        return self.still_fails and all(each["errors"] == each["requests"] for each in self._last_slices)

    @property
    def _last_slices(self) -> list[shape.RequestSlice]:
        return self.slices(self.start + self.known_seconds - _LAST_SECONDS)

    @property
    def is_complete(self) -> bool:
        """Whether it is known what became of every request."""
        return not self.record.load or self.record.load.complete

    @property
    def is_doubted(self) -> bool:
        """Whether its fault had an effect, and the tick still could not pass, as when the load did not meet it."""
        return bool(self.effect) and self.record.verdict is Verdict.INCONCLUSIVE

    @property
    def wrong_writes(self) -> dict[str, str]:
        """What breached each limit on its writes."""
        limits = (Limit.LOST, Limit.SECONDS_LOST, Limit.DUPLICATED, Limit.UNEXPECTED)
        return {each.name: each.message for _, each in self.record.checks if each.name in limits and not each.passed}

    @property
    def trouble_before(self) -> str | None:
        """With which the load kept the fault from starting."""
        failed = [each for _, each in self.record.checks if each.name == BEFORE_FAULT_CHECK and not each.passed]
        return failed[0].message if failed else None

    @property
    def problem(self) -> str | None:
        """Of a control: what is wrong with no fault."""
        return None if self.record.verdict is Verdict.PASSED else self.trouble_before or self.record.message

    @property
    def why_void(self) -> str | None:
        """Why it can prove nothing."""
        if not self.hit:
            return f"no fault was injected: {self.trouble_before or self.record.message}"
        if self.has_missed:
            return f"its container did not end: {self.record.message}"
        was_felt = any(each.effect and each.effect.observed for each in self.record.hits)
        if not (self.effect or (was_felt and self.failures())):
            if not self.is_complete:
                return LOST_RESULTS
            if self.record.verdict is Verdict.INCONCLUSIVE and all(each.effect for each in self.record.hits):
                return "its fault had no effect, since no traffic met it; name what needs it with --url or --load"
            return self.record.message
        before = self.traffic(Stage.BEFORE)
        if before.errors > CLEAN_ERROR_RATE * before.requests:
            return f"{Failures(before.errors, before.requests, self.noun)} before the fault"
        return None

    def traffic(self, stage: Stage) -> Traffic:
        return self.record.load.stages[stage] if self.record.load else Traffic()

    def slices(self, since: float = -math.inf, until: float = math.inf) -> list[shape.RequestSlice]:
        found = [each for each in self.record.slices if since < each.at + each.seconds and each.at < until]
        return [each.as_json() for each in found]

    def failures(self, since: float | None = None, until: float = math.inf) -> Failures | None:
        """Of the requests that left in that time, if they are more than chance. By default, from the fault on."""
        return self.beyond_chance(self.count(self.start if since is None else since, until))

    def count(self, since: float, until: float) -> Failures:
        slices = self.under_way(since, until)
        return Failures(sum(each.errors for each in slices), sum(each.requests for each in slices), self.noun)

    def under_way(self, since: float, until: float) -> list[Slice]:
        """A journey or a command that began earlier makes its later requests in that time."""

        def end_of(part: Slice) -> float:
            return part.at + part.seconds + (part.p99 or 0) * (self.noun != "requests")

        return [each for each in self.record.slices if since < end_of(each) and each.at < until]

    def beyond_chance(self, *counts: Failures) -> Failures | None:
        found, before = total_of(counts), self.traffic(Stage.BEFORE)
        usual = (before.errors + self.usual.errors) / max(1, before.requests + self.usual.requests)
        # One run of a command stands for many requests.
        least = 1 if self.noun == "runs" else 2
        return found._replace(noun=self.noun) if found.errors >= least + 4 * usual * found.requests else None

    def clearly_breaks(self, limits: Limits) -> bool:
        """By twice the limit, so that the same trial would break it again. A latency is left to the rule."""
        if limits.error_rate is not None:
            return bool((failures := self.failures()) and failures.errors > 2 * limits.error_rate * failures.requests)
        return bool(limits.p99 or not limits.outage or self.longest_outage > 2 * limits.outage)

    def probe_failed_at(self, probe: str) -> float | None:
        return self._event_at("Unhealthy", f"{probe} probe")

    @property
    def killed_at(self) -> float | None:
        """When the kubelet began to stop a container for its liveness probe. The restart may come much later."""
        return self._event_at(STOPS_A_CONTAINER, "failed liveness probe")

    def _event_at(self, reason: str, words: str) -> float | None:
        return min((each.at for each in self.events if each.reason == reason and words in each.message), default=None)

    def warnings_on(self, pod: PodLife, start: str, reason: str | None = None) -> list[str]:
        """The texts of Kubernetes' Events. Only their start tells one failed probe from another."""
        own = [each for each in self.events if each.about == str(pod.first.target) and reason in (None, each.reason)]
        return [each.message for each in own if each.message.startswith(start)]
