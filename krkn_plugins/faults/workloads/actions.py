"""Actions on a whole workload."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import WORKLOADS, Resource
from krkn_plugins.cluster.view import ClusterView, pods_of
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import Inbox
from krkn_plugins.faults.workloads.changes import RESTART_ANNOTATION, Restart, Scale
from krkn_plugins.faults.workloads.monitor import WorkloadMonitor
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Pod, Target, Touched, Workload
from krkn_plugins.model.policy import GroupImpact


@dataclass(frozen=True)
class _WorkloadAction(Action):
    workload: Workload

    @property
    def target(self) -> Target:
        return self.workload.target

    @property
    def target_resource(self) -> Resource:
        return WORKLOADS[self.workload.kind]

    def touches(self, view: ClusterView) -> list[Touched]:
        return workload_and_pods(self.workload, view)

    @classmethod
    def monitor(cls, faults: Mapping[AppliedFault, Self], view: ClusterView, inbox: Inbox) -> WorkloadMonitor:
        return WorkloadMonitor({fault: action.workload for fault, action in faults.items()}, inbox)


def workload_and_pods(workload: Workload, view: ClusterView) -> list[Touched]:
    return [*workload.touched, *(pod.touched for pod in view.live_pods_by_owner.get(workload.as_owner, ()))]


@dataclass(frozen=True)
class RestartWorkload(_WorkloadAction):
    # With microseconds, since a second restart within the same second would change nothing.
    at: str = field(default_factory=lambda: datetime.fromtimestamp(clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"))

    verb = "restart"
    policy_name = "rollout"
    lifetime = Lifetime.UNTIL_ROLLBACK
    unit = "rollout started"

    def impacts(self, view: ClusterView) -> list[GroupImpact]:
        return [GroupImpact(str(self.target), self.workload.replicas, self.workload.replicas)]

    def change(self, context: Context) -> Restart:
        before = self.workload.template_annotations.get(RESTART_ANNOTATION)
        return Restart(target=self.target, before=before, after=self.at)

    def removed_pods(self, context: Context) -> list[Pod]:
        return [pod for pod in pods_of(context.api, context.namespace, self.workload) if pod.terminating]


@dataclass(frozen=True)
class ScaleWorkload(_WorkloadAction):
    replicas: int

    verb = "scale"
    policy_name = "scale-down"
    unit = "seconds with fewer replicas"

    def impacts(self, view: ClusterView) -> list[GroupImpact]:
        return [GroupImpact(str(self.target), self.workload.replicas - self.replicas, self.workload.replicas)]

    def clashes_with(self, other: Action) -> bool:
        return isinstance(other, ScaleWorkload)

    def change(self, context: Context) -> Scale:
        return Scale(target=self.target, before=self.workload.replicas, after=self.replicas)
