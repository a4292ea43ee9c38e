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
_TRUE, _FALSE = ("1", "t", "true"), ("0", "f", "false")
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
        if self.type == "boolean" and value.lower() not in (*_TRUE, *_FALSE):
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


def read_fields(labels: Mapping[str, str], label: str) -> list[InputField] | None:
    if (text := labels.get(label)) is None:
        return None
    if len(text) > _LONGEST_LABEL:
        raise ChaosError(f"its label {label} is longer than the limit of 1 MiB")
    try:
        fields = TypeAdapter(list[InputField]).validate_python(json.loads(text[text.find("[") : text.rfind("]") + 1]))
    except ValidationError as error:
        first = error.errors()[0]
        raise ChaosError(f"its label {label} is broken at {first['loc']}: {first['msg']}") from None
    except (ValueError, RecursionError):
        raise ChaosError(f"its label {label} is not a JSON array") from None
    return [each for each in fields if each.type != "group"]
