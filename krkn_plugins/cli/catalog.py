"""`list` and `describe`."""

import json

import click

from krkn_plugins.cli.flags import OUTPUT
from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import scenario_type_of, tag_of
from krkn_plugins.model.words import folded, suggestion
from krkn_plugins.packaging.inputs import image_inputs
from krkn_plugins.packaging.labels import descriptors, summary_of
from krkn_plugins.report.terminal import table


def kind_named(name: str) -> str:
    """By its kind or by its tag."""
    for kind in image_kinds():
        if folded(name) in (folded(kind), folded(tag_of(kind))):
            return kind
    raise InputError(f"{name} is not a kind; {suggestion(name, map(tag_of, image_kinds()))}")


def _entry(kind: str) -> dict[str, str]:
    return {
        "kind": kind,
        "tag": tag_of(kind),
        "scenarioType": scenario_type_of(kind),
        "description": summary_of(kind),
    }


@click.command("list", params=[OUTPUT])
def list_kinds(output: str) -> None:
    """List the kinds."""
    entries = [_entry(kind) for kind in image_kinds()]
    rows = [
        ("KIND", "TAG", "DESCRIPTION"),
        *((each["kind"], each["tag"], each["description"]) for each in entries),
    ]
    click.echo(json.dumps(entries, indent=2) if output == "json" else table(rows))


@click.command(params=[click.Argument(["name"], metavar="KIND"), OUTPUT])
def describe(name: str, output: str) -> None:
    """Show a kind's inputs."""
    kind = kind_named(name)
    entry, fields = _entry(kind), descriptors(image_inputs(kind))
    if output == "json":
        click.echo(json.dumps({**entry, "inputs": fields}, indent=2))
        return
    click.echo(f"{kind} (tag {entry['tag']}, scenario type {entry['scenarioType']})\n{entry['description']}\n")
    rows = [
        (
            each["name"],
            each["variable"],
            each.get("allowed_values", each["type"]),
            "(required)" if each["required"] == "true" else each.get("default", ""),
            each["description"],
        )
        for each in fields
    ]
    click.echo(table([("INPUT", "VARIABLE", "TYPE", "DEFAULT", "DESCRIPTION"), *rows]))
