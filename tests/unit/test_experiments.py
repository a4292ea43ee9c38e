import pytest

from krkn_plugins.authoring.in_pod_kind import InPodKind
from krkn_plugins.documents.experiment import offered_actions
from krkn_plugins.injector.effect import find_effect
from tests.command import ROOT
from tests.unit.loading import load, only, refusal

EXPERIMENT = (ROOT / "examples/experiment.yaml").read_text()


def test_it_is_the_kind_in_another_spelling():
    kind = only("""
        kind: NetworkDelay
        metadata: {name: cart-lag, namespace: shop}
        scenario: {when: once, matchers: {labels: app=cart}, latency: 100ms, count: 50%, duration: 1m}
    """)

    assert only(EXPERIMENT).spec == kind.spec
    assert [each.key() for each in only(EXPERIMENT).middlewares] == ["steadyState"]


def test_every_in_pod_action_has_its_fault_in_the_injector():
    actions = [kind.action for kind in offered_actions().values() if issubclass(kind, InPodKind)]

    assert actions
    assert [find_effect(action).action for action in actions] == actions


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "network-delay",
            "aws-ec2-stop",
            "file.yaml:13: spec.action.type: the action aws-ec2-stop is not offered; these are: connection-reset, ",
        ),
        ("100ms", "100ms; reboot", "file.yaml:15: spec.action.parameters.latency: '100ms; reboot' is not a duration"),
        ("count:", "cout:", "spec.action.parameters.cout: unknown key; did you mean count?"),
        ("count:", "path:", "parameters.path: network-delay cannot be narrowed by path"),
        *(("count:", f"{key}:", f"narrowed by {key}") for key in ("targetPort", "excludePorts", "maxPods", "patterns")),
        ("kind: Pod ", "kind: Node", "spec.target.kind: should be Pod"),
        ("  duration: 1m\n", "", "spec.duration: is required"),
        ("{app: cart}", "", "is empty"),
    ],
)
def test_a_mistake_is_named_in_the_experiments_own_terms(old, new, expected):
    assert expected in refusal(EXPERIMENT.replace(old, new))


def test_an_unknown_parameter_warns():
    [warning] = load(EXPERIMENT.replace("count:", "jiter:")).warnings

    assert warning.endswith("jiter: is ignored; did you mean jitter?")


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        ("DnsFailure", "domains: ['a; flush ruleset']"),
        ("NetworkPartition", "cidrs: ['10.0.0.0/8 accept']"),
        ("NetworkPartition", "ports: ['80 }']"),
        ("NetworkBandwidth", "rate: 1mbit peakrate 2mbit"),
        ("MemoryStress", "size: 1G --pathological"),
    ],
)
def test_no_free_text_reaches_a_tool(kind, field):
    scenario = f"{{when: once, matchers: {{podName: a}}, duration: 1m, {field}}}"

    assert f"scenario.{field.partition(':')[0]}" in refusal(f"{{kind: {kind}, name: a, scenario: {scenario}}}", "shop")
