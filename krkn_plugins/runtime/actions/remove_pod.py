"""Evicts or deletes one pod."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import EVICTIONS, PODS, Permission, may
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Json
from krkn_plugins.model.spec import Choice
from krkn_plugins.runtime.actions.action import HeldBack, Irreversible, TargetGone
from krkn_plugins.runtime.actions.pod_action import PodAction
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.recovery.pods import PodMonitor


class Strategy(Choice):
    EVICT = "evict"
    DELETE = "delete"
    FORCE_DELETE = "force-delete"


@dataclass(frozen=True)
class RemovePod(PodAction, Irreversible):
    strategy: Strategy
    grace_seconds: int | None = None
    elsewhere: str | None = None

    policy_name = "pod-kill"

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

    def apply(self, api: Api, namespace: str) -> None:
        try:
            self._request(api, self.elsewhere or namespace)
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
        if self.strategy is Strategy.FORCE_DELETE or self.grace_seconds is not None:
            options["gracePeriodSeconds"] = self.grace_seconds or 0
        if self.strategy is Strategy.EVICT:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": self.pod.name}}
            api.create(EVICTIONS, namespace, eviction | {"deleteOptions": options}, parent=self.pod.name)
        else:
            api.delete(PODS, namespace, self.pod.name, options)

    @classmethod
    def monitor(cls, actions: Sequence[Self], view: ClusterView, context: Context) -> PodMonitor:
        return PodMonitor(view, context, (action.pod for action in actions))
