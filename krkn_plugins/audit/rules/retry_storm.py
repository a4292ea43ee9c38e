import math
from collections.abc import Sequence
from dataclasses import replace

from krkn_plugins.audit.public import (
    Component,
    Dependency,
    DependencyRule,
    Fix,
    NotTried,
    Outcome,
    Suspicion,
    Trial,
    on_dependency,
)

_USUAL_TRIES = 3
_LEAST_MARGIN = 1.2
_FIRST_SECONDS, _PAUSES_OF_A_FEW_REPEATS = 2, 0.15
_ONE_REQUEST = "audit this rule with a load of one request"


def is_storm(factor: float, usual_calls: float, replicas: int) -> bool:
    """In both trials, the pod's share of the requests is a matter of chance. This allows four standard errors."""
    error = math.sqrt(2 * (1 - 1 / replicas) / usual_calls)
    return factor >= _USUAL_TRIES * max(_LEAST_MARGIN, math.exp(4 * error))


def _calls_a_request(outcome: Outcome) -> float:
    return outcome.effect / max(1, outcome.requests)


class RetryStorm(DependencyRule):
    name = "retry-storm"
    title = "a flood of retries"
    severity = 6

    def applies(self, component: Component, dependency: Dependency) -> bool:
        return dependency.may_be_http

    def trial(self, suspicion: Suspicion) -> Trial:
        trial = on_dependency("fail the HTTP calls", *self.parts(suspicion), "HttpFault", status=503)
        return replace(trial, tries_every_step=True)

    def further_trials(self, suspicion: Suspicion) -> list[Trial]:
        return [on_dependency("count the HTTP calls", *self.parts(suspicion), "HttpFault", delay="1ms")]

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if _calls_a_request(outcome) * suspicion.component.replicas < _USUAL_TRIES * _LEAST_MARGIN:
            self.require_every_step(suspicion, outcome, _FIRST_SECONDS)
            return None
        return f"{outcome.effect:.0f} for {outcome.requests} requests"

    def confirm(self, suspicion: Suspicion, outcome: Outcome, further: Sequence[Outcome]) -> str | None:
        [healthy] = further
        if why := healthy.why_void:
            raise NotTried(f"its usual calls could not be counted: {why}")
        if not (outcome.is_complete and healthy.is_complete):
            raise NotTried("a part of the load's results was lost, so the requests could not be counted")
        factor = _calls_a_request(outcome) / _calls_a_request(healthy)
        calls = self.judge(suspicion, outcome)
        said = f"while {suspicion.callee} answered 503, it got {factor:.1f} times its usual calls: {calls}"
        replicas = suspicion.component.replicas
        if is_storm(factor, healthy.effect, replicas):
            slowest = max((each.slowest_request for each in outcome.record.slices), default=0)
            may_repeat = any(each.reach.awaits for each in self.trial(suspicion).entries_in(self.app))
            if may_repeat and outcome.longest_delay > _PAUSES_OF_A_FEW_REPEATS + slowest:
                raise NotTried(f"the further calls may be the load's own repeats; {_ONE_REQUEST}")
            return said
        # A journey that fails leaves out its later calls, which hides those that were added.
        is_cut_short = outcome.noun != "requests" and outcome.failures()
        if is_cut_short and is_storm(_calls_a_request(outcome) * replicas, outcome.effect / _USUAL_TRIES, replicas):
            raise NotTried(f"the load makes several such calls, so retries cannot be told from them; {_ONE_REQUEST}")
        self.require_every_step(suspicion, outcome, _FIRST_SECONDS)
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        callee = suspicion.callee
        return Fix(f"Try {callee} at most three times, with a growing and random pause, and in one layer only.")
