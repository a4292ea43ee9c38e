"""What the API server and etcd do with objects: versions, patches, preconditions, selectors and history."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from krkn_plugins.base import clock
from krkn_plugins.faults.objects.changes import value_at
from krkn_plugins.model.objects import Json
from krkn_plugins.model.selectors import Selector

_selector = cache(Selector.parse)


class Refused(Exception):
    def __init__(self, status: int, message: str, causes: str = "") -> None:
        self.status, self.message, self.causes = status, message, causes


class Write(NamedTuple):
    at: float
    plural: str
    before: Json | None
    after: Json | None
    by: object


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def copied(data: Any) -> Any:
    return json.loads(json.dumps(data))


def merged(current: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(current) if isinstance(current, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def matches(found: Json, namespace: str | None, query: Mapping[str, str]) -> bool:
    if namespace and found["metadata"].get("namespace") != namespace:
        return False
    if (labels := query.get("labelSelector")) and not _selector(labels).matches(found["metadata"].get("labels", {})):
        return False
    if fields := query.get("fieldSelector"):
        path, _, wanted = fields.partition("=")
        return bool(value_at(found, tuple(path.split("."))) == wanted)
    return True


class Store:
    """A stored object is never changed in place, so `history` keeps each version."""

    def __init__(self) -> None:
        self._objects: defaultdict[str, dict[tuple[str, str], Json]] = defaultdict(dict)
        self.history: list[Write] = []
        self.admission: list[Callable[[str, Json], None]] = []
        """Each sees an object that is about to be stored, and may raise Refused."""
        self.writer: object = None
        """Who the next write is put down to."""
        self.on_write: list[Callable[[Write], None]] = []

    def find(self, plural: str, namespace: str | None, name: str) -> Json | None:
        return self._objects[plural].get((namespace or "", name))

    def get(self, plural: str, namespace: str | None, name: str) -> Json:
        if (found := self.find(plural, namespace, name)) is None:
            raise Refused(404, f'{plural} "{name}" not found')
        return found

    def list(self, plural: str, namespace: str | None = None, **query: str) -> list[Json]:
        return [each for _, each in sorted(self._objects[plural].items()) if matches(each, namespace, query)]

    def create(self, plural: str, namespace: str | None, body: Json) -> Json:
        name = body["metadata"]["name"]
        born = {"uid": body["metadata"].get("uid") or f"uid-{len(self.history)}", "generation": 1}
        born |= {"creationTimestamp": timestamp(clock.now()), "namespace": namespace}
        created: Json = merged({}, merged(body, {"metadata": born}))
        self._admit(plural, created)
        if self.find(plural, namespace, name):
            raise Refused(409, f'{plural} "{name}" already exists')
        return dict(self._write(plural, None, created))

    def patch(self, plural: str, namespace: str | None, name: str, patch: Json, dry_run: bool = False) -> Json:
        current = self.get(plural, namespace, name)
        changed: Json = merged(current, patch)
        if changed["metadata"]["resourceVersion"] != current["metadata"]["resourceVersion"]:
            raise Refused(409, "the object has been modified")
        if changed["metadata"]["uid"] != current["metadata"]["uid"]:
            raise Refused(422, "metadata.uid: field is immutable")
        if current.get("immutable") and changed.get("data") != current.get("data"):
            raise Refused(422, "data: field is immutable when `immutable` is set")
        changed = _without_empty_maps(changed)
        if changed.get("spec") != current.get("spec"):
            changed = merged(changed, {"metadata": {"generation": current["metadata"]["generation"] + 1}})
        self._admit(plural, changed)
        return changed if dry_run or changed == current else self._write(plural, current, changed)

    def delete(self, plural: str, namespace: str | None, name: str, options: Json | None = None) -> None:
        current = self.get(plural, namespace, name)
        self.check_preconditions(current, options or {})
        self._write(plural, current, None)

    @staticmethod
    def check_preconditions(current: Json, options: Json) -> None:
        for key, word in (("uid", "UID"), ("resourceVersion", "ResourceVersion")):
            if options.get("preconditions", {}).get(key) not in (None, current["metadata"][key]):
                raise Refused(409, f"the {word} in the precondition does not match the {word} in record")

    def _admit(self, plural: str, body: Json) -> None:
        for check in self.admission:
            check(plural, body)

    def _write(self, plural: str, before: Json | None, after: Json | None) -> Any:
        version, metadata = len(self.history) + 1, (after or before or {})["metadata"]
        key = (metadata.get("namespace", ""), metadata["name"])
        if after:
            after = self._objects[plural][key] = merged(after, {"metadata": {"resourceVersion": str(version)}})
        else:
            del self._objects[plural][key]
        self.history.append(write := Write(clock.now(), plural, before, after, self.writer))
        for listener in self.on_write:
            listener(write)
        return after


def _without_empty_maps(body: Json) -> Json:
    metadata = {key: value for key, value in body["metadata"].items() if value != {}}
    return {key: value for key, value in body.items() if (key, value) != ("data", {})} | {"metadata": metadata}
