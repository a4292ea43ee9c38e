"""What an audit reads from a namespace, and what it makes of connections."""

from random import Random

import pytest

from krkn_plugins.audit.kind import Audit
from krkn_plugins.audit.plan import make_plan
from krkn_plugins.audit.reading import read_app
from krkn_plugins.audit.rules.retry_storm import is_storm
from krkn_plugins.audit.traffic import Traffic, Watched
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.injector.effects.watch import Flow
from tests.memory.documents import scenario


def expose(world, name, address, port=80, target=8080):
    spec = {"selector": {"app": name}, "clusterIPs": [address], "ports": [{"port": port, "targetPort": target}]}
    world.store.create("services", "shop", {"metadata": {"name": name}, "spec": spec})


def read(world):
    return read_app(ClusterView(world.cluster.api, "shop"))


def test_it_only_reads_and_lists_the_worst_first(world):
    world.deploy("web", 3)
    world.deploy("db", 1)
    world.deploy("worker", 1)
    expose(world, "web", "10.96.0.1")
    expose(world, "db", "10.96.0.2")

    run = world.run(scenario("Audit"), repository=None).ends("skipped")

    assert [(each["rule"], each["workload"]) for each in run.report["findings"]] == [
        ("one-replica", "db"),
        ("ungraceful-stop", "web"),
        ("no-budget", "web"),
        ("memory-limit", "db"),
        ("memory-limit", "web"),
        ("memory-limit", "worker"),
    ]
    assert (run.exit_status, run.effects, world.store.list("leases")) == (0, [], [])


@pytest.mark.parametrize(
    ("name", "value", "is_declared"),
    [
        ("URL", "postgres://user:word@db:5432/orders", True),
        ("A", "db.shop.svc.cluster.local", True),
        ("A", "db-0.db.shop.svc", True),
        ("A", "10.96.0.2:5432", True),
        ("DATABASE_HOST", "db", True),
        ("MODE", "db", False),
        ("URL", "http://other/db", False),
        ("URL", "db://elsewhere", False),
        ("DB_HOST", "db.other.svc", False),
        ("DB_HOST", "my-db:5432", False),
        ("DB_HOST", "db.example.com", False),
        pytest.param("A", "db:" + "7" * 5000, False, id="a-huge-port"),
    ],
)
def test_a_declared_dependency_is_a_whole_host(world, name, value, is_declared):
    world.deploy(
        "web",
        1,
        containers=[
            {"name": "app", "env": [{"name": name, "value": value}], "readinessProbe": {"initialDelaySeconds": 0}}
        ],
    )
    world.deploy("db", 1)
    expose(world, "db", "10.96.0.2", 5432, 5432)

    assert [(each.caller, each.callee, each.port) for each in read(world).dependencies] == [
        ("web", "db", 5432)
    ] * is_declared


def test_each_way_to_a_workload_is_one_dependency(world):
    first, second = world.deploy("web", 2)
    [api] = world.deploy("api", 1)
    expose(world, "api", "10.96.0.2")
    at = {pod.name: pod.addresses[0] for name in ("web", "api") for pod in world.cluster.pods("shop", name)}
    app = read(world)

    flows = {
        first: [("out", "10.96.0.2", 80, 1), ("out", at[second], 7946, 1), ("out", "10.96.0.10", 53, 1)],
        second: [("out", at[api], 8080, 5), ("out", "192.0.2.7", 443, 1), ("out", "10.96.0.9", 15012, 1)],
        api: [("in", at[first], 8080, 1), ("in", "10.88.0.1", 8080, 9)],
    }

    Traffic(app).add([Watched(pod, 0, [Flow(*each, []) for each in own]) for pod, own in flows.items()])

    assert {(each.callee, each.port): each.seen_on for each in app.dependencies} == {
        ("api", 80): [second, first],
        ("192.0.2.7", 443): [second],
    }


@pytest.mark.parametrize(
    ("fields", "why"), [({"workloads": "wbe"}, "no workload wbe"), ({"optional": "x"}, "no Service x")]
)
def test_a_name_that_matches_nothing_is_refused(world, fields, why):
    world.deploy()
    assert world.run(scenario("Audit", prove=True, **fields)).ends("failed", why).effects == []


def test_the_only_pod_behind_a_service_is_not_hit_unless_an_outage_is_allowed(world):
    primary, _ = world.deploy("db", 2)
    world.store.patch("pods", "shop", primary, {"metadata": {"labels": {"role": "primary"}}})
    settings = {"when": "once", "prove": True, "rules": "ignores-sigterm"}

    def evicts(**more):
        return any(
            each.action == "Killing" for each in make_plan(read(world), Audit.model_validate(settings | more)).steps
        )

    assert evicts()
    spec = {"selector": {"app": "db", "role": "primary"}, "ports": [{"port": 8080}]}
    world.store.create("services", "shop", {"metadata": {"name": "primary"}, "spec": spec})
    assert (evicts(), evicts(allowOutage=True)) == (False, True)


@pytest.mark.parametrize(("tries", "storms"), [(3, 0), (10, 1000)])
def test_a_pods_chance_share_of_the_requests_is_no_retry_storm(tries, storms):
    chance = Random(1)

    def share():
        return sum(chance.random() < 1 / 3 for _ in range(200))

    assert sum(is_storm(tries * share() / (usual := share()), usual, 3) for _ in range(1000)) == storms
