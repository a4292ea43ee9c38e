"""From a call's keywords to a scenario and the settings of its run."""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

from krkn_plugins.documents.bundle import Bundle, assemble
from krkn_plugins.documents.catalog import conduct_of, find_kind
from krkn_plugins.documents.definitions import once_by_default
from krkn_plugins.documents.reader import RawDocument, read_bytes
from krkn_plugins.installed_kinds import all_kinds
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import tag_of
from krkn_plugins.model.options import Access, RunOptions
from krkn_plugins.model.spec import FieldPath, parse
from krkn_plugins.model.words import folded, snake, suggestion
from krkn_plugins.packaging.request import checked_namespace

# These flags are keywords of Python itself.
_FLAG_OF = {"run_for": "for", "continue_run": "continue"}


def settings_from(flags: Mapping[str, object]) -> tuple[RunOptions, Access]:
    if blank := [key for key, value in flags.items() if value is None and folded(key) == "dryrun"]:
        raise InputError(f"{blank[0]}: is None; give True or False, or leave it out")
    given = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in flags.items()}
    access = {key: value for key, value in given.items() if folded(key) in Access.spellings()}
    options = {_FLAG_OF.get(key, key): value for key, value in given.items() if key not in access}
    return parse(RunOptions, options, _keyword), parse(Access, access, _keyword)


def request_from(name: str, namespace: str, keywords: Mapping[str, object]) -> tuple[Bundle, RunOptions, Access]:
    if not (kind := find_kind(str(name))):
        raise InputError(f"{name} is not a kind; {suggestion(str(name), [each.__name__ for each in all_kinds()])}")
    if conduct_of(kind) or kind.read_only:
        raise InputError(f"{kind.__name__} has no fault of its own to hold; give it to `run`")
    of_the_run = (RunOptions.spellings().keys() | Access.spellings().keys()) - kind.spellings().keys()
    _refuse_misspelt_flags(keywords, kind.spellings(), of_the_run)
    flags = {key: value for key, value in keywords.items() if folded(key) in of_the_run}
    options, access = settings_from(flags)
    fields = once_by_default({key: value for key, value in keywords.items() if key not in flags})
    document = {"kind": kind.__name__, "name": tag_of(kind.__name__), "scenario": _as_if_from_a_file(fields)}
    source = RawDocument(document, lambda path: _keyword(path[1:]))
    bundle = assemble([source], checked_namespace(namespace, "namespace"))
    [scenario] = bundle.scenarios
    if scenario.spec.repeats or scenario.spec.repeat_every:
        raise InputError("a `with` block holds its fault once; leave the schedule out")
    if options.in_containers:
        raise InputError("runner: a `with` block holds its fault in this process; leave the runner out")
    return bundle, options, access


def _refuse_misspelt_flags(keywords: Iterable[str], fields: Collection[str], flags: Collection[str]) -> None:
    spellings = RunOptions.spellings() | Access.spellings()
    for key in (each for each in keywords if folded(each) not in {*fields, *flags}):
        nearest = get_close_matches(folded(key), [*fields, *flags], n=1, cutoff=0.8)
        if nearest and nearest[0] in flags:
            raise InputError(f"{key}: unknown key; did you mean {snake(spellings[nearest[0]])}?")


def _as_if_from_a_file(fields: Mapping[str, object]) -> object:
    """So `None` is a blank value, which a floor or a selector refuses, and the limits on size hold."""
    try:
        text = json.dumps(fields, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"a field should be text, a number, a list or a dict: {error}") from None
    [document] = read_bytes(text.encode(errors="replace"), "the keywords")
    return document.data


def _keyword(path: FieldPath) -> str:
    return ".".join(map(str, path)) or "the keywords"
