"""Sees pods that stayed through a fault become Ready again."""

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
        if isinstance(seen, Relisted):
            self._ready.see_all(seen.items, seen.at)
        elif isinstance(seen, Changed):
            self._ready.see(seen.item, seen.deleted, seen.at)

    def _waiting(self) -> bool:
        return bool(self._since)

    def _missing(self) -> dict[Target, str]:
        return self._lacks

    def _observe(self, seen: Changed[Pod] | Relisted[Pod]) -> None:
        if isinstance(seen, Relisted):
            present = {pod.uid: pod for pod in seen.items}
            for uid in list(self._since):
                self._judge(self._before[uid], present.get(uid), seen.at)
        elif seen.item.uid in self._since:
            self._judge(self._before[seen.item.uid], None if seen.deleted else seen.item, seen.at)

    def _judge(self, before: Pod, pod: Pod | None, at: float) -> None:
        target = before.target
        if pod is None or not pod.live:
            del self._since[before.uid]
            self._lacks[target] = "it went away before it was back"
        elif self._must_restart and pod.restarts <= before.restarts:
            self._lacks[target] = "its restart count has not risen"
        elif before.ready and not pod.ready:
            self._lacks[target] = "it is not Ready"
        else:
            del self._lacks[target]
            self._context.recorder.record(TargetRecovered(target, max(0, at - self._since.pop(before.uid))))
