"""Has an injector signal the main process of one container."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.monitor import Inbox
from krkn_plugins.faults.in_pod.containers import EphemeralContainer, unless_failed
from krkn_plugins.faults.in_pod.in_container import InjectIntoContainer
from krkn_plugins.faults.in_pod.monitor import KilledContainerMonitor
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_details import PodDetails

_DYING_SECONDS = 75


@dataclass(frozen=True)
class KillContainer(InjectIntoContainer):
    """It has a record although it has no undo, so that whoever finds its run dead can stop its injector."""

    lifetime = Lifetime.INSTANT
    unit = "container signalled"

    @property
    def _needs_group(self) -> bool:
        return bool(self.settings["signal"] == "SIGKILL")

    @classmethod
    def monitor(cls, faults: Mapping[AppliedFault, Self], view: ClusterView, inbox: Inbox) -> KilledContainerMonitor:
        victims = {fault: action.pod for fault, action in faults.items()}
        containers = {fault: action.container for fault, action in faults.items()}
        return KilledContainerMonitor(victims, containers, view, inbox)

    def clashes_with(self, other: Action) -> bool:
        return isinstance(other, KillContainer) and other.container == self.container

    def _excludes(self, settings: Json) -> bool:
        return bool(settings["name"] == self.container)

    def await_start(self, fault: AppliedFault) -> None:
        super().await_start(fault)

        def has_died(injector: EphemeralContainer) -> bool:
            settings, now = injector.request.settings, PodDetails(self.pod, injector.pod).status_of(self.container)
            unless_failed(injector)
            return not now.get("containerID", "").endswith(settings["container"]) or "running" not in now["state"]

        # The injector dies with the container, and the kubelet may tell of that first.
        self._poll(fault, has_died, "end the container", _DYING_SECONDS, may_die=True)
