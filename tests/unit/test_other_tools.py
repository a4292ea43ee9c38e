"""What the readers refuse, and that `convert` prints what `run` would run."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from krkn_plugins.cli.converting import converted
from krkn_plugins.documents.reader import read_bytes
from tests.command import krkn_plugins
from tests.memory.other_tools import delay, engine, fault, kill_pods, mesh, node, pod_kill
from tests.unit.loading import load, refusal

HTTP = {"target": "Request", "port": 80, "abort": True, "duration": "1m"}


def as_text(*documents):
    return yaml.safe_dump_all(documents, sort_keys=False)


def cut(**config):
    return [{"id": "pod_network_outage", "config": {"namespace": "shop", "label_selector": "app=web"} | config}]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (engine("node-restart"), "krkn-hub:node-scenarios"),
        (engine("pod-network-loss", DESTINATION_PORTS="!80"), "env[0].value (DESTINATION_PORTS)"),
        (engine("pod-network-loss", SOURCE_PORTS=80), "SOURCE_PORTS"),
        (engine("pod-network-partition", POD_SELECTOR="app=db"), "names what stays allowed"),
        (engine("pod-delete", TARGET_POD="web-1"), "TARGET_POD"),
        (engine("pod-delete", [{"name": "a", "type": "cmdProbe"}]), "cmdProbe has no equivalent"),
        (kill_pods(exclude_labels="a=b"), "config.exclude_labels: unknown key"),
        (kill_pods(label_selector=None), "config.label_selector: is required"),
        ({"scenarios": [{"namespace": "shop", "label_selector": "a=b", "action": 9}]}, "scenarios[0].action"),
        (kill_pods(name_pattern="web-a"), "config.name_pattern: cannot stand beside label_selector"),
        (engine("pod-network-loss", NETWORK_PACKET_LOSS_PERCENTAGE=150), "(NETWORK_PACKET_LOSS_PERCENTAGE): "),
        (cut(namespace="No Good"), "config.namespace: "),
        (cut(instance_count=0), "config.instance_count: 0 is no pod"),
        ({"application_outage": {"namespace": "shop", "exclude_label": "canary"}}, "exclude_label: should be labels"),
        ({"storage_scenario": {"a": 1}}, "storage_scenario has no equivalent"),
        ([{"http_load_scenario": {"a": 1}}], "http_load_scenario has no equivalent"),
        ({"time_scenarios": [{"a": 1}]}, "krkn-hub:time-scenarios"),
    ],
)
def test_a_refusal_has_the_users_own_file_line_and_field(document, said):
    message = refusal(as_text(document))
    assert (message.startswith("file.yaml:"), said in message) == (True, True), message


def fields_of(document):
    return [(each.namespace, each.spec.as_data()) for each in load(as_text(document)).scenarios]


@pytest.mark.parametrize(
    ("document", "key", "value"),
    [
        (engine("pod-network-latency", NETWORK_LATENCY=300), "latency", "300ms"),
        (engine("pod-delete"), "strategy", "force-delete"),
        (kill_pods(), "strategy", "delete"),
        (cut(pod_name="web-1"), "matchers", {"labels": "app=web", "where": {"names": ["web-1"]}}),
        (engine("pod-network-loss", TOTAL_CHAOS_DURATION=60), "duration", "1m"),
    ],
)
def test_units_and_defaults_are_the_other_tools(document, key, value):
    assert fields_of(document)[0][1][key] == value


def test_a_prometheus_probe_that_stops_the_fault_is_negated():
    inputs = {"endpoint": "http://p:9090", "query": "up", "comparator": {"criteria": ">=", "value": "1"}}
    probe = {
        "name": "up",
        "type": "promProbe",
        "mode": "OnChaos",
        "promProbe/inputs": inputs,
        "runProperties": {"stopOnFailure": True},
    }
    [scenario] = load(as_text(engine("pod-delete", [probe]))).scenarios
    assert scenario.middlewares[0].conditions[0].prometheus.condition.operator == "<"


_TEXT = st.sampled_from(["web", "1.10", "no", "null", "0x1F"])
_SELECTOR = st.fixed_dictionaries(
    {"labelSelectors": st.fixed_dictionaries({"app": _TEXT})},
    optional={
        "namespaces": st.sampled_from([["shop"], ["a", "b"]]),
        "annotationSelectors": st.fixed_dictionaries({"note": _TEXT | st.sampled_from(["${x}", "a: #b", "é\n"])}),
        "nodes": st.just(["node1"]),
    },
)
_TARGETS = st.fixed_dictionaries(
    {
        "selector": _SELECTOR,
        "mode": st.sampled_from(["one", "all", "fixed", "fixed-percent", "random-max-percent"]),
        "value": st.integers(1, 100),
    }
)
_FAULTS = st.builds(
    lambda make, targets: make(**targets),
    st.sampled_from(
        [
            pod_kill,
            delay,
            lambda **spec: delay(**spec, loss={"loss": "0.5"}),
            lambda **spec: fault("PodChaos", action="container-kill", containerNames=["a", "b"], **spec),
            lambda **spec: fault("StressChaos", stressors={"cpu": {"workers": 2}, "memory": {"size": "1GB"}}, **spec),
            lambda **spec: fault("HTTPChaos", **HTTP, path="/a/*/b", **spec),
        ]
    ),
    _TARGETS,
)
_TREES = st.builds(
    lambda order, faults: mesh(
        "Workflow",
        entry="all",
        templates=[
            node("all", order, deadline="2m", children=[f"n{number}" for number, _ in enumerate(faults)]),
            *(
                node(f"n{number}", each["kind"], deadline="50s", **{each["kind"]: each["spec"]})
                for number, each in enumerate(faults)
            ),
        ],
    ),
    st.sampled_from(["Serial", "Parallel"]),
    st.lists(_FAULTS, min_size=1, max_size=3),
)
_ENGINES = st.builds(
    engine,
    st.sampled_from(
        ["pod-delete", "container-kill", "pod-cpu-hog", "pod-network-loss", "pod-dns-error", "pod-http-latency"]
    ),
    RAMP_TIME=st.integers(0, 1),
    PODS_AFFECTED_PERC=st.sampled_from([0, 50, "20-50"]),
)
_KILLS = st.builds(
    lambda times, **config: kill_pods(**config) * times,
    st.integers(1, 2),
    namespace_pattern=st.sampled_from(["^shop$", "sho"]),
)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(_FAULTS | _TREES | _ENGINES | _KILLS, st.booleans())
def test_the_output_of_convert_is_the_same_run(document, beside_another):
    text = as_text(document, *[pod_kill() | {"metadata": {"name": "another", "namespace": "shop"}}] * beside_another)

    output = converted(read_bytes(text.encode(), "file.yaml"), None)

    assert [each.as_document() for each in load(output).runnables] == [
        each.as_document() for each in load(text).runnables
    ]
    assert "chaos-mesh.org" not in output


def test_a_config_runs_its_files_in_turn(tmp_path):
    (tmp_path / "kill.yml").write_text(as_text(kill_pods()))
    checks = {"config": [{"url": "http://web/", "bearer_token": "secret", "exit_on_failure": True}]}
    config = {
        "kraken": {"chaos_scenarios": [{"plugin_scenarios": ["kill.yml"]}]},
        "tunings": {"iterations": 2},
        "health_checks": checks,
    }
    (tmp_path / "config.yaml").write_text(as_text(config))

    templates = yaml.safe_load(krkn_plugins("convert", tmp_path / "config.yaml").ends(0).output)["spec"]["templates"]

    assert [(each["name"], each.get("dependencies")) for each in templates] == [
        ("kill-pods", None),
        ("wait", ["kill-pods"]),
        ("kill-pods-2", ["wait"]),
        ("wait-2", ["kill-pods-2"]),
    ]
    assert templates[0]["experiment"]["steadyState"]["during"][0]["http"]["url"] == "http://web/"


def test_a_folder_of_krkn_files_runs_each_once_and_in_turn(tmp_path):
    for name in ("a", "b", "c"):
        (tmp_path / f"{name}.yml").write_text(as_text(kill_pods(label_selector=f"app={name}")))

    templates = yaml.safe_load(krkn_plugins("convert", tmp_path).ends(0).output)["spec"]["templates"]

    assert [(each["experiment"]["scenario"]["matchers"]["labels"], each.get("dependencies")) for each in templates] == [
        ("app=a", None),
        ("app=b", ["kill-pods"]),
        ("app=c", ["kill-pods-2"]),
    ]


def test_the_account_of_another_tools_pods_is_left_out():
    bundle = load(
        as_text({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a"}}, engine("pod-delete"))
    )
    assert (len(bundle.scenarios), "the ServiceAccount is left out" in bundle.warnings[0]) == (1, True)


def test_a_plan_becomes_kinds_and_each_level_waits_for_the_last():
    def hub(image, parent=None, **env):
        return {"image": f"registry.test/hub:{image}", "env": env} | ({"depends_on": parent} if parent else {})

    plan = {
        "root": hub("dummy-scenario", END="1"),
        "kill": hub("pod-scenarios", "root", NAMESPACE="^shop$", POD_LABEL="app=web", DISRUPTION_COUNT="2"),
        "skew": hub("time-scenarios", "root"),
        "last": hub("container-scenarios", "kill", LABEL_SELECTOR="app=web"),
    }

    output = converted(read_bytes(json.dumps(plan).encode(), "plan.json"), None)

    [workflow] = load(output).workflows
    assert {name: step.subject.kind for name, step in workflow.experiments.items()} == {
        "kill.kill-pods": "Killing",
        "skew": "Image",
        "last": "Image",
    }
    assert (workflow.graph.nodes["last"].dependencies, "NAMESPACE: is not given" in output) == (("kill", "skew"), True)


@pytest.mark.parametrize(
    "document",
    [
        {"node_scenarios": [{"actions": ["node_reboot_scenario"]}]},
        {"cluster_shut_down_scenario": {"runs": 1}},
        engine("node-restart"),
        engine("kubelet-service-kill"),
        engine("gcp-vm-instance-stop-by-label"),
        mesh("AWSChaos", action="ec2-stop"),
        {
            "kind": "ChaosExperiment",
            "metadata": {"name": "a", "namespace": "shop"},
            "spec": {"target": {"kind": "Node", "names": ["a"]}, "action": {"type": "node-restart"}, "duration": "1m"},
        },
    ],
)
def test_a_node_is_never_stopped_and_the_refusal_points_to_an_outage(document):
    assert "kind NodeOutage" in refusal(as_text(document))
