"""Sees removed pods replaced."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from krkn_plugins.cluster.follower import Changed, Follower, Relisted
from krkn_plugins.cluster.resources import PODS, WORKLOADS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.events import TargetRecovered
from krkn_plugins.model.objects import Owner, Pod, Target, by_owner
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.recovery.monitor import Monitor
from krkn_plugins.runtime.recovery.readiness import ReadyCounts
from krkn_plugins.runtime.recovery.replacements import Replacements


class PodMonitor(Monitor):
    def __init__(self, view: ClusterView, context: Context, victims: Iterable[Pod]) -> None:
        super().__init__(context)
        self._view = view
        self._pods = {pod.uid: pod for pod in victims}
        self._before = by_owner(view.pods())
        self._workloads: dict[Owner, Replacements] = {}
        self._ready = ReadyCounts(context.recorder, {pod.owner for pod in self._pods.values() if pod.owner})
        self._ready.see_all(view.pods())
        # The whole namespace, since a replacement need not carry the labels that chose its victim.
        follower = Follower(
            relist=partial(context.api.list, PODS, view.namespace, Pod.from_json),
            watch=partial(context.api.watch, PODS, view.namespace),
            keep=Pod.from_json,
            deliver=self._seen.put,
        )
        self._followers.append(follower)
        follower.start(view.pod_listing.version)

    def expect(self, target: Target, since: float) -> None:
        victim = self._pods[target.uid]
        if victim.owner is None:
            self._context.recorder.warn(f"{target} has no controller, so nothing will replace it")
            return
        if victim.owner not in self._workloads:
            self._workloads[victim.owner] = Replacements(victim.owner, self._before[victim.owner])
        self._workloads[victim.owner].expect(victim, since)

    def _waiting(self) -> bool:
        return bool(self._workloads)

    def _missing(self) -> dict[Target, str]:
        return {
            victim.target: f"{owner} has no Ready pod in its place"
            for owner, replacements in self._workloads.items()
            for victim, _ in replacements.waiting.values()
        }

    def _observe(self, seen: Changed[Pod] | Relisted[Pod]) -> None:
        if isinstance(seen, Relisted):
            self._ready.see_all(seen.items, seen.at)
            groups = by_owner(seen.items)
            for owner, replacements in list(self._workloads.items()):
                self._record(owner, replacements.observe_all(groups[owner], seen.at))
        elif seen.item.owner in self._workloads:
            self._ready.see(seen.item, seen.deleted, seen.at)
            replacements = self._workloads[seen.item.owner]
            self._record(seen.item.owner, replacements.observe(seen.item, seen.at, seen.deleted))

    def _review(self) -> None:
        for owner, replacements in list(self._workloads.items()):
            if owner.kind in WORKLOADS and replacements.settled:
                # Without the right to read the workload, only a new pod can show that it is back.
                with suppress(ApiError):
                    workload = self._context.cancel.interruptible(partial(self._view.workload, owner))
                    self._record(owner, replacements.accept_size(workload.replicas))

    def _record(self, owner: Owner, recovered: list[TargetRecovered]) -> None:
        for fact in recovered:
            self._context.recorder.record(fact)
        if not self._workloads[owner].waiting:
            del self._workloads[owner]
