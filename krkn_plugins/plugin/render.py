"""Renders the scenario file and the Krkn config."""

import json
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.model.image import OPTIONS_KIND, scenario_type_of
from krkn_plugins.model.options import RunOptions


def _json_for_yaml(value: object, **settings: Any) -> str:
    """YAML refuses JSON's surrogate pairs, and folds or refuses some characters that JSON leaves bare."""
    text = json.dumps(value, ensure_ascii=False, **settings)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


templates = Environment(loader=PackageLoader(__package__), undefined=StrictUndefined, keep_trailing_newline=True)
templates.policies["json.dumps_function"] = _json_for_yaml
templates.policies["json.dumps_kwargs"] = {}


def render_scenario(bundle: Bundle, options: RunOptions) -> str:
    documents = [
        {"kind": OPTIONS_KIND, **options.as_data()},
        *(each.as_document() for each in (*bundle.policies, *bundle.runnables)),
    ]
    return templates.get_template("scenario.yaml.j2").render(documents=documents)


def render_config(kind: str, scenario_file: Path, kubeconfig: Path) -> str:
    return templates.get_template("krkn_config.yaml.j2").render(
        scenario_type=scenario_type_of(kind),
        scenario_file=str(scenario_file),
        kubeconfig=str(kubeconfig),
        folder=str(scenario_file.parent),
    )
