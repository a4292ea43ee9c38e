from collections.abc import Iterator

from krkn_plugins.audit.component import selects
from krkn_plugins.audit.public import BudgetRule, Component, Fix, NotTried, Suspicion, evict
from krkn_plugins.model.objects import Pod, controller_of


class BlockingBudget(BudgetRule):
    name = "blocking-budget"
    severity = 5

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        for pod in _blocked_pods(component)[:1]:
            budgets = component.budgets_of(pod)
            names = " and ".join(each["metadata"]["name"] for each in budgets)
            if len(budgets) > 1:
                yield Suspicion(component, f"the budgets {names} select the same pods, which no eviction gets past")
            else:
                yield Suspicion(component, f"the budget {names} allows no eviction of the pods that it selects")

    def pod_to_ask(self, component: Component) -> Pod:
        for pod in _blocked_pods(component):
            if not pod.opts_out:
                return pod
        raise NotTried("the pods that the budget selects opt out")

    def settle(self, suspicion: Suspicion, refusal: str | None) -> str | None:
        ready = f"with all {suspicion.component.replicas} pods Ready"
        return refusal and f"{ready}, the dry run of an eviction was refused, so no drain can end"

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
        budgets = component.budgets_of(_blocked_pods(component)[0])
        first, *others = (each["metadata"]["name"] for each in budgets)
        if others:
            return Fix(f"Change the selectors of {', '.join([first, *others])}, so that only one covers each pod.")
        if owner := controller_of(budgets[0]["metadata"]):
            return Fix(f"Allow one pod to be away. Make the change in {owner}, which owns the budget.")
        removal = evict(component)
        covers_others = any(selects(budgets[0], each.labels) for each in self.app.pods_beside(component))
        if removal.takes_it_down or removal.breaks_a_majority or component.loses_state_with_a_pod or covers_others:
            return Fix("See that each workload under the budget can lose a pod, and then allow one pod to be away.")
        return Fix("Allow one pod to be away.", self.patch("pdb", first, {"minAvailable": None, "maxUnavailable": 1}))


def _blocked_pods(component: Component) -> list[Pod]:
    return list(filter(component.is_blocked, component.pods))
