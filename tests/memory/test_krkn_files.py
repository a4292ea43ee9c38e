"""What Krkn's files hit, and when."""

import json

import pytest

from krkn_plugins.middleware.support.probes import HttpProbe, Reading
from tests.memory.other_tools import answer, hijacking, kill_pods


@pytest.mark.parametrize(
    ("config", "fewest_ready"), [({}, 2), ({"namespace_pattern": "sho.*"}, 2), ({"execution": "parallel"}, 0)]
)
def test_pods_are_killed_together_only_if_the_file_says_so(world, config, fewest_ready):
    world.deploy(replicas=3)
    effects = world.run(kill_pods(kill=3, **config)).ends("passed").effects
    assert (len(effects), min(each.ready_left for each in effects)) == (3, fewest_ready)


def test_a_failure_ends_its_file(world):
    world.deploy(replicas=2)
    assert world.run(kill_pods(kill=3) + kill_pods()).ends("failed").effects == []


@pytest.fixture
def checked_kill(tmp_path):
    def config(**settings):
        (file := tmp_path / "kill.json").write_text(json.dumps(kill_pods(**settings)))
        checks = {"config": [{"url": "http://web.invalid/", "exit_on_failure": True}]}
        return {"kraken": {"chaos_scenarios": [{"pod_disruption_scenarios": [str(file)]}]}, "health_checks": checks}

    return config


@pytest.mark.parametrize("pattern", ["^shop$", "sho.*"])
@pytest.mark.parametrize(("down_after", "verdict"), [(40, "failed"), (400, "passed")])
def test_health_checks_go_on_in_the_wait_after_a_fault(world, monkeypatch, checked_kill, pattern, down_after, verdict):
    world.deploy(replicas=2)
    down_at = world.clock.now() + down_after
    monkeypatch.setattr(HttpProbe, "read", lambda *_: Reading(world.clock.now() < down_at, "answered"))

    [kill] = world.run(checked_kill(namespace_pattern=pattern)).ends(verdict).effects

    assert kill.at < down_at - 30


def test_health_checks_alone_make_no_pass(world, monkeypatch, checked_kill):
    world.deploy(replicas=2)
    monkeypatch.setattr(HttpProbe, "read", lambda *_: Reading(True, "answered"))
    world.store.patch("deployments", "shop", "web", {"metadata": {"annotations": {"krkn-plugins/opt-out": "true"}}})
    assert world.run(checked_kill()).ends("skipped").effects == []


def test_an_outage_cuts_both_directions_at_once_on_one_pod(world):
    world.deploy(replicas=4)
    config = {"namespace": "shop", "label_selector": "app=web", "ingress_ports": [80], "egress_ports": [53]}

    first, second = world.run([{"id": "pod_network_outage", "config": config}]).ends("passed").effects

    assert (first.name, first.ended_at > second.at) == (second.name, True)


def test_each_interface_of_one_pod_is_shaped_at_once(world):
    world.deploy(replicas=4)
    entry = {"id": "pod_network_chaos", "namespace": "shop", "label_selector": "app=web", "instance_count": 1}
    entry |= {"test_duration": 20, "execution": "parallel", "ingress": False, "egress": True}

    effects = world.run([entry | {"interfaces": ["eth0", "net1"], "latency": "50ms"}]).ends("passed").effects

    first, second = effects
    assert (first.name, first.ended_at > second.at) == (second.name, True)


def add_service(world, name, app="web", port="http"):
    spec = {"selector": {"app": app}, "ports": [{"port": 80, "targetPort": port}]}
    world.store.create("services", "shop", {"metadata": {"name": name}, "spec": spec})


@pytest.fixture
def served(world):
    """The names of the pods behind the Service web."""
    for app in ("web", "cart"):
        for pod in world.deploy(app, replicas=2):
            containers = world.store.get("pods", "shop", pod)["spec"]["containers"]
            named = [each | {"ports": [{"name": "http", "containerPort": 8080}]} for each in containers]
            world.store.patch("pods", "shop", pod, {"spec": {"containers": named}})
        add_service(world, app, app)
    add_service(world, "metrics", port=9090)
    return [pod.name for pod in world.cluster.pods("shop", "web")]


@pytest.mark.parametrize("port", [8080, "http"])
def test_a_hijacked_service_has_each_answer_from_all_of_its_pods_and_no_others(world, served, port):
    run = world.run(hijacking(answer(500), answer(404), service_target_port=port)).ends("passed")
    assert sorted(each.name for each in run.effects) == sorted(served * 2)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"service_name": "gone"}, "there is no Service gone"),
        ({"service_target_port": 9090}, "Service web does not lead to a port 9090"),
        ({"service_target_port": "admin"}, "Service web does not lead to a port admin"),
        ({"service_name": "cart"}, "Service twin also leads to port 8080"),
    ],
)
def test_hijacking_spares_the_calls_of_another_service(world, served, config, said):
    add_service(world, "twin", "cart", 8080)
    assert world.run(hijacking(**config)).ends("failed", said).effects == []


@pytest.mark.parametrize(
    ("taints", "is_hit"),
    [([], False), (["db=no:NoSchedule"], False), (["db=yes:NoSchedule"], True), (["db:NoSchedule"], True)],
)
def test_a_hog_spares_a_node_whose_taint_it_does_not_tolerate(world, taints, is_hit):
    world.deploy(replicas=2)
    world.store.patch(
        "nodes", None, "node2", {"spec": {"taints": [{"key": "db", "value": "yes", "effect": "NoSchedule"}]}}
    )
    run = world.run(
        {"hog-type": "cpu", "namespace": "shop", "node-name": "node2", "taints": taints}, allow_node_faults=True
    )
    run.ends(*(["passed"] if is_hit else ["failed", "its taint db:NoSchedule is not tolerated"]))
    assert len(run.effects) == is_hit
