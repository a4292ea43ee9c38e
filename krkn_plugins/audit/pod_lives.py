"""Follows the pods of one workload through a trial."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from krkn_plugins.audit.component import Component
from krkn_plugins.audit.outcome import PodLife
from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.resources import PODS
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Pod, container_statuses

_KILLED = 137


@contextmanager
def watching(context: Context, component: Component) -> Iterator[dict[str, PodLife]]:
    """By uid. It takes a watch, since a pod's exit status shows only for a moment before the pod is gone."""
    lives: dict[str, PodLife] = {}
    api, ended, query = context.api, clock.new_flag(), {"labelSelector": str(component.selector)}

    def see(found: Json, is_new: bool, is_deleted: bool = False) -> None:
        pod = Pod.from_json(found)
        if pod.owner == component.workload.as_owner:
            life = lives.setdefault(pod.uid, PodLife(pod.name, replace(pod, ready=False) if is_new else pod, pod))
            life.see(pod, clock.now())
            states = (each.get("state", {}).get("terminated", {}) for each in container_statuses(found))
            # The kubelet gives the same status to a container that it has lost track of.
            life.was_killed |= any((each.get("exitCode"), each.get("reason")) == (_KILLED, "Error") for each in states)
            life.gone_at = life.gone_at or (clock.now() if is_deleted else None)

    def follow(version: str) -> None:
        while not ended.is_set():
            with suppress(ChaosError):
                for change in api.watch(PODS, context.namespace, version, **query):
                    version = change["object"]["metadata"].get("resourceVersion", version)
                    if ended.is_set():
                        return
                    if change["type"] in ("ADDED", "MODIFIED", "DELETED"):
                        see(change["object"], is_new=True, is_deleted=change["type"] == "DELETED")
            ended.wait(1)

    listing = api.list(PODS, context.namespace, dict, **query)
    for each in listing.items:
        see(each, is_new=False)
    Task(lambda: follow(listing.version))
    try:
        yield lives
    finally:
        ended.set()
    # A trial ends as soon as its own watch sees a pod Ready, which this one may not have yet.
    with suppress(ChaosError):
        for each in api.list(PODS, context.namespace, dict, **query).items:
            see(each, is_new=True)
