"""Evicts or deletes one pod."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import EVICTIONS, PODS, Permission, may
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Json, Pod, Target, Touched
from krkn_plugins.model.policy import Share
from krkn_plugins.model.spec import Choice
from krkn_plugins.runtime.actions.action import HeldBack, Irreversible, TargetGone
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.recovery.pods import PodMonitor


class Strategy(Choice):
    EVICT = "evict"
    DELETE = "delete"
    FORCE_DELETE = "force-delete"


@dataclass(frozen=True)
class RemovePod(Irreversible):
    pod: Pod
    strategy: Strategy

    policy_name = "pod-kill"

    @staticmethod
    def permissions(strategy: Strategy) -> set[Permission]:
        removal = may(EVICTIONS, "create") if strategy is Strategy.EVICT else may(PODS, "delete")
        return removal | may(PODS, "list", "watch")

    @property
    def verb(self) -> str:
        return self.strategy.value

    @property
    def target(self) -> Target:
        return self.pod.target

    @property
    def takes_down(self) -> Pod:
        return self.pod

    def touches(self, view: ClusterView) -> list[Touched]:
        owner = self.pod.owner
        return [self.pod.touched, *([Touched(owner.kind, owner.name, {})] if owner else [])]

    def share(self, view: ClusterView) -> Share:
        owner = self.pod.owner
        return Share(str(owner or "the ownerless pods"), 1, len(view.live_pods_by_owner[owner]))

    def apply(self, api: Api, namespace: str) -> None:
        try:
            self._request(api, namespace)
        except ApiError as error:
            if error.refused_by_budget:
                raise HeldBack("a PodDisruptionBudget refused the eviction") from None
            gone = error.status == 404 or (error.status == 409 and "UID" in error.detail)
            if not gone:
                raise
            if not error.maybe_applied:
                raise TargetGone from None

    def _request(self, api: Api, namespace: str) -> None:
        # The UID keeps a late or repeated request from hitting a replacement of the same name.
        options: Json = {"preconditions": {"uid": self.pod.uid}}
        if self.strategy is Strategy.FORCE_DELETE:
            options["gracePeriodSeconds"] = 0
        if self.strategy is Strategy.EVICT:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.pod.name}}
            api.create(EVICTIONS, namespace, eviction | {"deleteOptions": options}, parent=self.pod.name)
        else:
            api.delete(PODS, namespace, self.pod.name, options)

    @classmethod
    def monitor(cls, actions: Sequence[Self], view: ClusterView, context: Context) -> PodMonitor:
        return PodMonitor(view, context, (action.pod for action in actions))
