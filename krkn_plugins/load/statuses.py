"""A set of HTTP statuses, as users write it."""

from functools import cache
from typing import Annotated

from pydantic import BeforeValidator

from krkn_plugins.model.values import shaped

_STATUS = "[1-5][0-9]{2}(-[1-5][0-9]{2})?"


def _joined(given: object) -> object:
    return ",".join(map(str, given)) if isinstance(given, list) else given


Statuses = Annotated[
    str,
    shaped(f"{_STATUS}(, ?{_STATUS})*", 200, "a list of statuses: write one such as 200-299,304"),
    BeforeValidator(_joined, json_schema_input_type=str | int | list[int]),
]


@cache
def statuses_in(text: str) -> frozenset[int]:
    return frozenset(status for each in text.split(",") for status in range(int(each.strip()[:3]), int(each[-3:]) + 1))
