from collections.abc import Iterator

from krkn_plugins.audit.public import BudgetRule, Component, Fix, Suspicion


class NoBudget(BudgetRule):
    name = "no-budget"
    severity = 4

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if component.kind != "DaemonSet" and component.replicas > 1 and not component.budgets:
            yield Suspicion(component, "no PodDisruptionBudget selects its pods")

    def settle(self, suspicion: Suspicion, refusal: str | None) -> str | None:
        drain = f"a drain may take all {suspicion.component.replicas} at once"
        return None if refusal else f"{suspicion.sign}, and the dry run of an eviction was accepted, so {drain}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component, advice = suspicion.component, "Let a drain take only one of its pods at a time."
        # A pod that gets a second budget can never be evicted.
        if any(component.selector.matches(each.labels) for each in self.app.pods_beside(component)):
            return Fix(f"{advice} Its selector also matches other pods, so the budget needs a narrower one.")
        selector = f"--selector={component.selector}"
        return Fix(advice, self.kubectl("create", "pdb", component.name, selector, "--max-unavailable=1"))
