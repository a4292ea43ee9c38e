"""Inputs as flags."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click

from krkn_plugins.documents.bundle import Bundle, assemble
from krkn_plugins.documents.parameters import parse_settings
from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.documents.stored import Finder
from krkn_plugins.model.errors import InputError
from krkn_plugins.packaging.inputs import NAMESPACE, Input, run_inputs
from krkn_plugins.packaging.request import Given

Completer = Callable[[click.Context, click.Parameter, str], list[str]]

# These have other names in the images, where krknctl keeps the usual ones for itself.
_USUAL_FLAGS = {
    "simulate": "--dry-run",
    "krkn-kubeconfig": "--kubeconfig",
    "kube-context": "--context",
    "krkn-debug": "--debug",
}
_FILES = ("report", "junit", "html", "markdown", "save", "krkn-kubeconfig", "verify-key")

SCOPE = replace(
    NAMESPACE, required=False, description="The namespace of documents that have none. Any other is refused."
)
PATHS = click.Argument(["paths"], nargs=-1, required=True, metavar="PATH...", type=click.Path(readable=False))
SET = click.Option(
    ["--set", "settings"], multiple=True, metavar="NAME=VALUE", help="The value of ${NAME} in the files."
)
CHECK = [
    click.Option(
        ["--check"],
        multiple=True,
        metavar="COMMAND",
        help="A shell command to run here, again and again around each fault. Any failure of it fails the run.",
    ),
    click.Option(["--check-timeout"], metavar="VALUE", help="For each run of that command. Default: 1m."),
]
OUTPUT = click.Option(["-o", "--output"], type=click.Choice(["table", "json"]), default="table", help="Format.")


def run_inputs_named(*names: str) -> list[Input]:
    return [each for each in run_inputs() if each.name in names]


def flag_of(field: Input) -> str:
    return _USUAL_FLAGS.get(field.name, f"--{field.name}")


def starting_with(words: Iterable[str], _context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [each for each in words if each.startswith(typed)]


def _placeholder(field: Input) -> str:
    return "|".join(field.choices) or (
        "PATH" if field.name in _FILES else "NUMBER" if field.type == "number" else "VALUE"
    )


def flags(
    inputs: Sequence[Input], switches_take_values: bool = False, **completers: Completer
) -> list[click.Parameter]:
    """Values stay text here, so that the models check them and word the errors."""
    options: list[click.Parameter] = []
    for each in (each for each in inputs if not each.hidden):
        names = [*dict.fromkeys([flag_of(each), f"--{each.name}"]), each.variable.lower()]
        if each.name == NAMESPACE.name:
            names.insert(0, "-n")
        settings: dict[str, Any] = {"metavar": _placeholder(each), "multiple": True}
        if each.variable == "METRICS_ADDR":  # chaos_zookoo takes it from the environment.
            settings["envvar"] = each.variable
        if each.name in completers:
            settings["shell_complete"] = completers[each.name]
        elif each.choices:
            settings["shell_complete"] = partial(starting_with, each.choices)
        elif each.name in _FILES:
            settings["type"] = click.Path(readable=False)
        if each.type == "boolean":
            settings |= {"is_flag": not switches_take_values, "flag_value": "true", "metavar": "[BOOL]"}
        default = f" Default: {each.default}." if each.default and each.type != "boolean" else ""
        options.append(click.Option(names, help=each.description + default, **settings))
    return options


def given_by(inputs: Sequence[Input], parsed: Mapping[str, Any]) -> Given:
    given = {each: set(values) for each in inputs if (values := parsed.get(each.variable.lower()))}
    # An unset shell variable must not turn `--min-available "$FLOOR"` into no floor,
    # nor a second `--labels` replace the first and so widen the targets.
    problems = [f"{flag_of(each)}: is empty; give a value or leave it out" for each in given if "" in given[each]]
    problems += [f"{flag_of(each)}: is given twice; keep one" for each in given if len(given[each]) > 1]
    if problems:
        raise InputError(*problems)
    return Given(inputs, {each: value for each, [value] in given.items()}, flag_of)


def with_check(bundle: Bundle, parsed: Mapping[str, Any]) -> Bundle:
    commands, timeout = parsed["check"], parsed["check_timeout"]
    if not commands and timeout is None:
        return bundle
    from krkn_plugins.middleware.support.check import check_of

    if len(commands) > 1:
        raise InputError("--check: is given twice; join the commands with &&")
    return bundle.checked_by(check_of(commands[0] if commands else None, timeout, ("--check", "--check-timeout")))


def load_bundle(sources: Sequence[RawDocument], given: Given, settings: Sequence[str], stored: Finder | None) -> Bundle:
    return assemble(sources, given.namespace(), parse_settings(list(settings), "--set"), stored)
