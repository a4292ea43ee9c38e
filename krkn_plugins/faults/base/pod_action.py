"""What the guards need to know of the pods that an action hits."""

from dataclasses import dataclass, replace

from krkn_plugins.cluster.resources import PODS, Resource
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import Action
from krkn_plugins.model.objects import Pod, Target, Touched
from krkn_plugins.model.policy import GroupImpact


@dataclass(frozen=True)
class PodAction(Action):
    pod: Pod

    @property
    def target(self) -> Target:
        return self.pod.target

    @property
    def target_resource(self) -> Resource:
        return PODS

    @property
    def takes_down(self) -> Pod:
        return self.pod

    def touches(self, view: ClusterView) -> list[Touched]:
        return pod_and_owner(self.pod, self.namespace)

    def impacts(self, view: ClusterView) -> list[GroupImpact]:
        return [impact_on(self.pod, self.namespace, view)]


def pod_and_owner(pod: Pod, namespace: str | None) -> list[Touched]:
    owners = [Touched(pod.owner.kind, pod.owner.name, {})] if pod.owner else []
    return [replace(each, namespace=namespace) for each in (pod.touched, *owners)]


def impact_on(pod: Pod, namespace: str | None, view: ClusterView) -> GroupImpact:
    where = "" if namespace in (None, view.namespace) else f" of {namespace}"
    size = len(view.elsewhere(namespace).live_pods_by_owner.get(pod.owner, [pod]))
    return GroupImpact(f"{pod.owner or 'the ownerless pods'}{where}", 1, size)
