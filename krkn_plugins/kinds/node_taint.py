from functools import partial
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
    Node,
    NodeKind,
    Permission,
    Plan,
    PositiveDuration,
    Resident,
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
        judged = [(node, self._why_spared(node, view)) for node in self.draw(self.select(view), rng)]
        taint = partial(TaintNode, key=self.key, value=self.value, effect=self.effect.value, hold=self.duration)
        remark = f"a {self.effect} taint moves no pod, so the limits judge only the pods that start meanwhile"
        return Plan(
            [taint(node) for node, why in judged if not why],
            spared=[why for _, why in judged if why],
            in_order=True,
            hold=self.duration,
            remarks=[remark] if self.is_beside_limits and not self._evicts else [],
            misses=partial(self.miss, view, removes=self._removes) if self._evicts else None,
        )

    def _removes(self, resident: Resident) -> bool:
        return resident.is_evicted_within(self.duration, self.key, self.value)

    @property
    def _evicts(self) -> bool:
        return self.effect is Effect.NO_EXECUTE

    @property
    def _called_host(self) -> str | None:
        return super()._called_host if self._evicts else None

    def _why_spared(self, node: Node, view: ClusterView) -> str | None:
        if (self.key, self.effect) in node.taints:
            return f"{node.target} already has the taint {self.key}:{self.effect}"
        for each in view.residents(node) if self._evicts else ():
            if not each.pod.owner and each.evicted_after(self.key, self.value) is not None:
                return f"{node.target} is passed over: nothing would replace {each.pod.target} of {each.namespace}"
        return None

    def permissions(self) -> set[Permission]:
        if self._evicts:
            return super().permissions() | TO_SEE_RESIDENTS | may(everywhere(PODS), "watch")
        return super().permissions()
