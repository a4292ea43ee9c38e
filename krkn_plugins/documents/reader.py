"""Reads YAML into plain data in which every scalar is the text that was typed, and each has a line."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from krkn_plugins.documents.problems import Problems
from krkn_plugins.documents.size import MAX_DEPTH, MAX_VALUES, check_size
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.spec import Blank, FieldPath, Locator, Unquoted
from krkn_plugins.model.words import folded, suggestion

MAX_BYTES = 4 * 1024 * 1024
_NULL = "tag:yaml.org,2002:null"
_LIST_KEYS = ("apiVersion", "kind", "metadata", "items")
_MERGE = "tag:yaml.org,2002:merge"
_USUAL_CAUSES = {
    ("exceeded maximum nesting depth",): f"it nests deeper than the limit of {MAX_DEPTH}",
    ("found character that cannot",): "indent with spaces and not tabs, and quote a value that starts with @, % or `",
    ("mapping values are not", "could not find expected ':'"): "check the indentation, and for a plain space after ':'",
}


@dataclass(frozen=True)
class RawDocument:
    data: Any
    locate: Locator
    namespace: str | None = None
    """For the reader of another tool's file: the one that the run was given, as by `-n`."""
    experiments: "Mapping[str, Sequence[RawDocument]] | None" = None
    """For Litmus's reader: its ChaosExperiments that were given beside this document, by name."""

    def at(self, *path: str | int) -> Locator:
        return lambda rest: self.locate(path + rest)

    def get(self, key: str) -> Any:
        """A top-level value, by any spelling of its key."""
        pairs = self.data.items() if isinstance(self.data, dict) else ()
        return next((value for name, value in pairs if folded(name) == folded(key)), None)

    @property
    def file(self) -> str:
        return self.locate(()).rpartition(":")[0]

    @property
    def kind(self) -> str:
        return kind.strip() if type(kind := self.get("kind")) in (str, Unquoted) else ""


def expand(paths: Iterable[str]) -> list[str]:
    """Folders become their YAML files, one level deep and in name order."""
    files = []
    for path in paths:
        if path == "-" or not os.path.isdir(path):  # noqa: PTH112  # Path raises on a name that is too long.
            files.append(path)
            continue
        # Editors and macOS leave hidden files with the same suffix.
        visible = (each for each in sorted(Path(path).iterdir()) if not each.name.startswith("."))
        named = (each for each in visible if each.suffix.lower() in (".yaml", ".yml"))
        # A link that leads nowhere is kept, so that reading it fails.
        found = [str(each) for each in named if each.is_file() or not each.exists()]
        if not found:
            raise InputError(f"{path}: this folder has no .yaml or .yml file")
        files += found
    return files


def read_paths(paths: Iterable[str]) -> list[RawDocument]:
    documents: list[RawDocument] = []
    problems = Problems()
    for path in expand(paths):
        with problems.gathered():
            documents += read_bytes(_content(path), "<stdin>" if path == "-" else path)
    problems.raise_any()
    return documents


def _content(path: str) -> bytes:
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_bytes(content: bytes, origin: str) -> list[RawDocument]:
    if len(content) > MAX_BYTES:
        raise InputError(f"{origin}: is larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        check_size(content, origin)
        nodes = list(yaml.compose_all(content, yaml.CSafeLoader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        since = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = next(
            (f"; {cause}" for start, cause in _USUAL_CAUSES.items() if str(error.problem).startswith(start)), ""
        )
        raise InputError(f"{origin}:{line}: is not valid YAML: {error.problem}{since}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{origin}: byte {error.position}: {error.reason}; save the file as UTF-8") from None
    file = _File(origin)
    return [each for node in nodes if node.tag != _NULL for each in _unwrap_list(file.document(node))]


def _unwrap_list(document: RawDocument) -> Iterator[RawDocument]:
    if folded(document.kind) != "list":
        yield document
        return
    for key in document.data:
        if folded(key) not in map(folded, _LIST_KEYS):
            raise InputError(f"{document.locate((key,))}: unknown key; {suggestion(key, _LIST_KEYS)}")
    items = document.get("items")
    if not isinstance(items, list):
        raise InputError(f"{document.locate(('items',))}: should be a list of documents")
    for index, item in enumerate(items):
        yield from _unwrap_list(RawDocument(item, document.at("items", index)))


class _File:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._values = 0
        self._entries: dict[yaml.Node, dict[str, tuple[yaml.Node, yaml.Node]]] = {}

    def document(self, root: yaml.Node) -> RawDocument:
        return RawDocument(self._plain(root, 0), lambda path: self._locate(root, path))

    def _plain(self, node: yaml.Node, depth: int) -> Any:
        self._count(node, depth)
        if node.tag.startswith("!"):
            raise self._refusal(node, "YAML reads a leading ! as a tag; put the value in quotes")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {key: self._plain(value, depth + 1) for key, (_, value) in self._pairs(node, depth).items()}
        if node.tag == _NULL:
            return Blank(node.value)
        is_unquoted = isinstance(node, yaml.ScalarNode) and not node.style
        return Unquoted(node.value) if is_unquoted and Unquoted.SHAPE.match(node.value) else node.value

    def _pairs(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        self._count(node, depth, len(node.value))
        if not isinstance(node, yaml.MappingNode):
            raise self._refusal(node, "<< can merge only maps")
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if key.tag == _MERGE:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._pairs(source, depth + 1) | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise self._refusal(key, "a key should be text; is a {{ placeholder }} left unfilled?")
            elif key.value in own:
                first = own[key.value][0].start_mark.line + 1
                raise self._refusal(key, f"the key {key.value} is repeated from line {first}; keep one")
            else:
                own[key.value] = (key, value)
        self._entries[node] = merged | own
        return self._entries[node]

    def _count(self, node: yaml.Node, depth: int, values: int = 1) -> None:
        self._values += values
        if depth > MAX_DEPTH:
            raise self._refusal(node, f"its aliases nest deeper than the limit of {MAX_DEPTH}")
        if self._values > MAX_VALUES:
            raise self._refusal(node, f"with aliases expanded, it passes the limit of {MAX_VALUES:,} values")

    def _refusal(self, node: yaml.Node, why: str) -> InputError:
        return InputError(f"{self._origin}:{node.start_mark.line + 1}: {why}")

    def _locate(self, node: yaml.Node, path: FieldPath) -> str:
        """The line of the field or, if it is missing, of the nearest one around it."""
        line = node.start_mark.line
        for part in path:
            if isinstance(part, int) and isinstance(node, yaml.SequenceNode):
                node = node.value[min(part, len(node.value) - 1)] if node.value else node
                line = node.start_mark.line
                continue
            if isinstance(part, int):  # One map may stand for a list of one.
                continue
            entries = self._entries.get(node, {})
            spellings = (pair for key, pair in entries.items() if folded(key) == folded(str(part)))
            if not (pair := entries.get(str(part)) or next(spellings, None)):
                break
            line, node = pair[0].start_mark.line, pair[1]
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
        return f"{self._origin}:{line + 1}" + (f": {field}" if field else "")
