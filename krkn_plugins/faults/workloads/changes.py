"""The recorded changes to a workload."""

from typing import ClassVar, Literal

from krkn_plugins.cluster.resources import WORKLOADS, Resource
from krkn_plugins.faults.base.change import Change, ChangedByOthers
from krkn_plugins.model.objects import Json, Workload

RESTART_ANNOTATION = "chaos-zookoo/restartedAt"


class Scale(Change):
    type: Literal["scale"] = "scale"
    before: int
    after: int

    resources: ClassVar[dict[str, Resource]] = WORKLOADS

    def forward(self, current: Json) -> Json:
        return self._move(current, self.before, self.after)

    def backward(self, current: Json) -> Json:
        return {} if current["spec"]["replicas"] == self.before else self._move(current, self.after, self.before)

    def _move(self, current: Json, expected: int, wanted: int) -> Json:
        if (found := current["spec"]["replicas"]) != expected:
            raise ChangedByOthers(f"someone else set its replicas to {found}; before the fault it had {self.before}")
        return {"spec": {"replicas": wanted}}


class Restart(Change):
    type: Literal["restart"] = "restart"
    before: str | None = None
    after: str

    resources: ClassVar[dict[str, Resource]] = WORKLOADS
    exclusive = False

    def forward(self, current: Json) -> Json:
        return self._annotated(self.after)

    def backward(self, current: Json) -> Json:
        if (found := self._found_in(current)) not in (self.before, self.after):
            raise ChangedByOthers("someone else has restarted it since")
        return {} if found == self.before else self._annotated(self.before)

    def is_rolled_back(self, current: Json) -> bool:
        """A later restart replaces every pod too, but a rollback replaces none."""
        found = self._found_in(current)
        return not found or found == self.before or found < self.after

    def _found_in(self, current: Json) -> str | None:
        return Workload(self.target.kind, current).template_annotations.get(RESTART_ANNOTATION)

    def _annotated(self, value: str | None) -> Json:
        return {"spec": {"template": {"metadata": {"annotations": {RESTART_ANNOTATION: value}}}}}
