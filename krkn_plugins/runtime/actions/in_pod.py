"""Faults that an injector makes from inside a pod, as an ephemeral container."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import EPHEMERAL_CONTAINERS, POD_LOGS, PODS, Permission, may
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.injector.protocol import COMMAND, STAMP_VARIABLE, VERSION, Order, State, Word
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import ImageUsed
from krkn_plugins.model.image import IMAGE_UID, tag_of
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.runtime.actions.action import Reversible, TargetGone
from krkn_plugins.runtime.actions.pod_action import PodAction
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.journal.changes import InPod, InPodAction
from krkn_plugins.runtime.journal.injectors import Sidecar, add_container
from krkn_plugins.runtime.journal.record import Record
from krkn_plugins.runtime.recovery.same_pods import SamePodMonitor

_POLL_SECONDS = 0.1
# The injector's own longest wait, and then some.
_WORK_SECONDS = 75

T = TypeVar("T")


@dataclass(frozen=True)
class Inject(PodAction, Reversible):
    action: InPodAction
    seconds: float
    settings: Json
    capabilities: Sequence[str]

    @staticmethod
    def permissions() -> set[Permission]:
        return may(PODS, "get", "list", "patch", "watch") | may(EPHEMERAL_CONTAINERS, "patch") | may(POD_LOGS, "get")

    @property
    def verb(self) -> str:
        return self.action

    def change(self) -> InPod:
        return InPod(action=self.action, target=self.target)

    @classmethod
    def monitor(cls, actions: Sequence[Self], view: ClusterView, context: Context) -> SamePodMonitor:
        return SamePodMonitor(view, context, [each.pod for each in actions], must_restart=actions[0].irreversible)

    def begin(self, record: Record, context: Context) -> tuple[float, str]:
        sent_at = clock.now()
        try:
            self._add(record, context, self.settings, security_context(self.capabilities))
            word = self._poll(record, context, lambda injector: unless_failed(injector).get(State.IN_PLACE))
        except ChaosError as error:
            raise self._refusal(error) from None
        return min(max(word.at, sent_at), clock.now()), word.detail

    def _add(self, record: Record, context: Context, settings: Json, security: Json, **more: str) -> None:
        options = context.options
        start_by = context.api.now() + options.start_timeout
        order = Order(VERSION, self.action, record.container, self.seconds, start_by, settings)
        stamp = {"fieldRef": {"fieldPath": f"metadata.labels['{record.stamp_key}']"}}
        container = {
            "name": record.container,
            "image": options.own_image or f"{options.repository}:{tag_of(context.recorder.subject.kind)}",
            "imagePullPolicy": "IfNotPresent" if options.own_image else "Always",
            "command": [COMMAND],
            # Kubernetes would expand $(NAME).
            "args": ["inject", json.dumps(order._asdict()).replace("$", "\\u0024")],
            "env": [{"name": STAMP_VARIABLE, "valueFrom": stamp}],
            "securityContext": security,
        }
        add_container(context.api, record, container | more)

    def _poll(
        self, record: Record, context: Context, found_in: Callable[[Sidecar], T | None], may_die: bool = False
    ) -> T:
        began = clock.monotonic()
        while True:
            injector = Sidecar(context.api, self._read(context), record.container)
            if found := found_in(injector):
                if digest := injector.status.get("imageID", "").partition("@")[2]:
                    context.recorder.record(ImageUsed(f"{injector.spec['image'].partition('@')[0]}@{digest}"))
                return found
            if problem := injector.obstacle or (None if may_die else injector.death()):
                raise ChaosError(problem)
            if clock.monotonic() - began > context.options.start_timeout + _WORK_SECONDS * injector.started:
                raise ChaosError(f"its injector did not {'confirm the fault' if injector.started else 'start'} in time")
            context.cancel.sleep(_POLL_SECONDS)

    def _read(self, context: Context) -> Json:
        pod = context.api.find(PODS, context.namespace, self.pod.name)
        if not pod or pod["metadata"]["uid"] != self.pod.uid or not Pod.from_json(pod).live:
            raise TargetGone
        return pod

    def _refusal(self, error: ChaosError) -> Exception:
        if isinstance(error, ApiError) and error.status == 404:
            return TargetGone()
        if isinstance(error, ApiError) and "PodSecurity" in error.detail:
            return ChaosError(f"cannot {self.verb} {self.target}: Pod Security refuses its injector: {error.detail}")
        return ChaosError(f"cannot {self.verb} {self.target}: {error}")


def unless_failed(injector: Sidecar) -> dict[State, Word]:
    words = injector.words()
    if State.FAILED in words:
        raise ChaosError(words[State.FAILED].detail)
    return words


def security_context(capabilities: Sequence[str], user: int = IMAGE_UID) -> Json:
    """A capability works only for root."""
    return {
        "runAsUser": 0 if capabilities else user,
        "runAsNonRoot": not capabilities,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], "add": list(capabilities)},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
