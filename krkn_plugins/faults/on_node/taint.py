"""Taints a node, and sees the pods that this evicts be replaced."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import Inbox, Monitor, ObjectMonitor
from krkn_plugins.faults.nodes import NodeAction, Taint
from krkn_plugins.faults.on_node.monitor import NodeMonitor, Watched
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.node import Resident
from krkn_plugins.model.objects import Pod


@dataclass(frozen=True)
class TaintNode(NodeAction):
    key: str
    value: str
    effect: str
    evicts: Sequence[Resident] = ()
    """With NoExecute, they are looked up unless they are given."""
    hold: float = math.inf

    verb = "taint"
    policy_name = "node-taint"

    def _hit(self, view: ClusterView) -> Sequence[Resident]:
        if self.evicts or self.effect != "NoExecute":
            return self.evicts
        return [each for each in view.residents(self.node) if not each.tolerates_all]

    def change(self, context: Context) -> Taint:
        return Taint(target=self.target, key=self.key, value=self.value, effect=self.effect)

    def _watched(self, fault: AppliedFault, view: ClusterView) -> Watched:
        ready, pressures = [each for each in self._hit(view) if each.pod.ready], set(self.node.pressures)
        staying = {each.pod.uid for each in ready if not each.is_evicted_within(self.hold, self.key, self.value)}
        if fault.lifetime is not Lifetime.WORKFLOW:
            return Watched(ready, False, pressures, tolerating=staying)
        # The taint outlasts the wait, and a DaemonSet's pod has no other node to go to.
        movable = [each for each in ready if not each.is_daemon]
        must_leave = frozenset(each.pod.uid for each in movable if each.evicted_after(self.key, self.value) == 0)
        return Watched(movable, False, pressures, must_leave, staying)

    @classmethod
    def monitor(cls, faults: Mapping[AppliedFault, Self], view: ClusterView, inbox: Inbox) -> Monitor:
        watched = {fault: taint._watched(fault, view) for fault, taint in faults.items()}
        if any(each.residents for each in watched.values()):
            return _TaintMonitor(watched, view, inbox)
        return super().monitor(faults, view, inbox)


class _TaintMonitor(NodeMonitor, ObjectMonitor):
    """A taint does nothing to a pod that stays or comes, so their restarts and opt-outs do not count."""

    recovers_in_place = True

    def observe(self, fault: AppliedFault) -> None:
        self._follow_target(fault, since_the_hold=True)
        self._follow_node(fault)

    def review(self) -> None:
        return

    def expect(self, fault: AppliedFault) -> bool:
        return bool(self._watched[fault].residents) and super().expect(fault)

    def _is_from_after(self, fault: AppliedFault, watched: Watched) -> bool:
        return (fault.in_place and fault.lifetime is Lifetime.WORKFLOW) or super()._is_from_after(fault, watched)

    def _has_restarted(self, before: Pod) -> bool:
        return False
