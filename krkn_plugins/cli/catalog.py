"""`list` and `describe`."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from krkn_plugins.cli.flags import OUTPUT, flags, given_by, run_inputs_named, starting_with
from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.errors import ChaosError, InputError, NotInRegistry
from krkn_plugins.model.image import scenario_type_of, tag_of
from krkn_plugins.model.input_fields import GO_BOOLEANS
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.release import VERSION, with_version
from krkn_plugins.model.words import folded, suggestion
from krkn_plugins.packaging.descriptors import descriptors
from krkn_plugins.packaging.inputs import image_inputs
from krkn_plugins.packaging.labels import summary_of
from krkn_plugins.registry.reference import Reference
from krkn_plugins.report.terminal import table

if TYPE_CHECKING:
    from krkn_plugins.registry.catalog import Listed

_INPUTS = run_inputs_named("repository", "plain-http")


def kind_named(name: str) -> str:
    """By its kind or by its tag."""
    for kind in image_kinds():
        if folded(name) in (folded(kind), folded(tag_of(kind))):
            return kind
    raise InputError(f"{name} is not a kind; {suggestion(name, map(tag_of, image_kinds()))}")


@click.command("list", params=[*flags(_INPUTS), OUTPUT])
def list_kinds(output: str, **parsed: Any) -> None:
    """List the kinds of fault. With --repository, list a registry's scenario images."""
    options = given_by(_INPUTS, parsed).options()
    entries = _in_registry(options) if options.repository else [_entry(kind) for kind in image_kinds()]
    if output == "json":
        click.echo(json.dumps(entries, indent=2))
    elif any("version" in each for each in entries):
        rows = [(each["kind"], each["tag"], _versions(each), _about(each)) for each in entries]
        click.echo(table([("KIND", "TAG", "VERSIONS", "DESCRIPTION"), *rows]))
        click.echo(f"note: this is krkn-plugins {VERSION}, and it runs only images of that version", err=True)
    else:
        rows_of_kinds = [(each["kind"], each["tag"], _about(each)) for each in entries]
        click.echo(table([("KIND", "TAG", "DESCRIPTION"), *rows_of_kinds]))


def _versions(entry: Json) -> str:
    return ", ".join([entry["version"], *entry["otherVersions"]]) if "version" in entry else ""


def _about(entry: Json) -> str:
    return f"broken: {entry['problem']}" if entry.get("problem") else str(entry["description"])


def complete_kind(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return starting_with(map(tag_of, image_kinds()), context, parameter, typed)


@click.command(params=[click.Argument(["name"], metavar="KIND", shell_complete=complete_kind), *flags(_INPUTS), OUTPUT])
def describe(name: str, output: str, **parsed: Any) -> None:
    """Show the inputs of a kind. With --repository, show those of an image's tag."""
    options = given_by(_INPUTS, parsed).options()
    if options.repository:
        entry = _from_registry(name, options)
    else:
        kind = kind_named(name)
        entry = _entry(kind) | {"inputs": descriptors(image_inputs(kind))}
    if output == "json":
        click.echo(json.dumps(entry, indent=2))
        return
    known_by = f"digest {entry['digest']}" if options.repository else f"scenario type {entry['scenarioType']}"
    if "version" in entry:
        known_by = f"version {entry['version']}, {known_by}"
    click.echo(f"{entry['kind']} (tag {entry['tag']}, {known_by})\n{entry['description']}\n")
    click.echo(table([("INPUT", "VARIABLE", "TYPE", "DEFAULT", "DESCRIPTION"), *map(_row, entry["inputs"])]))


def _entry(kind: str) -> Json:
    return {"kind": kind, "tag": tag_of(kind), "scenarioType": scenario_type_of(kind), "description": summary_of(kind)}


def _row(field: dict[str, str]) -> tuple[str, ...]:
    default = "(required)" if GO_BOOLEANS.get(field.get("required", "")) else field.get("default", "")
    shape = field.get("allowed_values", field["type"])
    return field["name"], field.get("variable", ""), shape, default, field.get("description", "")


def _in_registry(options: RunOptions) -> list[Json]:
    from krkn_plugins.registry.catalog import read_catalog
    from krkn_plugins.registry.client import RegistryClient

    found = read_catalog(RegistryClient(options.plain_http), Reference.parse(str(options.repository)))
    return list(map(_listed, found))


def _from_registry(name: str, options: RunOptions) -> Json:
    from krkn_plugins.registry.catalog import read_scenario
    from krkn_plugins.registry.client import RegistryClient

    client, repository = RegistryClient(options.plain_http), Reference.parse(str(options.repository))
    tag = name if name.islower() or name in client.tags(repository) else tag_of(name)
    found = _as_a_run_would(partial(read_scenario, client, repository), tag)
    if not found or found.problem:
        why = found.problem if found else "it is not a Krkn scenario"
        raise ChaosError(f"{repository.name}:{tag}: {why}; `images verify` says how to fix it")
    return _listed(found) | {"inputs": found.inputs}


def _as_a_run_would(read: Callable[[str], "Listed | None"], tag: str) -> "Listed | None":
    """Where the plain tag is missing or of another release, runs take this release's tag."""
    with suppress(NotInRegistry):
        if not (found := read(tag)) or found.version in (None, VERSION):
            return found
    with suppress(NotInRegistry):
        return read(with_version(tag))
    return read(tag)


def _listed(found: "Listed") -> Json:
    about: Json = {"kind": found.title, "tag": found.tag, "digest": found.digest, "description": found.description}
    if found.version:
        about |= {"version": found.version, "otherVersions": list(found.other_versions)}
    return about | ({"problem": found.problem} if found.problem else {})
