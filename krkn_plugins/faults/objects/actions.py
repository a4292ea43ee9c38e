"""The actions from which another package builds a fault with an undo."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any, Self

from krkn_plugins.cluster.resources import PODS, SECRETS, WORKLOADS, Permission, Resource, may
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import PATCH_ACTION, Action, HeldBack
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import Inbox
from krkn_plugins.faults.base.pod_action import impact_on, pod_and_owner
from krkn_plugins.faults.base.writes import labels_of, with_labels
from krkn_plugins.faults.objects.changes import Created, Edit, Patched, Path, patch_to, value_at
from krkn_plugins.faults.workloads.actions import workload_and_pods
from krkn_plugins.faults.workloads.monitor import WorkloadMonitor
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Pod, Target, Touched, Workload, opts_out
from krkn_plugins.model.policy import GroupImpact

_OWN_PREFIX = "krkn-plugins"


@dataclass(frozen=True)
class _ObjectAction(Action):
    resource: Resource
    manifest: Json

    def __post_init__(self) -> None:
        if (self.resource.group, self.resource.plural) == (SECRETS.group, SECRETS.plural):
            raise ChaosError(f"cannot {self.verb} {self.target}: a Secret is refused, since undo records hold values")
        if self.target.name.startswith(_OWN_PREFIX):
            raise ChaosError(f"cannot {self.verb} {self.target}: names that start with {_OWN_PREFIX} are kept for runs")

    @property
    def target(self) -> Target:
        return Target(self.resource.kind, self.manifest["metadata"]["name"], self.manifest["metadata"].get("uid", ""))

    @property
    def target_resource(self) -> Resource:
        return self.resource

    @property
    @abstractmethod
    def _affected(self) -> Sequence[Pod]: ...

    def touches(self, view: ClusterView) -> list[Touched]:
        own = Touched(self.target.kind, self.target.name, labels_of(self.manifest), opts_out(self.manifest["metadata"]))
        return [own, *(each for pod in self._affected for each in pod_and_owner(pod, None))]

    def impacts(self, view: ClusterView) -> list[GroupImpact]:
        """Its pods if it names any, and otherwise itself, as one target of no group."""
        return [impact_on(pod, None, view) for pod in self._affected] or [GroupImpact(str(self.target), 1, None)]


@dataclass(frozen=True)
class Patch(_ObjectAction):
    """Sets values in an object that `view.get` gave. A path is a tuple of keys, and None removes its key."""

    values: Mapping[Path, Any]
    affects: Sequence[Pod] = ()
    """The pods that will feel it, for opt-outs and policies."""

    verb = PATCH_ACTION

    def __post_init__(self) -> None:
        super().__post_init__()
        for path in self.values:
            if why := _why_refused(path, self.manifest):
                raise ChaosError(f"cannot patch {path!r} of {self.target}: {why}")
        if any(outer == inner[: len(outer)] for outer, inner in permutations(self.values, 2)):
            raise ChaosError(f"cannot patch {self.target}: one of its paths lies inside another")

    @staticmethod
    def permissions(resource: Resource, name: str = "") -> set[Permission]:
        return may(resource, "get", "patch", "watch", name=name)

    @property
    def _workload(self) -> Workload | None:
        return Workload(self.resource.kind, self.manifest) if self.resource in WORKLOADS.values() else None

    @property
    def takes_down(self) -> Pod | None:
        return Pod.from_json(self.manifest) if self.resource == PODS else None

    @property
    def _affected(self) -> Sequence[Pod]:
        return [self.takes_down] if self.takes_down else self.affects

    def touches(self, view: ClusterView) -> list[Touched]:
        return [*super().touches(view), *(workload_and_pods(self._workload, view) if self._workload else ())]

    def impacts(self, view: ClusterView) -> list[GroupImpact]:
        if workload := self._workload:
            return [GroupImpact(str(self.target), workload.replicas, workload.replicas)]
        return super().impacts(view)

    def clashes_with(self, other: Action) -> bool:
        return other.lifetime.is_held

    def change(self, context: Context) -> Patched:
        # Defaults and webhooks may store something else than is sent, and undo must recognise what is stored.
        patch = patch_to(dict(self.values), self.manifest)
        after = context.api.patch(self.resource, context.namespace, self.target.name, patch, dry_run=True)
        edits = [
            Edit(
                path=path,
                before=value_at(self.manifest, path),
                after=value_at(after, path),
                maps_found=sum(value_at(self.manifest, path[:length]) is not None for length in range(1, len(path))),
            )
            for path in self.values
        ]
        if not (changing := tuple(each for each in edits if each.before != each.after)):
            raise HeldBack("the patch would change nothing")
        return Patched(api_resource=self.resource, target=self.target, edits=changing)

    @classmethod
    def monitor(cls, faults: Mapping[AppliedFault, Self], view: ClusterView, inbox: Inbox) -> WorkloadMonitor:
        return WorkloadMonitor({fault: each._workload for fault, each in faults.items() if each._workload}, inbox)


def _why_refused(path: object, current: Json) -> str | None:
    if not (isinstance(path, tuple) and path and all(isinstance(key, str) for key in path)):
        return "a path should be a tuple of keys"
    if any(not isinstance(value_at(current, path[:length]), dict | None) for length in range(len(path))):
        return "it leads through a value that is not a map; a list is set as a whole"
    own_key = len(path) == 3 and path[1] in ("labels", "annotations") and not path[2].startswith(_OWN_PREFIX)
    if path[0] in ("apiVersion", "kind", "status", "immutable") or (path[0] == "metadata" and not own_key):
        return "it could not be undone; of the metadata, set single labels and annotations"
    return None


@dataclass(frozen=True)
class Create(_ObjectAction):
    """Creates an object from a manifest with a name, and deletes it again."""

    affects: Sequence[Pod] = ()
    """The pods that will feel it, for opt-outs and policies."""

    verb = "create"

    def __post_init__(self) -> None:
        if not self.manifest.get("metadata", {}).get("name"):
            raise ChaosError(f"cannot create a {self.resource.kind} with no metadata.name: its record must name it")
        super().__post_init__()

    @staticmethod
    def permissions(resource: Resource) -> set[Permission]:
        return may(resource, "create", "get", "watch", "delete")

    @property
    def _affected(self) -> Sequence[Pod]:
        return self.affects

    def change(self, context: Context) -> Created:
        return Created(api_resource=self.resource, target=self.target)

    def start(self, fault: AppliedFault) -> None:
        assert fault.record
        stamp, remote = fault.record.stamp, fault.record.remote(fault.context.api)
        typed = {"apiVersion": self.resource.api_version, "kind": self.resource.kind, **self.manifest}
        body = with_labels(typed, {stamp.key: stamp.value})

        def settle(pending: bool) -> bool:
            current = remote.find()
            if pending and not current:  # There is no version to move on.
                raise ChaosError("it may be created yet")
            return bool(current and stamp.key in labels_of(current))

        fault.send(partial(remote.api.create, self.resource, remote.namespace, body), settle, fault.start)
