import math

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
)
from krkn_plugins.model.values import Duration
from krkn_plugins.report.scenario_record import Slice

# Only the first requests count: later ones may have waited in a queue.
_FIRST_SECONDS = 1.5


class NoTimeout(DependencyRule):
    name = "no-timeout"
    title = "calls that hang with no timeout"
    severity = 8
    # Quick errors are fine here, which the second limit says.
    limits = Limits(p99=Duration(PATIENCE_SECONDS - 1), outage=Duration(120))

    def applies(self, component: Component, dependency: Dependency) -> bool:
        """No request waits for a worker, so none could hang."""
        return bool(component.services)

    def trial(self, suspicion: Suspicion) -> Trial:
        return self.cut(suspicion)

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        is_proved = _have_hung(outcome) and outcome.failures()
        # A journey or a command may make the call only later.
        wait = _FIRST_SECONDS + (outcome.usual_answer_seconds if outcome.noun != "requests" else 0)
        return outcome.known_seconds >= wait or bool(is_proved) or _ends_too_soon(suspicion, outcome)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if outcome.noun == "runs":
            if outcome.longest_delay >= (1 if outcome.failures() else PATIENCE_SECONDS - 1):
                raise NotTried("a command does not show whether one request made it wait; give --load or --url")
            return None
        loads = [each.load for each in self.trial(suspicion).entries_in(self.app) if each.load]
        restarted_at, waits = outcome.victims[0].restarted_at or math.inf, max([0, *(each.waits for each in loads)])
        # A restart is seen a while after the container's end.
        if _ends_too_soon(suspicion, outcome) and _waited_until(outcome, min(outcome.end, restarted_at - 2), waits):
            why = "its container was restarted before a call could run out of time"
            cause = "as when a liveness probe needs the dependency, or finds every worker waiting for it"
            raise NotTried(f"{why}, {cause}; give its calls a deadline that is shorter than the probe's patience")
        if _have_hung(outcome):
            hung = f"with {suspicion.callee} silent, requests hung for {PATIENCE_SECONDS}s and more"
            if (failures := outcome.failures()) or outcome.noun == "journeys":
                return f"{hung}, and {failures}" if failures else hung
        if not outcome.was_cut_short and _waited_until(outcome, outcome.end, waits):
            raise NotTried("requests were still waiting when its fault was lifted; run the audit again")
        self.require_every_step(suspicion, outcome, _FIRST_SECONDS)
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(f"Give its calls to {suspicion.callee} a deadline that is shorter than its own callers'.")


def _first(outcome: Outcome) -> list[Slice]:
    return outcome.under_way(outcome.start, outcome.start + _FIRST_SECONDS)


def _have_hung(outcome: Outcome) -> bool:
    if outcome.noun == "requests":
        return any(
            (each.slowest_request or each.p99 or 0) >= PATIENCE_SECONDS and each.errors for each in _first(outcome)
        )
    # A step that is repeated may succeed after one of its requests has hung.
    return any(each.slowest_request >= PATIENCE_SECONDS for each in _first(outcome))


def _ends_too_soon(suspicion: Suspicion, outcome: Outcome) -> bool:
    """Whether the container is gone, or soon will be, before a call can have hung for long enough."""
    latest_end = (outcome.killed_at or math.inf) + suspicion.component.grace_seconds
    return min(outcome.victims[0].restarted_at or math.inf, latest_end) < outcome.start + PATIENCE_SECONDS + 1


def _waited_until(outcome: Outcome, moment: float, waits: float) -> bool:
    """`waits` is for how long a journey may wait on purpose."""
    ends = ((each, each.at + max(each.slowest_request, (each.p99 or 0) - waits)) for each in _first(outcome))
    return any(end > max(moment, each.at + each.seconds) for each, end in ends)
