"""Keeps a pod's containers stopped, by giving them an image that cannot exist."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from krkn_plugins.cluster.resources import PODS, Resource
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.change import Change, ChangedByOthers
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import Inbox
from krkn_plugins.faults.base.pod_action import PodAction
from krkn_plugins.faults.in_pod.monitor import SamePodMonitor
from krkn_plugins.model.measurements import EarlyEnd
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.pod_details import PodDetails

NO_IMAGE = "krkn-plugins/POD-FAILURE:stopped"
"""Capitals make it no valid name, so the kubelet asks no registry for it, and nobody can publish it."""


class WithoutImages(Change):
    type: Literal["pod-failure"] = "pod-failure"
    before: dict[str, str]
    """The image of each container."""

    resources: ClassVar[dict[str, Resource]] = {PODS.kind: PODS}

    def forward(self, current: Json) -> Json:
        if _images_of(current) != self.before:
            raise ChangedByOthers("someone else has changed its images")
        return _with_images(current, dict.fromkeys(self.before, NO_IMAGE))

    def backward(self, current: Json) -> Json:
        # A webhook may have put a mirror's name in front.
        stopped = {name for name, image in _images_of(current).items() if NO_IMAGE in image}
        return _with_images(current, {name: self.before[name] for name in stopped}) if stopped else {}

    def is_over(self, current: Json) -> bool:
        return not Pod.from_json(current).live


def _images_of(pod: Json) -> dict[str, str]:
    return {each["name"]: each["image"] for each in pod["spec"]["containers"]}


def _with_images(pod: Json, images: Mapping[str, str]) -> Json:
    """A merge patch sets a list as a whole."""
    containers = [each | {"image": images.get(each["name"], each["image"])} for each in pod["spec"]["containers"]]
    return {"spec": {"containers": containers}}


@dataclass(frozen=True)
class StopContainers(PodAction):
    """No probe can start them again. Native sidecars go on running."""

    manifest: Json

    verb = "pod-failure"
    unit = "seconds down"

    @staticmethod
    def why_unfit(pod: PodDetails) -> str | None:
        policies = {each.get("restartPolicy") or pod.spec["restartPolicy"] for each in pod.spec["containers"]}
        if others := policies - {"Always"}:
            return f"its restartPolicy is {min(others)}"
        if pod.pod.owner and pod.pod.owner.kind == "Node":
            return "it is a static pod, which the kubelet runs from a file"
        return None

    def clashes_with(self, other: Action) -> bool:
        return isinstance(other, StopContainers)

    def change(self, context: Context) -> WithoutImages:
        return WithoutImages(target=self.target, before=_images_of(self.manifest))

    @classmethod
    def monitor(cls, faults: Mapping[AppliedFault, Self], view: ClusterView, inbox: Inbox) -> SamePodMonitor:
        return _StoppedPodMonitor({fault: action.pod for fault, action in faults.items()}, view, inbox)


class _StoppedPodMonitor(SamePodMonitor):
    """The fault is felt only once the containers have exited, for which they have their grace period."""

    def observe(self, fault: AppliedFault) -> None:
        fault.felt_since = None

    def has_taken_effect(self, fault: AppliedFault) -> bool:
        return fault.felt_since is not None

    def doubts(self) -> Iterator[str]:
        yield from super().doubts()
        for fault in self._victims:
            if fault.effect and (held := fault.held_for) and fault.effect.count < held / 2:
                down = f"{fault.target} was down for only {fault.effect.count:.1f}s of {held:.1f}s"
                yield f"{down}, since its containers were slow to exit; give a longer duration"

    def _see_victim(self, fault: AppliedFault, pod: Pod | None, at: float) -> None:
        super()._see_victim(fault, pod, at)
        if pod and fault.in_place and at >= (fault.started_at or 0):
            if not pod.ready and _containers_of(fault) <= set(pod.stopped_containers):
                fault.felt_since = fault.felt_since or at
            elif fault.felt_since:
                fault.end(at, EarlyEnd.UNDONE_BY_OTHERS)

    def _lack(self, fault: AppliedFault, pod: Pod) -> str | None:
        # One that was slow to exit may do so only after the fault, and is Ready until then.
        if pod.restarts < self._victims[fault].restarts + len(_containers_of(fault)):
            return "its containers have not all started again"
        return super()._lack(fault, pod)

    def _is_from_after(self, fault: AppliedFault, pod: Pod) -> bool:
        return bool(fault.record and fault.record.stamp.key not in pod.labels)


def _containers_of(fault: AppliedFault) -> set[str]:
    return set(fault.change.before) if isinstance(fault.change, WithoutImages) else set()
