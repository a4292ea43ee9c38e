"""Peers stay current, and pods that are born get the fault through the same guards."""

import json
from ipaddress import ip_address
from random import Random

import pytest

from krkn_plugins.faults.in_pod.containers import as_argument
from krkn_plugins.injector.protocol import VERSION, InjectorRequest
from krkn_plugins.model.errors import InputError
from tests.memory.documents import network_loss, policy, scenario
from tests.memory.world import bundle_of


def with_database(world):
    world.deploy("db", 1)
    spec = {"selector": {"app": "db"}, "clusterIPs": ["10.96.0.9"], "ports": [{"port": 80, "targetPort": 5432}]}
    world.store.create("services", "shop", {"metadata": {"name": "db"}, "spec": spec})
    return world.deploy(replicas=1)


def peers_told_to(world, pod):
    containers = world.store.get("pods", "shop", pod)["spec"]["ephemeralContainers"]
    requests = (json.loads(each["args"][1]) for each in containers if each["args"][0] in ("inject", "update"))
    return [
        {(at, *group["ports"]) for group in each["settings"]["peers"] for at in group["cidrs"]} for each in requests
    ]


def test_the_injector_is_told_of_a_replaced_peer_and_of_nothing_else(world):
    [target], [old] = with_database(world), world.cluster.pods("shop", "db")
    run = world.run(network_loss("60s", services=["db"]))
    world.sleep(20)

    world.cluster.remove_pod("shop", old.name)

    run.ends("passed")
    [new], told = world.cluster.pods("shop", "db"), peers_told_to(world, target)
    assert [told[0], told[-1]] == [{("10.96.0.9", 80), (*pod.addresses, 5432)} for pod in (old, new)]
    assert (old.addresses != new.addresses, len(told) <= 3, world.traces()) == (True, True, [])


def test_peers_that_cannot_be_kept_current_leave_no_pass(world):
    with_database(world)
    run = world.run(network_loss("60s", services=["db"]))
    world.sleep(10)

    world.fail("list", "services", error=403, times=1000)

    run.ends("inconclusive", "could not be kept current")


@pytest.mark.parametrize(
    ("service", "why"),
    [("dv", "has no Service dv"), ("db:81", "db has no port 81"), ("db.other", "other has no Service")],
)
def test_a_peer_that_does_not_exist_is_refused_before_any_change(world, service, why):
    with_database(world)
    assert world.run(network_loss(services=[service])).ends("failed", why).effects == []


@pytest.mark.parametrize(
    ("fields", "policies", "hit"),
    [
        ({"count": "100%"}, [], 2),
        ({"count": "100%", "follow": True}, [], 4),
        ({"count": 3, "follow": True}, [], 3),
        ({"count": "100%", "follow": True, "minAvailable": 1}, [], 3),
        ({"count": 9, "follow": True}, [policy(targetLimits={"maxTargets": 2})], 2),
    ],
)
def test_newborn_pods_join_within_count_floor_and_policy_and_end_with_the_rest(world, fields, policies, hit):
    world.deploy(replicas=2)
    run = world.run(network_loss("60s", **fields), *policies)
    world.sleep(20)

    world.scale(4)

    ends = [each.ended_at for each in run.wait().effects]
    assert (len(ends), max(ends) - min(ends) < 1, world.traces()) == (hit, True, []), run.report["message"]


def test_a_joined_fault_ends_on_time_when_the_run_is_killed(world):
    world.deploy(replicas=1)
    run = world.run(network_loss("60s", count="100%", follow=True))
    world.sleep(20)
    world.scale(2)
    world.until_effects(2)

    run.kill()

    world.sleep(60)
    first, second = run.effects
    assert second.ended_at == pytest.approx(first.ended_at, abs=1)
    assert (world.recover().wait().exit_status, world.traces()) == (0, [])


def test_a_zone_outage_takes_every_pod_of_one_zone_and_no_other(world):
    for node in ("node1", "node2"):
        world.store.patch("nodes", None, node, {"metadata": {"labels": {"topology.kubernetes.io/zone": f"of-{node}"}}})
    world.deploy(replicas=6)

    run = world.run(scenario("ZoneOutage", duration="5s")).ends("passed", "the zone is of-node")

    node = run.report["message"].partition("the zone is of-")[2][:5]
    assert sorted(each.name for each in run.effects) == sorted(world.on_node("shop", node))
    world.run(scenario("ZoneOutage", zone="west", duration="5s")).ends("failed", "the zones are: of-node1")


def test_a_number_that_is_a_port_of_the_service_means_only_that_port(world):
    [target] = with_database(world)
    ports = [{"port": 80, "targetPort": 8080}, {"port": 8080, "targetPort": 9090}]
    world.store.patch("services", "shop", "db", {"spec": {"ports": ports}})

    world.run(network_loss(services=["db:8080"])).ends("passed")

    assert {port for _, port in peers_told_to(world, target)[0]} == {8080, 9090}


def addresses_told_to(world, pod):
    container = world.store.get("pods", "shop", pod)["spec"]["ephemeralContainers"][0]
    settings = InjectorRequest(**json.loads(container["args"][1])).unpacked().settings
    return {address for group in settings["peers"] for address in group["cidrs"]}


def put_pods(world, namespace, count, first="10.8.0.1", **spec):
    """Their addresses."""
    addresses = [str(ip_address(first) + 3 * number) for number in range(count)]
    spec |= {"containers": [{"name": "app"}], "nodeName": "node1"}
    for address in addresses:
        metadata = {"name": f"at-{address}", "namespace": namespace, "labels": {"app": "far"}}
        status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
        world.put({"kind": "Pod", "metadata": metadata, "spec": spec, "status": status})
    return set(addresses)


@pytest.mark.parametrize("namespaces", [["east", "west", "idle"], "east, west,idle"])
def test_whole_namespaces_are_peers_and_what_is_not_covered_is_named(world, namespaces):
    [target] = world.deploy(replicas=1)
    peers = put_pods(world, "east", 2) | put_pods(world, "west", 2, "10.9.0.1")
    put_pods(world, "west", 1, "192.0.2.1", hostNetwork=True)
    put_pods(world, "north", 1, "10.7.0.1")

    run = world.run(network_loss(podSelector={}, peerNamespace=namespaces)).ends("passed", "in namespace idle")

    assert "peers with hostNetwork stay reachable: Pod at-192.0.2.1" in run.report["message"]
    assert addresses_told_to(world, target) == peers


def test_a_count_of_peers_is_of_all_their_namespaces_together(world):
    [target] = world.deploy(replicas=1)
    peers = put_pods(world, "east", 2) | put_pods(world, "west", 2, "10.9.0.1")

    world.run(network_loss(podSelector="app=far", peerNamespace=["east", "west"], peerCount=3)).ends("passed")

    assert len(addresses_told_to(world, target) & peers) == 3


def test_namespaces_that_hold_no_peer_are_refused(world):
    world.deploy(replicas=1)
    run = world.run(network_loss(podSelector={}, peerNamespace=["east", "west"]))
    assert run.ends("failed", "no running pod matches").effects == []


def test_the_addresses_of_a_large_namespace_take_little_room_in_the_pod(world):
    [target] = world.deploy(replicas=1)
    peers = put_pods(world, "east", 600, "10.200.100.1")

    world.run(network_loss("1s", podSelector={}, peerNamespace="east")).ends("passed")

    assert addresses_told_to(world, target) == peers
    assert len(json.dumps(world.store.get("pods", "shop", target))) < len(json.dumps([*peers]))


def test_as_many_addresses_as_the_manual_says_fit_an_argument():
    drawn = Random(0).sample(range(2**16), 30_000)
    settings = {"peers": [{"cidrs": sorted(str(ip_address("10.244.0.0") + each) for each in drawn)}]}

    argument = as_argument(InjectorRequest(VERSION, "network-loss", "name", 1, 0, settings))

    assert InjectorRequest(**json.loads(argument)).unpacked().settings == settings


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"services": ["db"], "peerNamespace": ["east", "west"]}, "say in which db is"),
        ({"podSelector": {}, "peerNamespace": []}, "is not a namespace's name"),
        ({"device": 'eth0" drop'}, "is not a network device's name"),
    ],
)
def test_what_is_unclear_is_refused(fields, why):
    with pytest.raises(InputError, match=why):
        bundle_of(network_loss(**fields))
