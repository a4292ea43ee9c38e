"""What the commands that act on a namespace's runs share."""

import os
from dataclasses import replace
from typing import Any

import click

from krkn_plugins.cli.flags import given_by
from krkn_plugins.cluster.access import connect
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.cluster.resources import NAMESPACES
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.words import printable
from krkn_plugins.packaging.inputs import NAMESPACE, access_inputs

REACH_INPUTS = [replace(NAMESPACE, description="The namespace of the runs."), *access_inputs()]


def reach(parsed: dict[str, Any]) -> tuple[Api, str]:
    given = given_by(REACH_INPUTS, parsed)
    if not (namespace := given.namespace()):
        raise InputError("--namespace: is required")
    return HttpApi(connect(given.access(), os.environ)), namespace


def require_namespace(api: Api, namespace: str) -> None:
    """A list in a mistyped namespace is empty, which would read as all clear."""
    api.get(NAMESPACES, None, namespace)


def say(line: str) -> None:
    click.echo(printable(line))
