import json
import re
from base64 import b64encode

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.model.engine_settings import EngineSettings
from krkn_plugins.model.errors import InputError
from krkn_plugins.packaging.labels import labels_of
from krkn_plugins.packaging.verify.labels import check_labels
from krkn_plugins.plugin.engine import config_sections, install_shims
from krkn_plugins.plugin.image_run import given_by
from krkn_plugins.plugin.render import render_scenario
from tests.command import ROOT, krkn_plugins
from tests.unit.loading import KILLING, only

MINIMAL = {"NAMESPACE": "shop", "LABELS": "app=cart"}


def rendered(variables, kind="Killing"):
    inputs = given_by(variables, kind)
    text, _ = render_scenario(inputs.bundle(kind), inputs.options().bounded())
    assert yaml.safe_load(text)["kind"] == "List"
    options, *documents = read_bytes(text.encode(), "rendered")
    return options.data, assemble(documents).runnables[0]


def as_document(text):
    return {"DOCUMENT": b64encode(text.encode()).decode()}


@given(st.text(st.characters(codec="utf-8"), min_size=1))
@example("!canary")
@example("no")
@example("*")
@example("a: b")
@example("two\nlines")
@example("{{ 7*7 }} ${HOME} '\" \\ <é😀>")
@example("\x85\u2028\x7f")
def test_text_arrives_as_typed_or_is_refused_by_name(text):
    assert rendered(MINIMAL | {"REPORT": text})[0]["report"] == text
    try:
        assert rendered(MINIMAL | {"SCENARIO_NAME": text})[1].name == text.strip()
    except InputError as error:
        assert str(error).startswith("SCENARIO_NAME: ")


@pytest.mark.parametrize("selector", ["!canary", "no", "version=1.10", "a in (b,c),d!=e"])
def test_a_selector_arrives_as_typed(selector):
    assert str(rendered(MINIMAL | {"LABELS": selector})[1].spec.matchers.labels) == selector


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (MINIMAL | {"LABELS": "a: b"}, "^LABELS: "),
        (MINIMAL | {"LABELS": "a\nb"}, "^LABELS: "),
        (MINIMAL | {"NAMESPACE": ""}, "^NAMESPACE: is required"),
        (MINIMAL | {"LABELS": ""}, "POD_NAMES: give at least one"),
        (MINIMAL | {"DRY_RUN": "ture"}, "^DRY_RUN: should be true or false"),
        (MINIMAL | {"SIMULATE": "true"}, "is DRY_RUN"),
        (MINIMAL | {"FOR": "5m"}, "^FOR: to repeat"),
        (MINIMAL | {"TICKS": "NaN"}, "^TICKS: "),
        (MINIMAL | {"TICKS": "3"}, "^TICKS: to repeat, give an interval"),
        (MINIMAL | {"INTERVAL": "5s", "WAIT": "5s"}, "^WAIT: "),
        ({"DOCUMENT": "kind: Killing"}, "^DOCUMENT: should be a YAML file in base64"),
        (as_document(KILLING) | {"MIN_AVAILABLE": "2"}, "^MIN_AVAILABLE: cannot stand beside"),
        (as_document(KILLING.replace("Killing", "GorillaKill")), "runs only Killing"),
    ],
)
def test_a_bad_variable_is_refused_by_name(variables, expected):
    with pytest.raises(InputError, match=expected):
        rendered(variables)


def test_the_defaults_that_clients_send_change_nothing():
    fields = json.loads(labels_of("Killing")["krknctl.input_fields"])
    defaults = {each["variable"]: each.get("default", "") for each in fields}

    options, scenario = rendered(defaults | as_document(KILLING) | {"NAMESPACE": "shop"})

    assert (options["ticks"], scenario) == ("1", only(KILLING))


def test_dev_demo_waits_in_seconds():
    assert rendered({"NAMESPACE": "shop", "WAIT_SECONDS": "2.5"}, "DevDemo")[1].spec.wait == 2.5


@pytest.mark.parametrize("parameters", ["app=${x},floor=1", '{"app": "${x}", "floor": 1}'])
def test_parameters_are_filled_in_once(parameters):
    text = (ROOT / "examples/game-day.yaml").read_text().replace("name: game-day", "name: '${app}'")
    text = text.replace('deploymentName: "${app}"', "deploymentName: cart")

    workflow = rendered(as_document(text) | {"PARAMETERS": parameters}, "ChaosWorkflow")[1]

    assert (workflow.name, workflow.parameters["app"]) == ("${x}", "${x}")


def test_a_workflow_keeps_its_steps():
    text = (ROOT / "examples/game-day.yaml").read_text()

    assert rendered(as_document(text), "ChaosWorkflow")[1].experiments == only(text).experiments


@pytest.mark.parametrize("kind", image_kinds())
def test_labels_avoid_the_traps_of_krknctl(kind):
    assert [*check_labels(labels_of(kind)), *check_labels(labels_of(kind, on_engine=True))] == []
    assert not any("'" in value for value in labels_of(kind).values())


def test_shims_are_named_as_the_factory_demands(tmp_path):
    with pytest.raises(InputError, match="not a Krkn checkout"):
        install_shims(tmp_path)
    (tmp_path / "krkn/scenario_plugins").mkdir(parents=True)
    (tmp_path / "krkn/scenario_plugins/abstract_scenario_plugin.py").touch()

    shims = install_shims(tmp_path)

    assert "gorilla_kill_scenario_plugin.py" in [shim.name for shim in shims]
    for shim in shims:
        assert not re.search("scenario|plugin", shim.parent.name)
        assert (shim.parent / "__init__.py").exists()
        assert re.findall(r"^class (\w+)", shim.read_text(), re.M) == [shim.stem.title().replace("_", "")]


def test_flags_are_the_inputs_of_the_image():
    described = json.loads(krkn_plugins("describe", "GorillaKill", "-o", "json").ends(0).output)
    usage = krkn_plugins("inject", "gorilla-kill", "--help").ends(0).output

    assert described["scenarioType"] == "gorilla_kill_scenarios"
    assert [each["name"] for each in described["inputs"] if f"--{each['name']} " not in usage] == [
        "document",
        "document-path",
        "document-file",
        "verify-key-file",
    ]
    assert "--min-available: is empty" in krkn_plugins("inject", "killing", "--min-available", "").ends(2).output
    assert "--labels: is given twice" in krkn_plugins("inject", "killing", "--labels=a", "--labels=b").ends(2).output


def test_has_rollback_is_true_to_each_kind():
    with_undo = {kind for kind in image_kinds() if labels_of(kind)["krknctl.has_rollback"] == "true"}

    assert set(image_kinds()) - with_undo == {"ContainerKill", "DevDemo", "GorillaKill", "Killing"}


@pytest.mark.parametrize("variable", ["CERBERUS_ENABLED", "HEALTH_CHECK_URL", "TRIGGER_COMMAND"])
def test_a_krkn_setting_is_never_silently_ignored(variable):
    def sections(value):
        return config_sections(
            given_by({variable: value}, "Killing").section("engine", EngineSettings), {variable: value}
        )

    assert sections("")["tunings"] == {"wait_duration": 0, "iterations": 1, "daemon_mode": False}
    with pytest.raises(InputError, match=f"^{variable}: "):
        sections("True")


_LOGINS = {"HEALTH_CHECK_BEARER_TOKEN": "token", "ES_PASSWORD": "password"}


@pytest.mark.parametrize(
    ("variables", "checks"),
    [({}, False), (_LOGINS, True), (_LOGINS | {"HEALTH_CHECK_VERIFY": "False", "ES_VERIFY_CERTS": "False"}, False)],
)
def test_the_engine_checks_the_certificate_of_a_server_that_gets_a_login(monkeypatch, variables, checks):
    monkeypatch.setattr("krkn_plugins.plugin.engine.is_in_image", lambda: True)
    given = given_by(variables | {"HEALTH_CHECK_URL": "https://127.0.0.1/"}, "Killing")

    sections = config_sections(given.section("engine", EngineSettings), variables)

    assert (sections["elastic"]["verify_certs"], sections["health_checks"]["config"][0]["verify_url"]) == (
        checks,
        checks,
    )
