from random import Random
from typing import ClassVar

from pydantic import Field

from krkn_plugins import (
    Choice,
    ClusterView,
    LabelKey,
    LabelValue,
    NodeKind,
    Permission,
    Plan,
    PositiveDuration,
    TaintNode,
    Undo,
)
from krkn_plugins.model.objects import Json, Node, Resident
from krkn_plugins.runtime.node_kind import TO_SEE_RESIDENTS


class Effect(Choice):
    NO_SCHEDULE = "NoSchedule"
    PREFER_NO_SCHEDULE = "PreferNoSchedule"
    NO_EXECUTE = "NoExecute"


class NodeTaint(NodeKind):
    """Taints nodes for a time."""

    key: LabelKey = Field(description="The taint's key.")
    value: LabelValue = Field("", description="The taint's value.")
    effect: Effect = Field(description="NoExecute also evicts the nodes' pods, in every namespace.")
    duration: PositiveDuration = Field(description="How long the fault lasts, such as 2m.")

    undo = Undo.AT_END
    serves: ClassVar[dict[str, Json]] = {"node-taint": {}}

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        nodes = self.draw(self.select(view), rng)
        tainted = [node for node in nodes if (self.key, self.effect) in node.taints]
        return Plan(
            [
                TaintNode(node, self.key, self.value, self.effect.value, self._evicted(node, view))
                for node in nodes
                if node not in tainted
            ],
            spared=[f"{node.target} already has the taint {self.key}:{self.effect}" for node in tainted],
            in_order=True,
            hold=self.duration,
        )

    def _evicted(self, node: Node, view: ClusterView) -> list[Resident]:
        evicts = self.effect is Effect.NO_EXECUTE
        return [each for each in view.residents(node) if not each.tolerates_all] if evicts else []

    def permissions(self) -> set[Permission]:
        return super().permissions() | (TO_SEE_RESIDENTS if self.effect is Effect.NO_EXECUTE else set())
