"""Finds the kinds that have ticks: the files of `krkn_plugins.kinds`, and other packages' entry points."""

import pkgutil
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from inspect import isabstract

from krkn_plugins import kinds
from krkn_plugins.authoring.kind import Kind
from krkn_plugins.model.errors import InputError, load_installed
from krkn_plugins.model.words import folded

ENTRY_POINT_GROUP = "krkn_plugins.kinds"


@cache
def _built_in_modules() -> dict[str, str]:
    return {folded(module.name): module.name for module in pkgutil.iter_modules(kinds.__path__)}


def installed_kind(name: str) -> type[Kind] | None:
    """Imports only the kind that is asked for."""
    wanted = folded(name)
    if module_name := _built_in_modules().get(wanted):
        members = vars(import_module(f"{kinds.__name__}.{module_name}")).items()
        candidates = [member for key, member in members if folded(key) == wanted]
    else:
        candidates = [_load(each) for each in entry_points(group=ENTRY_POINT_GROUP) if folded(each.name) == wanted]
    return next((each for each in candidates if isinstance(each, type) and issubclass(each, Kind)), None)


def _load(point: EntryPoint) -> type[Kind]:
    loaded = load_installed(f"kind {point.name} ({point.value})", point.load)
    if not (isinstance(loaded, type) and issubclass(loaded, Kind) and folded(loaded.__name__) == folded(point.name)):
        raise InputError(f"the entry point {point.name} ({point.value}) should be a Kind of that name")
    if isabstract(loaded):
        raise InputError(f"the installed kind {point.name} lacks {', '.join(sorted(loaded.__abstractmethods__))}")
    return loaded


def all_kinds() -> list[type[Kind]]:
    names = {*_built_in_modules(), *map(folded, entry_points(group=ENTRY_POINT_GROUP).names)}
    return [kind for name in sorted(names) if (kind := installed_kind(name))]
