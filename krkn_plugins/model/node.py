"""A node, and the pods on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from krkn_plugins.model.objects import Json, Pod, Target, Touched, lasting_containers, opts_out


@dataclass(frozen=True, slots=True)
class Node:
    target: Target
    touched: Touched
    taints: frozenset[tuple[str, str]]
    """Keys and effects."""
    cordoned: bool
    version: str = ""
    """Its kubelet's, such as v1.34.1."""
    taint_values: Mapping[tuple[str, str], str] = field(default_factory=dict)
    ready: bool = False
    pressures: tuple[str, ...] = ()
    """Such as MemoryPressure."""
    allocatable: Mapping[str, str] = field(default_factory=dict)
    addresses: tuple[str, ...] = ()
    kubelet_port: int = 0

    @classmethod
    def from_json(cls, node: Json) -> Self:
        metadata, status = node["metadata"], node.get("status", {})
        conditions = [each["type"] for each in status.get("conditions", ()) if each["status"] == "True"]
        taints = {(each["key"], each["effect"]): each.get("value", "") for each in node["spec"].get("taints", ())}
        return cls(
            Target("Node", metadata["name"], metadata["uid"]),
            Touched("Node", metadata["name"], metadata.get("labels", {}), opts_out(metadata)),
            frozenset(taints),
            node["spec"].get("unschedulable", False),
            status.get("nodeInfo", {}).get("kubeletVersion", ""),
            taints,
            ready="Ready" in conditions,
            pressures=tuple(each for each in conditions if each.endswith("Pressure")),
            allocatable=status.get("allocatable", {}),
            addresses=tuple(each["address"] for each in status.get("addresses", ()) if each["type"] == "InternalIP"),
            kubelet_port=status.get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port", 0),
        )


@dataclass(frozen=True, slots=True)
class Resident:
    """A pod of any namespace, as a fault on its node sees it."""

    namespace: str
    pod: Pod
    has_empty_dir: bool
    tolerates_all: bool
    cpu_requests: tuple[str, ...] = ()
    is_evicted: bool = False
    """By the kubelet, the control plane or the eviction API."""
    tolerations: tuple[Json, ...] = field(default=(), compare=False)

    @classmethod
    def from_json(cls, pod: Json) -> Self:
        spec, status = pod["spec"], pod.get("status", {})
        conditions = [each["type"] for each in status.get("conditions") or () if each["status"] == "True"]
        requests = (each.get("resources", {}).get("requests", {}) for each in lasting_containers(pod))
        blanket = ({"operator": "Exists"}, {"operator": "Exists", "effect": "NoExecute"})
        return cls(
            pod["metadata"]["namespace"],
            Pod.from_json(pod),
            has_empty_dir=any("emptyDir" in each for each in spec.get("volumes", ())),
            tolerates_all=any(each in blanket for each in spec.get("tolerations", ())),
            cpu_requests=tuple(each["cpu"] for each in requests if "cpu" in each),
            is_evicted=status.get("reason") == "Evicted" or "DisruptionTarget" in conditions,
            tolerations=tuple(spec.get("tolerations", ())),
        )

    @property
    def is_daemon(self) -> bool:
        return self.pod.owner is not None and self.pod.owner.kind == "DaemonSet"

    def evicted_after(self, key: str, value: str) -> int | None:
        """The seconds for which it stays under this NoExecute taint. None if it stays for good."""
        matching = [each for each in self.tolerations if tolerates(each, key, value, "NoExecute")]
        limits = [each["tolerationSeconds"] for each in matching if "tolerationSeconds" in each]
        return min(limits, default=None) if matching else 0

    def is_evicted_within(self, seconds: float, key: str, value: str) -> bool:
        after = self.evicted_after(key, value)
        return after is not None and after <= seconds


def tolerates(toleration: Json, key: str, value: str, effect: str) -> bool:
    if toleration.get("effect", "") not in ("", effect) or toleration.get("key", "") not in ("", key):
        return False
    return bool(toleration.get("operator") == "Exists" or toleration.get("value", "") == value)
