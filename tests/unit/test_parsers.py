"""Whatever it is given, each parser gives a value that reads back, or a refusal with a message."""

import json
from contextlib import suppress
from copy import deepcopy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from krkn_plugins.cluster.kubeconfig import from_kubeconfig
from krkn_plugins.documents.parameters import parse_settings_text
from krkn_plugins.injector.protocol import InjectorStatus
from krkn_plugins.model.cron import Cron
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.event_lines import from_line, to_line
from krkn_plugins.model.events import Event, Note, Subject
from krkn_plugins.model.input_fields import SCENARIO_LABEL, read_fields
from krkn_plugins.model.secret import shown_url
from krkn_plugins.model.status import Status
from krkn_plugins.model.values import Amount, Duration, Size
from krkn_plugins.model.words import lines_of
from krkn_plugins.packaging.verify.labels import check_labels
from krkn_plugins.registry.reference import Reference
from krkn_plugins.workflow.conditions import Condition
from tests.command import ROOT
from tests.unit.loading import load


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=8).map("".join)


NUMBERS = ("0", "1", "15", "9" * 25, "9" * 400, ".", "-", " ")
JSON = st.recursive(
    st.none() | st.booleans() | st.sampled_from(["", "a", "1s", "${x}", "-1", "1e999", "9" * 400, "é\n"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "name", "env"]), inner, max_size=2)
    ),
    max_leaves=3,
)
TEXTS = {
    Amount: made_of(*NUMBERS, "%"),
    Duration: made_of(*NUMBERS, "s", "ms", "h", "µs", "ns"),
    Size: made_of(*NUMBERS, "k", "Mi", "G", "bit", "b"),
    Cron: st.lists(made_of("*", "1", "31", "/", "-", ",", "MON", "L", "#"), min_size=5, max_size=5).map(" ".join),
    Reference: made_of("a", "a.b", "localhost", ":", "50", "/", "@", "sha256:" + "0" * 64, "A", ".."),
}


@pytest.mark.parametrize("value_type", TEXTS)
@given(data=st.data())
def test_a_value_reads_back_or_is_refused(value_type, data):
    try:
        value = value_type.from_data(data.draw(TEXTS[value_type]))
    except ValueError as refusal:
        assert str(refusal)
    else:
        assert value_type.from_data(str(value)) == value


@given(
    st.binary(max_size=20) | made_of(*"a[]{}:,-?|>'\"\n\t#%", ": ", "&x ", "*x", "<<", "!!set ", "---").map(str.encode)
)
def test_any_bytes_are_documents_or_refused_by_file(content):
    try:
        assert load(content).runnables
    except InputError as refusal:
        assert all(each.startswith(("file.yaml", "there is no document")) for each in refusal.problems)


def slots(data):
    pairs = data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    return [slot for key, value in pairs for slot in ((data, key), *slots(value))]


def damaged(original, data):
    copy = deepcopy(original)
    holder, key = data.draw(st.sampled_from(slots(copy)))
    holder[key] = data.draw(JSON)
    return copy


EXAMPLES = [list(yaml.safe_load_all(path.read_text())) for path in sorted((ROOT / "examples").glob("*.yaml"))]


@settings(max_examples=300)
@given(st.sampled_from(EXAMPLES), st.data())
def test_a_damaged_example_loads_or_is_refused_by_file(example, data):
    try:
        bundle = load("\n---\n".join(map(json.dumps, damaged(example, data))))
    except InputError as refusal:
        assert all(each.startswith(("file.yaml", "there is no document")) for each in refusal.problems)
    else:
        assert bundle.runnables or bundle.policies


KUBECONFIG = {
    "current-context": "a",
    "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1", "certificate-authority-data": "YQ=="}}],
    "users": [{"name": "a", "user": {"token": "a"}}],
}


@given(st.data())
def test_a_damaged_kubeconfig_names_a_server_or_is_refused(tmp_path_factory, data):
    (path := tmp_path_factory.getbasetemp() / "kubeconfig").write_text(json.dumps(damaged(KUBECONFIG, data)))
    with suppress(InputError):
        assert from_kubeconfig([path], None).server


@given(st.data())
def test_labels_that_cannot_be_read_get_a_finding(data):
    field = {"name": "a", "variable": "A", "type": "string", "validator": "^a$", "default": "a", "required": "true"}
    labels = {SCENARIO_LABEL: json.dumps(damaged([field | {"description": "a", "short_description": "a"}], data))}
    about_it = [
        each for each in check_labels(labels) if "has no label" not in each.problem and "list it" not in each.problem
    ]
    try:
        read_fields(labels, SCENARIO_LABEL)
    except ChaosError:
        assert about_it


@given(
    made_of(
        "templates", "parameters", ".my-step", ".phase", "['my-step']", ".p", " == ", '"Failed"', "'", "(", ")", "!"
    )
)
def test_an_expression_that_is_accepted_has_a_value(expression):
    try:
        condition = Condition(expression, ["my-step"], {"p": "1"})
    except ValueError as refusal:
        assert str(refusal)
    else:
        assert condition.holds({"my-step": Status()}) in (True, False)


@given(made_of("a", "b", "=", ",", "{", "}", ":", '"', " ", "\n", "---", "[", "]"))
def test_parameters_are_text_or_refused(text):
    with suppress(InputError):
        assert all(isinstance(each, str) for pair in parse_settings_text(text, "PARAMETERS").items() for each in pair)


@given(made_of("user:hunter2@", "host", ":80", "/", "?key=hunter2", "#hunter2", "[", "]"))
def test_a_url_is_shown_without_its_query(rest):
    with suppress(ValueError):
        assert "key=" not in shown_url(f"http://user:hunter2@{rest}")


@given(st.text(), st.integers(1, 9))
def test_an_event_survives_any_cut_of_its_stream(text, size):
    stream = (to_line(Event(1.5, Subject("", "", ""), Note(text))) + "\n").encode() * 2
    chunks = (stream[start : start + size] for start in range(0, len(stream), size))

    assert list(map(from_line, lines_of(chunks))) == [(1.5, Note(text))] * 2


@given(st.text() | JSON.map(json.dumps))
def test_a_strangers_line_is_no_word_of_the_injector(line):
    assert InjectorStatus.read(line) is None


@pytest.mark.parametrize("text", ["{a: 1}\n---\n{}", "{kind: List, items: []}", "{a: [1]}"])
def test_parameters_are_one_flat_object(text):
    with pytest.raises(InputError, match="PARAMETERS: should be one object"):
        parse_settings_text(text, "PARAMETERS")
