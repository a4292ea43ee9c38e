"""Actions on a node."""

from dataclasses import dataclass

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Node, Target, Touched
from krkn_plugins.model.policy import Share
from krkn_plugins.runtime.actions.action import Reversible
from krkn_plugins.runtime.journal.changes import Taint


@dataclass(frozen=True)
class TaintNode(Reversible):
    node: Node
    key: str
    value: str
    effect: str

    policy_name = "node-taint"

    @property
    def verb(self) -> str:
        return "taint"

    @property
    def target(self) -> Target:
        return self.node.target

    def touches(self, view: ClusterView) -> list[Touched]:
        return [self.node.touched]

    def share(self, view: ClusterView) -> Share:
        return Share("the cluster's nodes", 1, len(view.nodes))

    def change(self) -> Taint:
        return Taint(target=self.target, key=self.key, value=self.value, effect=self.effect)
