"""Evicts or deletes one pod."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from krkn_plugins.cluster.resources import EVICTIONS, PODS, Permission, may
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import HeldBack
from krkn_plugins.faults.base.applied import AppliedFault, OnLanding, TargetGone
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import Inbox
from krkn_plugins.faults.base.pod_action import PodAction
from krkn_plugins.faults.base.writes import Remote, version_of
from krkn_plugins.faults.remove_pod.monitor import PodMonitor
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.spec import Choice


class Strategy(Choice):
    EVICT = "evict"
    DELETE = "delete"
    FORCE_DELETE = "force-delete"


def eviction_of(pod: Pod, options: Json) -> Json:
    return {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}


@dataclass(frozen=True)
class RemovePod(PodAction):
    strategy: Strategy
    grace_seconds: int | None = None
    elsewhere: str | None = None
    expects_replacement: bool = False

    policy_name = "pod-kill"
    lifetime = Lifetime.INSTANT
    unit = "pod removed"

    @staticmethod
    def permissions(strategy: Strategy) -> set[Permission]:
        removal = may(EVICTIONS, "create") if strategy is Strategy.EVICT else may(PODS, "delete")
        return removal | may(PODS, "list", "watch")

    @property
    def verb(self) -> str:
        return self.strategy.value

    @property
    def namespace(self) -> str | None:
        return self.elsewhere

    def change(self, context: Context) -> None:
        return None

    def start(self, fault: AppliedFault) -> None:
        remote = self._remote(fault.context)

        def request_for(current: Json) -> partial[None]:
            if self._has_gone(current):
                raise TargetGone
            options = self._options(resourceVersion=version_of(current))
            return partial(remote.api.delete, PODS, remote.namespace, self.pod.name, options)

        known = {"metadata": {"uid": self.pod.uid, "resourceVersion": self.pod.version}} if self.pod.version else None
        where = f"in namespace {self.elsewhere}, " * bool(self.elsewhere)
        on_landing = partial(fault.start, detail=f"{where}grace period {self._grace}s")
        if self.strategy is Strategy.EVICT:
            self._evict(fault, remote, on_landing)
        else:
            fault.write(remote, request_for, self._has_gone, on_landing, known)

    def _evict(self, fault: AppliedFault, remote: Remote, on_landing: OnLanding) -> None:
        """Not pinned to a version: the server would charge the pod's budget for a conflict too."""

        def settle(pending: bool) -> bool:
            if not (gone := self._has_gone(remote.find())) and pending:
                raise ChaosError("it may be evicted yet")
            return gone

        body = eviction_of(self.pod, self._options())
        try:
            fault.send(
                partial(remote.api.create, EVICTIONS, remote.namespace, body, parent=self.pod.name), settle, on_landing
            )
        except ApiError as error:
            if error.refused_by_budget and not fault.unanswered:
                raise HeldBack(f"a PodDisruptionBudget refused the eviction{error.causes}") from None
            if error.status == 409 and not fault.unanswered and self._has_gone(remote.find()):
                raise TargetGone from None
            raise

    def removed_pods(self, context: Context) -> list[Pod]:
        if not (found := self._remote(context).find()) or found["metadata"]["uid"] != self.pod.uid:
            return []
        return [replace(Pod.from_json(found), grace_seconds=self._grace)]

    def _remote(self, context: Context) -> Remote:
        return Remote(context.api, PODS, self.elsewhere or context.namespace, self.pod.name, read_by_list=True)

    @property
    def _grace(self) -> int:
        return int(self._options().get("gracePeriodSeconds", self.pod.grace_seconds))

    def _has_gone(self, current: Json | None) -> bool:
        return not current or current["metadata"]["uid"] != self.pod.uid or "deletionTimestamp" in current["metadata"]

    def _options(self, **preconditions: str) -> Json:
        # The UID keeps a late or repeated request from hitting a replacement of the same name.
        options: Json = {"preconditions": {"uid": self.pod.uid, **preconditions}}
        if self.strategy is Strategy.FORCE_DELETE or self.grace_seconds is not None:
            options["gracePeriodSeconds"] = self.grace_seconds or 0
        return options

    @classmethod
    def monitor(cls, faults: Mapping[AppliedFault, Self], view: ClusterView, inbox: Inbox) -> PodMonitor:
        victims = {fault: action.pod for fault, action in faults.items()}
        return PodMonitor(victims, view, inbox, any(each.expects_replacement for each in faults.values()))


class DrainPod(RemovePod):
    """A removal that empties a cordoned node, which policies count as part of the drain."""

    policy_name = "node-drain"
