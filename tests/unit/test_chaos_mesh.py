"""What the reader of Chaos Mesh's files makes of them, and what it refuses."""

import json

import pytest
import yaml

from tests.memory.other_tools import WEB, delay, fault, mesh, node, pod_kill
from tests.unit.loading import load, refusal

HTTP = {"target": "Request", "port": 80, "abort": True, "duration": "1m"}
TARGET = {"mode": "all", "selector": {"namespaces": ["other"], "labelSelectors": {"app": "db"}}}


def as_text(*documents):
    return yaml.safe_dump_all(documents, sort_keys=False)


def fields_of(document):
    return [(each.namespace, each.spec.as_data()) for each in load(as_text(document)).scenarios]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (pod_kill(selector={"labelSelector": {"app": "web"}}), "spec.selector.labelSelector: unknown key"),
        (pod_kill(selector={"labelSelectors": None}), "spec.selector.labelSelectors: has no value"),
        (pod_kill(selector=WEB | {"fieldSelectors": {"status.podIP": "1"}}), "fieldSelectors.status.podIP"),
        (pod_kill(labelSelectors={"app": "web"}), "spec.labelSelectors: unknown key"),
        (pod_kill(remoteCluster="west"), "spec.remoteCluster"),
        (pod_kill(mode="fixed"), "spec.value: is required"),
        (pod_kill(scheduler={"cron": "often"}), "spec.scheduler.cron"),
        (delay(delay={"latency": "10"}), "spec.delay.latency: 10 has no unit"),
        (delay(delay={"latency": "5m"}), "spec.delay.latency: with its jitter"),
        (delay(device="eth1"), "spec.device"),
        (delay(externalTargets=["a.test:80", "b.test"]), "different ports"),
        (delay(target=TARGET | {"selector": {"nodes": ["a"]}}), "spec.target.selector"),
        (fault("HTTPChaos", **HTTP, code=500), "spec.code"),
        (fault("HTTPChaos", **HTTP, request_headers={"a": "b"}), "spec.request_headers"),
        (fault("DNSChaos", action="error", patterns=["git?ub.com"]), "spec.patterns"),
        (fault("StressChaos", stressors={"memory": {"size": "80%"}}), "stressors.memory.size"),
        (fault("TimeChaos"), "krkn-hub:time-scenarios"),
        (mesh("Workflow", entry="a", templates=[node("a", "Serial", children=["a"])]), "contains itself"),
        (mesh("Workflow", entry="a", templates=[node("a", "Task")]), "Task has no equivalent"),
        (pod_kill(mode="fixed", value="50%"), "spec.value: is a number of pods"),
        (delay(target=None), "spec.target: has no value"),
        (delay(action="bandwidth", bandwidth={"rate": "1..5mbps", "limit": 1}), "bandwidth.rate: is not a rate"),
        (delay(action="bandwidth", bandwidth={"rate": "0mbps", "limit": 1}), "bandwidth.rate: is not a rate"),
        (pod_kill(scheduler={"cron": "CRON_TZ=UTC 0 * * * *"}), "cannot name a time zone"),
    ],
)
def test_a_refusal_has_the_users_own_file_line_and_field(document, said):
    message = refusal(as_text(document))
    assert (message.startswith("file.yaml:"), said in message) == (True, True), message


@pytest.mark.parametrize(
    ("document", "key", "value"),
    [
        (fault("StressChaos", stressors={"memory": {"size": "256MB"}}), "size", "250000K"),
        (fault("StressChaos", stressors={"memory": {"size": "256MiB"}}), "size", "256M"),
        (fault("HTTPChaos", **HTTP, path="/cart"), "pathPattern", "/cart"),
        (delay(duration=None), "duration", "5m"),
        (delay(delay={"latency": "0ms"}, loss={"loss": "5"}), "percent", 5),
    ],
)
def test_units_and_defaults_are_those_of_chaos_mesh(document, key, value):
    assert fields_of(document)[0][1][key] == value


def test_a_name_is_the_same_however_its_accents_are_saved():
    documents = (mesh("PodChaos", name, **pod_kill()["spec"]) for name in ("caf\u00e9", "cafe\u0301"))
    assert {load(json.dumps(each)).runnables[0].name for each in documents} == {"caf\u00e9"}


def test_from_puts_the_fault_on_the_target():
    [(namespace, fields)] = fields_of(delay(direction="from", target=TARGET))
    assert (namespace, fields["matchers"], fields["podSelector"], fields["peerNamespace"]) == (
        "other",
        {"labels": "app=db"},
        "app=web",
        "shop",
    )


def test_a_check_that_aborts_comes_before_the_faults_beside_it():
    check = {"mode": "Synchronous", "http": {"url": "http://web/", "criteria": {"statusCode": "200"}}}
    templates = [
        node("all", "Parallel", children=["kill", "check"]),
        node("kill", "PodChaos", podChaos=pod_kill()["spec"]),
        node("check", "StatusCheck", abortWithStatusCheck=True, statusCheck=check),
    ]
    [workflow] = load(as_text(mesh("Workflow", entry="all", templates=templates))).workflows
    assert workflow.graph.nodes["kill"].dependencies == ("check",)
