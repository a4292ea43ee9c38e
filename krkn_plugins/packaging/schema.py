"""The JSON Schema of the documents, for editors. It knows each key by its usual spelling only."""

from pydantic import create_model
from pydantic.json_schema import models_json_schema

from krkn_plugins.documents.catalog import all_kinds
from krkn_plugins.documents.envelope import PolicyDocument, ScenarioDocument, WorkflowDocument
from krkn_plugins.model.image import WORKFLOW_KIND
from krkn_plugins.model.objects import Json
from krkn_plugins.model.policy import POLICY_KIND
from krkn_plugins.model.spec import Spec


def document_schema() -> Json:
    models: dict[str, type[Spec]] = {
        kind.__name__: create_model(f"{kind.__name__}Document", __base__=ScenarioDocument, scenario=(kind, ...))
        for kind in all_kinds()
    }
    models[WORKFLOW_KIND] = WorkflowDocument
    models[POLICY_KIND] = PolicyDocument
    references, definitions = models_json_schema([(model, "validation") for model in models.values()])
    for definition in definitions["$defs"].values():
        for key, field in definition.get("properties", {}).items():
            about = {word: field.pop(word) for word in ("title", "description", "default") if word in field}
            definition["properties"][key] = {**about, "anyOf": [field, {"$ref": "#/$defs/Placeholder"}]}
    definitions["$defs"]["Placeholder"] = {"type": "string", "pattern": r"\$\{.+\}"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "krkn-plugins document",
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(models)}},
        "allOf": [
            {"if": {"properties": {"kind": {"const": name}}}, "then": references[model, "validation"]}
            for name, model in models.items()
        ],
        **definitions,
    }
