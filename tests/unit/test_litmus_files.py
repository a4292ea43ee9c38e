"""What a ChaosEngine comes to, and what is refused in one."""

import pytest
import yaml

from krkn_plugins.cli.converting import converted
from krkn_plugins.documents.reader import read_bytes
from tests.memory.other_tools import engine
from tests.unit.loading import load, refusal

ON_PODS = ["pod-delete", "container-kill", "pod-cpu-hog", "pod-memory-hog-exec", "pod-io-stress", "pod-dns-error"]
ON_PODS += ["pod-network-loss", "pod-http-latency"]
BY_LABEL = ["pod-network-partition", "node-drain", "node-taint"]


def text_of(document):
    return yaml.safe_dump(document, sort_keys=False)


def convert(document):
    output = converted(read_bytes(text_of(document).encode(), "file.yaml"), None)
    load(output)
    return output


def only(document):
    return yaml.safe_load(convert(document))


def probe(mode="SOT", name="up", **running):
    inputs = {"url": "http://web/", "method": {"get": {"criteria": "==", "responseCode": "200"}}}
    return {"name": name, "type": "httpProbe", "mode": mode, "httpProbe/inputs": inputs, "runProperties": running}


def annotated(document, **annotations):
    return document | {"metadata": document["metadata"] | {"annotations": annotations}}


def with_components(name="pod-delete", **components):
    return engine(name, spec={"experiments": [{"name": name, "spec": {"components": components}}]})


def workloads(*entries):
    return {"appinfo": None, "selectors": {"workloads": [{"kind": "deployment"} | each for each in entries]}}


@pytest.mark.parametrize("name", ON_PODS + BY_LABEL)
@pytest.mark.parametrize(
    ("info", "said"),
    [
        (None, "names no app"),
        ({"appns": "", "applabel": "", "appkind": ""}, "names no app"),
        ({"appns": "shop", "applabel": "", "appkind": "deployment"}, "give both"),
        ({"appns": "shop", "applabel": "app=web"}, "give both"),
        ({"appns": "shop", "applabel": " "}, "applabel is empty"),
        ({"appns": "shop", "applabel": None}, "applabel is empty"),
    ],
)
def test_a_missing_app_is_never_everything(name, info, said):
    assert said in refusal(text_of(engine(name, spec={"appinfo": info}, TAINTS="a=b:NoSchedule")))


@pytest.mark.parametrize("name", BY_LABEL)
@pytest.mark.parametrize("spec", [{"appinfo": {"appns": "shop"}}, workloads({"namespace": "shop", "names": "web"})])
def test_some_experiments_need_a_label(name, spec):
    assert "needs an app by its label" in refusal(text_of(engine(name, spec=spec, TAINTS="a")))


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (engine("pod-delete", spec={"selectors": {}}), "spec.selectors: is empty"),
        (engine("pod-delete", spec={"selectors": {"workloads": []}}), "either workloads or pods"),
        (engine("pod-delete", spec=workloads({"namespace": "shop", "labels": ""})), "needs names or labels"),
        (engine("pod-delete", spec=workloads({"namespace": "shop", "names": ","})), "needs names or labels"),
        (engine("pod-delete", spec=workloads({"names": "web"})), "its namespace"),
        (engine("pod-delete", spec={"appinfo": {"appns": "shop", "applabels": "a=b"}}), "did you mean applabel"),
        (engine("pod-delete", TARGETS=""), "hides the engine's app"),
        (engine("pod-delete", TARGETS="deployment:shop:[]"), "needs names or labels"),
        (engine("pod-delete", TARGETS="deployment::[app=web]"), "its namespace"),
        (engine("pod-delete", TARGETS="app=web"), "should be kind:namespace"),
        (engine("pod-delete", TARGETS="deployment:shop:[app in (a)]"), "takes it for names"),
        (engine("pod-delete", TARGETS="deployment:a:[x=1];deployment:b:[x=2]"), "write one engine for each"),
        (engine("pod-delete", TARGETS="deployment:a:[x=1];deployment:a:[y=2]"), "write one engine for each"),
        (engine("pod-delete", TARGET_PODS=","), "names nothing"),
        (engine("pod-delete", target_pods="web-1"), "could widen"),
        (engine("pod-delete", APP_NAMESPACE="prod"), "APP_NAMESPACE"),
        (engine("pod-delete", **{f"V{each}": 1 for each in range(201)}), "limit of 200 variables"),
        (engine("pod-delete", FORCE="yes"), "true or false"),
        (engine("pod-delete", TOTAL_CHAOS_DURATION=0), "above 0"),
        (engine("pod-delete", PODS_AFFECTED_PERC=50, SEQUENCE="serial", POD_TERMINATION_ORDER="reverse"), "_ORDER"),
        (engine("container-kill", PODS_AFFECTED_PERC=50, SEQUENCE="serial"), "series of kills"),
        (engine("pod-cpu-hog", CPU_LOAD=0), "leaves the CPU idle"),
        (engine("pod-cpu-hog", CPU_CORES=0), "every core"),
        (engine("pod-cpu-hog", TARGET_CONTAINER="all"), "only one container"),
        (engine("pod-cpu-hog-exec", CHAOS_INJECT_COMMAND="yes"), "command of your own"),
        (engine("pod-dns-error", TARGET_HOSTNAMES="[]"), "names nothing"),
        (engine("pod-dns-error", TARGET_HOSTNAMES='["*.example.com"]'), "whole names"),
        (engine("pod-network-loss", DESTINATION_HOSTS=" , "), "names nothing"),
        (engine("pod-network-loss", DESTINATION_IPS="10.0.0.1|" + "9" * 5000), "list of ports"),
        (engine("pod-network-partition", NAMESPACE_SELECTOR="team=a"), "stays allowed"),
        (engine("pod-http-status-code", STATUS_CODE=418), "takes only these"),
        (engine("pod-http-status-code", RESPONSE_BODY="oops", CONTENT_ENCODING="gzip"), "CONTENT_ENCODING"),
        (engine("node-drain", TARGET_NODE="a,b"), "one node"),
        (engine("node-drain", TARGET_NODES="a"), "could widen"),
        (engine("pod-delete", [probe(stopOnFailures=True)]), "did you mean stopOnFailure"),
        (engine("pod-delete", spec={"components": {"runner": {"command": ["x"]}}}), "runner of your own"),
        (with_components(env=[{"name": "TARGET_PODS", "valueFrom": {"secretKeyRef": {"key": "a"}}}]), "valueFrom"),
        (annotated(engine("pod-delete"), probeRef='[{"name":"health","mode":"SOT"}]'), "lacks: health (SOT)"),
        (annotated(engine("pod-delete", [probe()]), other='[{"name":"db","mode":"EOT"}]'), "lacks: db (EOT)"),
        (annotated(engine("pod-delete"), probeRef="health"), "probeRef"),
    ],
)
def test_a_refusal_names_its_cause(document, said):
    message = refusal(text_of(document))
    assert (message.startswith("file.yaml:"), said in message) == (True, True), message


@pytest.mark.parametrize("value", ["9" * 400, "9" * 5000, "9" * 400 + "s", "1e999", "nan", "-1", "1-" + "9" * 400])
@pytest.mark.parametrize(
    ("name", "key"),
    [
        *(("pod-delete", each) for each in ("TOTAL_CHAOS_DURATION", "CHAOS_INTERVAL", "RAMP_TIME")),
        ("pod-memory-hog", "MEMORY_CONSUMPTION"),
        ("pod-io-stress", "FILESYSTEM_UTILIZATION_BYTES"),
        ("pod-network-latency", "NETWORK_LATENCY"),
        *(("pod-network-rate-limit", each) for each in ("NETWORK_BANDWIDTH", "LIMIT", "BURST")),
        *(("pod-http-latency", each) for each in ("TOXICITY", "TARGET_SERVICE_PORT")),
    ],
)
def test_an_absurd_number_is_refused_by_name(name, key, value):
    assert f"({key})" in refusal(text_of(engine(name, **{key: value})))


def test_one_refusal_names_all_that_is_missing():
    command = {"name": "a", "type": "cmdProbe"}
    experiments = [{"name": "pod-autoscaler", "spec": {"probe": [command]}}, {"name": "disk-fill"}]
    message = refusal(text_of(engine("any", spec={"experiments": experiments})))
    assert [each in message for each in ("pod-autoscaler has", "cmdProbe has", "disk-fill fills")] == [True] * 3


def test_an_experiment_that_litmus_would_mix_with_another_is_refused():
    experiments = [engine("pod-delete", PODS_AFFECTED_PERC=each)["spec"]["experiments"][0] for each in (100, 10)]
    assert "listed twice" in refusal(text_of(engine("any", spec={"experiments": experiments})))


@pytest.mark.parametrize(
    ("document", "fields"),
    [
        (engine("pod-network-loss"), {"device": "eth0"}),
        (engine("pod-network-latency", NETWORK_INTERFACE="net1"), {"device": "net1"}),
        (engine("pod-network-rate-limit", LIMIT="125000"), {"device": "eth0", "latency": "1s"}),
        (engine("pod-http-latency"), {"device": "eth0", "delay": "2s"}),
        (engine("pod-http-reset-peer", NETWORK_INTERFACE="net1"), {"device": "net1", "dropAnswer": True}),
        (engine("pod-network-partition"), {"device": "eth0"}),
        (engine("pod-delete", FORCE="", TOTAL_CHAOS_DURATION=""), {"strategy": "delete", "repeatFor": "30s"}),
        (engine("pod-delete", KILL_COUNT=3), {"count": 1}),
        (engine("pod-delete", pod_termination_order="reverse", force="false"), {"strategy": "force-delete"}),
        (engine("pod-cpu-hog", CPU_CORES="1-3"), {"workers": 3}),
        (engine("node-taint", TAINTS="a=:NoSchedule"), {"value": "", "effect": "NoSchedule"}),
        (engine("node-drain", spec={"appinfo": None}, TARGET_NODE="a"), {"nodeNames": ["a"]}),
        (with_components(statusCheckTimeouts={"timeout": 30}), {"recoveryTimeout": "30s"}),
        (with_components(env=[{"name": "POD_NAME", "valueFrom": {"fieldRef": {"a": "b"}}}]), {"count": 1}),
    ],
)
def test_values_are_read_as_litmus_reads_them(document, fields):
    assert fields.items() <= only(document)["scenario"].items()


def test_one_target_in_several_namespaces():
    found = only(engine("pod-delete", TARGETS="statefulset:a:[app=db];statefulset:b:[app=db]"))
    assert found["metadata"]["namespaces"] == ["a", "b"]
    assert found["scenario"]["matchers"] == {"labels": "app=db", "where": {"ownerKind": "statefulset"}}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (engine("pod-delete", KILL_COUNT=3), "(KILL_COUNT): Litmus does not read it"),
        (engine("pod-delete", CHAOS_INTERVALL=3), "did you mean CHAOS_INTERVAL?"),
        (engine("pod-delete", spec={"appinfo": {"appns": "shop"}}), "any pod in it may be hit"),
        (engine("pod-network-partition"), "even if a NetworkPolicy allows them"),
        (engine("pod-network-loss", DESTINATION_HOSTS="db", DESTINATION_PORTS=80), "Litmus hits either"),
        (with_components(experimentImage="example.com/mine"), "is not run"),
    ],
)
def test_convert_says_what_differs(document, said):
    assert said in "".join(each for each in convert(document).splitlines() if each.startswith("#"))


def test_an_engine_as_the_cluster_holds_it_needs_no_note():
    document = annotated(
        engine("pod-delete", RAMP_TIME="", LIB="litmus", TARGET_CONTAINER="web"), team="a", probeRef=""
    )
    document["metadata"] |= {"uid": "1", "generation": 2, "finalizers": ["a"], "managedFields": [{"manager": "b"}]}
    document["spec"] |= {"components": {"runner": {"image": "litmuschaos/chaos-runner:3.0.0", "resources": {}}}}
    assert convert(document | {"status": {"engineStatus": "completed"}}) == convert(engine("pod-delete"))


def test_a_referenced_probe_that_the_file_defines_runs_in_that_mode_too():
    document = annotated(engine("pod-delete", [probe("SOT")]), probeRef='[{"name":"up","mode":"Continuous"}]')
    assert list(only(document)["steadyState"]) == ["before", "during"]


@pytest.mark.parametrize(("running", "tries"), [({"retry": 1}, 1), ({"retry": 3}, 3), ({"retry": 3, "attempt": 2}, 2)])
def test_a_probe_has_as_many_tries_as_in_litmus(running, tries):
    [found] = only(engine("pod-delete", [probe(**running)]))["steadyState"]["before"]
    assert found.get("failureThreshold", 1) == tries


def test_a_status_comes_with_its_body():
    fields = only(engine("pod-http-status-code", STATUS_CODE=503, RESPONSE_BODY="oops"))["scenario"]
    assert (fields["body"], fields["headers"]) == ("oops", {"Content-Type": "text/plain"})


def test_packets_are_all_corrupted_or_duplicated_unless_a_share_is_given():
    assert only(engine("pod-network-corruption"))["scenario"]["corrupt"] == 100
    fields = only(engine("pod-network-duplication", NETWORK_PACKET_DUPLICATION_PERCENTAGE=5))["scenario"]
    assert (fields["duplicate"], "corrupt" in fields) == (5, False)
