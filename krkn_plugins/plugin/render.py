"""Renders the scenario file and the Krkn config."""

import json
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.model.image import OPTIONS_KIND, scenario_type_of
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.secret import without_secrets
from krkn_plugins.runtime.secret_values import reveal


def _json_for_yaml(value: object, **settings: Any) -> str:
    """YAML refuses JSON's surrogate pairs, and folds or refuses some characters that JSON leaves bare."""
    text = json.dumps(value, ensure_ascii=False, **settings)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


templates = Environment(loader=PackageLoader(__package__), undefined=StrictUndefined, keep_trailing_newline=True)
templates.policies["json.dumps_function"] = _json_for_yaml
templates.policies["json.dumps_kwargs"] = {}


def render_scenario(bundle: Bundle, options: RunOptions) -> tuple[str, dict[str, str]]:
    """The file, and the variables that hold its secrets: the engine logs whatever is in the file."""
    given = [*(each.as_document() for each in bundle.policies), *(each.as_document() for each in bundle.runnables)]
    documents, secrets = without_secrets([{"kind": OPTIONS_KIND, **options.as_data()}, *given], reveal)
    return templates.get_template("scenario.yaml.j2").render(documents=documents), secrets


def render_config(kind: str, scenario_file: Path, kubeconfig: Path, sections: Json) -> str:
    return templates.get_template("krkn_config.yaml.j2").render(
        scenario_type=scenario_type_of(kind),
        scenario_file=str(scenario_file),
        kubeconfig=str(kubeconfig),
        folder=str(scenario_file.parent),
        sections=sections,
    )
