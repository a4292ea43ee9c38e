"""What `from krkn_plugins import ...` offers to the author of a kind."""

from krkn_plugins.cluster.resources import PODS, Permission, may
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Pod, Workload
from krkn_plugins.model.spec import AsInput, Choice
from krkn_plugins.model.values import Amount, Duration, PositiveAmount, PositiveDuration
from krkn_plugins.runtime.actions.remove_pod import RemovePod, Strategy
from krkn_plugins.runtime.actions.restart_workload import RestartWorkload
from krkn_plugins.runtime.kind import Kind, Plan, PodKind
from krkn_plugins.runtime.matchers import PodMatchers, WorkloadMatchers

__all__ = [
    "PODS",
    "Amount",
    "AsInput",
    "ChaosError",
    "Choice",
    "ClusterView",
    "Duration",
    "Kind",
    "Permission",
    "Plan",
    "Pod",
    "PodKind",
    "PodMatchers",
    "PositiveAmount",
    "PositiveDuration",
    "RemovePod",
    "RestartWorkload",
    "Strategy",
    "Workload",
    "WorkloadMatchers",
    "may",
]
