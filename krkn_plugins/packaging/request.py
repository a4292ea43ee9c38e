"""From the values of inputs, given as variables or flags, to something that can run."""

import os
from base64 import b64decode
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from krkn_plugins.cluster.access import connect
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.documents.bundle import Bundle, assemble
from krkn_plugins.documents.catalog import find_kind
from krkn_plugins.documents.definitions import once_by_default
from krkn_plugins.documents.parameters import parse_settings_text
from krkn_plugins.documents.reader import RawDocument, read_bytes, read_paths
from krkn_plugins.documents.stored import Finder, in_cluster
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import IMAGE_MOUNTS, WORKFLOW_KIND, tag_of
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import Access, RunOptions
from krkn_plugins.model.spec import Blank, FieldPath, Spec, SpecT, parse
from krkn_plugins.model.values import Namespace
from krkn_plugins.model.words import folded
from krkn_plugins.packaging.inputs import DOCUMENT, DOCUMENT_PATH, NAMESPACE, PARAMETERS, Input

_IN_A_PLAN = f"in a krknctl plan, mount the file at {IMAGE_MOUNTS['DOCUMENT_FILE']} with `volumes` instead"


class _Scope(Spec):
    namespace: Namespace | None = None


def checked_namespace(given: object, spelt: str) -> str | None:
    return parse(_Scope, {"namespace": given}, lambda _: spelt).namespace


@dataclass(frozen=True)
class Given:
    inputs: Sequence[Input]
    values: Mapping[Input, str]
    """Only those that are set."""
    spell: Callable[[Input], str]
    """An input's name as the user wrote it: a variable or a flag."""
    files: Collection[Input] = ()
    """The blocks whose value is the path of a file."""

    def section(self, name: str, model: type[SpecT]) -> SpecT:
        return parse(model, self._block(name), lambda path: self._locate((name, *path)))

    def options(self) -> RunOptions:
        return self.section("run", RunOptions)

    def access(self) -> Access:
        return self.section("access", Access)

    def namespace(self) -> str | None:
        return checked_namespace(self._block("metadata").get("namespace"), self.spell(NAMESPACE))

    def api(self) -> HttpApi:
        return HttpApi(connect(self.access(), os.environ))

    @property
    def stored(self) -> Finder:
        return in_cluster(lambda: connect(self.access(), os.environ))

    def bundle(self, kind: str) -> Bundle:
        sources = self._documents()
        if sources is None:
            sources = [self._from_fields(kind)]
        settings = parse_settings_text(self.values.get(PARAMETERS, ""), self.spell(PARAMETERS))
        return require_kind(assemble(sources, self.namespace(), settings, self.stored), kind)

    def _documents(self) -> list[RawDocument] | None:
        encoded, path = self.values.get(DOCUMENT), self.values.get(DOCUMENT_PATH)
        if encoded is None and path is None:
            return None
        if encoded and path:
            raise InputError(f"{self.spell(DOCUMENT)} and {self.spell(DOCUMENT_PATH)} are both set; keep one")
        # Clients send every default, so only another value shows that a field was meant.
        for each, value in self.values.items():
            if each.path[0] in ("scenario", "blocks") and value != each.default:
                raise InputError(f"{self.spell(each)}: cannot stand beside a whole document; set it in there")
        if path:
            return read_paths([path])
        try:
            content = b64decode("".join(str(encoded).split()), validate=True)
        except ValueError:
            raise InputError(f"{self.spell(DOCUMENT)}: should be a YAML file in base64; {_IN_A_PLAN}") from None
        return read_bytes(content, self.spell(DOCUMENT))

    def _from_fields(self, kind: str) -> RawDocument:
        if kind == WORKFLOW_KIND:
            raise InputError(
                f"give the workflow as {self.spell(DOCUMENT)} or {self.spell(DOCUMENT_PATH)}; {_IN_A_PLAN}"
            )
        settings = self._block("scenario")
        options = self.options().bounded()
        if options.ticks != 1 and not settings.keys() & {"interval", "cron"}:
            limit = self._locate(("run", "for" if options.ticks is None else "ticks"))
            raise InputError(f"{limit}: to repeat, give an interval or a cron too")
        if any(each.path[:2] == ("scenario", "matchers") for each in self.inputs) and _needs_matchers(kind):
            settings.setdefault("matchers", {})
        metadata = {"name": tag_of(kind)} | self._block("metadata")
        document = {"kind": kind, "metadata": metadata, "scenario": once_by_default(settings)}
        blocks = {
            each.path[1]: _without_its_key(each.path[1], block)
            for each, text in self.values.items()
            if each.path[0] == "blocks"
            for block in self._read_block(each, text)
        }

        def locate(path: FieldPath) -> str:
            return blocks[str(path[0])].locate(path[1:]) if path and path[0] in blocks else self._locate(path)

        return RawDocument(document | {key: block.data for key, block in blocks.items()}, locate)

    def _read_block(self, given: Input, text: str) -> list[RawDocument]:
        if given not in self.files:
            return read_bytes(text.encode(errors="replace"), self.spell(given))
        if len(found := read_paths([text])) != 1:
            raise InputError(f"{self.spell(given)}: {text} should have one block, and has {len(found)}")
        return found

    def _block(self, section: str) -> Json:
        block: Json = {}
        for each, value in self.values.items():
            if each.path[0] == section:
                parent = block
                for key in each.path[1:-1]:
                    parent = parent.setdefault(key, {})
                parent[each.path[-1]] = value
        return block

    def _locate(self, path: FieldPath) -> str:
        related = [each for each in self.inputs if each.path[: len(path)] == path[: len(each.path)]]
        nearest = [each for each in related if len(each.path) <= len(path) + 1] or related
        return ", ".join(map(self.spell, nearest)) if path else "the inputs"


def _without_its_key(key: str, block: RawDocument) -> RawDocument:
    """A block may be given with the line that names it."""
    if isinstance(block.data, dict) and list(map(folded, block.data)) == [folded(key)]:
        [(spelt, data)] = block.data.items()
        if not isinstance(data, Blank):
            return RawDocument(data, block.at(spelt))
    return block


def _needs_matchers(kind_name: str) -> bool:
    return bool((kind := find_kind(kind_name)) and kind.model_fields["matchers"].is_required())


def require_kind(bundle: Bundle, kind: str) -> Bundle:
    for each in bundle.runnables:
        # A file of another tool may come to a workflow or to scenarios, which its user need not know.
        if kind not in (each.subject.kind, WORKFLOW_KIND):
            found = each.subject.kind
            raise InputError(f"{each.name} is a {found}, and this runs only {kind}; use `{tag_of(found)}`")
    return bundle
