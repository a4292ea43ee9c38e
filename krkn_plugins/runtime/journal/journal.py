"""Makes reversible changes: first the record, then one patch with both the change and its stamp."""

import secrets
from collections.abc import Callable

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS, Resource
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.runtime.journal.changes import Change, ChangedByOthers
from krkn_plugins.runtime.journal.record import STAMP_PREFIX, Record

_CONFLICT_RETRIES = 20


class Journal:
    def __init__(self, api: Api) -> None:
        self._api = api

    def draft(self, run: str, namespace: str, scenario: str, change: Change, kept_for: str | None = None) -> Record:
        # Not a counter, since a workflow's steps and its later processes write under one run.
        number, at = secrets.randbelow(10**9), round(self._api.now(), 6)
        origin = {"run": run, "number": number, "at": at, "scenario": scenario, "kept_for": kept_for}
        return Record.model_validate({"namespace": namespace, "change": change, **origin})

    def store(self, record: Record) -> None:
        try:
            self._api.create(CONFIG_MAPS, record.namespace, record.as_config_map())
        except ApiError as error:
            if not (error.status == 409 and error.maybe_applied):
                raise

    def apply(self, record: Record, check_lease: Callable[[], None]) -> None:
        change = record.change

        def stamped(current: Json) -> Json | None:
            labels = current["metadata"].get("labels", {})
            if current["metadata"]["uid"] != change.target.uid:
                raise ChangedByOthers("it was replaced by another of the same name")
            if record.stamp_key in labels:
                return None  # An earlier try went through, and its answer was lost.
            for key, value in labels.items():
                if change.exclusive and key.startswith(STAMP_PREFIX) and value.startswith(f"{change.action}."):
                    raise ChangedByOthers(f"another fault of this kind is on it, as its label {key} shows")
            check_lease()
            return change.forward(current) | {"metadata": {"labels": {record.stamp_key: record.stamp_value}}}

        try:
            update(self._api, record, stamped)
        except ChangedByOthers as error:
            raise ChaosError(f"cannot {change.action} {change.target}: {error}") from None


def apply_unrecorded(api: Api, namespace: str, change: Change) -> None:
    """For a lasting change that nobody is going to undo."""
    patch = change.forward(api.get(change.resource, namespace, change.target.name))
    api.patch(change.resource, namespace, change.target.name, patch | {"metadata": {"uid": change.target.uid}})


def update(api: Api, record: Record, patch_for: Callable[[Json], Json | None], through: Resource | None = None) -> None:
    """Reads the record's object and patches that very version, reading again if someone else was faster."""
    resource, name = record.change.resource, record.change.target.name
    for retries_left in range(_CONFLICT_RETRIES, -1, -1):
        current = api.get(resource, record.namespace, name)
        if (patch := patch_for(current)) is None:
            return
        metadata = patch.get("metadata", {}) | {"resourceVersion": current["metadata"]["resourceVersion"]}
        try:
            api.patch(through or resource, record.namespace, name, patch | {"metadata": metadata})
            return
        except ApiError as error:
            if error.status != 409 or not retries_left:
                raise
