"""Follows the pods of one workload through a trial, and their Events."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from krkn_plugins.audit.component import Component
from krkn_plugins.audit.outcome import PodLife
from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.resources import EVENTS, PODS
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.causes import STOPS_A_CONTAINER, WarningEvent
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Pod, container_statuses

_KILLED = 137
_EVENT_POLL_SECONDS = 0.3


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


@contextmanager
def new_events(context: Context, victims: Collection[str]) -> Iterator[list[WarningEvent]]:
    """Those that the kubelet gives these pods during the block. `victims` may be filled meanwhile."""

    def listed(field: str) -> list[Json]:
        return context.api.list(EVENTS, context.namespace, dict, fieldSelector=field).items

    def version_of(event: Json) -> tuple[str, str]:
        """The same event again only changes its object."""
        return event["metadata"]["name"], event["metadata"]["resourceVersion"]

    def look() -> None:
        for event in (each for name in list(victims) for each in listed(f"involvedObject.name={name}")):
            is_wanted = event.get("type") == "Warning" or event.get("reason") == STOPS_A_CONTAINER
            if is_wanted and version_of(event) not in known:
                known.add(version_of(event))
                found.append(WarningEvent.from_json(event)._replace(at=clock.now()))

    def keep_looking() -> None:
        while not ended.wait(_EVENT_POLL_SECONDS):
            with suppress(ChaosError):
                look()

    known = {version_of(each) for field in ("type=Warning", f"reason={STOPS_A_CONTAINER}") for each in listed(field)}
    found, ended = list[WarningEvent](), clock.new_flag()
    Task(keep_looking)
    try:
        yield found
    finally:
        ended.set()
    look()
