"""Sees changed workloads become fully available."""

from collections.abc import Callable, Mapping
from functools import partial

from krkn_plugins.cluster.api import Listing
from krkn_plugins.cluster.follower import Changed, Follower, Relisted
from krkn_plugins.cluster.resources import WORKLOADS
from krkn_plugins.model.events import TargetRecovered
from krkn_plugins.model.objects import Target, Workload
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.recovery.monitor import Monitor


class WorkloadMonitor(Monitor):
    def __init__(self, context: Context, why_void: Mapping[Target, Callable[[Workload], str | None]]) -> None:
        super().__init__(context)
        self._why_void = why_void
        self._since: dict[Target, float] = {}
        self._lacks: dict[Target, str] = {}

    def expect(self, target: Target, since: float) -> None:
        """The first read comes after the change, so every generation seen includes it."""
        api, namespace, resource = self._context.api, self._context.namespace, WORKLOADS[target.kind]

        def read() -> Listing[Workload]:
            found = api.get(resource, namespace, target.name)
            return Listing([Workload(target.kind, found)], found["metadata"]["resourceVersion"])

        self._since[target] = since
        self._lacks[target] = "it was replaced by another of the same name, or could not be read"
        follower = Follower(
            relist=read,
            watch=partial(api.watch, resource, namespace, fieldSelector=f"metadata.name={target.name}"),
            keep=partial(Workload, target.kind),
            deliver=self._seen.put,
        )
        self._followers.append(follower)
        follower.start()

    def _waiting(self) -> bool:
        return bool(self._since)

    def _missing(self) -> dict[Target, str]:
        return self._lacks

    def _observe(self, seen: Changed[Workload] | Relisted[Workload]) -> None:
        workload = seen.item if isinstance(seen, Changed) else seen.items[0]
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
            self._context.recorder.record(TargetRecovered(target, seen.at - self._since.pop(target)))
