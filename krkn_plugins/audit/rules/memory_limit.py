from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, Outcome, Rule, Suspicion, Trial, Unprovable, on_one_pod
from krkn_plugins.model.pod_details import quantity


class MemoryLimit(Rule):
    name = "memory-limit"
    severity = 2
    needs_load = False

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if any(each.last_exit_reason == "OOMKilled" for each in component.pods):
            yield Suspicion(component, "one of its containers has been killed for lack of memory")
        elif not _limit_of(component):
            yield Suspicion(component, "it has no memory limit, so a leak would take its node's memory")

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        if not (limit := _limit_of(component)):
            raise Unprovable("only a node that runs out of memory could show it")
        return on_one_pod(
            f"take memory in {component.name}", component, "MemoryStress", size=max(2**20, int(limit / 4))
        )

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [pod] = outcome.victims
        if pod.restarted_at and pod.last.last_exit_reason == "OOMKilled":
            took = pod.restarted_at - outcome.start
            return f"with a quarter of its limit taken, it was killed for lack of memory after {took:.0f}s"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        # A higher limit may break a quota, or fit on no node.
        return Fix("Set its memory limit from its measured peak, with room to spare.")


def _limit_of(component: Component) -> float | None:
    limits = (each.get("resources", {}).get("limits", {}) for each in (component.container, component.pod_spec))
    return next((quantity(str(each["memory"])) for each in limits if "memory" in each), None)
