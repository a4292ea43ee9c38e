"""The descriptors of `krknctl.input_fields`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from krkn_plugins.model.input_fields import GO_BOOLEANS, FieldType, InputField
from krkn_plugins.model.patterns import found_in
from krkn_plugins.packaging.verify.finding import Finding

Descriptor = Mapping[str, str]

_FLAGS_OF_CLIENTS = (
    "kubeconfig|alerts-profile|metrics-profile|detached|form|help|private-registry.*|run-unsigned-images|dry-run"
)
_VARIABLES_OF_CLIENTS = (
    *("RESILIENCY_ENABLED_MODE", "KRKN_ALERTS_YAML_CONTENT", "RESILIENCY_SCORE", "RESILIENCY_FILE", "ES_PASSWORD"),
    *("KUBECONFIG", "PORT", "SIGNAL_STATE", "SIGNAL_ADDRESS", "PUBLISH_KRAKEN_STATUS"),
    *("SCENARIO_TYPE", "SCENARIO_FILE"),
)
# The last branch steps over any other escape, so that an escaped backslash or bracket starts nothing.
_ONLY_IN_RE2 = re.compile(r"(\\[AzQECpP]|\\x\{|\(\?[-imsUP]|\[:\^?[a-z]+:\])|\\.")


def check_fields(own: Sequence[Descriptor], shared: Sequence[Descriptor]) -> Iterator[Finding]:
    for fields, noun in ((own, "field"), (shared, "global field")):
        for key in ("name", "variable"):
            for value, count in Counter(each[key] for each in fields if each.get(key)).items():
                if count > 1:
                    yield Finding(f"{count} {noun}s have the {key} {value}", "rename all but one", key == "name")
        groups = {each.get("name") for each in fields if each.get("type", "").lower() == "group"}
        variables = {each.get("variable") for each in (*own, *shared)}
        for number, field in enumerate(fields, 1):
            for finding in (*_check_field(field), *_check_references(field, groups, variables)):
                yield finding._replace(problem=f"{noun} {field.get('name') or number}: {finding.problem}")
    for variable in (each["variable"] for each in own if each.get("variable") in _VARIABLES_OF_CLIENTS):
        yield Finding(f"the variable {variable} is one that Krkn's clients or scripts set", "choose another")
    for name in sorted({each.get("name", "") for each in own} & {each.get("name", "") for each in shared}):
        yield Finding(f"{name} is both a field and a global field", "rename one", breaks=False)


def _check_field(field: Descriptor) -> Iterator[Finding]:
    field_type = field.get("type", "").lower()
    needed = ["name", "variable", "type", "description", "short_description"]
    needed += {"enum": ["allowed_values", "separator"], "file": ["mount_path"]}.get(field_type, [])
    yield from (Finding(f"it has no {key}, which a client needs", "add it") for key in needed if not field.get(key))
    if re.fullmatch(_FLAGS_OF_CLIENTS, field.get("name", "")):
        yield Finding("krknctl keeps that flag for itself", "choose another name")
    for key in (key for key in ("required", "secret") if field.get(key, "false") not in GO_BOOLEANS):
        yield Finding(f"{key} is not a Go boolean", 'write "true" or "false"')
    if field_type not in get_args(FieldType):
        yield Finding("its type is not known", f"use one of {', '.join(get_args(FieldType))}")
        return
    findings = list(_check_validator(field["validator"], field_type)) if field.get("validator") else []
    yield from findings
    if not any(each.breaks for each in findings):
        yield from _check_default(field, field_type)


def _check_validator(pattern: str, field_type: str) -> Iterator[Finding]:
    try:
        found_in("", pattern)
    except ValueError:
        yield Finding("its validator is not RE2, which krknctl uses", "do without lookarounds and back-references")
    if special := next(filter(None, _ONLY_IN_RE2.findall(pattern)), None):
        yield Finding(f"the console's JavaScript does not read {special} as RE2 does", "spell it out, as in [A-Za-z]")
    if field_type != "string":
        yield Finding("its validator is never used", "make it a string, or drop the validator", breaks=False)
    elif not (pattern.startswith("^") and pattern.endswith("$")):
        yield Finding("its validator may match any part of a value", "write ^(...)$", breaks=False)


def _check_default(field: Descriptor, field_type: str) -> Iterator[Finding]:
    if (default := field.get("default")) is None:
        return
    rules = {key: field[key] for key in ("validator", "allowed_values", "separator") if key in field}
    if field_type == "group" or (default == "" and field_type != "string"):
        yield Finding(f"a {field_type} with this default breaks krknctl", "leave the key default out")
    elif objection := InputField.model_validate({"name": "", "type": field_type, **rules}).objection(default):
        yield Finding(f"its default {objection}", "change it, or leave the key out")
    elif field_type == "boolean" and default not in ("true", "false"):
        yield Finding("the console may misread its default", 'write "true" or "false"', breaks=False)


def _check_references(field: Descriptor, groups: set[str | None], variables: set[str | None]) -> Iterator[Finding]:
    if field.get("group") and field["group"] not in groups:
        yield Finding(f"there is no group {field['group']}", "add a field of type group with that name", False)
    if field.get("mutually_excludes") and field["mutually_excludes"] not in variables:
        yield Finding("mutually_excludes names no variable", "give the other field's variable, not its name", False)
    variable = field.get("variable", "")
    if field.get("type", "").lower() == "file" and variable.removesuffix("_FILE") not in variables - {variable}:
        yield Finding("the console cannot pass a file of this type", "add one of type file_base64", breaks=False)
    if field.get("requires"):
        yield Finding("no client enforces requires", "check it in the image too", breaks=False)
