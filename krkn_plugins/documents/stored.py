"""The cluster's ChaosExperiments, for a reference that the files do not answer."""

import json
from collections.abc import Callable
from functools import cache

from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.cluster.resources import EXPERIMENTS
from krkn_plugins.documents.reader import RawDocument, read_bytes
from krkn_plugins.model.objects import Json

Finder = Callable[[str, str], RawDocument | None]
"""From a namespace and a name."""


class NotAsked(Exception):
    """There is no cluster to ask."""


def without_cluster(namespace: str, name: str) -> None:
    raise NotAsked


def in_cluster(connect: Callable[[], Connection]) -> Finder:
    api = cache(lambda: HttpApi(connect()))

    @cache
    def find(namespace: str, name: str) -> RawDocument | None:
        for resource in EXPERIMENTS:
            if api().serves(resource) and (found := api().find(resource, namespace, name)):
                return as_document(found)
        return None

    return find


def as_document(stored: Json) -> RawDocument:
    metadata = stored["metadata"]
    origin = f"{stored['kind']} {metadata['namespace']}/{metadata['name']}"
    [document] = read_bytes(json.dumps(stored, ensure_ascii=False).encode(), origin)
    return RawDocument(document.data, lambda path: document.locate(path).replace(f"{origin}:1", origin, 1))
