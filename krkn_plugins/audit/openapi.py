"""What an audit takes from an OpenAPI document that an app serves. Any part of one may be missing or wrong. No I/O."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

import yaml

from krkn_plugins.model.words import kebab

USUAL_PATHS = (
    "/openapi.json",
    "/swagger.json",
    "/v3/api-docs",
    "/api/openapi.json",
    "/swagger/v1/swagger.json",
    "/api-docs",
    "/openapi.yaml",
)
_MOST_PATHS = 12
_LARGEST_YAML = 2**19
# Some apps do these things on a GET.
_ACTIONS = """
    accept ack activate add apply approve archive assign backup ban block buy cancel charge checkout claim clean
    cleanup clear close compact complete confirm consume crash create deactivate decrement delete deploy dequeue
    destroy disable do drain drop dump enable enqueue erase evict exec execute expire export flush gc generate
    heapdump import increment init install invalidate invite kill lock log-?out mark merge migrate move notify pause
    pay pop process prune publish purchase purge push reboot rebuild refresh refund register reindex reject reload
    remove rename renew repair replay reset resend restart restore resume retry revoke rollback rotate run save seed
    send set shutdown sign-?out start stop submit subscribe sync terminate threaddump toggle transfer trigger truncate
    unlock unsubscribe update upgrade vacuum verify vote wipe write
"""
_ACTS = re.compile(rf"(?<![a-z])({'|'.join(_ACTIONS.split())}|quitquitquit)(all)?(?![a-z])")
_LOGS_IN = re.compile(r"log-?in|sign-?in|token|session|auth", re.IGNORECASE)


@dataclass(frozen=True)
class Login:
    url: str
    fields: tuple[str, ...] = ()
    is_a_form: bool = False


class Document:
    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def paths_to_get(self) -> tuple[str, ...]:
        """Those that need no value beyond the document's own examples, the shortest first."""
        found = set()
        for path, item in self._items():
            get = self._map(item.get("get"))
            verbs = [re.sub("s$", "", str(get.get(key)).split(" ")[0]) for key in ("summary", "description")]
            if "get" in item and not (
                get.get("deprecated") or _ACTS.search(kebab(" ".join([str(get.get("operationId")), *verbs])))
            ):
                found.add(self._filled(path, [*_list(item.get("parameters")), *_list(get.get("parameters"))]))
        return tuple(sorted(filter(None, found), key=lambda each: (each.count("/"), each))[:_MOST_PATHS])

    def login_at(self, origin: str) -> Login | None:
        for path, item in self._items():
            if "post" in item and _LOGS_IN.search(path) and not _ACTS.search(kebab(path)) and _is_plain(path):
                content = self._map(self._map(self._map(item["post"]).get("requestBody")).get("content"))
                kind, media = next(iter(content.items()), ("", {}))
                schema = self._map(self._map(media).get("schema"))
                names = _list(schema.get("required")) or self._map(schema.get("properties"))
                fields = tuple(each for each in names if isinstance(each, str) and re.fullmatch(r"[\w-]{1,40}", each))
                return Login(origin + path, fields[:8], "form" in str(kind))
        return None

    def _items(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Only the path of its `servers` counts, since the requests stay with the Service that was asked."""
        server = self._map(next(iter(_list(self._data.get("servers"))), None)).get("url")
        try:
            prefix = urlsplit(str(server or self._data.get("basePath") or "")).path.strip("/")
        except ValueError:
            prefix = ""
        for path, item in self._map(self._data.get("paths")).items():
            if str(path).startswith("/"):
                yield f"/{prefix}" * bool(prefix) + path, self._map(item)

    def _filled(self, path: str, parameters: list[Any]) -> str:
        for parameter in map(self._map, parameters):
            if parameter.get("in") == "path":
                schema = self._map(parameter.get("schema")) | parameter
                values = [schema.get("example"), schema.get("default"), *_list(schema.get("enum"))]
                if (value := next((each for each in values if type(each) in (str, int)), None)) is not None:
                    path = path.replace(f"{{{parameter.get('name')}}}", quote(str(value), safe="", errors="replace"))
            elif parameter.get("required"):
                return ""
        return path if _is_plain(path) and not _ACTS.search(kebab(path)) else ""

    def _map(self, node: Any) -> dict[str, Any]:
        """It follows one `$ref` within the document."""
        if isinstance(node, dict) and str(reference := node.get("$ref")).startswith("#/"):
            node = self._data
            for key in str(reference).split("/")[1:]:
                node = node.get(key) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}


def read(text: str) -> Document | None:
    with suppress(ValueError, RecursionError, yaml.YAMLError):
        is_yaml = not text.lstrip().startswith("{") and len(text) < _LARGEST_YAML
        data = yaml.safe_load(text) if is_yaml and re.search("(?m)^(openapi|swagger):", text) else json.loads(text)
        if isinstance(data, dict) and data.keys() & {"openapi", "swagger"}:
            return Document(data)
    return None


def _list(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def _is_plain(path: str) -> bool:
    return len(path) < 300 and bool(re.fullmatch(r"[-\w./%~:@,+=]+", path, re.ASCII)) and "/.." not in path
