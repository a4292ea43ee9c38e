from functools import partial
from random import Random
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from krkn_plugins import (
    EVENTS,
    LEASES,
    NODES,
    TO_SEE_RESIDENTS,
    WORKLOADS,
    AlsoSpelt,
    Amount,
    AsInput,
    ClusterView,
    CordonNode,
    DrainPod,
    Duration,
    Json,
    Lifetime,
    NeverBlank,
    Node,
    NodeKind,
    Permission,
    Plan,
    PodMatchers,
    PositiveDuration,
    RemovePod,
    Resident,
    Selector,
    Spec,
    Strategy,
    Undo,
    everywhere,
    may,
    may_need,
    refuse,
)


class Specs(Spec):
    strategy: Strategy = Field(Strategy.EVICT, description="Only evict honours disruption budgets.")
    node_selector: Annotated[Selector | None, AsInput(hidden=True)] = None
    readiness_timeout: PositiveDuration = Field(Duration(300), description="For the recovery after each node.")
    min_ready: int = Field(0, ge=0, description="Ready pods that the namespace needs before the next node.")


class Guard(Spec):
    matchers: PodMatchers


class NodeDrain(NodeKind):
    """Removes the namespace's pods node by node or, with cordon, drains whole nodes for a time."""

    specs: Specs = Field(default_factory=Specs)
    guard: Annotated[Guard | None, AsInput(name="guard")] = None
    min_available: Annotated[Amount, NeverBlank] = Field(
        Amount(0), description="Ready pods that must remain in each workload."
    )
    cordon: bool = Field(False, description="Cordon the nodes and evict in every namespace.")
    duration: Duration = Field(Duration(0), description="With cordon: how long the nodes stay cordoned.")
    ignore_daemon_sets: bool = Field(True, description="With cordon: leave the pods of DaemonSets.")
    delete_empty_dir_data: bool = Field(True, description="With cordon: also evict pods that have an emptyDir.")
    force: bool = Field(False, description="With cordon: also evict pods with no controller, which are gone for good.")
    recovery_timeout: Annotated[Duration | None, AlsoSpelt("timeout")] = Field(
        None, description="In place of readinessTimeout; 0 does not wait."
    )  # type: ignore[assignment]

    undo = Undo.AT_END
    serves: ClassVar[dict[str, Json]] = {"node-drain": {"cordon": True}}

    @model_validator(mode="after")
    def _selects_one_way(self) -> Self:
        ways = (self.node_selector is not None) + (self.specs.node_selector is not None) + bool(self.node_names)
        ways += bool(self.nodes_of)
        if ways > 1 or (self.cordon and not ways):
            refuse("nodeSelector", "give exactly one of nodeSelector, specs.nodeSelector and nodeNames")
        if self.duration and not self.cordon:
            refuse("duration", "belongs only beside `cordon: true`")
        return self

    @property
    def floor(self) -> Amount:
        return self.min_available

    @property
    def lifetime(self) -> Lifetime:
        return super().lifetime if self.cordon else Lifetime.INSTANT

    @property
    def effective_recovery_timeout(self) -> Duration:
        return self.specs.readiness_timeout if self.recovery_timeout is None else self.recovery_timeout

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        nodes = (
            view.nodes if self.node_selector is None and not (self.node_names or self.nodes_of) else self.select(view)
        )
        selector = self.specs.node_selector or Selector()
        nodes = [node for node in nodes if selector.matches(node.touched.labels)]
        spared = [f"{node.target} opts out" for node in nodes if node.touched.opts_out]
        nodes = [node for node in nodes if not node.touched.opts_out]
        guarded = {pod.uid for pod in self.guard.matchers.select(view)} if self.guard else set()
        if self.cordon:
            return self._whole_nodes(view, self.draw(nodes, rng), guarded, spared)
        pods = [pod for pod in view.pods() if view.may_target(pod) and pod.uid not in guarded]
        hosts = {pod.node for pod in pods}
        nodes = self.draw([node for node in nodes if node.target.name in hosts and not node.cordoned], rng)
        actions = [
            RemovePod(pod, self.specs.strategy) for node in nodes for pod in pods if pod.node == node.target.name
        ]
        return Plan(actions, spared, node_by_node=True, min_ready=self.specs.min_ready, until_done=True)

    def _whole_nodes(self, view: ClusterView, nodes: list[Node], guarded: set[str], spared: list[str]) -> Plan:
        leaving = [
            each
            for node in nodes
            for each in view.residents(node)
            if self._leaves(each) and each.pod.uid not in guarded
        ]
        ownerless = [each for each in leaving if not (each.pod.owner or self.force)]
        spared += (
            f"{each.pod.target} of {each.namespace} stays without `force: true`: nothing would replace it"
            for each in ownerless
        )
        leaving = [each for each in leaving if each not in ownerless]
        closed = sorted({each.namespace for each in leaving if not view.may_enter(each.namespace)})
        spared += (f"the pods of {each} stay without --allow-system-namespaces" for each in closed)
        removals = [
            DrainPod(
                each.pod, self.specs.strategy, elsewhere=None if each.namespace == view.namespace else each.namespace
            )
            for each in leaving
            if view.may_enter(each.namespace)
        ]
        cordons = [CordonNode(node) for node in nodes if not node.cordoned]
        return Plan(
            [*cordons, *removals],
            spared,
            in_order=True,
            hold=self.duration,
            min_ready=self.specs.min_ready,
            until_done=True,
            misses=partial(self.miss, view, only_removed=True),
        )

    def _leaves(self, resident: Resident) -> bool:
        return not (resident.is_daemon and self.ignore_daemon_sets) and (
            self.delete_empty_dir_data or not resident.has_empty_dir
        )

    def permissions(self) -> set[Permission]:
        sized = {Permission(each, "get") for each in WORKLOADS.values() if self.min_available.percent}
        own = RemovePod.permissions(self.specs.strategy) | sized
        guard = self.guard.matchers.permissions() if self.guard else set()
        guard |= self.nodes_of.permissions() if self.nodes_of else set()
        if not self.cordon:
            return may(NODES, "list") | own | guard
        far = {Permission(everywhere(each.resource), each.verb) for each in own | may(EVENTS, "create")}
        floors = may_need(everywhere(LEASES), "create", "get", "patch", "delete") if self.min_available else set()
        return super().permissions() | TO_SEE_RESIDENTS | far | floors | guard
