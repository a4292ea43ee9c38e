"""Events as marked lines of output: how a step in a container reports to its runner."""

import json
from dataclasses import asdict
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import Event, ScenarioFact

MARKER = "KRKN_PLUGINS_EVENT:"
FORMAT_VERSION = 1
_FACTS = {fact.__name__: fact for fact in get_args(ScenarioFact)}


def to_line(event: Event) -> str:
    fact = event.fact
    record = {"version": FORMAT_VERSION, "at": event.at, "type": type(fact).__name__, "fact": asdict(fact)}
    return MARKER + json.dumps(record)


def from_line(line: str) -> tuple[float, ScenarioFact] | None:
    """The time and fact of a marked line. The subject is for the runner to say, not for the step."""
    if not line.startswith(MARKER):
        return None
    try:
        record = json.loads(line.removeprefix(MARKER))
        if record["version"] == FORMAT_VERSION:
            return float(record["at"]), _reader(record["type"]).validate_python(record["fact"])
    except (ValueError, KeyError, TypeError):
        pass
    raise ChaosError("the image reports events that this release cannot read; rebuild it with this release")


@cache
def _reader(fact_type: str) -> TypeAdapter[Any]:
    return TypeAdapter(_FACTS[fact_type])
