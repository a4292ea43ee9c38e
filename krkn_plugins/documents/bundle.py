"""All documents together: what runs, with every workflow's references resolved."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from krkn_plugins.documents.definitions import Definition, define
from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.policy import Policy, PolicySpec
from krkn_plugins.model.words import suggestion
from krkn_plugins.runtime.kind import Kind, Scenario
from krkn_plugins.workflow.spec import ExperimentRef, Workflow, WorkflowSpec


@dataclass(frozen=True)
class Bundle:
    runnables: Sequence[Scenario | Workflow]
    """The workflows if there are any, and otherwise the scenarios. They run side by side."""
    policies: Sequence[Policy] = ()
    warnings: Sequence[str] = ()

    @property
    def scenarios(self) -> list[Scenario]:
        """Those that run on their own or as steps."""
        return [
            scenario
            for runnable in self.runnables
            for scenario in (runnable.experiments.values() if isinstance(runnable, Workflow) else [runnable])
        ]


def assemble(sources: Sequence[RawDocument], namespace: str | None = None) -> Bundle:
    """`namespace` is for documents that have none; one that names another is refused."""
    if not sources:
        raise InputError("there is no document to run: the input is empty, or all comments")
    return _Assembly(namespace).assemble(sources)


class _Assembly:
    def __init__(self, namespace: str | None) -> None:
        self._namespace = namespace
        self._problems: list[str] = []
        self._policies: list[Policy] = []
        self._warnings: list[str] = []
        self._scenarios: dict[tuple[str | None, str], Definition] = {}
        self._workflows: dict[tuple[str | None, str], Definition] = {}
        self._used: set[tuple[str | None, str]] = set()

    def assemble(self, sources: Sequence[RawDocument]) -> Bundle:
        for source in sources:
            with self._collecting():
                self._add(define(source))
        self._raise_problems()
        runnables: list[Scenario | Workflow] = []
        for definition in (self._workflows or self._scenarios).values():
            with self._collecting():
                runnables.append(self._runnable(definition))
        self._raise_problems()
        for key, unused in self._scenarios.items():
            if self._workflows and key not in self._used:
                self._warnings.append(f"{unused.source.locate(())}: no workflow uses {unused.name}; it will not run")
        return Bundle(runnables, self._policies, list(dict.fromkeys(self._warnings)))

    def _add(self, definition: Definition) -> None:
        if isinstance(definition.spec, PolicySpec):
            self._policies.append(Policy(definition.name, definition.spec))
            return
        known = self._workflows if isinstance(definition.spec, WorkflowSpec) else self._scenarios
        first = known.setdefault((definition.namespace or self._namespace, definition.name), definition)
        if first is not definition:
            place = definition.source.locate(())
            raise InputError(f"{place}: the name {first.name} is already used at {first.source.locate(())}")

    def _runnable(self, definition: Definition) -> Scenario | Workflow:
        namespace = definition.namespace or self._namespace
        if not namespace:
            raise InputError(f"{definition.source.locate(('metadata', 'namespace'))}: is required")
        if not isinstance(definition.spec, WorkflowSpec):
            return self._scenario(definition, namespace)
        self._check_reach(definition, namespace)
        experiments = {}
        for index, template in enumerate(definition.spec.templates):
            with self._collecting():
                if template.experiment is not None:
                    place = definition.source.at("spec", "templates", index, "experiment")
                    inline = define(RawDocument(template.experiment, place), step=template.name)
                    experiments[template.name] = self._scenario(inline, inline.namespace or namespace)
                elif reference := template.experiment_ref:
                    place = definition.source.at("spec", "templates", index, "experimentRef")
                    experiments[template.name] = self._resolve(reference, namespace, place(("name",)))
        return Workflow(definition.name, namespace, definition.spec, experiments)

    def _resolve(self, reference: ExperimentRef, workflow_namespace: str, place: str) -> Scenario:
        namespace = reference.namespace or workflow_namespace
        spaces = [namespace, None] if namespace == workflow_namespace else [namespace]
        for key in ((space, reference.name) for space in spaces):
            if key in self._scenarios:
                self._used.add(key)
                return self._scenario(self._scenarios[key], namespace)
        hint = suggestion(reference.name, (name for space, name in self._scenarios if space in spaces))
        raise InputError(f"{place}: no document is named {reference.name} in namespace {namespace}; {hint}")

    def _scenario(self, definition: Definition, namespace: str) -> Scenario:
        if not isinstance(definition.spec, Kind):
            raise InputError(f"{definition.source.locate(('kind',))}: only a scenario can be a step")
        self._check_reach(definition, namespace)
        self._warnings += (f"{definition.source.locate(())}: {each}" for each in definition.spec.warnings())
        return Scenario(definition.name, namespace, definition.spec, definition.labels)

    def _check_reach(self, definition: Definition, namespace: str) -> None:
        if self._namespace not in (None, namespace):
            place = definition.source.locate(("metadata", "namespace"))
            raise InputError(f"{place}: is {namespace}, but this run was told to stay in {self._namespace}")

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._problems += error.problems

    def _raise_problems(self) -> None:
        if self._problems:
            raise InputError(*dict.fromkeys(self._problems))
