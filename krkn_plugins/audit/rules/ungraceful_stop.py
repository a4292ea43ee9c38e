import math
from collections.abc import Iterator

from krkn_plugins.audit.outcome import NO_REQUESTS, Failures
from krkn_plugins.audit.public import Component, Fix, Outcome, Rule, Suspicion, Trial, evict
from krkn_plugins.audit.spec_signs import pre_stop_of

_WAIT_SECONDS = 5
_SLEEPS_SINCE = (1, 30)
"""An older Kubernetes rejects a hook of the type `sleep`."""


class UngracefulStop(Rule):
    name = "ungraceful-stop"
    title = "failed requests when a pod stops"
    severity = 5
    retests = 3

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        has_others = component.services and component.fewest_behind_a_service > 1
        if has_others and not (pre_stop_of(component.container) and component.grace_seconds):
            yield Suspicion(
                component, "no preStop hook makes it wait, so it is told to stop while it still gets requests"
            )

    def trial(self, suspicion: Suspicion) -> Trial:
        return evict(suspicion.component)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        counts = [_around_the_stop(suspicion.component, each) for each in (*outcome.earlier, outcome)]
        when = f"each of {len(counts)} pods" if outcome.earlier else "one of its pods"
        failures = outcome.beyond_chance(*counts)
        return failures and f"right after {when} was evicted, {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
        advice = "Wait until its Service has dropped the pod, and then finish the open requests on SIGTERM."
        can_sleep = self.app.oldest_kubelet and self.app.oldest_kubelet >= _SLEEPS_SINCE
        if not can_sleep or "preStop" in component.container.get("lifecycle", {}):
            return Fix(advice)
        hook = {"lifecycle": {"preStop": {"sleep": {"seconds": _WAIT_SECONDS}}}}
        # The hook's time is taken from the grace period.
        grace = component.grace_seconds + _WAIT_SECONDS
        return Fix(advice, self.patch_pod(component, hook, terminationGracePeriodSeconds=grace))


def _around_the_stop(component: Component, outcome: Outcome) -> Failures:
    until, [old] = outcome.start + 1.5, outcome.victims
    # A pod that ran on did not stop too soon.
    if (old.gone_at or math.inf) > outcome.start + max(3, component.grace_seconds - 1):
        return NO_REQUESTS
    if "readinessProbe" not in component.container:
        until = min([until, *(each.ready_at - 0.5 for each in outcome.newcomers if each.ready_at)])
    # A request that is cut off halfway left before the eviction.
    return outcome.count(outcome.start - outcome.usual_answer_seconds, until)
