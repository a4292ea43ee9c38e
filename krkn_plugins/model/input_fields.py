"""Anyone's `krknctl.input_fields`, and values checked against them as krknctl would."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.patterns import found_in

SCENARIO_LABEL = "krknctl.input_fields"
GLOBAL_LABEL = "krknctl.input_fields.global"
_LONGEST_LABEL = 1024 * 1024
GO_BOOLEANS = dict.fromkeys(("1", "t", "T", "TRUE", "true", "True"), True)
GO_BOOLEANS |= dict.fromkeys(("0", "f", "F", "FALSE", "false", "False"), False)
_GO_FLOAT = r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)|nan"

FieldType = Literal["string", "number", "boolean", "enum", "file", "file_base64", "group"]


class InputField(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    type: Annotated[FieldType, BeforeValidator(lambda given: str(given).lower())]
    variable: str = ""
    required: bool = False
    secret: bool = False
    default: str | None = None
    validator: str | None = None
    validation_message: str | None = None
    allowed_values: str = ""
    separator: str = ","
    mount_path: str = ""

    def objection(self, value: str) -> str | None:
        """It never quotes the value, which may be a secret."""
        if self.type == "number" and not re.fullmatch(_GO_FLOAT, value):
            return "should be a number"
        if self.type == "boolean" and value.lower() not in GO_BOOLEANS:
            return "should be true or false"
        if self.type == "enum" and value not in (allowed := self.allowed_values.split(self.separator or ",")):
            return f"should be one of {', '.join(allowed)}"
        if self.type == "string" and self.validator and not _found(self.validator, value):
            return self.validation_message or f"should match {self.validator}"
        return None


def _found(pattern: str, text: str) -> bool:
    try:
        return found_in(text, pattern)
    except ValueError as error:
        raise ChaosError(str(error)) from None


def descriptors_in(text: str, label: str) -> list[dict[str, str]]:
    """Found as krknctl finds them, and refused where it would refuse them."""
    if len(text) > _LONGEST_LABEL:
        raise ChaosError(f"its label {label} is longer than the limit of 1 MiB")
    try:
        found = json.loads(text[text.index("[") : text.rindex("]") + 1])
    except (ValueError, RecursionError):
        raise ChaosError(f"its label {label} is not a JSON array") from None
    for number, each in enumerate(found, 1):
        if not isinstance(each, dict):
            raise ChaosError(f"in its label {label}, field {number} is not an object")
        for key in (key for key, value in each.items() if not isinstance(value, str)):
            raise ChaosError(f"in its label {label}, `{key[:80]}` of field {number} is not a string")
    return list(found)


def read_fields(labels: Mapping[str, str], label: str) -> list[InputField] | None:
    if (text := labels.get(label)) is None:
        return None
    try:
        fields = TypeAdapter(list[InputField]).validate_python(descriptors_in(text, label))
    except ValidationError as error:
        first = error.errors()[0]
        number, key = first["loc"][:2]
        raise ChaosError(f"in its label {label}, `{key}` of field {int(number) + 1}: {first['msg']}") from None
    return [each for each in fields if each.type != "group"]
