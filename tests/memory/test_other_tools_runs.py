"""What a run of another tool's file hits, and what it and its plan say."""

import pytest

from krkn_plugins.cli.checking import _lines
from krkn_plugins.launch.preview import preview
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunOptions
from tests.memory.argo import checker, kill, steps, workflow
from tests.memory.documents import network_loss
from tests.memory.other_tools import delay, engine, fault
from tests.memory.test_peers import addresses_told_to
from tests.memory.world import bundle_of


def test_a_stopped_engine_does_not_speak_for_the_whole_run(world):
    world.deploy(replicas=2)
    stopped = checker("off", engine("pod-delete", spec={"engineState": "stop"}))
    run = world.run(workflow(steps(["off"], ["web"]), stopped, kill("web")))
    assert len(run.ends("skipped", "off: it is paused, so nothing was done; in all, hit 1 target").effects) == 1


def test_no_workload_is_hit_if_a_named_one_has_no_pod(world):
    world.deploy(replicas=2)
    run = world.run(engine("pod-delete", TARGETS="deployment:shop:[web,nope]", TOTAL_CHAOS_DURATION=1))
    assert run.ends("failed", "deployment nope has no pod").effects == []


def test_turns_over_two_namespaces_are_refused_in_the_files_own_words(world):
    world.cluster.add_namespace("east")
    targets = "deployment:shop:[app=web];deployment:east:[app=web]"
    document = engine("pod-delete", TARGETS=targets, SEQUENCE="serial", PODS_AFFECTED_PERC=100)
    with pytest.raises(InputError, match="SEQUENCE"):
        preview(bundle_of(document), RunOptions(allow_many_namespaces=True), world.cluster.api)


def split(one, other):
    target = {"mode": "all", "selector": {"pods": {"shop": [other]}}}
    selector = {"pods": {"shop": [one]}}
    return fault("NetworkChaos", action="partition", direction="both", duration="30s", selector=selector, target=target)


def test_only_the_named_pod_is_a_peer(world):
    world.deploy(replicas=3)
    one, other, _ = world.cluster.pods("shop", "web")
    world.run(split(one.name, other.name)).ends("passed")
    assert addresses_told_to(world, one.name) == set(other.addresses)


def test_a_peer_that_is_not_there_fails_the_run(world):
    [one] = world.deploy(replicas=1)
    assert world.run(split(one, "gone")).ends("failed", "no running pod matches gone").effects == []


@pytest.mark.parametrize(
    ("document", "line"),
    [
        (
            network_loss("9s", podSelector={}, peerNamespace="shop"),
            "peers all pods (namespace shop); direction outgoing; for 9s",
        ),
        (delay(externalTargets=["10.0.0.0/8:53"]), "peers 10.0.0.0/8; ports 53; direction egress; device eth0; for 5s"),
        (engine("pod-http-latency"), "peers any; ports 80; direction ingress; device eth0; for 1m"),
        (engine("pod-dns-error"), "peers any; ports 53; direction outgoing; for 1m"),
    ],
)
def test_the_plan_shows_the_traffic(world, document, line):
    world.deploy(replicas=1)
    assert f"  traffic  {line}" in list(_lines(preview(bundle_of(document), RunOptions(), world.cluster.api)))
