from collections.abc import Iterator

from krkn_plugins.audit.budgets import cannot_be_counted, selects, why_always_refusing
from krkn_plugins.audit.public import BudgetRule, Component, Fix, NotTried, Suspicion, Unprovable, evict
from krkn_plugins.model.objects import Json, Pod, controller_of


class BlockingBudget(BudgetRule):
    name = "blocking-budget"
    title = "a disruption budget that blocks maintenance"
    severity = 5

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        for pod in self._blocked_pods(component)[:1]:
            budgets = component.budgets_of(pod)
            names = " and ".join(each["metadata"]["name"] for each in budgets)
            if len(budgets) > 1:
                yield Suspicion(component, f"the budgets {names} select the same pods, which no eviction gets past")
            elif why := why_always_refusing(budgets[0]):
                yield Suspicion(component, f"the budget {names} allows no eviction, since {why}")
            elif component.is_blocked(pod):
                yield Suspicion(component, f"the budget {names} allows no eviction of the pods that it selects")
            else:
                yield Suspicion(component, f"the budget {names} allows no eviction once an autoscaler has scaled down")

    def pod_to_ask(self, component: Component) -> Pod:
        if not (pods := list(filter(component.is_blocked, self._blocked_pods(component)))):
            raise Unprovable(f"it has {component.replicas} replicas just now, so the budget allows an eviction")
        for pod in pods:
            if not pod.opts_out:
                return pod
        raise NotTried("the pods that the budget selects opt out")

    def settle(self, suspicion: Suspicion, refusal: str | None) -> str | None:
        ready = f"with all {suspicion.component.replicas} pods Ready"
        return refusal and f"{ready}, the dry run of an eviction was refused, so no drain can end"

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
        budgets = component.budgets_of(self._blocked_pods(component)[0])
        first, *others = (each["metadata"]["name"] for each in budgets)
        if others:
            return Fix(f"Change the selectors of {', '.join([first, *others])}, so that only one covers each pod.")
        if owner := controller_of(budgets[0]["metadata"]):
            return Fix(f"Allow one pod to be away. Make the change in {owner}, which owns the budget.")
        if cannot_be_counted(budgets[0]):
            return Fix("Let the budget select only this workload's pods, and give it a minAvailable that is a number.")
        removal = evict(component)
        covers_others = any(selects(budgets[0], each.labels) for each in self.app.pods_beside(component))
        is_needed = removal.takes_it_down or removal.breaks_a_majority or component.fewest_replicas == 1
        if is_needed or component.loses_state_with_a_pod or covers_others:
            return Fix("See that each workload under the budget can lose a pod, and then allow one pod to be away.")
        return Fix("Allow one pod to be away.", self.patch("pdb", first, {"minAvailable": None, "maxUnavailable": 1}))

    def _blocked_pods(self, component: Component) -> list[Pod]:
        """Now, or else at the smallest size. No budget allows fewer evictions of more pods."""
        # A drain leaves a DaemonSet's pods where they are.
        if component.kind == "DaemonSet":
            return []
        pods = [each for each in component.pods if not _is_moved_by_its_operator(component, each)]
        if blocked := list(filter(component.is_blocked, pods)):
            return blocked
        tight = [each for each in component.budgets if not component.evictions_under(each, self._may_go(each))]
        return [pod for pod in pods if any(selects(each, pod.labels) for each in tight)]

    def _may_go(self, budget: Json) -> int:
        """How many of its pods the autoscalers may remove."""
        scaled = (each for each in self.app.components.values() if each.autoscaler and budget in each.budgets)
        return sum(
            each.pods_under(budget, each.replicas) - each.pods_under(budget, each.fewest_replicas) for each in scaled
        )


def _is_moved_by_its_operator(component: Component, pod: Pod) -> bool:
    """CloudNativePG keeps its primary with a budget, and promotes another pod as soon as the node is cordoned."""
    is_primary = "cnpg.io/cluster" in pod.labels and pod.labels.get("cnpg.io/instanceRole") == "primary"
    budgets = component.budgets_of(pod)
    is_its_own = [controller_of(each["metadata"]) for each in budgets] == [pod.owner]
    return is_primary and is_its_own and component.replicas > 1
