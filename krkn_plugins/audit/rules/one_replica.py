import math
from collections.abc import Iterator, Sequence

from krkn_plugins.audit.outcome import Failures
from krkn_plugins.audit.public import (
    Component,
    Fix,
    Limits,
    NotTried,
    Outcome,
    Rule,
    Suspicion,
    Trial,
    Unprovable,
    take_away,
)
from krkn_plugins.audit.trial import kill
from krkn_plugins.model.objects import controller_of
from krkn_plugins.model.values import Duration


class OneReplica(Rule):
    name = "one-replica"
    title = "reliance on a single pod"
    severity = 9
    retests = 1
    limits = Limits(outage=Duration(0.5))

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if component.kind != "DaemonSet" and component.fewest_replicas == 1:
            sign = "its autoscaler may leave one replica" if component.autoscaler else "it has one replica"
            # No request waits for a worker, and its work may well wait for it.
            yield Suspicion(component, sign if component.services else None)

    def trial(self, suspicion: Suspicion) -> Trial:
        if suspicion.component.fewest_replicas == 1 < suspicion.component.replicas:
            raise Unprovable(f"it has {suspicion.component.replicas} replicas just now")
        return take_away(suspicion.component)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if suspicion.component.replicas > 1:
            said = f"no other pod took over from an evicted one, for {outcome.longest_outage:.1f}s"
            return said if outcome.clearly_breaks(self.limits) else None
        failures = _before_the_next(outcome)
        if outcome.victims and outcome.victims[0].restarted_at and not outcome.newcomers:
            return failures and f"when the container of its only pod was killed, {failures}"
        if not failures and self.further_trials(suspicion) and self.app.shows(suspicion.component.name):
            return "its only pod may have served until the next one was Ready"
        return failures and f"when its only pod was evicted, {failures} before the next one was Ready"

    def further_trials(self, suspicion: Suspicion) -> Sequence[Trial]:
        """A pod that takes its time to stop bridges an eviction, but not a crash."""
        component = suspicion.component
        return [kill(component)] if component.replicas == 1 and not component.refuses_evictions else []

    def needs_confirmation(self, suspicion: Suspicion, outcome: Outcome) -> bool:
        return not _before_the_next(outcome)

    def confirm(self, suspicion: Suspicion, outcome: Outcome, further: Sequence[Outcome]) -> str | None:
        [crash] = further
        if why := crash.why_void:
            raise NotTried(f"its eviction cost nothing, but a crash could not be tried: {why}")
        failures = crash.failures()
        return failures and f"when the container of its only pod was killed, {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
        if component.keeps_state:
            return Fix("It keeps state, so set up replication for it, or let its callers do without it for a while.")
        advice = "Run at least two replicas, unless it keeps state in memory that they would not share."
        # Recreate is how a workload says that two of its pods must never run together.
        if component.recreates or component.may_keep_state or component.needs_a_node_each:
            return Fix(advice)
        if not (autoscaler := component.autoscaler):
            return Fix(
                advice, self.patch(component.kind, component.name, {"replicas": 2}) if component.replicas < 2 else None
            )
        if owner := controller_of(autoscaler["metadata"]):
            return Fix(f"{advice} Raise the least and the most in {owner}, which owns its autoscaler.")
        bounds = {key: max(2, autoscaler["spec"].get(key, 1)) for key in ("minReplicas", "maxReplicas")}
        return Fix(advice, self.patch("hpa", autoscaler["metadata"]["name"], bounds))


def _before_the_next(outcome: Outcome) -> Failures | None:
    return outcome.failures(until=max((each.ready_at or math.inf for each in outcome.newcomers), default=math.inf))
