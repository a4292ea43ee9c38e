"""Decides which new pod stands in for which victim. No I/O."""

from collections.abc import Iterable, Iterator

from krkn_plugins.model.events import TargetRecovered
from krkn_plugins.model.objects import Owner, Pod

_COUNTED_OWNERS = ("Deployment", "ReplicaSet", "ReplicationController", "Rollout")


class Replacements:
    """The pods of one workload, from just before a fault."""

    def __init__(self, owner: Owner, before: Iterable[Pod]) -> None:
        self._owner = owner
        self._pods = {pod.uid: pod for pod in before}
        self._spoken_for = set(self._pods)
        self._victims: set[str] = set()
        self._healthy = {uid for uid, pod in self._pods.items() if pod.available}
        self._owed = len(self._healthy)
        self._newcomers: dict[str, Pod] = {}
        self._scheduled_at: dict[str, float] = {}
        self._changed_at = 0.0
        self.waiting: dict[str, tuple[Pod, float]] = {}

    def expect(self, victim: Pod, since: float) -> None:
        self.waiting[victim.uid] = (victim, since)
        self._victims.add(victim.uid)
        if victim.uid in self._healthy:
            self._healthy.remove(victim.uid)
            self._owed -= 1

    def observe(self, pod: Pod, at: float, deleted: bool = False) -> list[TargetRecovered]:
        self._update(pod, at, deleted)
        return list(self._pair(at))

    def observe_all(self, pods: Iterable[Pod], at: float) -> list[TargetRecovered]:
        present = {pod.uid: pod for pod in pods}
        for pod in (self._pods | present).values():
            self._update(pod, at, deleted=pod.uid not in present)
        return list(self._pair(at))

    @property
    def settled(self) -> bool:
        """No pod is on its way."""
        return all(uid in self._healthy or not pod.live for uid, pod in self._pods.items())

    def accept_size(self, replicas: int) -> list[TargetRecovered]:
        """A workload at full strength is back even with no new pod: a rollout's surplus is not replaced."""
        if len(self._healthy) < max(replicas, 1):
            return []
        waited, self.waiting = self.waiting.values(), {}
        return [TargetRecovered(victim.target, max(0, self._changed_at - since)) for victim, since in waited]

    def _update(self, pod: Pod, at: float, deleted: bool) -> None:
        finished_job = self._owner.kind == "Job" and pod.phase == "Succeeded" and not pod.terminating
        healthy = (pod.available or finished_job) and not deleted and pod.uid not in self._victims
        if deleted:
            self._pods.pop(pod.uid, None)
        else:
            self._pods[pod.uid] = pod
        if pod.node:
            self._scheduled_at.setdefault(pod.uid, at)
        if not healthy:
            self._healthy.discard(pod.uid)
            self._newcomers.pop(pod.uid, None)
        elif pod.uid not in self._healthy:
            self._healthy.add(pod.uid)
            self._changed_at = at
            if pod.uid not in self._spoken_for:
                self._newcomers[pod.uid] = pod

    def _pair(self, at: float) -> Iterator[TargetRecovered]:
        for newcomer in list(self._newcomers.values()):
            # Another scenario may be killing here too, and one new pod must not vouch for two victims.
            if self._owner.kind in _COUNTED_OWNERS and len(self._healthy) <= self._owed:
                return
            place = self._place(newcomer)
            uid = next((uid for uid, (pod, _) in self.waiting.items() if self._place(pod) == place), None)
            if uid is None:
                continue
            victim, since = self.waiting.pop(uid)
            del self._newcomers[newcomer.uid]
            self._spoken_for.add(newcomer.uid)
            self._owed += 1
            scheduled = max(0, self._scheduled_at.get(newcomer.uid, at) - since)
            yield TargetRecovered(victim.target, max(0, at - since), scheduled, newcomer.name)

    def _place(self, pod: Pod) -> str:
        return {"StatefulSet": pod.name, "DaemonSet": pod.node}.get(self._owner.kind, "")
