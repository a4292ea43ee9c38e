"""What `from krkn_plugins import ...` offers to the author of a kind or a middleware."""

# Every name that is imported here is public, also to a user's strict type checker.
# mypy: implicit-reexport
# ruff: noqa: F401

from krkn_plugins.authoring.container_stress_kind import ContainerStressKind
from krkn_plugins.authoring.in_pod_kind import InPodKind, NetworkKind, OnOneContainer, StressKind, TimedKind
from krkn_plugins.authoring.kind import Kind, Plan, PodKind, Undo
from krkn_plugins.authoring.leadership import Leadership
from krkn_plugins.authoring.matchers import PodMatchers, WorkloadMatchers
from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.authoring.node_kind import TO_SEE_RESIDENTS, NodeKind
from krkn_plugins.authoring.on_node_kind import OnNodeKind
from krkn_plugins.authoring.peer_kind import Direction, PeerKind, Port
from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.authoring.volume_kind import VolumeKind
from krkn_plugins.cluster.resources import (
    CLAIMS,
    CONFIG_MAPS,
    EVENTS,
    LEASES,
    NODES,
    PODS,
    SERVICES,
    WORKLOADS,
    Permission,
    Resource,
    everywhere,
    may,
    may_need,
)
from krkn_plugins.cluster.roles import role_permissions
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.in_pod.in_container import InjectIntoContainer
from krkn_plugins.faults.in_pod.inject import Inject
from krkn_plugins.faults.in_pod.kill_container import KillContainer
from krkn_plugins.faults.nodes import CordonNode
from krkn_plugins.faults.objects.actions import Create, Patch
from krkn_plugins.faults.on_node.actions import CutOffNode, InjectOnNode
from krkn_plugins.faults.on_node.pod import Room
from krkn_plugins.faults.on_node.taint import TaintNode
from krkn_plugins.faults.remove_pod.action import DrainPod, RemovePod, Strategy
from krkn_plugins.faults.stop_containers import StopContainers
from krkn_plugins.faults.workloads.actions import RestartWorkload, ScaleWorkload
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import CheckMade
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.measurements import Needs
from krkn_plugins.model.node import Node, Resident
from krkn_plugins.model.objects import Json, Pod, Workload
from krkn_plugins.model.pod_details import Mount, PodDetails, quantity
from krkn_plugins.model.roles import Role
from krkn_plugins.model.selectors import LabelKey, LabelValue, Selector
from krkn_plugins.model.spec import AlsoSpelt, AsInput, Choice, NeverBlank, Spec, refuse
from krkn_plugins.model.values import (
    ALL,
    Amount,
    CommaSeparated,
    Cores,
    Duration,
    Memory,
    ObjectName,
    Percent,
    PositiveAmount,
    PositiveDuration,
    Size,
    at_least,
    shaped,
)
from krkn_plugins.model.verdicts import Outcome, Result, TickResult, Verdict
from krkn_plugins.model.words import counted, some
