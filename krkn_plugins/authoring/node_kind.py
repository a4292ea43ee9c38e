"""The base of the kinds that choose nodes."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins.authoring.kind import Kind, Miss
from krkn_plugins.authoring.matchers import PodMatchers
from krkn_plugins.authoring.middleware import Middleware
from krkn_plugins.authoring.node_misses import Exposed
from krkn_plugins.cluster.resources import (
    CONFIG_MAPS,
    LEASES,
    NAMESPACES,
    NODES,
    PODS,
    SERVICES,
    Permission,
    everywhere,
    may,
    may_need,
)
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import Action
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import STOP_NAME
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.node import Node, Resident
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.spec import AlsoSpelt, AsInput, NeverBlank, refuse
from krkn_plugins.model.values import ALL, CommaSeparated, ObjectName, PositiveAmount
from krkn_plugins.model.words import some

_THEIR_STOPS = may_need(everywhere(CONFIG_MAPS), "get", name=STOP_NAME) | may_need(
    everywhere(LEASES), "get", name=STOP_NAME
)
TO_SEE_RESIDENTS = may(everywhere(PODS), "list") | may(everywhere(NAMESPACES), "list") | _THEIR_STOPS


class NodeKind(Kind):
    """A kind that changes nodes. It runs only with `--allow-node-faults`."""

    node_selector: Selector | None = Field(None, description="Nodes by label, such as pool=spot.")
    node_names: Annotated[tuple[ObjectName, ...], CommaSeparated, AlsoSpelt("names")] = Field(
        (), description="Nodes by name, in place of a selector."
    )
    count: Annotated[PositiveAmount, NeverBlank] = Field(
        ALL, description="Nodes a tick: a number, or a percentage of the matches."
    )
    nodes_of: Annotated[PodMatchers | None, NeverBlank, AsInput(hidden=True)] = None
    until_workflow_ends: Annotated[bool, AsInput(hidden=True)] = False

    _blocks: tuple[Middleware, ...] = ()

    @model_validator(mode="after")
    def _selects_one_way(self) -> Self:
        if (self.node_selector is not None) + bool(self.node_names) + bool(self.nodes_of) != 1:
            refuse("nodeSelector", "give exactly one of nodeSelector and nodeNames")
        return self

    def beside(self, middlewares: tuple[Middleware, ...]) -> tuple[Self, tuple[Middleware, ...]]:
        copy = self.model_copy()
        copy._blocks = middlewares
        return copy, middlewares

    @property
    def is_beside_limits(self) -> bool:
        return any(each.has_limits for each in self._blocks)

    @property
    def _called_host(self) -> str | None:
        return next((each.called_host for each in self._blocks if each.called_host is not None), None)

    @property
    def lifetime(self) -> Lifetime:
        return Lifetime.WORKFLOW if self.until_workflow_ends else super().lifetime

    def why_one_namespace(self) -> str | None:
        return "nodes belong to no namespace, so each would draw its own count of them"

    def select(self, view: ClusterView) -> list[Node]:
        if self.nodes_of:
            hosts = {pod.node for pod in self.nodes_of.select(view)}
            return [node for node in view.nodes if node.target.name in hosts]
        if self.node_selector is not None:
            return [node for node in view.nodes if self.node_selector.matches(node.touched.labels)]
        if missing := set(self.node_names) - {node.target.name for node in view.nodes}:
            raise ChaosError(f"there is no node {', '.join(sorted(missing))}")
        return [node for node in view.nodes if node.target.name in self.node_names]

    def draw(self, nodes: list[Node], rng: Random) -> list[Node]:
        """`count` of them, in name order."""
        return sorted(rng.sample(nodes, self.count.to_take(len(nodes))), key=lambda node: node.target.name)

    def miss(
        self,
        view: ClusterView,
        actions: Sequence[Action],
        only_removed: bool = False,
        removes: Callable[[Resident], bool] | None = None,
    ) -> Miss | None:
        """For `Plan.misses`. It judges by every pod of the actions' nodes, or only by those that they remove.

        `removes` names those that go with no action of their own.
        """
        targets = {each.target for each in actions}
        hosts = {each.takes_down.node for each in actions if each.takes_down}
        nodes = [node for node in view.nodes if node.target in targets or node.target.name in hosts]
        residents = [each for node in nodes for each in view.residents(node)]
        where = some(str(each.target) for each in nodes)
        if only_removed or removes:
            removed = [each for each in residents if each.pod.target in targets or (removes and removes(each))]
            return Exposed(removed, f"among those taken off {where}", view).miss(self._called_host)
        return Exposed(residents, f"on {where}", view).miss(self._called_host)

    def permissions(self) -> set[Permission]:
        to_follow_the_load = may_need(everywhere(SERVICES), "list") | may_need(CONFIG_MAPS, "get")
        return may(NODES, "list").union(
            self.nodes_of.permissions() if self.nodes_of else (),
            () if self._called_host is None else to_follow_the_load,
            *(may(NODES, "get", "patch", "watch", name=name) for name in self.node_names or [""]),
        )
