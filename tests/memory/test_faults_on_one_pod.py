"""Faults of one kind share a pod if their traffic differs, and other clashes are found before any change."""

import pytest

from krkn_plugins.faults.in_pod.traffic import share_traffic
from krkn_plugins.launch.preview import preview
from krkn_plugins.model.options import RunOptions
from tests.memory.documents import WEB, chain, killing, scale_down, scenario
from tests.memory.world import bundle_of


def delay(name, duration="30s", **fields):
    return scenario("NetworkDelay", name=name, matchers=WEB, latency="100ms", duration=duration, **fields)


def stress(name):
    return scenario("CpuStress", name=name, matchers=WEB, duration="30s")


def workflow(*steps, after, **spec):
    """`after` has the number of the step for which each waits."""
    document = chain(*steps, **spec)
    for number, template in enumerate(document["spec"]["templates"]):
        template["dependencies"] = [f"s{after[number]}"] if number in after else []
    return document


def planned(world, *documents, seed=1):
    """With a repository, it would ask the registry."""
    problems = preview(bundle_of(*documents), RunOptions(seed=seed), world.cluster.api).problems
    return [each for each in problems if "--repository" not in each]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"podSelector": "app=db"}, {"podSelector": "app=cache"}),
        ({"hosts": ["a.example.com"]}, {"hosts": ["b.example.com"]}),
        ({"ports": [5432]}, {"ports": [6379]}),
        ({"device": "eth0"}, {"device": "net1"}),
    ],
)
def test_two_delays_for_other_traffic_both_hold_and_end_alone(world, first, second):
    for name in ("web", "db", "cache"):
        world.deploy(name, replicas=1)
    documents = delay("short", "10s", **first), delay("long", "30s", **second)
    assert planned(world, *documents) == []

    run = world.run(*documents).ends("passed")

    short, long = sorted(run.effects, key=lambda each: each.ended_at)
    assert long.ended_at - short.ended_at == pytest.approx(20, abs=2)
    assert world.traces() == []


@pytest.mark.parametrize(
    "documents",
    [
        [delay("a"), delay("b", podSelector="app=db")],
        [delay("a", cidrs=["10.0.0.0/8"]), delay("b", podSelector="app=db", wait="10s")],
        [stress("a"), stress("b")],
        [scale_down(name="a", replicas=0), scale_down(name="b", replicas=0)],
        [workflow(delay("a"), delay("b"), after={})],
        [workflow(delay("a"), "10s", delay("b"), after={2: 1})],
        [workflow(killing(), delay("a"), delay("b"), after={1: 0, 2: 0})],
        [workflow(delay("a", "10m"), stress("first"), delay("b"), after={2: 1})],
    ],
)
def test_a_clash_is_found_by_plan_and_run_before_any_change(world, documents):
    world.deploy(replicas=1)
    world.deploy("db", replicas=1)
    writes = []
    world.store.on_write.append(writes.append)

    [problem] = planned(world, *documents)

    assert " clash: " in problem
    assert world.run(*documents).ends("failed", problem).effects == []
    assert [each for each in writes if each.by] == []


@pytest.mark.parametrize(
    "documents",
    [
        [delay("a"), delay("b", wait="40s")],
        [delay("a"), stress("b")],
        [chain(delay("a"), delay("b"))],
        [workflow(delay("a"), "40s", delay("b"), after={2: 1})],
        [workflow(delay("a"), delay("b"), after={}, execution={"maxParallelism": 1})],
    ],
)
def test_faults_that_do_not_meet_are_no_clash(world, documents):
    world.deploy(replicas=1)

    assert planned(world, *documents) == []
    assert len(world.run(*documents).ends("passed").effects) == 2


def test_the_branches_of_a_condition_do_not_clash(world):
    world.deploy(replicas=1)
    document = workflow(delay("a"), delay("b"), after={})
    branch = {"expression": "true", "ifTrue": "s0", "ifFalse": "s1"}
    document["spec"]["templates"].append({"name": "which", "type": "condition", "condition": branch})

    assert len(world.run(document).ends("passed").effects) == 1


def test_a_run_is_refused_only_if_its_seed_draws_the_same_pod_twice(world):
    world.deploy(replicas=2)
    documents, verdicts = (stress("a"), stress("b")), set()

    for seed in range(1, 7):
        clashes = planned(world, *documents, seed=seed)
        run = world.run(*documents, seed=seed).ends("failed" if clashes else "passed")
        assert len(run.effects) == (0 if clashes else 2)
        verdicts.add(bool(clashes))

    assert verdicts == {True, False}


def test_another_run_may_add_a_fault_only_for_other_traffic(world):
    world.deploy(replicas=1)
    first = world.run(delay("a", "5m", cidrs=["192.0.2.0/25"]))
    world.until_effects()

    world.run(delay("b", cidrs=["192.0.2.128/25"])).ends("passed")
    refused = world.run(delay("c", cidrs=["192.0.2.7"])).ends("failed", "another fault of this kind is on it")

    assert refused.effects == []
    first.ends("passed")


def peers(*cidrs, **more):
    return {"peers": [{"cidrs": cidrs, **more}]}


@pytest.mark.parametrize(
    ("action", "first", "second", "shared"),
    [
        ("network-loss", peers("10.0.0.0/8", "10.1.0.0/16"), peers("10.200.0.1"), True),
        ("network-loss", peers("10.0.0.0/8", "10.1.0.0/16"), peers("11.0.0.1", "::/0"), False),
        ("network-loss", peers("10.0.0.1", ports=[80]), peers("10.0.0.1", ports=[81]), False),
        ("network-loss", peers("10.0.0.1", ports=[80]), peers("10.0.0.1"), True),
        ("network-loss", {}, {"peers": [], "hosts": [{"name": "a.test", "ports": []}]}, True),
        ("network-loss", {"device": "eth0"}, {}, True),
        ("network-loss", {"direction": "ingress"}, {}, False),
        ("network-loss", {"direction": "ingress"}, {"direction": "both"}, True),
        ("network-delay", {"direction": "ingress"}, {"direction": "egress"}, True),
    ],
)
def test_whether_two_faults_share_traffic(action, first, second, shared):
    assert (share_traffic(action, first, second), share_traffic(action, second, first)) == (shared, shared)
