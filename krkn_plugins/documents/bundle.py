"""All documents together: what runs, with every workflow's references resolved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from krkn_plugins.authoring.kind import Kind, Scenario
from krkn_plugins.authoring.middleware import Middleware
from krkn_plugins.documents.catalog import conduct_of
from krkn_plugins.documents.definitions import Definition, define
from krkn_plugins.documents.formats.registry import translate_all
from krkn_plugins.documents.graph_plan import as_workflow, is_graph_plan
from krkn_plugins.documents.library import Library, check_unique
from krkn_plugins.documents.parameters import placeholders_in, substituted
from krkn_plugins.documents.problems import Problems
from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.documents.stored import Finder, NotAsked
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import WORKFLOW_KIND
from krkn_plugins.model.policy import POLICY_KIND, Policy, PolicySpec
from krkn_plugins.model.words import folded, suggestion
from krkn_plugins.workflow.resolved import ImageStep, Step, Workflow

if TYPE_CHECKING:
    from krkn_plugins.workflow.spec import Template

UNRESOLVED_NAMESPACE = "to-be-resolved"
"""That of a document whose namespaces are known only when it runs."""


@dataclass(frozen=True)
class Bundle:
    runnables: Sequence[Scenario | Workflow]
    """The workflows if there are any, and otherwise the scenarios. They run side by side."""
    policies: Sequence[Policy] = ()
    warnings: Sequence[str] = ()
    left_out: Sequence[str] = ()
    """What was asked for and will not run, which a strict run refuses."""
    kubeconfigs: Sequence[tuple[str, str]] = ()
    """Each one that a document names, and the place where it does."""
    check: Middleware | None = None
    """The command that the caller gave, which goes around each scenario."""

    def checked_by(self, check: Middleware | None) -> Self:
        if not check:
            return self

        def checked(step: Scenario) -> Scenario:
            return step.with_middlewares([*(each for each in step.middlewares if each.is_in_documents), check])

        def with_checked_steps(workflow: Workflow) -> Workflow:
            own = {name: checked(each) for name, each in workflow.experiments.items() if isinstance(each, Scenario)}
            return replace(workflow, experiments={**workflow.experiments, **own})

        runnables = [
            checked(each) if isinstance(each, Scenario) else with_checked_steps(each) for each in self.runnables
        ]
        return replace(self, runnables=runnables, check=check)

    @property
    def workflows(self) -> list[Workflow]:
        return [each for each in self.runnables if isinstance(each, Workflow)]

    @property
    def steps(self) -> list[Step]:
        """Whatever runs, on its own or in a workflow."""
        alone = [each for each in self.runnables if isinstance(each, Scenario)]
        return [*alone, *(step for workflow in self.workflows for step in workflow.experiments.values())]

    @property
    def scenarios(self) -> list[Scenario]:
        return [each for each in self.steps if isinstance(each, Scenario)]


def assemble(
    sources: Sequence[RawDocument],
    namespace: str | None = None,
    settings: Mapping[str, str] | None = None,
    stored: Finder | None = None,
    fallback: str | None = None,
) -> Bundle:
    """`namespace` is for documents that have none; one that names another is refused. A `fallback` refuses none."""
    if not sources:
        raise InputError("there is no document to run: the input is empty, or all comments")
    return _Assembly(namespace, settings or {}, stored, fallback).assemble(sources)


class _Assembly:
    def __init__(
        self, namespace: str | None, settings: Mapping[str, str], stored: Finder | None, fallback: str | None
    ) -> None:
        self._fallback = fallback
        self._stored = stored
        self._namespace = namespace
        self._settings = settings
        self._problems = Problems()
        self._warnings: list[str] = []
        self._left_out: list[str] = []
        self._policies: list[Policy] = []
        self._runnables: list[Scenario | Workflow] = []
        self._workflows: dict[tuple[str, str], Definition] = {}
        self._libraries: list[Library] = []
        self._declared: set[str] = set()
        self._kubeconfigs: dict[str, str] = {}

    def assemble(self, sources: Sequence[RawDocument]) -> Bundle:
        translated = translate_all(sources, self._namespace)
        self._warnings += (note for each in translated for note in each.notes)
        workflows, others = self._sort([each.document for each in translated])
        for source in [each for each in others if workflows and _is_standalone(each)]:
            others.remove(source)
            with self._problems.gathered():
                definition = define(source)
                self._runnables.append(self._scenario(definition, self._namespace_of(definition)))
        for source in workflows:
            with self._problems.gathered():
                self._runnables.append(self._workflow(source, others))
        if not workflows:
            # Without `--set`, a lone scenario's `${` is plain text.
            self._libraries.append(Library(others, self._namespace, self._settings or None, in_workflow=False))
            self._declared |= {name for each in others if self._settings for name in placeholders_in(each.data)}
            firsts: dict[tuple[str, str], Definition] = {}
            for definition in self._libraries[0].definitions.values():
                with self._problems.gathered():
                    namespace = self._namespace_of(definition)
                    check_unique(definition, firsts.setdefault((namespace, definition.name), definition))
                    self._runnables.append(self._scenario(definition, namespace))
        self._review(others, in_workflows=bool(workflows))
        self._problems.raise_any()
        if unknown := [name for name in self._settings if name not in self._declared]:
            raise InputError(*(f"no parameter is named {name}; {suggestion(name, self._declared)}" for name in unknown))
        warnings, kubeconfigs = list(dict.fromkeys(self._warnings)), list(self._kubeconfigs.items())
        return Bundle(self._runnables, self._policies, warnings, self._left_out, kubeconfigs)

    def _sort(self, sources: Sequence[RawDocument]) -> tuple[list[RawDocument], list[RawDocument]]:
        workflows, others = [], []
        for source in sources:
            with self._problems.gathered():
                if is_graph_plan(source):
                    workflow, warnings = as_workflow(source, self._namespace)
                    workflows.append(workflow)
                    self._warnings += warnings
                elif folded(source.kind) == folded(WORKFLOW_KIND):
                    workflows.append(source)
                elif folded(source.kind) == folded(POLICY_KIND):
                    definition = define(source)
                    assert isinstance(definition.spec, PolicySpec)
                    self._policies.append(Policy(definition.name, definition.spec))
                    self._note_kubeconfig(definition)
                else:
                    others.append(source)
        return workflows, others

    def _review(self, others: Sequence[RawDocument], in_workflows: bool) -> None:
        """A document may need the parameters of one workflow, so it is wrong only if it is wrong for all."""
        for position, source in enumerate(others if self._libraries else ()):
            found = [each.definitions[position] for each in self._libraries if position not in each.problems]
            if not found:
                self._problems.found |= dict.fromkeys(self._libraries[0].problems[position])
            elif in_workflows and all(position not in each.used for each in self._libraries):
                advice = "to run it beside them, give it `metadata.standalone: true`"
                self._left_out.append(
                    f"{source.locate(())}: no workflow uses {found[0].name}, so it will not run; {advice}"
                )

    def _workflow(self, source: RawDocument, others: Sequence[RawDocument]) -> Workflow:
        from krkn_plugins.documents.workflow_document import declared_parameters
        from krkn_plugins.workflow.graph import build_graph

        declared = declared_parameters(source, self._settings)
        self._declared |= declared.keys()
        self._libraries.append(library := Library(others, self._namespace, declared, in_workflow=True))
        definition = define(substituted(source, declared))
        spec = definition.spec
        assert not isinstance(spec, Kind | PolicySpec)
        namespace = self._namespace_of(definition)
        self._check_reach(definition, namespace)
        self._note_kubeconfig(definition)
        check_unique(definition, self._workflows.setdefault((namespace, definition.name), definition))
        parameters = {name: value for name, value in declared.items() if value is not None}
        graph = build_graph(spec, parameters, source.at("spec"))
        experiments = {}
        for index, template in enumerate(spec.templates):
            with self._problems.gathered():
                place = RawDocument(template.experiment, source.at("spec", "templates", index))
                if step := self._step(template, place, library, namespace):
                    experiments[template.name] = step
        return Workflow(definition.name, namespace, definition.metadata.generation, graph, parameters, experiments)

    def _step(self, template: "Template", place: RawDocument, library: Library, namespace: str) -> Step | None:
        if template.image:
            return ImageStep(template.image, template, namespace)
        if template.experiment is not None:
            inline = define(RawDocument(template.experiment, place.at("experiment")), template.name, in_workflow=True)
            return self._scenario(inline, inline.metadata.namespace or namespace)
        if reference := template.experiment_ref:
            wanted = reference.namespace or namespace
            named_at = place.locate(("experimentRef", "name"))
            try:
                found = library.find(reference.name, wanted, namespace, named_at, self._stored)
            except NotAsked as why:
                self._warnings.append(str(why))
                return None
            return self._scenario(found, wanted)
        return None

    def _scenario(self, definition: Definition, namespace: str) -> Scenario:
        if not isinstance(definition.spec, Kind):
            raise InputError(f"{definition.source.locate(('kind',))}: only a scenario can be a step")
        namespace = definition.target_namespace or namespace
        reach = definition.metadata.reach
        if reach and self._namespace:
            if not reach.includes(self._namespace):
                raise InputError(f"{definition.source.locate(('metadata',))}: is for {reach}, not {self._namespace}")
            namespace, reach = self._namespace, None
        self._check_reach(definition, namespace)
        self._note_kubeconfig(definition)
        self._warnings += definition.warnings
        spec, labels = definition.spec, definition.metadata.labels or {}
        own = [*spec.warnings(), *(each for block in definition.middlewares for each in block.warnings())]
        self._warnings += (f"{definition.source.locate(())}: {each}" for each in own)
        scenario = Scenario(definition.name, namespace, spec, labels, (), reach, conduct_of(type(spec)))
        return scenario.with_middlewares(definition.middlewares)

    def _namespace_of(self, definition: Definition) -> str:
        later = UNRESOLVED_NAMESPACE if _is_resolved_later(definition) else self._fallback
        if not (namespace := definition.target_namespace or definition.metadata.namespace or self._namespace or later):
            raise InputError(f"{definition.source.locate(('metadata', 'namespace'))}: is required")
        return namespace

    def _check_reach(self, definition: Definition, namespace: str) -> None:
        if self._namespace not in (None, namespace):
            place = definition.source.locate(
                ("spec", "target", "namespace") if definition.target_namespace else ("metadata", "namespace")
            )
            raise InputError(f"{place}: is {namespace}, but this run was told to stay in {self._namespace}")

    def _note_kubeconfig(self, definition: Definition) -> None:
        if path := definition.metadata.kubeconfig:
            self._kubeconfigs.setdefault(path, definition.source.locate(("metadata", "kubeconfig")))


def _is_standalone(source: RawDocument) -> bool:
    return str(RawDocument(source.get("metadata"), source.locate).get("standalone")).lower() == "true"


def _is_resolved_later(definition: Definition) -> bool:
    if isinstance(definition.spec, Kind | PolicySpec):
        return definition.metadata.reach is not None
    steps = definition.spec.experiment_templates
    places = [RawDocument((each.experiment or {}).get("metadata"), definition.source.locate) for each in steps]
    return bool(places) and all(each.get("namespaces") or each.get("namespacePattern") for each in places)
