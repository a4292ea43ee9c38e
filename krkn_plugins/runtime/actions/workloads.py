"""Actions on a whole workload."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from krkn_plugins.base import clock
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Target, Touched, Workload
from krkn_plugins.model.policy import Share
from krkn_plugins.runtime.actions.action import Reversible
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.journal.changes import RESTART_ANNOTATION, Restart, Scale
from krkn_plugins.runtime.recovery.workloads import WorkloadMonitor


@dataclass(frozen=True)
class _WorkloadAction(Reversible):
    workload: Workload

    @property
    def target(self) -> Target:
        return self.workload.target

    def touches(self, view: ClusterView) -> list[Touched]:
        pods = view.live_pods_by_owner.get(self.workload.as_owner, ())
        return [*self.workload.touched, *(pod.touched for pod in pods)]

    def why_void(self, current: Workload) -> str | None:
        """Why the workload being fully available would prove nothing."""
        return None if current.replicas else "someone scaled it to zero"

    @classmethod
    def monitor(cls, actions: Sequence[Self], view: ClusterView, context: Context) -> WorkloadMonitor:
        monitor = WorkloadMonitor(context, {action.target: action.why_void for action in actions})
        for action in actions:
            monitor.chart(action.workload)
        return monitor


@dataclass(frozen=True)
class RestartWorkload(_WorkloadAction):
    # With microseconds, since a second restart within the same second would change nothing.
    at: str = field(default_factory=lambda: datetime.fromtimestamp(clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"))

    policy_name = "rollout"
    lasting = True

    @property
    def verb(self) -> str:
        return "restart"

    def share(self, view: ClusterView) -> Share:
        return Share(str(self.target), self.workload.replicas, self.workload.replicas)

    def why_void(self, current: Workload) -> str | None:
        # A later restart replaces every pod too, but a rollback replaces none.
        restarted_at = current.template_annotations.get(RESTART_ANNOTATION, "")
        if restarted_at in ("", self.workload.template_annotations.get(RESTART_ANNOTATION)) or restarted_at < self.at:
            return "someone rolled the restart back"
        return super().why_void(current)

    def change(self) -> Restart:
        before = self.workload.template_annotations.get(RESTART_ANNOTATION)
        return Restart(target=self.target, before=before, after=self.at)


@dataclass(frozen=True)
class ScaleWorkload(_WorkloadAction):
    replicas: int

    policy_name = "scale-down"

    @property
    def verb(self) -> str:
        return "scale"

    def share(self, view: ClusterView) -> Share:
        return Share(str(self.target), self.workload.replicas - self.replicas, self.workload.replicas)

    def change(self) -> Scale:
        return Scale(target=self.target, before=self.workload.replicas, after=self.replicas)
