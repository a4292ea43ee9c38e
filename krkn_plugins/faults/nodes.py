"""Tainting or cordoning a node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from krkn_plugins.cluster.resources import NODES, Resource
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.change import Change, ChangedByOthers
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.pod_action import impact_on, pod_and_owner
from krkn_plugins.model.node import Node, Resident
from krkn_plugins.model.objects import Json, Target, Touched
from krkn_plugins.model.policy import GroupImpact


class Taint(Change):
    type: Literal["taint"] = "taint"
    key: str
    value: str
    effect: str

    resources: ClassVar[dict[str, Resource]] = {NODES.kind: NODES}
    exclusive = False

    def forward(self, current: Json) -> Json:
        taints = current["spec"].get("taints", [])
        if any(map(self._is_in_its_place, taints)):
            raise ChangedByOthers(f"someone else gave it the taint {self.key}:{self.effect}")
        return {"spec": {"taints": [*taints, {"key": self.key, "value": self.value, "effect": self.effect}]}}

    def backward(self, current: Json) -> Json:
        taints = current["spec"].get("taints", [])
        found = next(filter(self._is_in_its_place, taints), None)
        if found is None:
            return {}
        if found.get("value", "") != self.value:
            raise ChangedByOthers(f"someone else changed the value of its taint {self.key}:{self.effect}")
        return {"spec": {"taints": [each for each in taints if each is not found] or None}}

    def _is_in_its_place(self, taint: Json) -> bool:
        return (taint["key"], taint["effect"]) == (self.key, self.effect)


class Cordon(Change):
    type: Literal["cordon"] = "cordon"

    resources: ClassVar[dict[str, Resource]] = {NODES.kind: NODES}

    def forward(self, current: Json) -> Json:
        if current["spec"].get("unschedulable"):
            raise ChangedByOthers("someone else has cordoned it")
        return {"spec": {"unschedulable": True}}

    def backward(self, current: Json) -> Json:
        return {"spec": {"unschedulable": None}} if current["spec"].get("unschedulable") else {}


@dataclass(frozen=True)
class NodeAction(Action):
    node: Node

    @property
    def target(self) -> Target:
        return self.node.target

    @property
    def target_resource(self) -> Resource:
        return NODES

    def touches(self, view: ClusterView) -> list[Touched]:
        pods = (each for found in self._hit(view) for each in pod_and_owner(found.pod, found.namespace))
        return [self.node.touched, *pods]

    def impacts(self, view: ClusterView) -> list[GroupImpact]:
        pods = (impact_on(each.pod, each.namespace, view) for each in self._hit(view))
        return [GroupImpact("the cluster's nodes", 1, len(view.nodes)), *pods]

    def _hit(self, view: ClusterView) -> Sequence[Resident]:
        """The pods that feel it."""
        return ()


@dataclass(frozen=True)
class CordonNode(NodeAction):
    verb = "cordon"
    policy_name = "node-drain"

    def change(self, context: Context) -> Cordon:
        return Cordon(target=self.target)
