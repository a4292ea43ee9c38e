"""An undo record, its ConfigMap, and the stamp that ties it to one object."""

import json
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from pydantic import Field, ValidationError

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.model.image import RECORD_LABEL, RUN_LABEL
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunId
from krkn_plugins.model.spec import Spec
from krkn_plugins.runtime.journal.changes import KnownChange

STAMP_PREFIX = "krkn-plugins/fault-"
_DATA_KEY = "record.json"


class Record(Spec):
    version: Literal[1] = 1
    namespace: str
    run: RunId
    number: int = Field(ge=0, lt=10**9)
    at: float
    scenario: str
    change: KnownChange
    kept_for: str | None = None
    """The workflow that may roll this lasting change back. It is no fault, so no other run lifts it."""

    @property
    def name(self) -> str:
        return f"krkn-plugins-undo-{self.run}-{self.number}"

    @property
    def container(self) -> str:
        """The name of its injector."""
        return f"krkn-plugins-{self.run}-{self.number}"

    @property
    def stamp_key(self) -> str:
        """A label: a Deployment's annotations are copied to its ReplicaSets, where they would stay."""
        return f"{STAMP_PREFIX}{self.run}-{self.number}"

    @property
    def stamp_value(self) -> str:
        """With a digest, so that the stamp vouches for this record and for no altered copy of it."""
        return f"{self.change.action}.{sha256(self._text().encode()).hexdigest()[:40]}"

    def as_config_map(self) -> Json:
        metadata = {"name": self.name, "labels": {RECORD_LABEL: "undo", RUN_LABEL: self.run}}
        return {"metadata": metadata, "immutable": True, "data": {_DATA_KEY: self._text()}}

    def _text(self) -> str:
        return json.dumps(self.model_dump(mode="json", exclude_none=True), sort_keys=True)

    def __str__(self) -> str:
        return f"{self.change.action} of {self.change.target}"


@dataclass(frozen=True)
class Records:
    readable: list[Record]
    """Oldest first."""
    unreadable: list[str]


def read_records(api: Api, namespace: str) -> Records:
    found = api.list(CONFIG_MAPS, namespace, _read, labelSelector=f"{RECORD_LABEL}=undo").items
    readable = sorted((each for each in found if isinstance(each, Record)), key=lambda each: each.at)
    return Records(readable, [each for each in found if isinstance(each, str)])


def _read(config_map: Json) -> Record | str:
    name, namespace = config_map["metadata"]["name"], config_map["metadata"]["namespace"]
    try:
        record = Record.model_validate_json(config_map.get("data", {}).get(_DATA_KEY, ""))
        if (record.name, record.namespace) == (name, namespace):
            return record
    except ValidationError:
        pass
    return f"ConfigMap {name} is not an undo record that this release can read, and was left alone"
