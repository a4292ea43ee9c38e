"""Finds the middlewares' blocks in a document, beside `scenario` or inside it."""

import pkgutil
from collections.abc import Collection
from functools import cache, partial
from importlib.metadata import entry_points
from inspect import isabstract
from typing import Any

from pydantic.alias_generators import to_camel, to_pascal

from krkn_plugins import middleware
from krkn_plugins.authoring.kind import Kind
from krkn_plugins.authoring.middleware import Middleware
from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.model.errors import InputError, load_installed
from krkn_plugins.model.spec import Blank, Locator, parse
from krkn_plugins.model.words import folded, suggestion

ENTRY_POINT_GROUP = "krkn_plugins.middlewares"

Blocks = dict[str, RawDocument]


@cache
def middleware_homes() -> dict[str, str]:
    """Where the class of each key is, as MODULE:NAME. Another package cannot replace a built-in one."""
    added = {each.name[0].lower() + each.name[1:]: each.value for each in entry_points(group=ENTRY_POINT_GROUP)}
    modules = (each.name for each in pkgutil.iter_modules(middleware.__path__) if not each.ispkg)
    built_in = {to_camel(name): f"{middleware.__name__}.{name}:{to_pascal(name)}" for name in modules}
    return built_in | {key: home for key, home in sorted(added.items()) if key not in built_in}


def find_middleware(key: str) -> type[Middleware]:
    home = middleware_homes()[key]
    found = load_installed(f"middleware {key} ({home})", partial(pkgutil.resolve_name, home))
    if not (isinstance(found, type) and issubclass(found, Middleware) and found.key() == key) or isabstract(found):
        raise InputError(f"the entry point {key} ({home}) should be a Middleware of that name, with a `wrapper`")
    return found


def take_blocks(source: RawDocument, blocks: Blocks, own: Collection[str] = ()) -> dict[str, Any]:
    """Moves the blocks of a map into `blocks`, and returns the rest. `own` has a kind's fields, folded: those stay."""
    keys = {folded(key): key for key in middleware_homes() if folded(key) not in own}
    rest = {}
    for spelt, value in source.data.items():
        if not (key := keys.get(folded(spelt))):
            rest[spelt] = value
            may_be_block = isinstance(value, dict | list) and folded(spelt) not in own
            if may_be_block and suggestion(spelt, keys.values()).startswith("did you mean"):
                raise InputError(f"{source.locate((spelt,))}: unknown key; {suggestion(spelt, keys.values())}")
        elif key in blocks:
            raise InputError(f"{source.locate((spelt,))}: is given twice; keep one")
        elif value is not None and not isinstance(value, Blank):
            blocks[key] = RawDocument(value, source.at(spelt))
    return rest


def parse_blocks(blocks: Blocks, kind: Kind) -> tuple[Middleware, ...]:
    """Outermost first."""
    parsed = []
    for key, block in blocks.items():
        model = find_middleware(key)
        locate = _without_first(block.locate) if model.only_field else block.locate
        field = model.only_field or (model.text_field if isinstance(block.data, str) else None)
        data = {field: block.data} if field else block.data
        if isinstance(data, dict):
            given = set(map(folded, data))
            data = data | {name: value for name, value in kind.block_defaults.get(key, {}).items() if name not in given}
        parsed.append(each := parse(model, data, locate))
        if misfit := each.misfit(kind):
            raise InputError(f"{locate(misfit[0])}: {misfit[1]}")
    return tuple(sorted(parsed, key=lambda each: each.depth))


def _without_first(locate: Locator) -> Locator:
    return lambda path: locate(path[1:])
