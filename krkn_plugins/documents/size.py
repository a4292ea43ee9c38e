"""Refuses YAML that is past a limit, before any value is built."""

from dataclasses import dataclass
from typing import Any

import yaml

from krkn_plugins.model.errors import InputError

MAX_DEPTH = 64
MAX_VALUES = 500_000
# Twice what a workflow may have, so that one just over it hears its exact number later.
_LONGEST_TEMPLATES = 10_000


@dataclass(slots=True)
class _Collection:
    anchor: str | None
    values_before: int
    is_templates: bool
    members: int = 0


def check_size(content: bytes, origin: str) -> None:
    """The composer recurses in C, where too deep a document would crash the process."""
    values, key, sizes, nested = 0, "", dict[str | None, int](), [_Collection(None, 0, False)]
    event: Any
    for event in iter(yaml.CSafeLoader(content).get_event, None):
        sort, around = type(event), nested[-1]
        if sort is yaml.ScalarEvent:
            values, key = values + 1, event.value
        elif sort is yaml.AliasEvent:
            values += sizes.get(event.anchor, 1)
        elif sort is yaml.MappingStartEvent or sort is yaml.SequenceStartEvent:
            nested.append(_Collection(event.anchor, values, sort is yaml.SequenceStartEvent and key == "templates"))
            values, key = values + 1, ""
            around.members += 1
        elif sort is yaml.MappingEndEvent or sort is yaml.SequenceEndEvent:
            sizes[nested.pop().anchor] = values - around.values_before
        if values > MAX_VALUES:
            limit = (
                f"{'with aliases expanded, it ' * (sort is yaml.AliasEvent)}passes the limit of {MAX_VALUES:,} values"
            )
        elif len(nested) > MAX_DEPTH + 1:
            limit = f"nests deeper than the limit of {MAX_DEPTH}"
        elif around.is_templates and around.members > _LONGEST_TEMPLATES:
            limit = f"has over {_LONGEST_TEMPLATES:,} templates, and the limit is {_LONGEST_TEMPLATES // 2:,}"
        else:
            continue
        raise InputError(f"{origin}:{event.start_mark.line + 1}: {limit}")
