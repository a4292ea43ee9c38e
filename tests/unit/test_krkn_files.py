"""Krkn's config and scenario files mean here what they mean to Krkn."""

import json
from urllib.parse import unquote_plus

import pytest
import yaml

from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.model.errors import InputError
from krkn_plugins.runtime.secret_values import reveal
from tests.memory.other_tools import answer, hijacking, kill_pods
from tests.unit.http_app import app
from tests.unit.loading import load, refusal

WEB = {"namespace": "shop", "label_selector": "app=web"}
OUTAGE = {"application_outage": {"namespace": "shop", "pod_selector": {"app": "web"}}}
FILL = {"pvc_scenario": {"namespace": "shop", "pvc_name": "data"}}


def older(name="pod_network_outage", **config):
    return [{"id": name, "config": WEB | config}]


def newer(name="pod_network_filter", **config):
    usual = {"test_duration": 5, "instance_count": 1, "execution": "parallel", "ingress": True, "egress": False}
    return [{"id": name, "image": "tools", "taints": ["a"], "wait_duration": 0} | WEB | usual | config]


def outage(**config):
    return {"application_outage": OUTAGE["application_outage"] | config}


def containers(**config):
    return {"scenarios": [WEB | config]}


def values(document, *keys):
    found = [each.spec.as_data() for each in load(json.dumps(document)).scenarios]
    return [tuple(each.get(key) for key in keys) for each in found]


@pytest.fixture
def config(tmp_path):
    def write(entries, files, kraken=None, whole_folder=False, **sections):
        for name, document in files.items():
            (tmp_path / name).write_text(document if isinstance(document, str) else json.dumps(document))
        content = {"kraken": {"chaos_scenarios": entries} | (kraken or {}), **sections}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        return assemble(read_paths([str(tmp_path if whole_folder else tmp_path / "config.yaml")]))

    return write


@pytest.fixture
def one_kill(config):
    return lambda **settings: config([{"pod_disruption_scenarios": ["a.yml"]}], {"a.yml": kill_pods()}, **settings)


def kinds(bundle):
    return [each.kind for each in bundle.scenarios]


@pytest.mark.parametrize(
    ("document", "keys", "expected"),
    [
        (kill_pods(kill=2), ("oneAtATime",), [(True,)]),
        (kill_pods(kill=2, execution="parallel"), ("oneAtATime", "count"), [(None, "2")]),
        (kill_pods(kill=2, namespace_pattern="sh.*"), ("count", "minMatches"), [("1", 2), ("1", None)]),
        (containers(count=2), ("minMatches",), [(2,)]),
        (outage(), ("direction", "device"), [("both", "eth0")]),
        (outage(block=[]), ("direction",), [("ingress",)]),
        (older(ingress_ports=[80], egress_ports=[53]), ("direction", "ports"), [("ingress", [80]), ("egress", [53])]),
        (older("pod_egress_shaping", network_params={"loss": "1"}), ("duration", "device"), [("1m30s", "eth0")]),
        (newer(), ("direction", "device"), [("ingress", "eth0")]),
        (newer(interfaces=["net1", "net2"]), ("device",), [("net1",), ("net2",)]),
        (newer(interfaces=["net1"], egress=True), ("direction", "device"), [("ingress", "net1"), ("egress", None)]),
        (newer(interfaces=["net1"], ingress=False, egress=True), ("direction", "device"), [("egress", None)]),
        (newer("pod_network_chaos", interfaces=["net1"], loss=5, latency="0s"), ("device",), [("net1",)]),
        (hijacking(), ("port", "pathPattern", "method", "body"), [(8080, "/list", "GET", "{}\n")]),
        (hijacking(answer(500, 10), answer(404, 1)), ("status", "duration"), [(500, "10s"), (404, "20s")]),
        (hijacking(answer(500, 10), answer(404, 10), answer(201)), ("status",), [(500,), (201,)]),
        (hijacking(answer(500, 60), answer(404)), ("status", "duration"), [(500, "30s")]),
        (hijacking(answer(204)), ("body", "headers"), [(None, {"Content-Type": "application/json"})]),
        (newer(instance_count=0, execution="serial"), ("count", "oneAtATime"), [("100%", True)]),
    ],
)
def test_defaults_order_and_devices_are_krkns(document, keys, expected):
    assert values(document, *keys) == expected


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (kill_pods(label_selector="a: b\n---\nc: d"), "config.label_selector: "),
        (kill_pods(label_selector="{}"), "config.label_selector: "),
        (kill_pods(label_selector=" "), "config.label_selector: "),
        (kill_pods(namespace_pattern=" "), "config.namespace_pattern: "),
        (kill_pods(execution="both"), "config.execution: both is not known"),
        (kill_pods(krkn_pod_recovery_time="1e300"), "config.krkn_pod_recovery_time: "),
        (kill_pods(kill=10**9, namespace_pattern="s.*"), "more than the limit of 5,000 steps"),
        (kill_pods(kube_config="staging"), "did you mean kubeconfig_path?"),
        ([kill_pods()[0] | {"exclude_label": "a=b"}], "exclude_label: belongs under config"),
        (outage(pod_selector="a: b\n---\nc: d"), "pod_selector: should be one map"),
        (outage(pod_selector="# a: b"), "pod_selector: should be one map"),
        (outage(pod_selector=None, app="web"), "app: unknown key, and with no pod_selector"),
        ([*kill_pods(), kill_pods(name_pattern="w")[0] | {"id": "wait-for-pods"}], "cannot be counted by a pattern"),
        ([kill_pods(namespace_pattern="shop")[0] | {"id": "wait-for-pods"}], "cannot be counted by a pattern"),
        (OUTAGE | FILL, "Krkn reads only one"),
        (OUTAGE | {"kubeconfig_path": "staging"}, "kubeconfig_path: is not read in this place"),
        (containers(namespace="*", pod_names=["a"]), "namespace: is required, and beside pod_names"),
        (containers(label_selector=""), "label_selector: is required"),
        (older(direction=[]), "direction: should be a list"),
        (older(interfaces=["net1"]), "interfaces: unknown key"),
        (older(ingress_ports=["9" * 5000]), "ports"),
        (hijacking(chaos_duration=None), "chaos_duration: is required"),
        (hijacking(service_namespace=""), "service_namespace: is required"),
        (hijacking(answer(99)), "GET[0].status: "),
        (hijacking(plan=[{"resource": "/*", "steps": {"GET": [answer()]}}]), "resource: should be a plain path"),
        (hijacking(plan=[{"resource": "/", "steps": {"GET": []}}]), "GET: should be a list of answers"),
        (newer(protocols=[]), "protocols: is empty"),
        (newer(exclude_label="a=b"), "exclude_label: unknown key"),
        (newer(egress=None), "egress: is required, as in Krkn"),
        (newer(label_selector=""), "label_selector: is required, or target"),
        (newer(interfaces=["a b"]), "interfaces: "),
        ({"pvc_scenario": FILL["pvc_scenario"] | {"fill_percentage": 100}}, "at most 99"),
        ({"zone_outage": {"cloud_type": "aws", "zone": "a", "subnet_id": ["s"]}}, "cutting off a subnet"),
    ],
)
def test_a_scenario_is_refused_by_its_key(document, said):
    message = refusal(json.dumps(document))
    assert (message.startswith("file.yaml:1: "), said in message) == (True, True), message[:500]


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (kill_pods(owner="me"), "config.owner: Krkn does not read this key"),
        (kill_pods(timeout=10), "config.timeout: is left out"),
        (containers(pod_names=["a"]), "label_selector: as in Krkn, pod_names alone"),
        (outage(), "also cuts the calls that another NetworkPolicy allows"),
        (outage(pod_selector=None), "every pod of the namespace"),
        (older(direction=["ingress"], egress_ports=[53]), "egress_ports: as in Krkn, it is left out"),
        (hijacking(plan=[{"resource": "/", "steps": {"GET": [answer()], "PUT": [answer()]}}]), "PUT: is left out"),
        (newer(target="web-1"), "target: as in Krkn, it is left out"),
        (newer(ingress=False, egress=True, interfaces=["net1"]), "egress is cut on every device"),
    ],
)
def test_what_is_not_used_is_said(document, said):
    assert said in "\n".join(load(json.dumps(document)).warnings)


@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.parametrize(
    ("sort", "document", "kind"),
    [
        ("pvc_scenarios", OUTAGE | FILL, "DiskFill"),
        ("application_outages_scenarios", OUTAGE | FILL, "NetworkPartition"),
        ("container_scenarios", containers(runs=1), "ContainerKill"),
        ("pod_disruption_scenarios", [{"config": kill_pods()[0]["config"]}], "Killing"),
        ("pod_disruption_scenarios", [kill_pods()[0] | {"id": "kill-the-web"}], "Killing"),
    ],
)
def test_a_file_is_read_as_the_type_that_the_config_gives(config, sort, document, kind, whole_folder):
    assert kinds(config([{sort: ["a.yml"]}], {"a.yml": document}, whole_folder=whole_folder)) == [kind]


@pytest.mark.parametrize(
    ("sort", "document", "said"),
    [
        ("container_scenarios", kill_pods(), "scenarios: is required in a file of container_scenarios"),
        ("pod_disruption_scenarios", OUTAGE, "should be a list"),
        ("pod_network_scenarios", kill_pods(), "Krkn does not run kill-pods as pod_network_scenarios"),
        ("pvc_scenarios", f"{json.dumps(FILL)}\n---\n{json.dumps(FILL)}", "one YAML document, and has 2"),
        ("pod_scenarios", {"scenarios": [{"steps": []}]}, "a PowerfulSeal policy"),
    ],
)
def test_a_file_of_another_type_is_refused(config, sort, document, said):
    with pytest.raises(InputError, match=said):
        config([{sort: ["a.yml"]}], {"a.yml": document})


def test_only_the_first_type_of_an_entry_runs_and_an_empty_one_is_passed_over(config):
    entries = [{"hog_scenarios": []}, {"pvc_scenarios": ["a.yml"], "pod_disruption_scenarios": ["b.yml"]}]
    bundle = config(entries, {"a.yml": FILL, "b.yml": kill_pods()})
    assert (kinds(bundle), "only the first type" in bundle.warnings[0]) == (["DiskFill"], True)


def test_one_refusal_names_all_that_a_config_needs(config):
    with pytest.raises(InputError) as caught:
        config(
            [{"node_scenarios": ["a.yml", "b.yml"]}, {"time_scenarios": ["c.yml"]}],
            {},
            triggers={"mode": "all_of"},
            cerberus={"cerberus_enabled": True},
            performance_monitoring={"enable_alerts": True, "check_critical_alerts": True},
            kubevirt_checks={"namespace": "vms", "exit_on_failure": True},
        )
    assert [each.split(": ")[1].split(".")[-1] for each in caught.value.problems] == [
        *("conditions", "cerberus_enabled", "enable_alerts", "check_critical_alerts", "exit_on_failure"),
        *("node_scenarios", "time_scenarios"),
    ]


@pytest.mark.parametrize(
    ("state", "serves", "held"), [("STOP", False, True), ("PAUSE", True, True), ("PAUSE", False, False)]
)
def test_a_signal_holds_the_run_where_it_would_hold_krkn(one_kill, state, serves, held):
    bundle = one_kill(kraken={"signal_state": state, "publish_kraken_status": serves})
    assert bundle.scenarios[0].spec.paused == held


def test_a_config_warns_of_what_is_on_or_unknown_and_of_nothing_else(one_kill):
    bundle = one_kill(
        kraken={"exit_on_failure": False, "auto_rollback": True, "port": 8081, "litmus_version": "v1"},
        cerberus={"cerberus_enabled": False, "check_applicaton_routes": False},
        performance_monitoring={"prometheus_url": "http://p", "enable_alerts": False, "metrics_profile": "m.yaml"},
        elastic={"enable_elastic": True, "password": "hunter2"},
        telemetry={"enabled": True, "api_url": None, "username": "me"},
        health_checks={"interval": None, "config": [{"url": None, "verify_url": False}]},
        kubevirt_checks={"interval": 2, "namespace": None},
        resiliency={"resiliency_run_mode": "standalone"},
    )
    assert [each.split(": ")[1] for each in bundle.warnings] == ["elastic", "kraken.litmus_version"]


def test_a_trigger_cannot_run_a_command(one_kill):
    with pytest.raises(InputError, match=r"conditions\[0\].type: a document cannot run a command.*`exec` probe"):
        one_kill(triggers={"conditions": [{"type": "command", "inline": "true"}]})


@pytest.mark.parametrize(
    ("status", "body", "is_met"), [(201, "is (1 + 1)", True), (201, "is 1  1", False), (200, "(1 + 1)", False)]
)
def test_an_http_trigger_wants_its_status_and_its_text_as_written(one_kill, status, body, is_met):
    with app(lambda _: (status, body)) as (url, seen):
        condition = {"type": "http", "url": url, "expected_status": 201, "body_contains": "(1 + 1)"}
        bundle = one_kill(triggers={"conditions": [condition | {"method": "post", "bearer_token": "t"}]})
        assert bundle.scenarios[0].middlewares[0].probes[0].read_over_network().holds == is_met
    assert [(each.method, each.headers["Authorization"]) for each in seen] == [("POST", "Bearer t")]


@pytest.mark.parametrize("series", [[], [{"metric": {}, "value": [0, "1"]}]])
def test_a_prometheus_trigger_wants_any_series(one_kill, series):
    with app(lambda _: (200, {"status": "success", "data": {"resultType": "vector", "result": series}})) as (url, seen):
        bundle = one_kill(triggers={"conditions": [{"type": "prometheus", "prometheus_url": url, "query": "up == 0"}]})
        assert bundle.scenarios[0].middlewares[0].probes[0].read_over_network().holds == bool(series)
    assert unquote_plus(seen[0].path) == "/api/v1/query?query=count(up == 0)"


@pytest.mark.parametrize(
    ("given", "is_verified"),
    [({}, False), ({"prometheus_bearer_token": "t"}, True), ({"prometheus_url": "https://p/?token=t"}, True)],
)
def test_a_prometheus_trigger_sends_no_login_to_an_unverified_server(one_kill, given, is_verified):
    condition = {"type": "prometheus", "prometheus_url": "https://p", "query": "up"} | given
    bundle = one_kill(triggers={"conditions": [condition]})
    assert bundle.scenarios[0].middlewares[0].probes[0].prometheus.tls_context().check_hostname == is_verified
    assert any("its certificate is checked" in each for each in bundle.warnings) == is_verified


def test_a_health_check_prefers_its_login_to_its_token(one_kill):
    check = {"url": "http://web/", "bearer_token": "t", "auth": "a,b"}
    scenario = one_kill(health_checks={"config": [check]}).scenarios[0]
    assert reveal(scenario.middlewares[0].during[0].http.headers["Authorization"]) == "Basic YTpi"
