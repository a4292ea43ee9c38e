"""Names what a file is, if it is of a format that no reader takes."""

from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.model.image import EXPERIMENT_KIND, WORKFLOW_KIND
from krkn_plugins.model.policy import POLICY_KIND
from krkn_plugins.model.words import folded

_BY_GROUP = {
    "chaosblade.io": "a ChaosBlade experiment",
    "chaostoolkit.org": "a Chaos Toolkit experiment",
    "chaos.datadoghq.com": "a disruption of Datadog's chaos controller",
    "kustomize.config.k8s.io": "a Kustomization",
}
# A file that has all the keys of a row. A dot leads into a map.
_BY_KEYS = (
    (("title", "method"), "a Chaos Toolkit experiment"),
    (("steady-state-hypothesis",), "a Chaos Toolkit experiment"),
    (("actions", "stopConditions"), "an AWS FIS experiment template"),
    (("actions", "roleArn"), "an AWS FIS experiment template"),
    (("experimentTemplate",), "an AWS FIS experiment template"),
    (("AWSTemplateFormatVersion",), "an AWS CloudFormation template"),
    (("properties.steps", "properties.selectors"), "an Azure Chaos Studio experiment"),
    (("target", "command.type"), "a Gremlin attack"),
    (("targetDefinition", "impactDefinition"), "a Gremlin attack"),
    (("graph.nodes",), "a Gremlin scenario"),
    (("hypothesis", "steps"), "a Gremlin scenario"),
    (("lanes",), "a Steadybit experiment"),
    (("clusters", "contexts"), "a kubeconfig, which belongs after --kubeconfig"),
    (("metrics",), "a metrics profile of Krkn"),
    (("apiVersion", "name", "version"), "a Helm chart's Chart.yaml"),
)
_READ_HERE = "the formats that are read are those of Krkn, krknctl, Chaos Mesh, Litmus, ChaosPlane and chaos_zookoo"


def problem_with(source: RawDocument) -> str | None:
    """None if it may be a document of ours with a mistake, which has a better message of its own."""
    own_kinds = map(folded, (WORKFLOW_KIND, EXPERIMENT_KIND, POLICY_KIND))
    if source.get("scenario") is not None or folded(source.kind) in own_kinds:
        return None
    version = source.get("apiVersion")
    what = _BY_GROUP.get(str(version).partition("/")[0])
    what = what or next((name for keys, name in _BY_KEYS if all(_has(source, each) for each in keys)), None)
    if not what and source.kind and isinstance(version, str) and version and "chaosplane" not in version:
        what = f"a Kubernetes object, {source.kind} of {version}"
    return what and f"{source.locate(())}: is {what}, and cannot be run; {_READ_HERE}"


def _has(source: RawDocument, path: str) -> bool:
    for key in path.split("."):
        source = RawDocument(source.get(key), source.locate)
    return source.data is not None
