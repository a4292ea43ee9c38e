"""One document at a time: from plain data to a typed definition."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from krkn_plugins.authoring.kind import Kind
from krkn_plugins.authoring.middleware import Middleware
from krkn_plugins.documents.catalog import find_kind, image_kinds
from krkn_plugins.documents.envelope import Envelope, Metadata, PolicyDocument, ScenarioDocument
from krkn_plugins.documents.middlewares import Blocks, parse_blocks, take_blocks
from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import EXPERIMENT_KIND, WORKFLOW_KIND
from krkn_plugins.model.objects import Json
from krkn_plugins.model.policy import POLICY_KIND, PolicySpec
from krkn_plugins.model.spec import parse
from krkn_plugins.model.words import folded, suggestion

if TYPE_CHECKING:
    from krkn_plugins.workflow.spec import WorkflowSpec


@dataclass(frozen=True)
class Definition:
    """A document on its own: its namespace may be left to a workflow or to the command line."""

    name: str
    metadata: Metadata
    spec: "Kind | WorkflowSpec | PolicySpec"
    source: RawDocument
    middlewares: tuple[Middleware, ...]
    target_namespace: str | None = None
    """A ChaosExperiment may be kept in one namespace and act in another."""
    warnings: tuple[str, ...] = ()


def define(source: RawDocument, step: str | None = None, in_workflow: bool = False) -> Definition:
    """`step` names the template that holds the document inline; there it needs no name or schedule."""
    if not isinstance(source.data, dict):
        raise InputError(f"{source.locate(())}: a document should be a map with a `kind`")
    if folded(source.kind) == folded(EXPERIMENT_KIND):
        from krkn_plugins.documents.experiment import translate

        translated = translate(source, in_workflow)
        definition = define(translated.document, step)
        return replace(definition, source=source, target_namespace=translated.namespace, warnings=translated.warnings)
    middlewares: tuple[Middleware, ...] = ()
    envelope: Envelope
    spec: Kind | WorkflowSpec | PolicySpec
    if folded(source.kind) == folded(WORKFLOW_KIND):
        from krkn_plugins.documents.workflow_document import WorkflowDocument

        envelope = parse(WorkflowDocument, source.data, source.locate)
        spec = envelope.spec
    elif folded(source.kind) == folded(POLICY_KIND):
        envelope = parse(PolicyDocument, source.data, source.locate)
        spec = envelope.spec
    elif kind := find_kind(source.kind):
        blocks: Blocks = {}
        envelope = parse(ScenarioDocument, take_blocks(source, blocks), source.locate)
        settings = take_blocks(RawDocument(envelope.scenario, source.at("scenario")), blocks, kind.spellings())
        spec = parse(kind, once_by_default(settings) if step else settings, source.at("scenario"))
        middlewares = parse_blocks(blocks, spec)
    else:
        problem = f"{source.kind} is not a kind" if source.kind else "is required"
        hint = suggestion(source.kind, [*image_kinds(), EXPERIMENT_KIND, POLICY_KIND])
        raise InputError(f"{source.locate(('kind',))}: {problem}; {hint}")
    metadata = envelope.metadata or Metadata()
    if not (name := envelope.name or metadata.name or step):
        raise InputError(f"{source.locate(('metadata', 'name'))}: is required")
    if metadata.reach and not isinstance(spec, Kind):
        raise InputError(f"{source.locate(('metadata',))}: only a scenario can have several namespaces")
    return Definition(name, metadata, spec, source, middlewares)


def once_by_default(settings: Json) -> Json:
    scheduled = any(folded(key) in ("when", "interval", "cron") for key in settings)
    return settings if scheduled else {"when": "once", **settings}
