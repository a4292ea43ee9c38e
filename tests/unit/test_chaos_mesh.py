"""What the reader of Chaos Mesh's files makes of them, and what it refuses."""

import copy
import json
from functools import reduce
from operator import getitem

import pytest
import yaml

from krkn_plugins.cli.converting import converted
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.model.errors import InputError
from tests.memory.other_tools import WEB, delay, fault, mesh, node, pod_kill
from tests.unit.loading import load, refusal

HTTP = {"target": "Request", "port": 80, "abort": True, "duration": "1m"}
TARGET = {"mode": "all", "selector": {"namespaces": ["other"], "labelSelectors": {"app": "db"}}}
PAUSE = "experiment.chaos-mesh.org/pause"
SIBLING = {"mode": "all", "selector": {"labelSelectors": {"app": "db"}}}
ANSWER = {"target": "Response", "port": 80, "duration": "1m"}
RATE = {"rate": "1mbps", "limit": 2_000_000, "buffer": 10_000}
KILL = node("kill", "PodChaos", podChaos=pod_kill()["spec"])
ELSEWHERE = node("other", "PodChaos", podChaos=pod_kill(**TARGET)["spec"])


def with_metadata(document, **metadata):
    return document | {"metadata": document["metadata"] | metadata}


def nameless(document):
    return document | {"metadata": {"name": "test"}}


def schedule(when, **spec):
    return mesh("Schedule", **{"schedule": when, "type": "NetworkChaos", "networkChaos": delay()["spec"]} | spec)


def tree(order, *templates, **root):
    children = [each["name"] for each in templates]
    return mesh("Workflow", entry="all", templates=[node("all", order, children=children, **root), *templates])


def check(**spec):
    http = {"url": "http://web/", "criteria": {"statusCode": "200"}}
    return node("check", "StatusCheck", abortWithStatusCheck=True, statusCheck={"http": http} | spec)


def io(**spec):
    return fault("IOChaos", **{"action": "fault", "errno": 28, "volumePath": "/data", "duration": "1m"} | spec)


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
        (delay(device="eth 1"), "spec.device"),
        (delay(action="partition", target=TARGET, device="net1"), "spec.targetDevice: should be net1"),
        (delay(direction="both"), "spec.direction: Chaos Mesh takes both only with a target"),
        (delay(direction="from", target=TARGET, externalTargets=["a.test"]), "spec.direction"),
        (delay(externalTargets=["a.test:" + "9" * 5000]), "spec.externalTargets: has a port above 65535"),
        (delay(externalTargets=[""]), "spec.externalTargets: has an empty entry"),
        (delay(target={}), "spec.target.mode: is required"),
        (delay(corrupt={"corrupt": "500"}), "spec.corrupt.corrupt: should be a percentage"),
        (delay(action="duplicate"), "spec.duplicate: is required"),
        (delay(delay={"latency": "1ms", "reorder": {"reorder": "5"}}), "reorder: needs a latency of at least 10ms"),
        (delay(delay={"latency": "1s", "reorder": {"reorder": "100"}}), "reorder: at 100 with no gap"),
        (io(path="/data/*"), "spec.path: only all the files under one folder"),
        (io(path="/data/**/*.log"), "spec.path: only all the files under one folder"),
        (io(path="/data/a**"), "spec.path: only all the files under one folder"),
        (io(path="/database/**/*"), "spec.path: is outside volumePath"),
        (io(path="/data/../etc/**/*"), "spec.volumePath: "),
        (io(methods=["OPEN"]), "spec.methods: only READ"),
        (io(errno=24), "spec.errno: only these"),
        (io(percent=0), "spec.percent: "),
        (io(action="mistake"), "mistake has no equivalent"),
        (io(containerNames=["a", "b"]), "spec.containerNames"),
        (delay(action="bandwidth", bandwidth=RATE | {"limit": 100}), "bandwidth.limit: is in bytes"),
        (nameless(delay(direction="from", target=TARGET)), "spec.selector: names no namespace"),
        (nameless(delay(selector=TARGET["selector"], target=SIBLING)), "spec.target.selector: names no namespace"),
        (pod_kill(selector=None), "spec.selector: is required"),
        (pod_kill(selector={"labelSelectors": ""}), "labelSelectors: has no value"),
        (pod_kill(selector={"labelSelectors": {"matchLabels": {}}}), "labelSelectors.matchLabels"),
        (pod_kill(selector={"namespaces": [""]}), "namespaces: has an empty entry"),
        (pod_kill(selector={"fieldSelectors": {"spec.nodeName": ""}}), "fieldSelectors.spec.nodeName"),
        (pod_kill(selector={"fieldSelectors": {"metadata.namespace": "other"}}), "other is not among"),
        (pod_kill(selector={"pods": {"shop": []}}), "selector.pods: should name"),
        (pod_kill(selector={"podPhaseSelectors": ["running"]}), "podPhaseSelectors: leaves none"),
        (with_metadata(pod_kill(), namspace="other"), "metadata.namspace: unknown key"),
        (fault("HTTPChaos", target="Request", port=80, replace={"code": 500}), "replace.code: does nothing"),
        (fault("HTTPChaos", port=80, abort=True), "spec.target: is required"),
        (fault("HTTPChaos", **HTTP, path=""), "spec.path: has no value"),
        (fault("HTTPChaos", **HTTP, method="get"), "spec.method: matches no call"),
        (fault("HTTPChaos", **ANSWER, patch={"headers": [["a", "b"]]}), "patch.headers: has no equivalent"),
        (fault("HTTPChaos", **ANSWER, replace={"body": "/w=="}), "replace.body: is read as base64"),
        (fault("HTTPChaos", **ANSWER, replace={"headers": {"a": "b"}}), "replace.headers: cannot be added"),
        (fault("HTTPChaos", **ANSWER, method="POST", replace={"body": "e30="}), "spec.method: a write would be"),
        (fault("HTTPChaos", target="Request", port=80, replace={"body": "e30="}), "body: would change the call"),
        (fault("DNSChaos", action="error", patterns=["*.example.com"]), "a * only at the end"),
        (fault("DNSChaos", action="error", patterns=["db.shop"]), "matches whole names"),
        (fault("StressChaos", stressors={"memory": {"size": "9" * 400 + "MB"}}), "stressors.memory.size"),
        (fault("StressChaos", stressors={"cpu": {"workers": 1, "load": 0}}), "stressors.cpu.load"),
        (fault("StressChaos", stressors={"cpu": {"workers": 1}}, containerNames=["a", "b"]), "spec.containerNames"),
        (schedule("@every 3s", concurrencyPolicy="Allow"), "a run of 5s outlasts the period of 3s"),
        (schedule("*/2 * * * * *", concurrencyPolicy="Allow"), "a run of 5s outlasts the period of 2s"),
        (schedule("@every 1m", startingDeadlineSeconds=10), "Chaos Mesh never starts a run"),
        (schedule("0 0 L * *"), "knows no L"),
        (schedule("@hourly", networkChaos=delay(duration=None)["spec"]), "networkChaos.duration: is required"),
        (schedule("@hourly", type="Workflow", workflow=tree("Parallel", KILL)["spec"]), "never ends"),
        (tree("Serial", KILL, KILL | {"name": "again"}), "never starts again, since kill has no deadline"),
        (tree("Parallel", KILL, KILL), "kill is used twice"),
        (tree("Parallel", KILL | {"conditionalBranches": [{"target": "a"}]}), "conditionalBranches: unknown key"),
        (tree("Parallel", KILL, check(retries=2)), "statusCheck.retries: unknown key"),
        (tree("Parallel", KILL | {"deadline": "0s"}), "leads to no fault"),
        (nameless(tree("Parallel", KILL, ELSEWHERE)), "names no namespace, as other steps do"),
        (delay(externalTargets=["a.test:80", "b.test"]), "different ports"),
        (delay(target=TARGET | {"selector": {"nodes": ["a"]}}), "spec.target.selector"),
        (fault("HTTPChaos", **HTTP, code=500), "spec.code"),
        (fault("HTTPChaos", **HTTP, request_headers={"a": "b"}), "spec.request_headers"),
        (fault("DNSChaos", action="error", patterns=["git?ub.com"]), "spec.patterns"),
        (fault("StressChaos", stressors={"memory": {"size": "80%"}}), "stressors.memory.size"),
        (fault("TimeChaos"), "krkn-hub:time-scenarios"),
        (mesh("Workflow", entry="a", templates=[node("a", "Serial", children=["a"])]), "contains itself"),
        (mesh("Workflow", entry="a", templates=[node("a", "Task")]), "Task has no equivalent"),
        (mesh("Workflow", entry="a", templates=None), "no template is named a"),
        (pod_kill(mode="fixed", value="50%"), "spec.value: is a number of pods"),
        (delay(target=None), "spec.target: has no value"),
        (delay(action="bandwidth", bandwidth={"rate": "1..5mbps", "limit": 1}), "bandwidth.rate: is not a rate"),
        (delay(action="bandwidth", bandwidth={"rate": "0mbps", "limit": 1}), "bandwidth.rate: is not a rate"),
        (pod_kill(scheduler={"cron": "CRON_TZ=Tokyo 0 * * * *"}), "is not a time zone"),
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
        (delay(), "device", "eth0"),
        (delay(action="partition"), "device", "eth0"),
        (fault("HTTPChaos", **HTTP), "device", "eth0"),
        (delay(device="net1@if7"), "device", "net1"),
        (delay(direction="from", target=TARGET, device="net1"), "device", "eth0"),
        (delay(direction="from", target=TARGET, targetDevice="net1"), "device", "net1"),
        (delay(action="bandwidth", bandwidth=RATE), "rate", "1mbps"),
        (delay(action="bandwidth", bandwidth=RATE), "latency", "2s"),
        (delay(target={"mode": "all", "selector": {"namespaces": ["a", "b"]}}), "peerNamespace", "a,b"),
        (delay(target={"mode": "all", "selector": {"namespaces": ["a"]}}), "podSelector", {}),
        (delay(corrupt={"corrupt": "0"}), "latency", "10ms"),
        (fault("HTTPChaos", **ANSWER, replace={"code": 500}), "status", 500),
        (fault("HTTPChaos", **HTTP), "abort", True),
        (fault("HTTPChaos", **ANSWER, abort=True), "dropAnswer", True),
        (
            fault("StressChaos", stressors={"cpu": {"workers": 0}, "memory": {"workers": 2, "size": "1GB"}}),
            "workers",
            2,
        ),
        (schedule("@every 20.9s"), "cron", "@every 20s"),
        (schedule("0 0 */2 * 1"), "cron", "CRON_TZ=UTC 0 0 1-31/2 * 1"),
        (schedule("* * * * *", startingDeadlineSeconds=10), "catchUpWithin", "10s"),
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
    [workflow] = load(as_text(tree("Parallel", KILL, check()))).workflows
    assert workflow.graph.nodes["kill"].dependencies == ("check",)


def test_the_namespace_of_the_run_stands_for_that_of_the_object():
    text = as_text(nameless(delay(selector=WEB | {"namespaces": ["shop", "other"]}, target=SIBLING)))
    assert load(text, "shop").scenarios[0].spec.peer_namespace == "shop"


def test_both_ways_between_drawn_pods_are_one_fault_on_one_link():
    [(_, fields)] = fields_of(delay(mode="one", direction="both", target=TARGET))
    assert (fields["count"], fields["latency"], fields["podSelector"]) == ("1", "20ms", "app=db")


@pytest.mark.parametrize(
    ("selector", "matchers"),
    [
        (WEB, [{"labels": "app=web"}]),
        ({}, [{"labels": "app=web"}, {"labels": {}, "where": {"excludeLabels": "app=web"}}]),
    ],
)
def test_a_pod_on_both_sides_is_delayed_once(selector, matchers):
    steps = fields_of(delay(direction="both", target={"mode": "all", "selector": selector}))
    assert [fields["matchers"] for _, fields in steps] == matchers


def test_a_phase_can_be_excluded():
    [(_, fields)] = fields_of(pod_kill(selector={"podPhaseSelectors": ["!Running", "!Unknown"]}))
    assert fields["matchers"]["where"]["phases"] == ["Pending", "Succeeded", "Failed"]


def test_an_abort_comes_at_once():
    [scenario] = load(as_text(fault("HTTPChaos", **HTTP, delay="10s"))).scenarios
    assert (scenario.spec.abort, scenario.spec.delay) == (True, 0)


def test_an_object_as_kubectl_saves_it_runs_with_no_warning():
    saved = with_metadata(
        pod_kill(gracePeriod=0, value=""),
        uid="1",
        resourceVersion="2",
        generation=3,
        creationTimestamp="2026-01-01T00:00:00Z",
        finalizers=["chaos-mesh/records"],
        managedFields=[{"manager": "kubectl"}],
        labels={"team": "a"},
        annotations={"kubectl.kubernetes.io/last-applied-configuration": "{}", PAUSE: "false"},
    )
    bundle = load(as_text(saved | {"status": {"experiment": {"desiredPhase": "Run"}}}))
    assert (bundle.scenarios[0].spec.paused, bundle.warnings) == (False, [])


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (with_metadata(pod_kill(), labels={PAUSE: "true"}), f"labels.{PAUSE}: means nothing in this place"),
        (with_metadata(pod_kill(), annotations={PAUSE + "d": "true"}), "paused: means nothing"),
        (pod_kill(containerNames=["a"]), "spec.containerNames: is not used by pod-kill"),
        (pod_kill(value="2"), "spec.value: is not used in the mode all"),
        (pod_kill(selector=WEB | {"pods": {"shop": ["a"]}}), "labelSelectors: is not used beside `pods`"),
        (schedule("@hourly", podChaos=pod_kill()["spec"]), "spec.podChaos: is not used by a NetworkChaos"),
        (mesh("Workflow", entry="kill", templates=[KILL, node("task", "Task", task={"a": 1})]), "never reached"),
    ],
)
def test_what_chaos_mesh_ignores_is_named(document, said):
    warnings = load(as_text(document)).warnings
    assert any(said in each for each in warnings), warnings


def test_one_refusal_names_all_that_a_workflow_lacks():
    message = refusal(as_text(tree("Parallel", node("a", "Task", task={"a": 1}), node("b", "JVMChaos"), KILL)))
    assert [each.split(": ")[2].split()[0] for each in message.splitlines()] == ["Task", "JVMChaos"]


@pytest.mark.parametrize(("kill_lasts", "own_step"), [("90s", []), ("60s", [90])])
def test_a_continuous_check_covers_all_of_its_time(kill_lasts, own_step):
    document = tree("Parallel", KILL | {"deadline": kill_lasts}, check(mode="Continuous"), deadline="90s")
    scenarios = load(as_text(document)).scenarios
    assert [each.spec.wait for each in scenarios[1:]] == own_step
    assert all(each.middlewares[0].conditions for each in scenarios)


def test_a_single_check_gives_up_at_its_duration():
    [scenario] = load(as_text(tree("Serial", check(duration="30s", failureThreshold=100)))).scenarios
    assert scenario.middlewares[0].before[0].failure_threshold == 3


def test_two_large_groups_in_a_row_convert_to_a_size_in_proportion():
    group = node("group", "Parallel", deadline="1s", children=["kill"] * 200)
    templates = [node("all", "Serial", children=["group", "group"]), group, KILL]
    text = as_text(mesh("Workflow", entry="all", templates=templates))
    assert len(converted(read_bytes(text.encode(), "file.yaml"), None)) < 400 * 300


def test_many_checks_on_many_faults_are_refused():
    checks = [check(mode="Continuous") | {"name": f"check-{number}"} for number in range(20)]
    document = tree("Parallel", KILL, *checks)
    document["spec"]["templates"][0]["children"] += ["kill"] * 1000
    assert "limit of 1 MiB" in refusal(as_text(document))


def leaves(data, path=()):
    if not isinstance(data, dict | list):
        yield path
    for key, value in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield from leaves(value, (*path, key))


@pytest.mark.parametrize(
    "document",
    [
        pod_kill(mode="fixed", value=1, gracePeriod=1, duration="1s"),
        delay(delay={"latency": "1s", "jitter": "1s", "correlation": 1}, loss={"loss": 1}, rate={"rate": "1mbps"}),
        delay(action="bandwidth", delay=None, bandwidth=RATE | {"peakrate": 1, "minburst": 1}),
        fault("StressChaos", stressors={"cpu": {"workers": 1, "load": 1}, "memory": {"workers": 1, "size": "1GB"}}),
        fault("HTTPChaos", **ANSWER, delay="1s", replace={"code": 500}),
        schedule("* * * * *", startingDeadlineSeconds=1),
        tree("Serial", check(timeoutSeconds=1, intervalSeconds=1, successThreshold=1, duration="1s"), deadline="1m"),
    ],
)
def test_no_odd_value_gives_a_traceback_or_a_long_message(document):
    for *parents, key in leaves(document["spec"]):
        for odd in ("9" * 18, "9" * 400, "9" * 400 + "s", "-1", "0", "1e400", "nan", [["a"]], {"a": {"b": 1}}):
            changed = copy.deepcopy(document)
            reduce(getitem, parents, changed["spec"])[key] = odd
            try:
                load(json.dumps(changed))
            except InputError as error:
                assert all(each.startswith("file.yaml:") and len(each) < 1000 for each in error.problems)


@pytest.mark.parametrize(
    ("replace", "expected"),
    [
        ({"code": 500, "body": "e30=", "headers": {"A": "b"}}, (500, "{}", {"A": "b"}, None)),
        ({"code": 503, "body": '{"a": 1}'}, (503, '{"a": 1}', None, None)),
        ({"body": "e30="}, (200, "{}", None, "GET")),
    ],
)
def test_an_answer_is_replaced_and_no_write_is_answered_as_done(replace, expected):
    [(_, fields)] = fields_of(fault("HTTPChaos", **ANSWER, replace=replace))
    assert tuple(map(fields.get, ("status", "body", "headers", "method"))) == expected


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (io(), [{"error": "ENOSPC", "path": "/data", "calls": ["read", "write", "sync"]}]),
        (io(path="/data/wal/**/*", methods=["FSYNC", "open"]), [{"path": "/data/wal", "calls": ["sync"]}]),
        (io(path="**/*", containerNames=["db"]), [{"path": "/data", "containerName": "db"}]),
        (io(action="latency", delay="1s", percent=5), [{"delay": "1s", "error": None, "percent": 5}]),
        (delay(action="corrupt", delay=None, corrupt={"corrupt": "0.5"}), [{"corrupt": 0.5, "device": "eth0"}]),
        (delay(duplicate={"duplicate": "7"}, corrupt={"corrupt": "0"}), [{"latency": "10ms"}, {"duplicate": 7}]),
        (delay(delay={"latency": "100ms", "reorder": {"reorder": "25"}}), [{"latency": "65ms"}, {"reorder": 25}]),
        (delay(delay={"latency": "10ms", "reorder": {"reorder": "100", "gap": 5}}), [{"reorder": 20}]),
    ],
)
def test_faults_on_files_and_packets_are_no_wider_or_stronger(document, expected):
    found = zip(fields_of(document), expected, strict=True)
    assert [{key: fields.get(key) for key in wanted} for (_, fields), wanted in found] == expected
