"""The base of every model that users fill in, and the way its errors are worded."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NoReturn, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from krkn_plugins.model.errors import InputError
from krkn_plugins.model.words import folded, suggestion

FieldPath = tuple[str | int, ...]
Locator = Callable[[FieldPath], str]
"""Names a field's place as its author knows it: a file and line, a variable or a flag."""

# Enough for any seed, and far from what overflows a float.
_MOST_BITS = 256


class Blank(str):
    """A YAML null. A field takes it as unset; as a user's own label it stays the text typed."""


class Unquoted(str):
    """Text with no quotes that JSON would read as a number, `true` or `false`. Only a JSON value takes it as that."""

    SHAPE = re.compile(r"(true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?)\Z")


class NeverBlank:
    """Marks a field whose default does more harm than any value that was meant but left out."""


@dataclass(frozen=True)
class AlsoSpelt:
    """Another key for a field."""

    key: str


@dataclass(frozen=True)
class AsInput:
    """Overrides how a field appears as an image's input and as a flag."""

    name: str | None = None
    variable: str | None = None
    type: str | None = None
    hidden: bool = False


class Choice(StrEnum):
    """Members match whatever their letter case, `-` and `_`."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((member for member in cls if folded(member) == folded(str(value))), None)


class Spec(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @classmethod
    def spellings(cls) -> dict[str, str]:
        """Each field's key, by every folded spelling of it."""
        return {
            folded(spelling): str(field.alias)
            for field in cls.model_fields.values()
            for spelling in (str(field.alias), *(each.key for each in field.metadata if isinstance(each, AlsoSpelt)))
        }

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {str(field.alias): field for field in cls.model_fields.values()}
        aliases = cls.spellings()
        matched: dict[str, Any] = {}
        spelt: dict[str, str] = {}
        problems: list[tuple[FieldPath, str]] = []
        for key, value in given.items():
            alias = aliases.get(folded(key))
            if alias is None:
                problems.append(((key,), f"unknown key; {suggestion(key, fields)}"))
            elif spelt.setdefault(alias, key) != key:
                problems.append(((key,), f"is the same key as {spelt[alias]}; keep one"))
            elif isinstance(value, Blank) and NeverBlank in fields[alias].metadata:
                problems.append(((key,), "has no value; give one or remove the key"))
            elif value is not None and not isinstance(value, Blank):
                matched[alias] = value
        if problems:
            refuse_all(problems)
        return matched

    @model_validator(mode="after")
    def _has_no_huge_number(self) -> Self:
        for name, value in vars(self).items():
            if type(value) is int and value.bit_length() > _MOST_BITS:
                refuse(str(type(self).model_fields[name].alias), "is too large a number")
        return self

    def as_data(self) -> dict[str, Any]:
        """Plain data that parses back to an equal model."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)


def refuse(field: str | FieldPath, message: str) -> NoReturn:
    """For a validator that weighs several fields: blames one of them."""
    refuse_all([((field,) if isinstance(field, str) else field, message)])


def refuse_all(problems: list[tuple[FieldPath, str]]) -> NoReturn:
    details = [
        InitErrorDetails(type=PydanticCustomError("refused", "{why}", {"why": why}), loc=path, input=None)
        for path, why in problems
    ]
    raise ValidationError.from_exception_data("document", details)


SpecT = TypeVar("SpecT", bound=Spec)


def parse(model: type[SpecT], data: object, locate: Locator) -> SpecT:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A list whose only item is wrong is reported as empty too.
        parents = {each["loc"][:length] for each in error.errors() for length in range(len(each["loc"]))}
        real = (each for each in error.errors() if each["type"] != "too_short" or each["loc"] not in parents)
        raise InputError(*(f"{locate(each['loc'])}: {_reword(each)}" for each in real)) from None


def _reword(error: ErrorDetails) -> str:
    match error["type"]:
        case "refused":
            return error["msg"]
        case "value_error":
            return str(error["ctx"]["error"])
        case "missing":
            return "is required"
        case "model_type" | "dict_type":
            return "should be a map of keys and values"
        case "tuple_type" | "list_type":
            return "should be a list"
        case "too_short":
            return "should not be empty"
        case "string_type":
            return "should be one piece of text, not a list or a map"
        case "bool_parsing" | "bool_type":
            return "should be true or false"
        case "int_parsing" | "int_type" | "int_from_float":
            return "should be a whole number"
        case _:
            return error["msg"].removeprefix("Input ")
