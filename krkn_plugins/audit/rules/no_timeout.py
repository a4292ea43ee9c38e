import math
from collections.abc import Iterator

from krkn_plugins.audit.public import (
    PATIENCE_SECONDS,
    Component,
    Dependency,
    DependencyRule,
    Fix,
    Limits,
    NotTried,
    Outcome,
    Suspicion,
    Trial,
    cut,
)
from krkn_plugins.model.values import Duration
from krkn_plugins.report.scenario_record import Slice

# Only the first requests count: later ones may have waited in a queue.
_FIRST_SECONDS = 1.5


class NoTimeout(DependencyRule):
    name = "no-timeout"
    severity = 8
    # Quick errors are fine here, which the second limit says.
    limits = Limits(p99=Duration(PATIENCE_SECONDS - 1), outage=Duration(120))

    def applies(self, component: Component, dependency: Dependency) -> bool:
        """No request waits for a worker, so none could hang."""
        return bool(component.services)

    def trial(self, suspicion: Suspicion) -> Trial:
        return cut(*self.parts(suspicion))

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        is_proved = _have_hung(outcome) and outcome.failures()
        # A journey or a command may make the call only later.
        wait = _FIRST_SECONDS + (outcome.usual_answer_seconds if outcome.noun != "requests" else 0)
        return outcome.known_seconds >= wait or bool(is_proved) or _ends_too_soon(suspicion, outcome)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        restarted_at = outcome.victims[0].restarted_at or math.inf
        # A restart is seen a while after the container's end.
        if _ends_too_soon(suspicion, outcome) and _waited_until(outcome, min(outcome.end, restarted_at - 2)):
            why = "its container was restarted before a call could run out of time"
            cause = "as when a liveness probe needs the dependency, or finds every worker waiting for it"
            raise NotTried(f"{why}, {cause}; give its calls a deadline that is shorter than the probe's patience")
        if _have_hung(outcome) and (failures := outcome.failures()):
            return f"with {suspicion.callee} silent, requests hung for {PATIENCE_SECONDS}s and more, and {failures}"
        if outcome.noun != "requests" and _have_hung(outcome):
            return f"with {suspicion.callee} silent, the load hung for {PATIENCE_SECONDS}s and more"
        if outcome.noun == "runs" and outcome.failures() and outcome.longest_delay >= 1:
            raise NotTried("the command failed after a wait, and may have given up before the app did; give a journey")
        if not outcome.was_cut_short and _waited_until(outcome, outcome.end):
            raise NotTried("requests were still waiting when its fault was lifted; run the audit again")
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(f"Give its calls to {suspicion.callee} a deadline that is shorter than its own callers'.")


def _first_requests(outcome: Outcome) -> Iterator[tuple[Slice, float]]:
    """Each slice with the seconds that its slowest single request took, as far as that is known."""
    for each in outcome.under_way(outcome.start, outcome.start + _FIRST_SECONDS):
        usual = outcome.usual_answer_seconds if outcome.noun == "runs" else 0
        yield each, each.slowest_request or (each.p99 or 0) - usual


def _have_hung(outcome: Outcome) -> bool:
    """A step that is repeated may succeed after one of its requests has hung, and so may a command."""
    may_hide_it = outcome.noun != "requests"
    return any(
        seconds >= PATIENCE_SECONDS and (each.errors or may_hide_it) for each, seconds in _first_requests(outcome)
    )


def _ends_too_soon(suspicion: Suspicion, outcome: Outcome) -> bool:
    """Whether the container is gone, or soon will be, before a call can have hung for long enough."""
    latest_end = (outcome.killed_at or math.inf) + suspicion.component.grace_seconds
    return min(outcome.victims[0].restarted_at or math.inf, latest_end) < outcome.start + PATIENCE_SECONDS + 1


def _waited_until(outcome: Outcome, moment: float) -> bool:
    return any(each.at + seconds > max(moment, each.at + each.seconds) for each, seconds in _first_requests(outcome))
