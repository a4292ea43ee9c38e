"""Every released import, flag and input is still there. Additions are allowed, unless they are required."""

import inspect
import json
import pkgutil
import runpy

import click
import pytest

import krkn_plugins
import krkn_plugins.testing
from krkn_plugins.cli.main import main
from krkn_plugins.packaging.inputs import global_inputs, image_inputs
from krkn_plugins.packaging.labels import labels_of
from tests.command import krkn_plugins as command
from tests.release.files import GOLDEN, read_lines, read_sections

REQUIRED = " required"
COMMANDS, IMAGES = read_sections("commands.txt"), read_sections("images.txt")
NAMES = dict(line.partition(" ")[::2] for line in read_lines("imports.txt"))


def assert_kept(released, current):
    def plain(lines):
        return {line.removesuffix(REQUIRED) for line in lines}

    assert plain(released) - plain(current) == set(), "these are gone or changed"
    assert {line for line in current - released if line.endswith(REQUIRED)} == set(), "these were not required"


def parameters_of(function):
    """`name` is positional, `:name` is by keyword only, and either is optional with `=` after it."""
    if hasattr(function, "model_fields"):  # A model has no signature until its first use.
        return [f":{name}{'=' * (not each.is_required())}" for name, each in function.model_fields.items()]
    marks = {"KEYWORD_ONLY": ":", "VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}
    return [
        marks.get(each.kind.name, "") + each.name + "=" * (each.default is not each.empty)
        for each in inspect.signature(function).parameters.values()
    ]


def required_among(parameters):
    return {each.lstrip(":") for each in parameters if each[0] != "*" and each[-1] != "="}


@pytest.mark.parametrize("name", NAMES)
def test_a_name_can_be_imported_and_called_as_before(name):
    found = pkgutil.resolve_name(name)
    if not NAMES[name]:
        return
    released, current = NAMES[name].strip("()").split(), parameters_of(found)
    positional = [each.rstrip("=") for each in released if each[0] not in ":*"]

    assert [each.rstrip("=") for each in current[: len(positional)]] == positional
    assert {each.strip(":=") for each in released} - {each.strip(":=") for each in current} == set()
    assert required_among(current) - required_among(released) == set()


@pytest.mark.parametrize("module", [krkn_plugins, krkn_plugins.testing], ids=lambda each: each.__name__)
def test_a_star_import_gives_every_released_name(module):
    released = {name.partition(":")[2].partition(".")[0] for name in NAMES if name.startswith(f"{module.__name__}:")}

    assert released - set(module.__all__) == set()


@pytest.mark.parametrize(("file", "name"), [("halve.py", "Halve"), ("cool_down.py", "CoolDown")])
def test_an_example_of_the_docs_defines_concrete_classes(file, name):
    defined = runpy.run_path(str(GOLDEN / "examples" / file), run_name="example")

    own = [each for each in defined.values() if inspect.isclass(each) and each.__module__ == "example"]
    assert defined[name] in own
    assert list(filter(inspect.isabstract, own)) == []


def test_a_kind_is_found_by_its_entry_point():
    document = "{kind: Halve, name: half, scenario: {when: once, matchers: {deploymentName: web}, duration: 1m}}"
    env = {"PYTHONPATH": str(GOLDEN / "examples"), "PYTHONDONTWRITEBYTECODE": "1"}

    assert "Halve shop/half" in command("validate", "-", "-n", "shop", stdin=document, env=env).ends(0).output


def command_at(path):
    context = click.Context(main, **main.context_settings)
    for name in path.removeprefix("krkn-plugins").split():
        found = context.command.get_command(context, name)
        assert found, f"{name} is no longer a command"
        context = click.Context(found, parent=context)
    return context


def lines_of_command(context):
    parameters = context.command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    for each in parameters:
        is_argument = each in arguments
        for name in [f"argument{arguments.index(each) + 1}"] if is_argument else each.opts + each.secondary_opts:
            yield f"{name} {'switch' if not is_argument and each.is_flag else 'value'}{REQUIRED * each.required}"
            yield from (f"{name}={choice}" for choice in getattr(each.type, "choices", ()))
            if each.nargs == -1:
                yield f"{name} repeats"
            if each.envvar:
                yield f"{name} ${each.envvar}"


@pytest.mark.parametrize("path", COMMANDS)
def test_a_command_takes_its_released_flags(path):
    assert_kept(COMMANDS[path], set(lines_of_command(command_at(path))))


def lines_of_fields(section, label):
    for each in json.loads(label):
        if each["type"] != "group":
            required = REQUIRED * (each["required"] == "true")
            yield f"{section} {each['name']} {each['variable']} {each['type']} {each.get('default', '-')}{required}"
            choices = filter(None, each.get("allowed_values", "").split(","))
            yield from (f"{section} {each['name']}={choice}" for choice in choices)


def lines_of_image(kind):
    """Clients know the inputs from the labels. The hidden ones are set by a runner or the controller."""
    labels = labels_of(kind)
    yield from (f"label {key}" for key in labels)
    yield from lines_of_fields("input", labels["krknctl.input_fields"])
    yield from lines_of_fields("global", labels["krknctl.input_fields.global"])
    yield from lines_of_fields("engine", labels_of(kind, on_engine=True)["krknctl.input_fields.global"])
    for each in (*image_inputs(kind), *global_inputs()):
        yield f"hidden {each.name} {each.variable} {each.type} {each.default or '-'}"


@pytest.mark.parametrize("kind", IMAGES)
def test_an_image_takes_its_released_inputs(kind):
    assert_kept(IMAGES[kind], set(lines_of_image(kind)))
