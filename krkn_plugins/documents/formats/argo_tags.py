"""Argo's `{{tags}}`, which it replaces in the text before any YAML in it is parsed."""

import re
from dataclasses import dataclass, replace
from typing import Self

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.reader import MAX_BYTES
from krkn_plugins.model.spec import Unquoted

# Argo leaves other tags alone, such as those of Litmus's probes.
_TAG = re.compile(
    r"\{\{\s*+(=|(?:workflow|inputs|outputs|steps|tasks|item|pod|node|retries|cronworkflow)\b)([^{}]*+)\}\}"
)
# Even an empty value takes time to read.
_PER_VALUE = 50


@dataclass
class _Budget:
    characters: int = MAX_BYTES


@dataclass(frozen=True)
class Tags:
    values: dict[str, str | None]
    """None is a value that only a run in Argo would know."""
    budget: _Budget

    @classmethod
    def of(cls, name: str, namespace: str, metadata: Fields) -> Self:
        values = {"workflow.name": name, "workflow.namespace": namespace or None, "workflow.uid": "uid"}
        for key in ("labels", "annotations"):
            marks = given.items() if isinstance(given := metadata.raw(key), dict) else ()
            values |= {f"workflow.{key}.{mark}": value for mark, value in marks if type(value) in (str, Unquoted)}
        return cls(values, _Budget())

    def having(self, prefix: str, parameters: dict[str, str | None]) -> Self:
        """In place of those with this prefix."""
        kept = {name: value for name, value in self.values.items() if not name.startswith(prefix)}
        self.budget.characters -= len(kept) + _PER_VALUE * len(parameters)
        return replace(self, values=kept | {prefix + name: value for name, value in parameters.items()})

    def text(self, holder: Fields, key: str) -> str:
        return self.filled(holder.get(key, str, ""), holder, key)

    def filled(self, text: str, holder: Fields, key: str) -> str:
        def spend(piece: str) -> str:
            self.budget.characters -= len(piece)
            if self.budget.characters < 0:
                holder.refuse(key, f"with its parameters and repeats, the workflow passes {MAX_BYTES // 2**20} MiB")
            return piece

        def value(tag: re.Match[str]) -> str:
            if (found := self.values.get((tag[1] + tag[2]).strip())) is None:
                holder.refuse(key, f"{tag[0][:200]} has no value in this file")
            return spend(found)

        self.budget.characters -= _PER_VALUE
        return _TAG.sub(value, spend(text))

    def parameter(self, given: Fields, key: str = "value") -> str | None:
        given.harmless("description", "enum", "globalName", "default", "value", why="only its value counts")
        given.refuse_any("valueFrom", why="is not read here; give the value itself")
        return None if given.raw(key) is None else self.text(given, key)

    def arguments(self, holder: Fields) -> dict[str, str | None]:
        listed = holder.block("arguments").blocks("parameters")
        holder.block("arguments").refuse_any("artifacts", why="cannot be passed on here; give each in its template")
        return {each.require("name", str): self.parameter(each) for each in listed}
