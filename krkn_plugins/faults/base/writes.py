"""Writes to one object. Each is pinned to a version, so one that was never answered can be kept from landing later."""

from collections.abc import Callable
from dataclasses import dataclass

from krkn_plugins.cluster.api import Api, pinned_to
from krkn_plugins.cluster.resources import Resource
from krkn_plugins.cluster.transport import ApiError, ignoring
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json

ATTEMPTS_ON_CONFLICT = 20
_FENCE_LABEL = "krkn-plugins/fence"


def version_of(current: Json) -> str:
    return str(current["metadata"]["resourceVersion"])


def labels_of(current: Json) -> Json:
    return dict(current["metadata"].get("labels", {}))


def with_labels(patch: Json, labels: Json) -> Json:
    metadata = patch.get("metadata", {})
    return patch | {"metadata": metadata | {"labels": metadata.get("labels", {}) | labels}}


@dataclass(frozen=True)
class Remote:
    api: Api
    resource: Resource
    namespace: str
    name: str
    read_by_list: bool = False
    """For a kind that has the right to list, and not to get."""
    dry_run: bool = False
    """Its patches pass through admission, and are not stored."""

    def find(self) -> Json | None:
        if not self.read_by_list:
            return self.api.find(self.resource, self.namespace, self.name)
        found = self.api.list(self.resource, self.namespace, dict, fieldSelector=f"metadata.name={self.name}")
        return next(iter(found.items), None)

    def patch(self, current: Json, patch: Json, through: Resource | None = None) -> None:
        pinned = patch | {"metadata": patch.get("metadata", {}) | pinned_to(current)}
        self.api.patch(through or self.resource, self.namespace, self.name, pinned, dry_run=self.dry_run)

    def update(self, patch_for: Callable[[Json], Json | None], through: Resource | None = None) -> None:
        """Reads the object and patches that very version, reading again if someone else was faster."""
        for attempts_left in reversed(range(ATTEMPTS_ON_CONFLICT)):
            current = self.api.get(self.resource, self.namespace, self.name)
            try:
                if (patch := patch_for(current)) is not None:
                    self.patch(current, patch, through)
                return
            except ApiError as error:
                if error.status != 409 or not attempts_left:
                    raise

    def settle(self, version: str, has_landed: Callable[[Json | None], bool], pending: bool) -> bool:
        """Whether a write that was pinned to `version` has landed. After False, it never will."""
        for _ in range(ATTEMPTS_ON_CONFLICT):
            current = self.find()
            if current and _FENCE_LABEL in labels_of(current):
                label = None
            elif current and pending and version_of(current) == version:
                label = "on"  # A label that comes and goes moves the version on.
            else:
                return has_landed(current)
            with ignoring(404, 409):
                self.patch(current, with_labels({}, {_FENCE_LABEL: label}))
        raise ChaosError(f"{self.name} changes too often")
