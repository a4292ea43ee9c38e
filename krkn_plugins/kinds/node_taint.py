from random import Random
from typing import ClassVar

from pydantic import Field

from krkn_plugins import (
    PODS,
    TO_SEE_RESIDENTS,
    Choice,
    ClusterView,
    Json,
    LabelKey,
    LabelValue,
    NodeKind,
    Permission,
    Plan,
    PositiveDuration,
    TaintNode,
    Undo,
    everywhere,
    may,
)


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
            [TaintNode(node, self.key, self.value, self.effect.value) for node in nodes if node not in tainted],
            spared=[f"{node.target} already has the taint {self.key}:{self.effect}" for node in tainted],
            in_order=True,
            hold=self.duration,
        )

    def permissions(self) -> set[Permission]:
        if self.effect is Effect.NO_EXECUTE:
            return super().permissions() | TO_SEE_RESIDENTS | may(everywhere(PODS), "watch")
        return super().permissions()
