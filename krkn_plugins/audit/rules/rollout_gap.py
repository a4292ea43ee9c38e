from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, Limits, NotTried, Outcome, Rule, Suspicion, Trial, Unprovable
from krkn_plugins.audit.rollouts import most_away
from krkn_plugins.model.objects import ARGO_ROLLOUT
from krkn_plugins.model.values import Duration

_CAN_SURGE = ("Deployment", ARGO_ROLLOUT)


class RolloutGap(Rule):
    name = "rollout-gap"
    title = "an outage during updates"
    severity = 7
    retests = 1
    limits = Limits(outage=Duration(0.5))

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        fewest = component.fewest_replicas
        if component.recreates:
            yield Suspicion(component, "its strategy is Recreate")
        elif not _could_do_better(component):
            return
        elif not component.left_in_a_rollout:
            yield Suspicion(component, "its maxUnavailable and maxSurge let all of its pods stop at once")
        elif most_away(component.workload, fewest) >= fewest and component.kind in _CAN_SURGE:
            yield Suspicion(component, f"a rollout may stop all of its pods once its autoscaler leaves {fewest}")

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        if not component.has_own_matcher:
            raise Unprovable(f"an audit cannot restart a {component.kind}")
        if suspicion.sign and component.left_in_a_rollout:
            raise Unprovable(f"it has {component.replicas} replicas just now")
        if why := component.workload.why_it_cannot_roll():
            raise NotTried(why)
        return Trial(f"restart {component.name}", component, "Rollout", pods=component.replicas)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        failures = outcome.failures()
        return (
            f"a rollout left it with no Ready pod, and {failures}" if failures and outcome.fewest_ready == 0 else None
        )

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
        if component.kind not in _CAN_SURGE:
            return Fix("Replace one pod at a time, with a maxUnavailable of 1.")
        if component.may_keep_state:
            return Fix(
                "An old and a new pod cannot share its state, so move that elsewhere and then roll it gradually."
            )
        if component.replicas == 1 and component.recreates:
            return Fix("Start a new pod before the old one stops, once you know that two of them can run together.")
        if component.needs_a_node_each:
            return Fix("Replace one pod at a time. Each needs a node of its own, so see that there is one to spare.")
        strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}
        return Fix(
            "Start a new pod before an old one stops.",
            self.patch(component.kind, component.name, {"strategy": strategy}),
        )


def _could_do_better(component: Component) -> bool:
    """The only pod of a StatefulSet stops first under any strategy, and nobody calls a node's agent with no Service."""
    if component.kind in _CAN_SURGE:
        return True
    is_on_delete = component.spec.get("updateStrategy", {}).get("type") == "OnDelete"
    return component.replicas > 1 and bool(component.services) and not is_on_delete
