"""`convert`."""

from typing import Any

import click
import yaml

from krkn_plugins.cli.flags import PATHS, SCOPE, flags, given_by
from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.experiment import translate
from krkn_plugins.documents.formats.krkn_hub import as_kinds
from krkn_plugins.documents.formats.registry import Translated, translate_all
from krkn_plugins.documents.graph_plan import is_graph_plan
from krkn_plugins.documents.reader import RawDocument, read_paths
from krkn_plugins.documents.stored import without_cluster
from krkn_plugins.model.image import EXPERIMENT_KIND
from krkn_plugins.model.words import folded, printable
from krkn_plugins.model.yaml_text import Dumper

_ANY_NAMESPACE = "any"
# The rest of `metadata` is Kubernetes's own.
_KEPT = ("name", "namespace", "namespaces", "namespacePattern", "standalone", "kubeconfig", "labels", "annotations")


@click.command(params=[PATHS, *flags([SCOPE])])
def convert(paths: tuple[str, ...], **parsed: Any) -> None:
    """Print another tool's files in our format. It reads Krkn, krknctl, Chaos Mesh, Litmus and ChaosPlane."""
    click.echo(converted(read_paths(paths), given_by([SCOPE], parsed).namespace()).encode(), nl=False)


def converted(sources: list[RawDocument], namespace: str | None) -> str:
    found = [_in_our_own_kinds(each, namespace) for each in translate_all(sources, namespace)]
    # What is printed must run. A document with no namespace gets one later, from -n.
    assemble([each.document for each in found], namespace, stored=without_cluster, fallback=_ANY_NAMESPACE)
    return "---\n".join(_as_text(each) for each in found)


def _in_our_own_kinds(given: Translated, namespace: str | None) -> Translated:
    source = given.document
    if is_graph_plan(source):
        return as_kinds(source, namespace)
    if folded(source.kind) == folded(EXPERIMENT_KIND) and source.get("spec"):
        document, target, warnings = translate(source, in_workflow=False)
        own = {key: value for key, value in (document.data["metadata"] or {}).items() if value and key in _KEPT}
        metadata = own | ({"namespace": target} if target else {})
        rest = {key: value for key, value in document.data.items() if value and key != "metadata"}
        if target in (None, own.get("namespace")) and not _holds_until_the_end(source):
            return Translated(
                RawDocument({"kind": rest["kind"], "metadata": metadata} | rest, document.locate), list(warnings)
            )
        return Translated(source, list(translate(source, in_workflow=True).warnings))
    return given


def _holds_until_the_end(experiment: RawDocument) -> bool:
    """What that means depends on whether a workflow names it."""
    return RawDocument(experiment.get("spec"), experiment.locate).get("rollback") is not None


def _as_text(found: Translated) -> str:
    comments = "".join(f"# {printable(each.partition(': ')[2])}\n" for each in found.notes)
    return comments + yaml.dump(
        found.document.data, Dumper=Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )
