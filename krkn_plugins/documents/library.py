"""The scenario documents, as one workflow sees them, or as they are when there is none."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from krkn_plugins.documents.definitions import Definition, define
from krkn_plugins.documents.parameters import substituted
from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.documents.stored import Finder, NotAsked
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.words import suggestion


class Library:
    def __init__(
        self,
        sources: Sequence[RawDocument],
        namespace: str | None,
        parameters: Mapping[str, str | None] | None,
        in_workflow: bool,
    ) -> None:
        self._parameters = parameters
        self._entries: dict[tuple[str | None, str], tuple[int, Definition]] = {}
        self.problems: dict[int, tuple[str, ...]] = {}
        """By position among the sources."""
        self.used: set[int] = set()
        for position, source in enumerate(sources):
            try:
                filled = source if parameters is None else substituted(source, parameters)
                definition = define(filled, in_workflow=in_workflow)
                key = (definition.metadata.namespace or namespace, definition.name)
                check_unique(definition, self._entries.setdefault(key, (position, definition))[1])
            except InputError as error:
                self.problems[position] = error.problems

    @cached_property
    def definitions(self) -> dict[int, Definition]:
        return dict(self._entries.values())

    def find(self, name: str, namespace: str, workflow_namespace: str, place: str, stored: Finder | None) -> Definition:
        spaces = [namespace, None] if namespace == workflow_namespace else [namespace]
        for space in spaces:
            if entry := self._entries.get((space, name)):
                self.used.add(entry[0])
                return entry[1]
        if self.problems:  # It may well be one of those.
            raise InputError(*(problem for each in self.problems.values() for problem in each))
        hint = suggestion(name, (known for space, known in self._entries if space in spaces))
        missing = f"{place}: no document is named {name} in namespace {namespace}"
        try:
            if stored and (found := stored(namespace, name)):
                return define(substituted(found, self._parameters or {}), in_workflow=True)
        except NotAsked:
            raise NotAsked(f"{missing} ({hint}), so it must be a ChaosExperiment in the cluster") from None
        except InputError as error:
            raise InputError(f"{missing}; {hint}", *error.problems) from None
        raise InputError(f"{missing}; {hint}")


def check_unique(definition: Definition, first: Definition) -> None:
    if first is not definition:
        place = definition.source.locate(())
        raise InputError(f"{place}: the name {first.name} is already used at {first.source.locate(())}")
