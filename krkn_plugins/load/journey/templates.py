"""Text and JSON with `{{variables}}`. A value is always put in as data. No I/O."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from krkn_plugins.model.masking import names_a_credential
from krkn_plugins.model.secret import Secret
from krkn_plugins.model.spec import Blank, Unquoted

PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")
ID = "id"

Values = Mapping[str, Any]
"""Text, or whatever JSON value was captured."""


@dataclass(frozen=True)
class Template(Secret):
    """Only text that is written in place has variables. That stays known once it has become a pod's `{env: …}`."""

    is_literal: bool = True

    @classmethod
    def from_data(cls, given: object) -> Self:
        match given:
            case Template() if isinstance(given, cls):
                return given
            case {"$template": inner}:
                secret, is_literal = Secret.from_data(inner), False
            case {"$literal": inner}:
                secret, is_literal = Secret.from_data(inner), True
            case _:
                secret = Secret.from_data(given)
                is_literal = secret.source != "text"
        return cls(secret.source, secret.content, is_literal)

    def as_data(self) -> object:
        return {"$literal" if self.is_literal else "$template": super().as_data()}

    @property
    def written(self) -> str:
        """Its text, where that is at hand and may have variables."""
        return self.content if self.source == "text" and not self.is_literal else ""


class Body(Template):
    """A map or a list is JSON, and is kept as its text. A reference such as `{file: PATH}` stays one."""

    json_schema: ClassVar[dict[str, Any]] = {"type": ["string", "number", "boolean", "object", "array"]}

    @classmethod
    def from_data(cls, given: object) -> Self:
        if isinstance(given, list) or (isinstance(given, dict) and not is_a_reference(given)):
            return cls("text", json.dumps(json_value(given), ensure_ascii=False), is_literal=False)
        return super().from_data(given)


def is_a_reference(given: object) -> bool:
    shapes = ({"env"}, {"file"}, {"secret", "key"}, {"$template"}, {"$literal"})
    return isinstance(given, dict) and given.keys() in shapes


def json_value(given: Any, name: str = "") -> Any:
    """What a document's value means as JSON, where the reader has kept each scalar as text."""
    if isinstance(given, dict):
        looks_meant = "secret" in given or str(given.get("env")).isupper() or names_a_credential(name)
        if is_a_reference(given) and looks_meant:
            raise ValueError('would send a reference as it stands; put that under `variables`, and write "{{NAME}}"')
        return {str(key): json_value(value, str(key)) for key, value in given.items()}
    if isinstance(given, list):
        return list(map(json_value, given))
    value = None if isinstance(given, Blank) else json.loads(given) if isinstance(given, Unquoted) else given
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{given} is too large a number; put it in quotes if it is text")
    return value


def parsed_json(text: str | bytes) -> Any:
    """Raises ValueError."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it nests too deeply") from None


def names_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield from (each.strip() for each in PLACEHOLDER.findall(data))
    elif isinstance(data, dict | list):
        for each in (*data, *data.values()) if isinstance(data, dict) else data:
            yield from names_in(each)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def filled(text: str, values: Values, escape: Callable[[str], str] = str) -> str:
    return PLACEHOLDER.sub(lambda found: escape(as_text(values[found[1].strip()])), text)


def filled_json(data: Any, values: Values) -> Any:
    """A variable that stands alone keeps its type, so that a captured number is sent as one."""
    if isinstance(data, dict):
        return {filled(key, values): filled_json(value, values) for key, value in data.items()}
    if isinstance(data, list):
        return [filled_json(each, values) for each in data]
    if not isinstance(data, str):
        return data
    alone = PLACEHOLDER.fullmatch(data)
    return values[alone[1].strip()] if alone else filled(data, values)


def with_credentials_as_variables(data: Any, found: dict[str, str]) -> tuple[Any, dict[str, str]]:
    """JSON with a variable in place of each password or the like that is written out, and `found` with their values."""
    if isinstance(data, list):
        return [with_credentials_as_variables(each, found)[0] for each in data], found
    if not isinstance(data, dict):
        return data, found
    changed = {}
    for key, value in data.items():
        # A number of tokens is none.
        may_be_one = isinstance(value, str) or (type(value) is int and "token" not in key.lower())
        if names_a_credential(key) and may_be_one and "{{" not in str(value):
            found[name := f"{re.sub('[^A-Za-z]+', '_', key)[:40]}_{len(found) + 1}"] = str(value)
            value = f"{{{{{name}}}}}"
        changed[key] = with_credentials_as_variables(value, found)[0]
    return changed, found
