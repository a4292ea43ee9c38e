"""The cluster as a whole: its store, the controllers that act on it, and a log of what was really done."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from krkn_plugins.cluster.resources import POLICIES, WORKFLOWS
from krkn_plugins.model.node import Resident
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.values import Amount
from krkn_plugins.testing.memory.api import MemoryApi, Trouble
from krkn_plugins.testing.memory.clock import Process, SimulatedClock
from krkn_plugins.testing.memory.kubelet import Kubelet
from krkn_plugins.testing.memory.store import Refused, Store, Write, timestamp

_REACTION_SECONDS = 0.01
_HASH = "5d9c"


@dataclass
class Effect:
    """Something that a process did to a workload, pod or node."""

    by: Process
    sent_at: float
    """When the request that caused it left."""
    at: float
    action: str
    namespace: str
    name: str
    ready_left: int = 0
    """For a removed pod: the Ready pods that its workload had afterwards."""
    ended_at: float | None = None


class MemoryCluster:
    def __init__(self, clock: SimulatedClock, nodes: tuple[str, ...] = ("node1", "node2")) -> None:
        self.clock, self.store = clock, Store()
        self.custom_resources = {POLICIES[0], WORKFLOWS}
        self.troubles: list[Trouble] = []
        self.effects: list[Effect] = []
        self.request: tuple[Process, float] | None = None
        """The sender of the request that is being carried out, and when it left."""
        self.api, self.kubelet = MemoryApi(self), Kubelet(self)
        self._process, self._due = Process("cluster"), False
        self.store.on_write += [self._log_effects, self._react]
        for name in nodes:
            self.add_node(name)

    def add_node(self, name: str) -> None:
        status = {"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"cpu": "4", "memory": "8Gi"}}
        metadata = {"name": name, "labels": {"name": name}}
        self.store.create("nodes", None, {"metadata": metadata, "spec": {}, "status": status})

    def add_namespace(self, name: str) -> None:
        self.store.create("namespaces", None, {"metadata": {"name": name}})

    def deploy(self, namespace: str, name: str, replicas: int, ready_after: int = 0, **pod_spec: Any) -> None:
        """Returns once its pods are Ready."""
        container = {"name": "app", "readinessProbe": {"initialDelaySeconds": ready_after}}
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **pod_spec}}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        self.store.create("deployments", namespace, {"metadata": {"name": name}, "spec": spec})
        assert self.clock.wait_until(lambda: len(self.ready_pods(namespace, name)) == replicas, ready_after + 5)

    def pods(self, namespace: str, app: str) -> list[Pod]:
        return [Pod.from_json(each) for each in self.store.list("pods", namespace, labelSelector=f"app={app}")]

    def ready_pods(self, namespace: str, app: str) -> list[str]:
        return [pod.name for pod in self.pods(namespace, app) if pod.available]

    def later(self, seconds: float, work: Callable[[], object]) -> None:
        def run() -> None:
            self.clock.sleep(seconds)
            work()

        self.clock.start(run, self._process)

    def on_behalf_of(self, sender: Process, sent_at: float, work: Callable[[], object]) -> object:
        self.request, self.store.writer = (sender, sent_at), sender
        try:
            return work()
        finally:
            self.request = self.store.writer = None

    def evict(self, namespace: str, name: str, options: Json) -> None:
        pod = Pod.from_json(self.store.get("pods", namespace, name))
        for budget in self.store.list("poddisruptionbudgets", namespace) if pod.available else ():
            selector = Selector.from_data(budget["spec"]["selector"])
            others = map(Pod.from_json, self.store.list("pods", namespace))
            healthy = sum(each.available and selector.matches(each.labels) for each in others)
            if selector.matches(pod.labels) and healthy <= budget["spec"].get("minAvailable", healthy):
                why = f" (The disruption budget {budget['metadata']['name']} has {healthy} healthy pods)"
                raise Refused(429, "Cannot evict pod as it would violate the pod's disruption budget.", why)
        if not options.get("dryRun"):
            self.remove_pod(namespace, name, options)

    def remove_pod(self, namespace: str, name: str, options: Json | None = None) -> None:
        pod = self.store.get("pods", namespace, name)
        self.store.check_preconditions(pod, options or {})
        if "deletionTimestamp" not in pod["metadata"]:
            self.store.patch("pods", namespace, name, {"metadata": {"deletionTimestamp": timestamp(self.clock.now())}})
        if (options or {}).get("gracePeriodSeconds") == 0:
            self.store.delete("pods", namespace, name)

    def _log_effects(self, write: Write) -> None:
        before, after = write.before, write.after
        if not before or not after:
            return
        namespace, name = after["metadata"].get("namespace", ""), after["metadata"]["name"]
        begin = partial(self.begin_effect, self.request, namespace, name)
        if write.plural == "pods" and "deletionTimestamp" in after["metadata"].keys() - before["metadata"].keys():
            self.end_effects(namespace, name)
            if "app" in after["metadata"].get("labels", ()) and (effect := begin("remove")):
                effect.ready_left = len(self.ready_pods(namespace, after["metadata"]["labels"]["app"]))
                effect.ended_at = effect.at
        elif write.plural == "deployments" and before["spec"]["replicas"] != after["spec"]["replicas"]:
            self.end_effects(namespace, name)
            if after["spec"]["replicas"] < before["spec"]["replicas"]:
                begin("scale")
        elif write.plural == "nodes":
            for key, action in (("taints", "taint"), ("unschedulable", "cordon")):
                if before["spec"].get(key) != after["spec"].get(key):
                    self.end_effects(namespace, name, action)
                    if after["spec"].get(key):
                        begin(action)

    def begin_effect(
        self, request: tuple[Process, float] | None, namespace: str, name: str, action: str
    ) -> Effect | None:
        if request:
            self.effects.append(Effect(*request, self.clock.now(), action, namespace, name))
        return self.effects[-1] if request else None

    def end_effects(self, namespace: str, name: str, action: str = "") -> None:
        for each in self.effects:
            if (each.namespace, each.name) == (namespace, name) and action in ("", each.action):
                each.ended_at = each.ended_at or self.clock.now()

    def _react(self, write: Write) -> None:
        if write.plural in ("pods", "deployments", "nodes") and not self._due:
            self._due = True
            self.later(_REACTION_SECONDS, self._reconcile)

    def _reconcile(self) -> None:
        self._due = False
        for deployment in self.store.list("deployments"):
            self._keep_replicas(deployment)
        nodes = {each["metadata"]["name"]: each["spec"] for each in self.store.list("nodes")}
        for pod in self.store.list("pods"):
            address = (pod["metadata"]["namespace"], pod["metadata"]["name"])
            if node := pod["spec"].get("nodeName"):
                taints = (each for each in nodes[node].get("taints", ()) if each["effect"] == "NoExecute")
                if any(
                    Resident.from_json(pod).evicted_after(each["key"], each.get("value", "")) == 0 for each in taints
                ):
                    self.remove_pod(*address)
            elif node := self._node_for(pod, nodes):
                self.store.patch("pods", *address, {"spec": {"nodeName": node}})

    def _node_for(self, pod: Json, nodes: dict[str, Json]) -> str | None:
        def takes_it(name: str) -> bool:
            tainted = any(each["effect"] != "PreferNoSchedule" for each in nodes[name].get("taints", ()))
            wanted = pod["spec"].get("nodeSelector", {}).get("name", name)
            return wanted == name and not tainted and not nodes[name].get("unschedulable")

        def load(name: str) -> int:
            return len(self.store.list("pods", pod["metadata"]["namespace"], fieldSelector=f"spec.nodeName={name}"))

        return min(filter(takes_it, nodes), key=load, default=None)

    def _keep_replicas(self, deployment: Json) -> None:
        """A changed template replaces the pods one at a time, the new one first, unless the strategy lets some go."""
        metadata, spec = deployment["metadata"], deployment["spec"]
        namespace, name, template = metadata["namespace"], metadata["name"], spec["template"]
        revision = f"{_HASH}{sum(str(template).encode()):x}"
        live = [pod for pod in self.pods(namespace, name) if pod.live]
        new = sorted((pod for pod in live if pod.labels["pod-template-hash"] == revision), key=lambda pod: -pod.ready)
        old = [pod for pod in live if pod not in new]
        ready = sum(pod.ready for pod in live)
        strategy = spec.get("strategy", {})
        most_away = Amount.from_data(strategy.get("rollingUpdate", {}).get("maxUnavailable", 0))
        away = spec["replicas"] if strategy.get("type") == "Recreate" else most_away.to_take(spec["replicas"])
        for pod in (*new[spec["replicas"] :], *old[: max(0, ready + away - spec["replicas"])]):
            self.remove_pod(namespace, pod.name)
        for _ in range(min(spec["replicas"] - len(new), spec["replicas"] + bool(old) - len(live))):
            own = {
                "name": f"{name}-{len(self.store.history)}",
                "labels": template["metadata"]["labels"] | {"pod-template-hash": revision},
                "ownerReferences": [{"kind": "ReplicaSet", "name": f"{name}-{revision}", "controller": True}],
            }
            self.store.create("pods", namespace, template | {"metadata": template["metadata"] | own})
        status = {"observedGeneration": metadata["generation"], "replicas": len(live), "updatedReplicas": len(new)}
        status |= {"readyReplicas": ready, "availableReplicas": ready}
        self.store.patch("deployments", namespace, name, {"status": status})
