"""What the commands that act on a namespace's runs share."""

import sys
from dataclasses import replace
from typing import Any

import click

from krkn_plugins.cli.flags import given_by
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS, LEASES, NAMESPACES
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import RECORD_LABEL
from krkn_plugins.model.words import printable
from krkn_plugins.packaging.inputs import NAMESPACE, access_inputs

REACH_INPUTS = [replace(NAMESPACE, description="The namespace of the runs."), *access_inputs()]
ALL_NAMESPACES = click.Option(["-A", "--all-namespaces", "everywhere"], is_flag=True, help="Each one that has a run.")


def reach(parsed: dict[str, Any]) -> tuple[Api, str]:
    given = given_by(REACH_INPUTS, parsed)
    if not (namespace := given.namespace()):
        raise InputError("--namespace: is required")
    return given.api(), namespace


def reach_each(parsed: dict[str, Any], everywhere: bool, *records: str) -> tuple[Api, list[str]]:
    """The one namespace, or all that have a Lease or ConfigMap of these sorts."""
    if not everywhere:
        api, namespace = reach(parsed)
        return api, [namespace]
    if (given := given_by(REACH_INPUTS, parsed)).namespace():
        raise InputError("--namespace and --all-namespaces are both given; keep one")
    api = given.api()
    selector = f"{RECORD_LABEL} in ({','.join(records)})"
    found = (
        api.list(each, None, lambda it: it["metadata"]["namespace"], labelSelector=selector)
        for each in (LEASES, CONFIG_MAPS)
    )
    return api, sorted({namespace for listing in found for namespace in listing.items})


def require_namespace(api: Api, namespace: str) -> None:
    """A list in a mistyped namespace is empty, which would read as all clear."""
    api.get(NAMESPACES, None, namespace)


def say(line: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(printable(line).encode(encoding, "backslashreplace").decode(encoding))
