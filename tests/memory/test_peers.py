"""Peers stay current, and pods that are born get the fault through the same guards."""

import json

import pytest

from tests.memory.documents import network_loss, policy, scenario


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
