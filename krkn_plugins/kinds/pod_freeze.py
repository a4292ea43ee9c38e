from random import Random
from typing import Annotated, Self

from pydantic import model_validator

from krkn_plugins import (
    AsInput,
    ClusterView,
    Inject,
    InjectIntoContainer,
    Json,
    OnOneContainer,
    Plan,
    PodDetails,
    StopContainers,
    TimedKind,
    refuse,
)


class _Freeze(InjectIntoContainer):
    unit = "seconds frozen"


class PodFreeze(OnOneContainer, TimedKind):
    """Stops every thread of a container, so that it hangs with its ports open."""

    stop_containers: Annotated[bool, AsInput(hidden=True)] = False

    action = "pod-freeze"
    keeps_processes = True

    @model_validator(mode="after")
    def _stops_all_or_freezes_one(self) -> Self:
        if self.stop_containers and self.wanted_container:
            refuse("stopContainers", "stops every container, so name none")
        return self

    @property
    def has_injector(self) -> bool:
        return not self.stop_containers

    @property
    def allows_restarts(self) -> bool:
        return True

    def why_unfit(self, pod: PodDetails) -> str | None:
        return StopContainers.why_unfit(pod) if self.stop_containers else _Freeze.why_unfit(pod, self.wanted_container)

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        if not self.stop_containers:
            return super().plan(view, rng)
        pods, spared = self.fit_candidates(view, rng)
        actions = [StopContainers(each.pod, each.json) for each in pods]
        return Plan(actions, spared, take=self.how_many(self.count, len(pods), rng), hold=self.duration)

    def settings(self, view: ClusterView) -> Json:
        return {}

    def inject(self, pod: PodDetails, settings: Json, view: ClusterView) -> Inject:
        name = str(pod.container_for(self.wanted_container))
        return _Freeze(pod.pod, self.action, self.duration, settings, _Freeze.to_trace(view.admission), container=name)
