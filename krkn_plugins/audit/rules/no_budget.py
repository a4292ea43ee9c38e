from collections.abc import Iterator

from krkn_plugins.audit.public import BudgetRule, Component, Fix, Suspicion, Unprovable
from krkn_plugins.model.objects import Pod


class NoBudget(BudgetRule):
    name = "no-budget"
    title = "a lack of protection during maintenance"
    severity = 4

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if component.kind == "DaemonSet" or component.replicas < 2:
            return
        names = " and ".join(each["metadata"]["name"] for each in component.budgets)
        if not any(component.pods_under(each, component.replicas) for each in component.budgets):
            yield Suspicion(component, "no PodDisruptionBudget selects its pods")
        elif _all_may_go(component, component.replicas):
            yield Suspicion(component, f"under {names}, all of its pods may be evicted together")
        elif _all_may_go(component, fewest := max(2, component.fewest_replicas)):
            yield Suspicion(
                component, f"under {names}, all may be evicted together once its autoscaler leaves {fewest}"
            )

    def pod_to_ask(self, component: Component) -> Pod:
        if not _all_may_go(component, component.replicas):
            raise Unprovable(f"it has {component.replicas} replicas just now, so the budget keeps some")
        return super().pod_to_ask(component)

    def settle(self, suspicion: Suspicion, refusal: str | None) -> str | None:
        drain = f"a drain may take all {suspicion.component.replicas} at once"
        return None if refusal else f"{suspicion.sign}, and the dry run of an eviction was accepted, so {drain}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component, advice = suspicion.component, "Let a drain take only one of its pods at a time."
        if component.budgets:
            return Fix(f"{advice} Tighten the budget that it has, since no eviction gets past two.")
        # A pod that gets a second budget can never be evicted.
        if any(component.selector.matches(each.labels) for each in self.app.pods_beside(component)):
            return Fix(f"{advice} Its selector also matches other pods, so the budget needs a narrower one.")
        selector = f"--selector={component.selector}"
        return Fix(advice, self.kubectl("create", "pdb", component.name, selector, "--max-unavailable=1"))


def _all_may_go(component: Component, replicas: int) -> bool:
    if component.refuses_evictions:
        return False
    for budget in component.budgets:
        own = component.pods_under(budget, replicas)
        if component.evictions_under(budget, component.pods_under(budget, component.replicas) - own) < own:
            return False
    return True
