"""CustomResourceDefinitions, from the same models as the files."""

from typing import Any

from pydantic import TypeAdapter

from krkn_plugins.cluster.resources import EXPERIMENTS, POLICIES, WORKFLOWS, Resource
from krkn_plugins.model.objects import Json
from krkn_plugins.model.policy import PolicySpec
from krkn_plugins.packaging.schema import experiment_spec_with_blocks
from krkn_plugins.report.shape import WorkflowStatus
from krkn_plugins.workflow.spec import WorkflowSpec

# A misspelt key must reach the code that refuses it: pruned, `dryrn: true` would kill.
_KEEP_UNKNOWN = {"x-kubernetes-preserve-unknown-fields": True}
_NUMBER_OR_TEXT = {"x-kubernetes-int-or-string": True}
_NO_EDIT_AFTER_START = {
    "rule": "!has(oldSelf.status) || !has(oldSelf.status.runId) || self.spec == oldSelf.spec",
    "message": "this workflow has started, so its spec cannot change; delete it and apply it again",
}


class _Served(WorkflowStatus, total=False):
    runId: str  # noqa: N815
    verdict: str
    pod: str
    crashes: int


def crds() -> list[Json]:
    free = {"type": "object", **_KEEP_UNKNOWN}
    progress = {"Phase": ".status.phase", "Progress": ".status.progress"}
    rules = {"x-kubernetes-validations": [_NO_EDIT_AFTER_START]}
    return [
        _crd(WORKFLOWS, WorkflowSpec, _structural_of(_Served), progress, rules),
        _crd(EXPERIMENTS[0], experiment_spec_with_blocks(), free, {"Action": ".spec.action.type"}, {}),
        _crd(POLICIES[0], PolicySpec, free, {"Enforcement": ".spec.enforcement"}, {}),
    ]


def _crd(resource: Resource, spec: Any, status: Json, columns: dict[str, str], rules: Json) -> Json:
    schema = {"type": "object", "required": ["spec"], "properties": {"spec": _structural_of(spec), "status": status}}
    shown = [{"name": name, "type": "string", "jsonPath": path} for name, path in columns.items()]
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            *shown,
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
        "schema": {"openAPIV3Schema": schema | rules},
    }
    names = {"kind": resource.kind, "plural": resource.plural, "singular": resource.kind.lower()}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {"group": resource.group, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def _structural_of(model: Any) -> Json:
    schema = TypeAdapter(model).json_schema()
    return _structural(schema, schema.get("$defs", {}))


def _structural(schema: Json, definitions: Json, is_users_value: bool = False) -> Json:
    """Shapes alone. Values are judged by the models, which know every spelling and `${parameters}`."""
    about = {"description": schema["description"]} if "description" in schema else {}
    choices = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    if "$ref" in schema or len(choices) == 1:
        inner = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else choices[0]
        return _structural(inner, definitions, is_users_value) | about
    match schema.get("type"):
        case "object" if "properties" in schema:
            fields = {
                key: _structural(each, definitions, key in ("default", "value"))
                for key, each in schema["properties"].items()
            }
            return {**about, "type": "object", "properties": fields, **_KEEP_UNKNOWN}
        case "object" if isinstance(values := schema.get("additionalProperties"), dict):
            return {**about, "type": "object", "additionalProperties": _structural(values, definitions, True)}
        case "array":
            return {**about, "type": "array", "items": _structural(schema["items"], definitions)}
        case "string" if not is_users_value:
            return {**about, "type": "string"}
        case "string" | "integer":
            return about | _NUMBER_OR_TEXT
        case _:
            return about | _KEEP_UNKNOWN
