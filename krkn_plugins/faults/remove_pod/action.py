"""Evicts or deletes one pod."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import EVICTIONS, PODS, Permission, may
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import HeldBack
from krkn_plugins.faults.base.applied import AppliedFault, TargetGone
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import Inbox
from krkn_plugins.faults.base.pod_action import PodAction
from krkn_plugins.faults.base.writes import Remote, version_of
from krkn_plugins.faults.remove_pod.monitor import PodMonitor
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Json
from krkn_plugins.model.spec import Choice


class Strategy(Choice):
    EVICT = "evict"
    DELETE = "delete"
    FORCE_DELETE = "force-delete"


@dataclass(frozen=True)
class RemovePod(PodAction):
    strategy: Strategy
    grace_seconds: int | None = None
    elsewhere: str | None = None

    policy_name = "pod-kill"
    lifetime = Lifetime.INSTANT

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
        api, namespace = fault.context.api, self.elsewhere or fault.context.namespace

        def request_for(current: Json) -> partial[None]:
            if self._has_gone(current):
                raise TargetGone
            return partial(self._request, api, namespace, version_of(current))

        remote = Remote(api, PODS, namespace, self.pod.name, read_by_list=True)
        known = {"metadata": {"uid": self.pod.uid, "resourceVersion": self.pod.version}} if self.pod.version else None
        on_landing = partial(fault.start, detail=f"in namespace {self.elsewhere}" * bool(self.elsewhere))
        try:
            fault.write(remote, request_for, self._has_gone, on_landing, known)
        except ApiError as error:
            if error.refused_by_budget and not fault.unanswered:
                raise HeldBack("a PodDisruptionBudget refused the eviction") from None
            raise

    def _has_gone(self, current: Json | None) -> bool:
        return not current or current["metadata"]["uid"] != self.pod.uid or "deletionTimestamp" in current["metadata"]

    def _request(self, api: Api, namespace: str, version: str) -> None:
        # The UID keeps a late or repeated request from hitting a replacement of the same name.
        options: Json = {"preconditions": {"uid": self.pod.uid, "resourceVersion": version}}
        if self.strategy is Strategy.FORCE_DELETE or self.grace_seconds is not None:
            options["gracePeriodSeconds"] = self.grace_seconds or 0
        if self.strategy is Strategy.EVICT:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.pod.name}}
            api.create(EVICTIONS, namespace, eviction | {"deleteOptions": options}, parent=self.pod.name)
        else:
            api.delete(PODS, namespace, self.pod.name, options)

    @classmethod
    def monitor(cls, faults: Mapping[AppliedFault, Self], view: ClusterView, inbox: Inbox) -> PodMonitor:
        return PodMonitor({fault: action.pod for fault, action in faults.items()}, view, inbox)


class DrainPod(RemovePod):
    """A removal that empties a cordoned node, which policies count as part of the drain."""

    policy_name = "node-drain"
