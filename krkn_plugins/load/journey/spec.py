"""The fields of a journey's steps."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from krkn_plugins.load.journey.json_paths import JsonPath
from krkn_plugins.load.journey.templates import ID, PLACEHOLDER, Body, Template, json_value, names_in, parsed_json
from krkn_plugins.load.method import Method
from krkn_plugins.load.statuses import Statuses
from krkn_plugins.model.patterns import Pattern
from krkn_plugins.model.secret import shown_url
from krkn_plugins.model.spec import AlsoSpelt, FieldPath, NeverBlank, Spec, refuse
from krkn_plugins.model.values import Name, PositiveDuration, shaped
from krkn_plugins.model.words import suggestion

MOST_STEPS = 50
LONGEST_WAIT_SECONDS = 300
FORM = "application/x-www-form-urlencoded"
NOT_JSON = 'is not JSON; put each variable in quotes, as in "{{id}}", or give the step a contentType'

VariableName = Annotated[str, shaped("[A-Za-z_][A-Za-z0-9_]*", 64, "a variable's name: use letters, digits and _")]
HeaderName = Annotated[str, shaped(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+", 200, "a header's name")]
_JsonValue = Annotated[Any, AfterValidator(json_value)]


class Capture(Spec):
    json_path: JsonPath | None = Field(None, alias="json")
    header: HeaderName | None = None
    cookie: Name | None = None
    pattern: Pattern | None = Field(None, description="In RE2, for the body. Its first group is taken.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if len(self.model_fields_set) != 1:
            refuse((), "should be a JSONPath such as $.id, or one of {header: NAME}, {cookie: NAME} and {pattern: RE2}")
        return self

    def __str__(self) -> str:
        if self.header or self.cookie:
            return f"header {self.header}" if self.header else f"cookie {self.cookie}"
        return self.json_path or f"match for {self.pattern}"


class Expect(Spec):
    status: Annotated[Statuses | None, NeverBlank] = Field(None, description="Default: any below 400.")
    json_values: Annotated[dict[JsonPath, _JsonValue], NeverBlank] = Field(
        default_factory=dict, alias="json", min_length=1
    )
    contains: Annotated[str | None, NeverBlank] = Field(None, min_length=1, description="Text in the body.")


def _path_or_map(given: object) -> object:
    return {"json": given} if isinstance(given, str) else given


PathOrCapture = Annotated[Capture, BeforeValidator(_path_or_map, json_schema_input_type=Capture | str)]


class Step(Spec):
    name: Name | None = Field(None, description="In reports. Default: its method and path.")
    method: Method = Method.GET
    path: Annotated[Template, AlsoSpelt("url")] = Field(description="After the load's URL, or a whole URL.")
    headers: dict[HeaderName, Template] = Field(default_factory=dict)
    body: Body | None = Field(None, description="JSON, unless contentType says otherwise.")
    form: dict[str, Template] | None = None
    content_type: Name | None = None
    expect: Annotated[Expect, NeverBlank] = Field(default_factory=Expect)
    capture: dict[VariableName, PathOrCapture] = Field(default_factory=dict)
    within: PositiveDuration | None = Field(None, description="Repeat it for this long, until its expect holds.")

    @model_validator(mode="after")
    def _is_one_request(self) -> Self:
        if self.body and self.form is not None:
            refuse("form", "give only one of body and form")
        if (self.body or self.form) and "method" not in self.model_fields_set:
            refuse("method", "is required with a body or a form; write one such as POST")
        if self.path.is_literal:
            refuse("path", "should be text; put the reference under `variables`, and write {{NAME}}")
        if self.path.source == "text" and (why := _why_no_path(self.path.content)):
            refuse("path", why)
        if (self.within or 0) > LONGEST_WAIT_SECONDS:
            refuse("within", "is longer than the limit of 5m")
        if ID in self.capture:
            refuse(("capture", ID), "is each journey's own variable; choose another name")
        return self

    @model_validator(mode="after")
    def _has_the_body_that_it_says(self) -> Self:
        types = [each.written for name, each in self.headers.items() if name.lower() == "content-type"]
        is_json = "json" in (self.content_type or next(iter(types), "json")).lower()
        if self.body and is_json and PLACEHOLDER.search(self.body.written):
            try:
                parsed_json(self.body.written)
            except ValueError:
                refuse("body", NOT_JSON)
        return self

    def variables_used(
        self, text_of: Callable[[Template], str] = attrgetter("written")
    ) -> Iterator[tuple[FieldPath, Any]]:
        """Each field that may have some, with its text or its JSON."""
        yield ("path",), text_of(self.path)
        yield from ((("headers", name), text_of(each)) for name, each in self.headers.items())
        yield from ((("form", name), [name, text_of(each)]) for name, each in (self.form or {}).items())
        body = text_of(self.body) if self.body else ""
        with suppress(ValueError):
            body = parsed_json(body)
        yield ("body",), body
        yield from ((("expect", "json", path), [path, value]) for path, value in self.expect.json_values.items())
        yield ("expect", "contains"), self.expect.contains
        yield from ((("capture", name), each.json_path) for name, each in self.capture.items())


def _why_no_path(path: str) -> str | None:
    if not path.isprintable():
        return "should be one line of text"
    if path.startswith("/") or PLACEHOLDER.fullmatch(path):
        return None
    with suppress(ValueError):
        shown_url(path)
        return "cannot have a variable in its host" if "{{" in re.split("[/?#]", path)[2] else None
    return "should start with /, or be a whole URL"


def problems_with(
    variables: Sequence[str], login: Sequence[Step], headers: Mapping[str, Template], steps: Sequence[Step]
) -> Iterator[tuple[FieldPath, str]]:
    known, names = {ID, *variables}, set[str]()
    captured = {name for each in (*login, *steps) for name in each.capture}
    if ID in variables:
        yield ("variables", ID), "is each journey's own variable; choose another name"
    for key, part in (("login", login), ("steps", steps)):
        for position, step in enumerate(part):
            for path, data in step.variables_used():
                for name in (each for each in names_in(data) if each not in known):
                    why = "is captured only later" if name in captured else undefined(name, known)
                    yield (key, position, *path), f"{{{{{name}}}}} {why}"
            known |= step.capture.keys()
            if step.name in names:
                yield (key, position, "name"), f"{step.name} is the name of an earlier step too"
            names |= {step.name} if step.name else set()
    for header, value in headers.items():
        for name in (each for each in names_in(value.written) if each not in known):
            yield ("headers", header), f"{{{{{name}}}}} {undefined(name, known)}"


def undefined(name: str, known: set[str], source: str = "a `capture`") -> str:
    return f"is not defined by `variables` or by {source}; {suggestion(name, sorted(known))}"
