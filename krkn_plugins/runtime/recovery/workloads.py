"""Sees changed workloads become fully available."""

from collections.abc import Callable, Mapping
from functools import partial

from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Listing
from krkn_plugins.cluster.follower import Changed, Follower, Lost, Relisted
from krkn_plugins.cluster.resources import WORKLOADS
from krkn_plugins.model.events import TargetRecovered
from krkn_plugins.model.objects import Target, Workload
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.recovery.monitor import Monitor
from krkn_plugins.runtime.recovery.readiness import ReadyCounts


class WorkloadMonitor(Monitor):
    def __init__(self, context: Context, why_void: Mapping[Target, Callable[[Workload], str | None]]) -> None:
        super().__init__(context)
        self._counts = ReadyCounts(context.recorder, ())
        self._why_void = why_void
        self._since: dict[Target, float] = {}
        self._lacks: dict[Target, str] = {}

    def chart(self, workload: Workload) -> None:
        """Records its Ready replicas from now on, which is before the fault."""
        counts = self._counts

        def tell(seen: Changed[Workload] | Relisted[Workload] | Lost) -> None:
            if not isinstance(seen, Lost):
                counts.tell(workload.as_owner, _workload_in(seen).ready_replicas, seen.at)

        counts.tell(workload.as_owner, workload.ready_replicas, clock.now())
        self._follow(workload.target, tell)

    def expect(self, target: Target, since: float) -> None:
        """The first read comes after the change, so every generation seen includes it."""
        self._since[target] = since
        self._lacks[target] = "it was replaced by another of the same name, or could not be read"
        self._follow(target, self._seen.put)

    def _follow(self, target: Target, deliver: Callable[[Changed[Workload] | Relisted[Workload] | Lost], None]) -> None:
        api, namespace, resource = self._context.api, self._context.namespace, WORKLOADS[target.kind]

        def read() -> Listing[Workload]:
            found = api.get(resource, namespace, target.name)
            return Listing([Workload(target.kind, found)], found["metadata"]["resourceVersion"])

        watch = partial(api.watch, resource, namespace, fieldSelector=f"metadata.name={target.name}")
        self._followers.append(Follower(read, watch, partial(Workload, target.kind), deliver))
        self._followers[-1].start()

    def _waiting(self) -> bool:
        return bool(self._since)

    def _missing(self) -> dict[Target, str]:
        return self._lacks

    def _observe(self, seen: Changed[Workload] | Relisted[Workload]) -> None:
        workload = _workload_in(seen)
        target = workload.target
        if target not in self._since:
            return
        deleted = isinstance(seen, Changed) and seen.deleted
        if hopeless := "it was deleted" if deleted else self._why_void[target](workload):
            self._lacks[target] = hopeless
            del self._since[target]
        elif shortfall := workload.shortfall():
            self._lacks[target] = shortfall
        else:
            del self._lacks[target]
            self._counts.tell(workload.as_owner, workload.ready_replicas, seen.at)
            self._context.recorder.record(TargetRecovered(target, seen.at - self._since.pop(target)))


def _workload_in(seen: Changed[Workload] | Relisted[Workload]) -> Workload:
    return seen.item if isinstance(seen, Changed) else seen.items[0]
