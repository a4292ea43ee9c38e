"""The changes that a record can describe. Each is data, and turns an object as it is now into a patch."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from krkn_plugins.cluster.resources import NODES, PODS, WORKLOADS, Resource
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Target, Workload
from krkn_plugins.model.spec import Spec

RESTART_ANNOTATION = "chaos-zookoo/restartedAt"


class ChangedByOthers(ChaosError):
    """The value is no longer the one that the change was worked out for."""


class Change(Spec):
    action: str
    target: Target

    resources: ClassVar[dict[str, Resource]] = WORKLOADS
    exclusive: ClassVar[bool] = True
    """A second such change would take the first one's fault for the state to go back to."""

    @model_validator(mode="after")
    def _fits_its_target(self) -> Self:
        if self.target.kind not in self.resources or self.target.name in ("", ".", ".."):
            raise ValueError(f"{self.action} cannot apply to {self.target}")
        return self

    @property
    def resource(self) -> Resource:
        return self.resources[self.target.kind]

    @abstractmethod
    def forward(self, current: Json) -> Json: ...

    @abstractmethod
    def backward(self, current: Json) -> Json:
        """Empty if the object is already as it was."""


class Scale(Change):
    action: Literal["scale"] = "scale"
    before: int
    after: int

    def forward(self, current: Json) -> Json:
        return self._move(current, self.before, self.after)

    def backward(self, current: Json) -> Json:
        return {} if current["spec"]["replicas"] == self.before else self._move(current, self.after, self.before)

    def _move(self, current: Json, expected: int, wanted: int) -> Json:
        if (found := current["spec"]["replicas"]) != expected:
            raise ChangedByOthers(f"someone else set its replicas to {found}; before the fault it had {self.before}")
        return {"spec": {"replicas": wanted}}


class Restart(Change):
    action: Literal["restart"] = "restart"
    before: str | None = None
    after: str

    exclusive = False

    def forward(self, current: Json) -> Json:
        return self._annotated(self.after)

    def backward(self, current: Json) -> Json:
        found = Workload(self.target.kind, current).template_annotations.get(RESTART_ANNOTATION)
        if found not in (self.before, self.after):
            raise ChangedByOthers("someone else has restarted it since")
        return {} if found == self.before else self._annotated(self.before)

    def _annotated(self, value: str | None) -> Json:
        return {"spec": {"template": {"metadata": {"annotations": {RESTART_ANNOTATION: value}}}}}


class Taint(Change):
    action: Literal["taint"] = "taint"
    key: str
    value: str
    effect: str

    resources: ClassVar[dict[str, Resource]] = {NODES.kind: NODES}
    exclusive = False

    def forward(self, current: Json) -> Json:
        taints = current["spec"].get("taints", [])
        if any(map(self._is_in_its_place, taints)):
            raise ChangedByOthers(f"someone else gave it the taint {self.key}:{self.effect}")
        return {"spec": {"taints": [*taints, {"key": self.key, "value": self.value, "effect": self.effect}]}}

    def backward(self, current: Json) -> Json:
        taints = current["spec"].get("taints", [])
        found = next(filter(self._is_in_its_place, taints), None)
        if found is None:
            return {}
        if found.get("value", "") != self.value:
            raise ChangedByOthers(f"someone else changed the value of its taint {self.key}:{self.effect}")
        return {"spec": {"taints": [each for each in taints if each is not found] or None}}

    def _is_in_its_place(self, taint: Json) -> bool:
        return (taint["key"], taint["effect"]) == (self.key, self.effect)


class Cordon(Change):
    action: Literal["cordon"] = "cordon"

    resources: ClassVar[dict[str, Resource]] = {NODES.kind: NODES}

    def forward(self, current: Json) -> Json:
        if current["spec"].get("unschedulable"):
            raise ChangedByOthers("someone else has cordoned it")
        return {"spec": {"unschedulable": True}}

    def backward(self, current: Json) -> Json:
        return {"spec": {"unschedulable": None}} if current["spec"].get("unschedulable") else {}


InPodAction = Literal[
    "container-kill",
    "network-bandwidth",
    "network-delay",
    "network-loss",
    "network-partition",
    "pod-cpu-stress",
    "pod-dns-error",
    "pod-io-stress",
    "pod-memory-stress",
]


class InPod(Change):
    """Its patch is the stamp alone. An injector makes the fault, and only while the pod bears that stamp."""

    action: InPodAction

    resources: ClassVar[dict[str, Resource]] = {PODS.kind: PODS}

    def forward(self, current: Json) -> Json:
        return {}

    def backward(self, current: Json) -> Json:
        return {}


KnownChange = Annotated[Scale | Restart | Taint | Cordon | InPod, Field(discriminator="action")]
