"""Taints a node, and sees the pods that this evicts be replaced."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import Inbox, Monitor, ObjectMonitor
from krkn_plugins.faults.nodes import NodeAction, Taint
from krkn_plugins.faults.on_node.monitor import NodeMonitor, Watched
from krkn_plugins.model.node import Resident
from krkn_plugins.model.objects import Pod


@dataclass(frozen=True)
class TaintNode(NodeAction):
    key: str
    value: str
    effect: str
    evicts: Sequence[Resident] = ()
    """With NoExecute, they are looked up unless they are given."""

    verb = "taint"
    policy_name = "node-taint"

    def _hit(self, view: ClusterView) -> Sequence[Resident]:
        if self.evicts or self.effect != "NoExecute":
            return self.evicts
        return [each for each in view.residents(self.node) if not each.tolerates_all]

    def change(self, context: Context) -> Taint:
        return Taint(target=self.target, key=self.key, value=self.value, effect=self.effect)

    @classmethod
    def monitor(cls, faults: Mapping[AppliedFault, Self], view: ClusterView, inbox: Inbox) -> Monitor:
        watched = {
            fault: Watched([each for each in taint._hit(view) if each.pod.ready], False, set(taint.node.pressures))
            for fault, taint in faults.items()
        }
        if any(each.residents for each in watched.values()):
            return _TaintMonitor(watched, view, inbox)
        return super().monitor(faults, view, inbox)


class _TaintMonitor(NodeMonitor, ObjectMonitor):
    """A taint does nothing to a pod that stays or comes, so their restarts and opt-outs do not count."""

    def observe(self, fault: AppliedFault) -> None:
        self._follow_target(fault, since_the_hold=True)
        self._follow_node(fault)

    def review(self) -> None:
        return

    def expect(self, fault: AppliedFault) -> bool:
        return bool(self._watched[fault].residents) and super().expect(fault)

    def _has_restarted(self, before: Pod) -> bool:
        return False
