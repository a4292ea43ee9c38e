"""Paths into JSON, by RFC 9535. They may have variables."""

import json
import re
from collections import defaultdict
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from krkn_plugins.load.journey.templates import PLACEHOLDER, Values, filled

if TYPE_CHECKING:
    from jsonpath import JSONPathEnvironment

_LONGEST = 1000
_STRING_OR_VARIABLE = re.compile(rf"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|{PLACEHOLDER.pattern}""")


def find_all(path: str, document: Any, values: Values) -> list[Any]:
    """Raises ValueError, as for a value that does not fit its place in the path."""
    try:
        compiled = _compiled(_filled(path, values) if "{{" in path else path)
        # The library would parse a string again.
        return list(compiled.findall(json.dumps(document) if isinstance(document, str) else document))
    except Exception:  # Its errors have no one base, and their text can quote a value.
        raise ValueError(path) from None


def _filled(path: str, values: Values) -> str:
    def fill(found: re.Match[str]) -> str:
        if found[1] is not None:
            value = values[found[1].strip()]
            return json.dumps(json.dumps(value) if isinstance(value, dict | list) else value)
        return filled(found[0], values, _inside_quotes)

    return _STRING_OR_VARIABLE.sub(fill, path)


def _inside_quotes(text: str) -> str:
    """Of either sort."""
    return "".join(f"\\u{ord(each):04x}" if each in "\"'" else json.dumps(each)[1:-1] for each in text)


@cache
def _environment() -> "JSONPathEnvironment":
    from jsonpath import JSONPathEnvironment

    return JSONPathEnvironment(strict=True)


@lru_cache(256)
def _compiled(path: str) -> Any:
    return _environment().compile(path)


def _valid(path: str) -> str:
    from jsonpath import JSONPathError

    if len(path) > _LONGEST:
        raise ValueError(f"should have at most {_LONGEST:,} characters")
    try:
        _compiled(_filled(path := path.strip(), defaultdict(int)))
    except (JSONPathError, RecursionError):
        raise ValueError(f"{path!r} is not a JSONPath; write one such as $.items[0].id or $['order-id']") from None
    return path


JsonPath = Annotated[str, AfterValidator(_valid)]
