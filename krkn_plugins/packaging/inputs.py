"""The inputs of an image, derived from the models. Labels, variables, flags and tables all come from here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from krkn_plugins.authoring.kind import Kind
from krkn_plugins.documents.catalog import find_kind
from krkn_plugins.documents.middlewares import find_middleware, middleware_homes
from krkn_plugins.model.image import IMAGE_MOUNTS
from krkn_plugins.model.options import Access, RunOptions
from krkn_plugins.model.spec import AsInput, Choice, Spec
from krkn_plugins.model.words import kebab, snake


@dataclass(frozen=True)
class Input:
    name: str
    variable: str
    path: tuple[str, ...]
    """Where its value goes: in the document, or under `run`, `access` or `source`."""
    title: str
    description: str
    type: str = "string"
    default: str | None = None
    required: bool = False
    choices: tuple[str, ...] = ()
    hidden: bool = False
    secret: bool = False
    mount_path: str = ""


NAMESPACE = Input(
    "namespace",
    "NAMESPACE",
    ("metadata", "namespace"),
    "Namespace",
    "The only namespace to touch.",
    required=True,
)
_NAME = Input("scenario-name", "SCENARIO_NAME", ("metadata", "name"), "Name", "Its name in logs and reports.")
DOCUMENT = Input(
    "document",
    "DOCUMENT",
    ("source",),
    "Document",
    "A whole YAML file, in place of the fields.",
    "file_base64",
)
DOCUMENT_PATH = Input(
    "document-path",
    "DOCUMENT_PATH",
    ("source",),
    "Document path",
    "The path of a mounted YAML file or folder.",
)
PARAMETERS = Input(
    "parameters", "PARAMETERS", ("source",), "Parameters", "The workflow's parameters: a=1,b=2, or a JSON object."
)
DEBUG = Input("krkn-debug", "KRKN_DEBUG", ("debug",), "Debug", "Log every API request.", "boolean", "false")

_ONE_TICK = "How many ticks to run; 0 is without end. One, unless this or `for` is given."
_BLOCK = "The {} block of a document, in JSON or YAML."
_FOR_SCHEDULES = ("ticks", "for")
_FOR_WORKFLOWS = ("runner", "service-account", "pull-secret", "continue", "detach-on-term")


def fields_of(model: type[Spec], path: tuple[str, ...], prefix: str = "") -> Iterator[Input]:
    """Every field, with those of nested blocks in line. A block's own input name goes before theirs."""
    for field in model.model_fields.values():
        value_type = _bare(field.annotation)
        overrides = next((each for each in reversed(field.metadata) if isinstance(each, AsInput)), AsInput())
        if isinstance(value_type, type) and issubclass(value_type, Spec) and not overrides.hidden:
            yield from fields_of(
                value_type, (*path, str(field.alias)), f"{prefix}{overrides.name}-" if overrides.name else prefix
            )
        else:
            yield _input(
                field, value_type, path, replace(overrides, name=prefix + (overrides.name or kebab(str(field.alias))))
            )


def run_inputs() -> list[Input]:
    return list(fields_of(RunOptions, ("run",)))


def access_inputs() -> list[Input]:
    return list(fields_of(Access, ("access",)))


def engine_inputs() -> list[Input]:
    from krkn_plugins.model.engine_settings import EngineSettings

    return list(fields_of(EngineSettings, ("engine",)))


def scenario_fields(kind: type[Kind]) -> list[Input]:
    """What to hit comes first, then the kind's own settings, then the schedule."""
    shared = {str(field.alias) for field in Kind.model_fields.values()}
    fields = fields_of(kind, ("scenario",))
    return sorted(fields, key=lambda each: (each.path[1] != "matchers", each.path[1] in shared))


def middleware_inputs() -> list[Input]:
    """Each takes its whole block, and only the one that is given is imported."""
    titles = {key: kebab(key).replace("-", " ").capitalize() for key in middleware_homes()}
    return [
        Input(kebab(key), snake(key).upper(), ("blocks", key), title, _BLOCK.format(key), secret=True)
        for key, title in titles.items()
    ]


def environment_inputs() -> list[Input]:
    """What middlewares read from the environment by themselves. They are declared so that clients can set them."""
    variables = (name for key in middleware_homes() for name in find_middleware(key).variables)
    return [
        Input(
            name.lower().replace("_", "-"),
            name,
            ("environment",),
            name.replace("_", " ").capitalize(),
            "For checks that name no server of their own.",
            secret=name.endswith(("TOKEN", "PASSWORD")),
        )
        for name in variables
    ]


def image_inputs(kind_name: str) -> list[Input]:
    """Hidden ones are read from the environment, but are not offered in labels or as flags."""
    if kind := find_kind(kind_name):
        own = [NAMESPACE, *(each for each in scenario_fields(kind) if not each.hidden), _NAME, *middleware_inputs()]
        run = [each for each in run_inputs() if each.name not in _FOR_WORKFLOWS]
        run = [replace(each, description=_ONE_TICK) if each.name == "ticks" else each for each in run]
    else:
        own = [replace(NAMESPACE, required=False), PARAMETERS]
        run = [each for each in run_inputs() if each.name not in _FOR_SCHEDULES]
    inputs = [*own, DOCUMENT, DOCUMENT_PATH, *run]
    return [*inputs, *(twin for twin, _ in twins_among(inputs))]


def twins_among(inputs: Iterable[Input]) -> Iterator[tuple[Input, Input]]:
    """A mounted twin for each file in base64, and that input. The console passes one sort, and a plan the other."""
    for each in inputs:
        if mount_path := IMAGE_MOUNTS.get(variable := f"{each.variable}_FILE"):
            about = f"The same as {each.name}, mounted at {mount_path}, for a krknctl graph plan."
            twin = Input(f"{each.name}-file", variable, ("source",), f"{each.title} file", about, "file")
            yield replace(twin, mount_path=mount_path), each


def global_inputs() -> list[Input]:
    return [*access_inputs(), DEBUG]


def _bare(annotation: Any) -> Any:
    """The type without `Annotated` and `| None`."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation


def _input(field: FieldInfo, value_type: Any, path: tuple[str, ...], overrides: AsInput) -> Input:
    name = str(overrides.name)
    is_choice = isinstance(value_type, type) and issubclass(value_type, Choice)
    plain_type = {bool: "boolean", int: "number", float: "number"}.get(value_type, "string")
    default = None if field.is_required() or field.default in (None, ()) else str(field.default)
    return Input(
        name=name,
        variable=overrides.variable or name.upper().replace("-", "_"),
        path=(*path, str(field.alias)),
        title=field.title or name.replace("-", " ").capitalize(),
        description=field.description or "",
        type=overrides.type or ("enum" if is_choice else plain_type),
        default=default.lower() if default and value_type is bool else default,
        required=field.is_required(),
        choices=tuple(map(str, value_type)) if is_choice else (),
        hidden=overrides.hidden,
        secret=name.endswith(("password", "token")),
    )
