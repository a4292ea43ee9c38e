"""Sees pods that stayed through a fault become Ready again, and those that went away be replaced."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from krkn_plugins.cluster.follower import Changed, Follower, Lost, Relisted
from krkn_plugins.cluster.resources import PODS
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.events import TargetRecovered
from krkn_plugins.model.objects import Pod, Target
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.recovery.monitor import Monitor
from krkn_plugins.runtime.recovery.readiness import ReadyCounts

Seen = Changed[Pod] | Relisted[Pod] | Lost


class SamePodMonitor(Monitor):
    def __init__(self, view: ClusterView, context: Context, victims: Sequence[Pod], must_restart: bool) -> None:
        super().__init__(context)
        self._before = {pod.uid: pod for pod in victims}
        self._must_restart = must_restart
        self._since: dict[str, float] = {}
        self._lacks: dict[Target, str] = {}
        self._pods: dict[str, Pod] = {}
        self._were_ready = Counter(pod.owner for pod in view.pods() if pod.available)
        self._ready_since: dict[str, float | None] = dict.fromkeys(self._before, 0.0)
        """None while it is not Ready."""
        self._ready = ReadyCounts(context.recorder, {pod.owner for pod in victims if pod.owner})
        self._ready.see_all(view.pods())
        self._follow(self._chart, view.pod_listing.version)

    def expect(self, target: Target, since: float) -> None:
        self._since[target.uid], self._lacks[target] = since, "it could not be read"

    def wait(self, deadline: float) -> dict[Target, str]:
        """Only a reading from after the fault can show that a pod is back."""
        if self._since:
            self._follow(self._seen.put, None)
        return super().wait(deadline)

    def _follow(self, deliver: Callable[[Seen], None], version: str | None) -> None:
        api, namespace = self._context.api, self._context.namespace
        relist, watch = partial(api.list, PODS, namespace, Pod.from_json), partial(api.watch, PODS, namespace)
        self._followers.append(Follower(relist, watch, Pod.from_json, deliver))
        self._followers[-1].start(version)

    def _chart(self, seen: Seen) -> None:
        if isinstance(seen, Lost):
            return
        if isinstance(seen, Relisted):
            self._ready.see_all(seen.items, seen.at)
        else:
            self._ready.see(seen.item, seen.deleted, seen.at)
        for pod in seen.items if isinstance(seen, Relisted) else [seen.item]:
            if pod.uid in self._before and pod.ready == (self._ready_since[pod.uid] is None):
                self._ready_since[pod.uid] = seen.at if pod.ready else None

    def _waiting(self) -> bool:
        return bool(self._since)

    def _missing(self) -> dict[Target, str]:
        return self._lacks

    def _observe(self, seen: Changed[Pod] | Relisted[Pod]) -> None:
        if isinstance(seen, Relisted):
            self._pods = {pod.uid: pod for pod in seen.items}
        elif seen.deleted:
            self._pods.pop(seen.item.uid, None)
        else:
            self._pods[seen.item.uid] = seen.item
        for uid in list(self._since):
            pod = self._pods.get(uid)
            if pod and pod.live:
                self._judge(self._before[uid], pod, seen.at)
            else:
                self._judge_replacement(self._before[uid], seen.at)

    def _judge(self, before: Pod, pod: Pod, at: float) -> None:
        if self._must_restart and pod.restarts <= before.restarts:
            self._lacks[before.target] = "its restart count has not risen"
        elif before.ready and not pod.ready:
            self._lacks[before.target] = "it is not Ready"
        else:
            since = self._ready_since[pod.uid]
            self._recovered(before, at if self._must_restart or since is None else since)

    def _judge_replacement(self, before: Pod, at: float) -> None:
        owner = before.owner
        if self._must_restart or not owner:
            del self._since[before.uid]
            self._lacks[before.target] = "it went away before it was back"
        elif sum(pod.available for pod in self._pods.values() if pod.owner == owner) < self._were_ready[owner]:
            self._lacks[before.target] = f"it went away, and {owner} has no Ready pod in its place"
        else:
            self._recovered(before, at)

    def _recovered(self, before: Pod, at: float) -> None:
        del self._lacks[before.target]
        self._context.recorder.record(TargetRecovered(before.target, max(0, at - self._since.pop(before.uid))))
