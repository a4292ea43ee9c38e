"""Starts a rolling restart."""

from dataclasses import dataclass
from datetime import UTC, datetime

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import WORKLOADS
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Target, Workload
from krkn_plugins.runtime.actions.action import Action
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.recovery.workloads import WorkloadMonitor

RESTART_ANNOTATION = "chaos-zookoo/restartedAt"


@dataclass(frozen=True)
class RestartWorkload(Action):
    workload: Workload

    @property
    def verb(self) -> str:
        return "restart"

    @property
    def target(self) -> Target:
        return self.workload.target

    def apply(self, api: Api, namespace: str) -> None:
        # With microseconds, since a second restart within the same second would change nothing.
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        patch = {
            "metadata": {"uid": self.target.uid},
            "spec": {"template": {"metadata": {"annotations": {RESTART_ANNOTATION: now}}}},
        }
        api.patch(WORKLOADS[self.workload.kind], namespace, self.workload.name, patch)

    @classmethod
    def monitor(cls, view: ClusterView, context: Context) -> WorkloadMonitor:
        return WorkloadMonitor(context)
