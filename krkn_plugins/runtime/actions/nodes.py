"""Actions on a node."""

from collections.abc import Sequence
from dataclasses import dataclass

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Node, Resident, Target, Touched
from krkn_plugins.model.policy import Share
from krkn_plugins.runtime.actions.action import Reversible
from krkn_plugins.runtime.actions.pod_action import pod_and_owner
from krkn_plugins.runtime.journal.changes import Cordon, Taint


@dataclass(frozen=True)
class _NodeAction(Reversible):
    node: Node

    @property
    def target(self) -> Target:
        return self.node.target

    def touches(self, view: ClusterView) -> list[Touched]:
        return [self.node.touched]

    def share(self, view: ClusterView) -> Share:
        return Share("the cluster's nodes", 1, len(view.nodes))


@dataclass(frozen=True)
class TaintNode(_NodeAction):
    key: str
    value: str
    effect: str
    evicts: Sequence[Resident] = ()

    policy_name = "node-taint"
    verb = "taint"

    def touches(self, view: ClusterView) -> list[Touched]:
        return [
            self.node.touched,
            *(each for found in self.evicts for each in pod_and_owner(found.pod, found.namespace)),
        ]

    def change(self) -> Taint:
        return Taint(target=self.target, key=self.key, value=self.value, effect=self.effect)


@dataclass(frozen=True)
class CordonNode(_NodeAction):
    policy_name = "node-drain"
    verb = "cordon"

    def change(self) -> Cordon:
        return Cordon(target=self.target)
