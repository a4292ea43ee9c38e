"""The base of the kinds whose image goes onto a node as its injector."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from random import Random
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from krkn_plugins.authoring.kind import Plan, Undo
from krkn_plugins.authoring.node_kind import TO_SEE_RESIDENTS, NodeKind
from krkn_plugins.cluster.resources import LEASES, WORKLOADS, Permission, everywhere, may_need
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.on_node.actions import CutOffNode, InjectOnNode
from krkn_plugins.faults.on_node.fitness import why_none_would_remain, why_unfit
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.node import Node
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.spec import NeverBlank, refuse
from krkn_plugins.model.values import Amount, PositiveDuration
from krkn_plugins.model.words import some


class OnNodeKind(NodeKind):
    """The guards count every pod of its nodes."""

    duration: PositiveDuration = Field(description="How long the fault lasts, such as 2m.")
    min_available: Annotated[Amount, NeverBlank] = Field(
        Amount(0), description="Ready pods that must remain in each workload, on other nodes."
    )
    allow_restarts: bool = Field(False, description="Pass even if a container on the node restarts meanwhile.")

    undo = Undo.AT_END
    action: ClassVar[str]
    """The name of its injector's effect."""
    tools: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _has_its_own_end(self) -> Self:
        if self.until_workflow_ends:
            refuse("untilWorkflowEnds", "is not for this kind, whose fault ends after its duration")
        return self

    @property
    def floor(self) -> Amount:
        return self.min_available

    @property
    def allows_restarts(self) -> bool:
        return self.allow_restarts

    @property
    def safe_nodes(self) -> list[Json]:
        if self.node_names:
            others = [{"key": "metadata.name", "operator": "NotIn", "values": [each]} for each in self.node_names]
            return [{"matchFields": others}]
        requirements = self.node_selector.requirements if self.node_selector else ()
        return [{"matchExpressions": [each.opposite().model_dump(mode="json")]} for each in requirements]

    @abstractmethod
    def inject(self, node: Node, view: ClusterView) -> InjectOnNode:
        """Raises ChaosError if the node cannot take what is asked."""

    def why_passed_over(self, node: Node, view: ClusterView) -> str | None:
        return why_unfit(node, view)

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        judged = [(node, self.why_passed_over(node, view)) for node in self.select(view)]
        spared = [f"{node.target} is passed over: {why}" for node, why in judged if why]
        if spared and (self.node_names or len(spared) == len(judged)):
            raise ChaosError(f"refused: {some((f'{node.target}: {why}' for node, why in judged if why), 3)}")
        nodes = self.draw([node for node, why in judged if not why], rng)
        if nodes and (why := why_none_would_remain([each.target.name for each in nodes], view)):
            raise ChaosError(f"refused: without {some(str(each.target) for each in nodes)}, {why}")
        actions = [replace(self.inject(node, view), residents=_counted_pods(node, view)) for node in nodes]
        can_end_early = not any(isinstance(each, CutOffNode) for each in actions)
        misses = partial(self.miss, view)
        return Plan(actions, spared, hold=self.duration, misses=misses, can_end_early=can_end_early)

    def permissions(self) -> set[Permission]:
        needed = super().permissions() | TO_SEE_RESIDENTS | InjectOnNode.permissions()
        if self.min_available:
            needed |= may_need(everywhere(LEASES), "create", "get", "patch", "delete")
        if self.min_available.percent:
            needed |= {Permission(everywhere(each), "get") for each in WORKLOADS.values()}
        return needed


def _counted_pods(node: Node, view: ClusterView) -> list[tuple[str | None, Pod]]:
    return [(None if each.namespace == view.namespace else each.namespace, each.pod) for each in view.residents(node)]
