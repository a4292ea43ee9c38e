"""Sees pods that stayed through a fault become Ready again, and those that went away be replaced."""

import math
from collections.abc import Mapping

from krkn_plugins.cluster.follower import Changed, Relisted
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.monitor import Inbox
from krkn_plugins.faults.remove_pod.monitor import PodMonitor
from krkn_plugins.model.measurements import EarlyEnd
from krkn_plugins.model.objects import Pod
from krkn_plugins.model.words import counted


class SamePodMonitor(PodMonitor):
    """A fault that is not held, such as a kill, must have restarted a container."""

    _follows_victims = True

    def __init__(self, victims: Mapping[AppliedFault, Pod], view: ClusterView, inbox: Inbox) -> None:
        super().__init__(victims, view, inbox)
        self._latest: dict[str, Pod | None] = {pod.uid: pod for pod in victims.values()}
        self._healthy_since = {fault: 0.0 for fault in victims if fault.lifetime.is_held}
        self._at_the_start = dict(victims)
        self._seen_since_the_stamp: set[AppliedFault] = set()

    def expect(self, fault: AppliedFault) -> bool:
        if fault.early_end is EarlyEnd.TARGET_GONE or fault.target.uid in self._finished_at:
            return super().expect(fault)
        self._judge(fault)
        return True

    def _see(self, seen: Changed[Pod] | Relisted[Pod]) -> None:
        super()._see(seen)
        if isinstance(seen, Relisted):
            listed = {pod.uid: pod for pod in seen.items}
            changed = {uid: listed.get(uid) for uid in self._latest}
        else:
            changed = {seen.item.uid: None if seen.deleted else seen.item}
        for uid, pod in changed.items():
            if self._latest.get(uid):
                self._latest[uid] = pod = pod if pod and pod.live else None
                for fault in self._faults_on[uid]:
                    is_stamped = pod and fault.record and fault.record.stamp.key in pod.labels
                    if is_stamped or (isinstance(seen, Relisted) and seen.at > (fault.started_at or math.inf)):
                        self._seen_since_the_stamp.add(fault)
                    self._see_victim(fault, pod, seen.at)

    def _see_victim(self, fault: AppliedFault, pod: Pod | None, at: float) -> None:
        if pod is None:
            fault.end(at, EarlyEnd.TARGET_GONE)
        else:
            fault.injector_ended = bool(fault.record and fault.record.stamp.container in pod.ended_ephemeral_containers)
            before = self._at_the_start[fault]
            if fault.started_at is None or at < fault.started_at:
                self._at_the_start[fault] = pod
            elif fault.lifetime.is_held:
                if more := pod.restarts - before.restarts:
                    why = f" ({pod.last_exit})" if pod.last_exit else ""
                    fault.restarts = f"had {counted(more, 'restart')}{why}"
                if before.ready and (more or not pod.ready):
                    fault.suffered = "the pod was restarted" if more else "the pod lost its readiness"
            if self._lack(fault, pod):
                self._healthy_since.pop(fault, None)
            else:
                self._healthy_since.setdefault(fault, at)
        if fault.awaited:
            self._judge(fault)

    def _lack(self, fault: AppliedFault, pod: Pod) -> str | None:
        before = self._victims[fault]
        if not fault.lifetime.is_held and not self._has_restarted(fault, pod):
            return "its restart count has not risen"
        return "it is not Ready" if before.ready and not pod.ready else None

    def _has_restarted(self, fault: AppliedFault, pod: Pod) -> bool:
        return pod.restarts > self._victims[fault].restarts

    def _judge(self, fault: AppliedFault) -> None:
        if not (pod := self._latest[fault.target.uid]):
            if not (fault.lifetime.is_held and self._victims[fault].owner and super().expect(fault)):
                fault.give_up_recovery("it went away before it was back")
        elif lack := self._lack(fault, pod):
            fault.lacks = lack
        elif not fault.lifetime.is_held or self._is_from_after(fault, pod):
            fault.recover(self._healthy_since[fault])

    def _is_from_after(self, fault: AppliedFault, pod: Pod) -> bool:
        """Only a reading from after the undo can show that a pod is back."""
        assert fault.record
        # An injector that was ordered has no container of its own to show that.
        is_later = fault.record.stamp.container in pod.ephemeral_containers or fault in self._seen_since_the_stamp
        return is_later and fault.record.stamp.key not in pod.labels


class KilledContainerMonitor(SamePodMonitor):
    """The restart of another container of the pod says nothing of the one that was killed."""

    def __init__(
        self,
        victims: Mapping[AppliedFault, Pod],
        containers: Mapping[AppliedFault, str],
        view: ClusterView,
        inbox: Inbox,
    ) -> None:
        self._containers = containers
        super().__init__(victims, view, inbox)

    def _has_restarted(self, fault: AppliedFault, pod: Pod) -> bool:
        name = self._containers[fault]
        return pod.restarts_of(name) > self._victims[fault].restarts_of(name)
