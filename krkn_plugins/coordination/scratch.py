"""The records of scratch objects in stores. None holds a login, so only a run with the same load can remove one."""

import re
from dataclasses import dataclass

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.coordination.runs import read_runs
from krkn_plugins.model.image import MARK_DIGITS, RECORD_LABEL, RUN_LABEL, scratch_name
from krkn_plugins.model.objects import Json

_PREFIX = "krkn-plugins-scratch-"


@dataclass(frozen=True)
class ScratchRecord:
    namespace: str
    run: str
    mark: str
    noun: str
    store: str
    """Its URL, as reports show it."""
    place: str
    """It tells two stores at one such URL apart."""

    def is_beside(self, other: "ScratchRecord") -> bool:
        return (self.store, self.place) == (other.store, other.place)

    @property
    def name(self) -> str:
        return _PREFIX + self.mark

    @property
    def advice(self) -> str:
        return f"the next run with that load removes it, or do so yourself and delete the ConfigMap {self.name}"

    def write(self, api: Api) -> None:
        metadata = {"name": self.name, "labels": {RECORD_LABEL: "scratch", RUN_LABEL: self.run}}
        data = {"version": "1", "noun": self.noun, "store": self.store, "place": self.place}
        api.create(CONFIG_MAPS, self.namespace, {"metadata": metadata, "immutable": True, "data": data})

    def delete(self, api: Api) -> None:
        api.remove(CONFIG_MAPS, self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.noun} {scratch_name(self.mark)} at {self.store}"


def left_by_dead_runs(api: Api, namespace: str) -> list[ScratchRecord]:
    # Records first: a run writes its Lease before any, so a record with no Lease in the later list is dead.
    found = api.list(CONFIG_MAPS, namespace, _read, labelSelector=f"{RECORD_LABEL}=scratch").items
    live = {each.run for each in read_runs(api, namespace).values() if each.live} if found else set()
    return [each for each in found if each and each.run not in live]


def leftovers_in_stores(api: Api, namespace: str) -> list[str]:
    return [f"run {each.run} may have left the {each}; {each.advice}" for each in left_by_dead_runs(api, namespace)]


def _read(config_map: Json) -> ScratchRecord | None:
    """The name to remove comes from the mark alone, so no record can lead to anyone's data."""
    metadata, data = config_map["metadata"], config_map.get("data", {})
    if not (named := re.fullmatch(f"{_PREFIX}([0-9a-f]{{{MARK_DIGITS}}})", metadata["name"])):
        return None
    run = metadata["labels"].get(RUN_LABEL, "")
    noun, store, place = (data.get(key, "") for key in ("noun", "store", "place"))
    return ScratchRecord(metadata["namespace"], run, named[1], noun, store, place)
