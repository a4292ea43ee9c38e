from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, Limits, Outcome, Rule, Suspicion, Trial
from krkn_plugins.model.values import Duration


class RolloutGap(Rule):
    name = "rollout-gap"
    severity = 7
    retests = 1
    limits = Limits(outage=Duration(0.5))

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if component.recreates:
            yield Suspicion(component, "its strategy is Recreate")
        elif component.kind == "Deployment" and not component.left_in_a_rollout:
            away = component.spec["strategy"]["rollingUpdate"]["maxUnavailable"]
            yield Suspicion(component, f"its maxUnavailable of {away} covers all of its pods")

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        return Trial(f"restart {component.name}", component, "Rollout", pods=component.replicas)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        failures = outcome.failures()
        return (
            f"a rollout left it with no Ready pod, and {failures}" if failures and outcome.fewest_ready == 0 else None
        )

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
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
