"""What `validate` says of a journey or a command, and what becomes of one on its way to a pod or a saved proof."""

import json

import pytest
import yaml

from krkn_plugins.audit.saved_loads import SavedLoad
from krkn_plugins.cli.converting import converted
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.load.spec import LoadSpec
from krkn_plugins.model.secret import without_secrets
from krkn_plugins.runtime.secret_values import reveal
from tests.command import ROOT
from tests.unit.loading import KILLING, only, refusal

SECRET = "{secret: app, key: PASSWORD}"


def with_load(*lines):
    return KILLING + "load:\n" + "".join(f"  {each}\n" for each in lines)


def load_of(*lines):
    return only(with_load(*lines)).middlewares[0]


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ('path: "/{{ordr}}"', "path: {{ordr}} is not defined by `variables` or by a `capture`; did you mean order?"),
        ('path: "/{{late}}"', "path: {{late}} is captured only later"),
        ('path: /, method: POST, body: {a: [{b: "{{x.y}}"}]}', "body: {{x.y}} is not defined"),
        ('path: /, method: POST, form: {a: "{{x}}"}', "form.a: {{x}} is not defined"),
        ('path: /, headers: {A: "{{x}}"}', "headers.A: {{x}} is not defined"),
        ('path: /, expect: {json: {$.a: "{{x}}"}}', "expect.json.$.a: {{x}} is not defined"),
        ('path: /, expect: {contains: "{{x}}"}', "expect.contains: {{x}} is not defined"),
        ("""path: /, capture: {a: "$[?@.a == '{{x}}']"}""", "capture.a: {{x}} is not defined"),
        ("path: /, capture: {a: token}", "'token' is not a JSONPath"),
        ("path: /, capture: {id: $.id}", "capture.id: is each journey's own variable"),
        ("path: /, capture: {a: {header: A, cookie: b}}", "capture.a: should be a JSONPath"),
        ("path: /, expect: {status: 20}", "expect.status: '20' is not a list of statuses"),
        ("path: /, expect: {status: }", "expect.status: has no value"),
        ("path: /, expect: {jsn: {}}", "did you mean json?"),
        ("path: orders", "path: should start with /"),
        ('path: "http://{{order}}/"', "path: cannot have a variable in its host"),
        ("path: /, body: {a: 1}", "method: is required with a body"),
        ("path: /, method: PUT, body: {a: 1}, form: {a: 1}", "form: give only one"),
        ("""path: /, method: PUT, body: '{"a": {{order}}}'""", "body: is not JSON"),
        (f"path: /, method: PUT, body: {{password: {SECRET}}}", "put that under `variables`"),
        ("path: /, method: PUT, body: {password: {file: pw}}", "put that under `variables`"),
        ("path: /, method: PUT, body: {a: 1e999}", "too large a number"),
        (f"path: /, headers: {{A: {SECRET}}}", "headers.A: needs `from: cluster`"),
        ("path: /, within: 1h", "within: is longer than the limit of 5m"),
        ("path: /, name: first", "name: first is the name of an earlier step too"),
    ],
)
def test_a_bad_step_is_named_by_file_line_and_field(step, problem):
    first, last = "  - {name: first, path: /, capture: {order: $.id}}", "  - {path: /, capture: {late: $.id}}"

    said = refusal(with_load("url: http://web", "steps:", first, f"  - {{{step}}}", last))

    assert said.startswith("file.yaml:11: load.steps[1].")
    assert problem in said


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ("url: http://web, steps: []", "load.steps: should not be empty"),
        ("url: http://web, steps: ", "load.steps: has no value"),
        ("url: 'http://web?a=1', steps: [{path: /}]", "load.url: should have no query"),
        ("url: http://web, steps: [{path: /}], requests: {method: POST}", "load.requests.method: belongs in a step"),
        ("url: http://web, headers: {A: '{{x}}'}", "load.headers.A: {{x}} is not defined"),
        ("url: http://web, variables: {id: 1}", "load.variables.id: is each journey's own"),
        ("url: 'tcp://web:1', steps: [{path: /}]", "a tcp:// load takes no `steps`"),
        ("url: 'grpc://web'", "should be grpc://HOST:PORT"),
        ("url: 'grpc://web:1', requests: {body: '{}'}", "the health check takes no body"),
        (f"url: {SECRET}", "load.url: needs `from: cluster`, since the run itself never reads a Secret"),
        ("url: {secret: app}, from: cluster", "{secret: NAME, key: KEY}"),
        ("url: {secret: other/app, key: a}, from: cluster", "the name of a Secret in the scenario's namespace"),
        ("command: [rm, x]", "load.command: needs an `image`; a document never runs a command on the machine"),
        ("command: [rm, x], image: a, from: here", "load.from: should be cluster"),
        ("command: [rm, x], runsHere: true", "unknown key"),
        ("image: a", "load.command: is required"),
        ("image: a, command: [x], rate: 5", "load.rate: does not apply to a command"),
    ],
)
def test_a_bad_load_is_refused(fields, problem):
    assert problem in refusal(f"{KILLING}load: {{{fields}}}")


@pytest.mark.parametrize("block", ["check: 'rm x'", "check: {command: [rm, x]}"])
def test_no_document_can_hold_a_check(block):
    assert "unknown key" in refusal(KILLING + block)
    assert "unknown key" in refusal(f"{KILLING}  {block}")


def test_a_secret_needs_a_pod_in_a_probe_too():
    probe = f"{{name: a, type: http, http: {{url: http://web, headers: {{A: {SECRET}}}}}"

    assert "http.headers.A: needs `from: cluster`" in refusal(f"{KILLING}steadyState: {{before: [{probe}}}]}}")
    assert only(f"{KILLING}steadyState: {{before: [{probe}, from: cluster}}]}}")
    testing = f"testing: {{client: prometheus, token: {SECRET}, specs: {{query: up}}}}"
    assert "testing.token: should be {env: NAME}" in refusal(KILLING + testing)


def test_only_written_text_has_variables_after_it_has_gone_through_a_pods_environment(monkeypatch):
    monkeypatch.setenv("LITERAL", "{{id}}")
    load = load_of("url: http://web", "headers: {A: '{{id}}', B: {env: LITERAL}}")

    data, variables = without_secrets(load.as_data(), reveal)

    assert "{{id}}" not in json.dumps(data)
    assert list(variables.values()) == ["{{id}}"] * 2
    assert [each.is_literal for each in LoadSpec.model_validate(data).headers.values()] == [False, True]


def test_convert_keeps_the_types_of_a_journeys_json():
    text = with_load("url: http://web", "steps: [{method: PUT, path: /, body: [1, true, '2', 1e5, '1e5', null]}]")

    assert only(converted(read_bytes(text.encode(), "file.yaml"), None)).middlewares == only(text).middlewares


def test_a_saved_load_is_the_one_that_was_given():
    given = only(KILLING + (ROOT / "lab/shop/journey.yaml").read_text()).middlewares[0]

    saved = SavedLoad(given.as_data())

    assert (only(KILLING + yaml.safe_dump({"load": saved.block}, sort_keys=False)).middlewares[0], saved.to_set) == (
        given,
        {},
    )


def test_a_saved_load_has_no_credential_that_was_written_out():
    load = load_of(
        "url: http://user:canary@web",
        "variables: {user: chaos, pw: canary}",
        "headers: {Accept: text/html, X-Api-Key: canary}",
        "steps:",
        "  - {method: POST, path: '/a?token=canary', body: {login: {password: canary, pin: 4711}, max_tokens: 1}}",
        "  - {method: POST, path: '/a?token={{user}}', form: {user: a, password: canary}}",
        "  - {method: POST, path: /, body: <password>canary</password>, contentType: text/xml}",
    )

    saved = SavedLoad(load.as_data())

    assert "canary" not in (text := yaml.safe_dump({"load": saved.block}))
    assert (len(saved.to_set), "4711" in text) == (8, False)
    assert all(each in text for each in ("chaos", "text/html", "/a?token={{user}}", *saved.to_set))
    assert only(KILLING + text)
