"""What the guards need to know of any action on one pod."""

from dataclasses import dataclass, replace

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Pod, Target, Touched
from krkn_plugins.model.policy import Share
from krkn_plugins.runtime.actions.action import Action


@dataclass(frozen=True)
class PodAction(Action):
    pod: Pod

    @property
    def target(self) -> Target:
        return self.pod.target

    @property
    def takes_down(self) -> Pod:
        return self.pod

    def touches(self, view: ClusterView) -> list[Touched]:
        return pod_and_owner(self.pod, self.namespace)

    def share(self, view: ClusterView) -> Share:
        owner, where = self.pod.owner, f" of {self.namespace}" * bool(self.namespace)
        size = len(view.elsewhere(self.namespace).live_pods_by_owner[owner])
        return Share(f"{owner or 'the ownerless pods'}{where}", 1, size)


def pod_and_owner(pod: Pod, namespace: str | None) -> list[Touched]:
    owners = [Touched(pod.owner.kind, pod.owner.name, {})] if pod.owner else []
    return [replace(each, namespace=namespace) for each in (pod.touched, *owners)]
