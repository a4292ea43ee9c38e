"""The fields of `load.writes`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins.load.journey.json_paths import JsonPath
from krkn_plugins.load.journey.spec import PathOrCapture, Step, undefined
from krkn_plugins.load.journey.templates import ID, Template, names_in
from krkn_plugins.load.pod_command import PodCommand
from krkn_plugins.load.writes.checker import WriteLimits
from krkn_plugins.model.spec import AlsoSpelt, FieldPath, NeverBlank, Spec, refuse
from krkn_plugins.model.values import Duration, Name
from krkn_plugins.model.words import suggestion

NEXT = "next"


class ReadBack(Step):
    """Its `within` is how long an acknowledged write may take to show."""

    path: Annotated[Template, AlsoSpelt("url")] = Field(
        Template("text", "/", is_literal=False), description="It lists the writes, or it has {{id}} and finds one."
    )
    ids: Annotated[JsonPath | None, NeverBlank] = Field(None, description="Where the answer has the ids.")
    next: Annotated[PathOrCapture | None, NeverBlank] = Field(
        None, description="Where the answer has the next page's link, or the value for {{next}}."
    )
    exec: PodCommand | None = Field(None, description="In place of a request: a command whose output lists the ids.")

    @model_validator(mode="after")
    def _reads_one_way(self) -> Self:
        if self.exec and self.model_fields_set - {"exec", "within"}:
            refuse("exec", "takes the place of a request, so give only `within` beside it")
        if not (self.exec or "path" in self.model_fields_set):
            refuse("path", "give one of path and exec")
        if self.capture:
            refuse("capture", "does not apply, since no step follows")
        if self.next and not self.ids:
            refuse("ids", "is required with `next`")
        return self


class Writes(Spec):
    step: Annotated[Name | None, NeverBlank] = Field(None, description="The one whose success acknowledges {{id}}.")
    read_back: Annotated[ReadBack | None, NeverBlank] = None
    max_lost: Annotated[int, NeverBlank] = Field(0, ge=0)
    max_duplicated: Annotated[int, NeverBlank] = Field(0, ge=0)
    max_seconds_lost: Annotated[Duration | None, NeverBlank] = Field(
        None, description="In place of maxLost, for a store that may lose its latest writes."
    )

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.step is None) != (self.read_back is None):
            refuse("readBack" if self.step else "step", "give both step and readBack")
        if self.max_seconds_lost is not None and "max_lost" in self.model_fields_set:
            refuse("maxSecondsLost", "replaces maxLost; give only one of them")
        if "max_duplicated" in self.model_fields_set and not self.sees_duplicates:
            refuse("maxDuplicated", "needs `ids` in readBack, since otherwise only a write's presence shows")
        return self

    @property
    def limits(self) -> WriteLimits:
        return WriteLimits(self.max_lost, self.max_duplicated if self.sees_duplicates else None, self.max_seconds_lost)

    @property
    def sees_duplicates(self) -> bool:
        return not self.read_back or bool(self.read_back.ids or self.read_back.exec)


def problems_with_writes(
    writes: Writes,
    variables: Sequence[str],
    login: Sequence[Step],
    headers: Mapping[str, Template],
    steps: Sequence[Step],
) -> Iterator[tuple[FieldPath, str]]:
    if not (writes.step and writes.read_back):
        if steps:
            yield (
                ("writes", "step"),
                "is required: name the step whose success acknowledges {{id}}, and give a readBack",
            )
        return
    names = [each.name or "" for each in steps]
    if writes.step not in names:
        yield ("writes", "step"), f"no step has the name {writes.step}; {suggestion(writes.step, filter(None, names))}"
        return
    position = names.index(writes.step)
    if steps[position].within:
        yield ("steps", position, "within"), "would repeat the write, and so make duplicates of its own"
    sent = [data for each in steps[: position + 1] for path, data in each.variables_used(_text) if path[0] != "expect"]
    if ID not in names_in([*sent, *map(_text, headers.values())]):
        yield ("writes", "step"), f'{writes.step} does not send "{{{{id}}}}", so its writes could not be found again'
    yield from _problems_with_reading(
        writes.read_back, {*variables, *(name for each in login for name in each.capture)}
    )


def _problems_with_reading(read_back: ReadBack, known: set[str]) -> Iterator[tuple[FieldPath, str]]:
    known = {ID, *known, *([NEXT] if read_back.next else ())}
    for path, data in read_back.variables_used():
        for name in (each for each in names_in(data) if each not in known):
            yield ("writes", "readBack", *path), f"{{{{{name}}}}} {undefined(name, known, 'a `capture` of the login')}"
    has_id = ID in names_in([data for _, data in read_back.variables_used(_text)])
    if not (read_back.exec or read_back.ids or has_id):
        yield ("writes", "readBack", "ids"), "is required, unless the request has {{id}}; write one such as $[*].ref"


def _text(template: Template) -> str:
    """One that a run has passed on to a container was checked before, and cannot be read here."""
    return "{{id}}" if template.is_the_runs_own and not template.is_literal else template.written
