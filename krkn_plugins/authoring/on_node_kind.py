"""The base of the kinds whose image goes onto a node as its injector."""

from abc import abstractmethod
from dataclasses import replace
from random import Random
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from krkn_plugins.authoring.kind import Plan, Undo
from krkn_plugins.authoring.middleware import Middleware
from krkn_plugins.authoring.node_kind import TO_SEE_RESIDENTS, NodeKind
from krkn_plugins.cluster.resources import LEASES, SERVICES, WORKLOADS, Permission, everywhere, may, may_need
from krkn_plugins.cluster.service_pods import has_none_of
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

    _blocks: tuple[Middleware, ...] = ()

    undo = Undo.AT_END
    action: ClassVar[str]
    """The name of its injector's effect."""
    tools: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="after")
    def _has_its_own_end(self) -> Self:
        if self.until_workflow_ends:
            refuse("untilWorkflowEnds", "is not for this kind, whose fault ends after its duration")
        return self

    def beside(self, middlewares: tuple[Middleware, ...]) -> tuple[Self, tuple[Middleware, ...]]:
        copy = self.model_copy()
        copy._blocks = middlewares
        return copy, middlewares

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
        service, namespace = self._called_service or (None, None)
        return Plan(
            actions,
            spared,
            hold=self.duration,
            misses=_why_missed(nodes, view, namespace or view.namespace),
            spares_load=service and _why_service_is_spared(service, nodes, view, namespace or view.namespace),
            can_end_early=can_end_early,
        )

    @property
    def _called_service(self) -> tuple[str, str | None] | None:
        return next(filter(None, (each.called_service for each in self._blocks)), None)

    def permissions(self) -> set[Permission]:
        needed = super().permissions() | TO_SEE_RESIDENTS | InjectOnNode.permissions()
        if self._called_service:
            needed |= may(everywhere(SERVICES), "list")
        if self.min_available:
            needed |= may_need(everywhere(LEASES), "create", "get", "patch", "delete")
        if self.min_available.percent:
            needed |= {Permission(everywhere(each), "get") for each in WORKLOADS.values()}
        return needed


def _counted_pods(node: Node, view: ClusterView) -> list[tuple[str | None, Pod]]:
    return [(None if each.namespace == view.namespace else each.namespace, each.pod) for each in view.residents(node)]


def _why_service_is_spared(service: str, nodes: list[Node], view: ClusterView, namespace: str) -> str | None:
    pods = [each.pod for node in nodes for each in view.residents(node) if each.namespace == namespace]
    if not has_none_of(service, [each for each in pods if each.ready], view.elsewhere(namespace)):
        return None
    where = some(str(each.target) for each in nodes)
    return f"its Service {service} has no pod on {where}; choose a node that has one, or load a Service that has"


def _why_missed(nodes: list[Node], view: ClusterView, app_namespace: str) -> str | None:
    """A namespace with no pods is taken to be there only for the run, with the app elsewhere."""
    if not nodes:
        return None
    residents = [each for node in nodes for each in view.residents(node)]
    where = some(str(each.target) for each in nodes)
    names = dict.fromkeys((view.namespace, app_namespace))
    homes = [each for each in names if any(pod.live for pod in view.elsewhere(each).pods())]
    if homes and not any(each.namespace in homes for each in residents):
        return f"no pod of {' or '.join(homes)} is on {where}"
    if all(each.pod.owner and each.pod.owner.kind == "DaemonSet" for each in residents):
        return f"no app has a pod on {where}"
    return None
