"""What `from krkn_plugins import ...` offers to the author of a kind."""

from krkn_plugins.cluster.resources import PODS, Permission, may
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Node, Pod, Workload
from krkn_plugins.model.selectors import LabelKey, LabelValue, Selector
from krkn_plugins.model.spec import AsInput, Choice, refuse
from krkn_plugins.model.values import ALL, Amount, Duration, Percent, PositiveAmount, PositiveDuration
from krkn_plugins.runtime.actions.nodes import CordonNode, TaintNode
from krkn_plugins.runtime.actions.remove_pod import RemovePod, Strategy
from krkn_plugins.runtime.actions.workloads import RestartWorkload, ScaleWorkload
from krkn_plugins.runtime.kind import Kind, Plan, PodKind, Undo
from krkn_plugins.runtime.matchers import PodMatchers, WorkloadMatchers
from krkn_plugins.runtime.node_kind import NodeKind

__all__ = [
    "ALL",
    "PODS",
    "Amount",
    "AsInput",
    "ChaosError",
    "Choice",
    "ClusterView",
    "CordonNode",
    "Duration",
    "Kind",
    "LabelKey",
    "LabelValue",
    "Node",
    "NodeKind",
    "Percent",
    "Permission",
    "Plan",
    "Pod",
    "PodKind",
    "PodMatchers",
    "PositiveAmount",
    "PositiveDuration",
    "RemovePod",
    "RestartWorkload",
    "ScaleWorkload",
    "Selector",
    "Strategy",
    "TaintNode",
    "Undo",
    "Workload",
    "WorkloadMatchers",
    "may",
    "refuse",
]
