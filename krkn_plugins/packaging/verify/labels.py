"""The labels, as an image's config has them and as its history does."""

import re
from collections.abc import Iterator, Mapping, Sequence

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.input_fields import GLOBAL_LABEL, GO_BOOLEANS, SCENARIO_LABEL, descriptors_in
from krkn_plugins.packaging.verify.fields import check_fields
from krkn_plugins.packaging.verify.finding import Finding

_TITLES = ("krknctl.title", "krknctl.title.global")
_TEXTS = (*_TITLES, "krknctl.description", "krknctl.description.global")
_FIELDS = (SCENARIO_LABEL, GLOBAL_LABEL)
_SWITCHES = ("krknctl.is_a_scenario", "krknctl.has_rollback", "krknctl.privileged")
_ONE_INSTRUCTION = "give it a one-line LABEL instruction of its own, with the value in single quotes"


def check_labels(labels: Mapping[str, str]) -> Iterator[Finding]:
    for key in (*_TEXTS, *_FIELDS):
        if key not in labels or (key in _TITLES and not labels[key].strip()):
            example = "[]" if key in _FIELDS else "text"
            yield Finding(f"it has no label {key}, which krknctl needs", f"add LABEL {key}='{example}'")
        elif "\n" in labels[key] or (key in _TEXTS and '"' in labels[key]):
            yield Finding(f"krknctl cuts {key} at a double quote or a line break", "take it out")
    for key in (key for key in _SWITCHES if labels.get(key, "false") not in GO_BOOLEANS):
        yield Finding(f"{key} is not a Go boolean, which makes the image unreadable", "write true or false")
    if GO_BOOLEANS.get(labels.get("krknctl.is_a_scenario", "false")) is False:
        yield Finding("the operator will not list it", "add LABEL krknctl.is_a_scenario=true")
    if GO_BOOLEANS.get(labels.get("krknctl.privileged", "")):
        yield Finding("the operator will run it privileged", "drop krknctl.privileged unless that is meant", False)
    found = {}
    for key in (key for key in _FIELDS if key in labels):
        try:
            found[key] = descriptors_in(labels[key], key)
        except ChaosError as error:
            yield Finding(str(error), 'write an array of objects whose every value is in quotes, as in "default":"1"')
    yield from check_fields(found.get(SCENARIO_LABEL, []), found.get(GLOBAL_LABEL, []))


def check_history(labels: Mapping[str, str], history: Sequence[str]) -> Iterator[Finding]:
    """`history` has the newest command first, as a private registry gives it to krknctl 0.12."""
    for key in (key for key in (*_TEXTS, *_FIELDS, *_SWITCHES) if key in labels):
        said = [command.partition(f"LABEL {key}=")[2] for command in history if f"LABEL {key}=" in command]
        if not said:
            yield Finding(f"no command in its history is LABEL {key}=, and krknctl reads that", _ONE_INSTRUCTION)
        elif re.search(r"\s[-\w]+(\.[-\w]+)+=", said[0].replace(labels[key], "")):
            yield Finding(f"{key} shares its LABEL instruction, and swallows the other keys", _ONE_INSTRUCTION)
        elif labels[key] not in said[0]:
            yield Finding(f"its history and its config differ on {key}; are its quotes escaped?", _ONE_INSTRUCTION)
        elif len(set(said)) > 1 and not key.endswith(".global"):
            mend = "build on an image that lacks it"
            yield Finding(f"{key} is set twice, and Quay's reader takes the base image's", mend, breaks=False)
