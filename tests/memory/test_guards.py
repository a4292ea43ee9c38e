"""Floors, policies, stops and flags hold for every effect."""

from datetime import UTC, datetime

import pytest

from krkn_plugins.testing.memory.api import How
from tests.memory.documents import chain, held_taint, killing, network_loss, policy, scenario, taint
from tests.memory.test_node_faults import bare_pod
from tests.memory.world import START

ON_NODE1 = {"nodeSelector": {"name": "node1"}}
OPT_OUT = {"metadata": {"annotations": {"krkn-plugins/opt-out": "true"}}}


def drain(**fields):
    return scenario("NodeDrain", cordon=True, nodeNames=["node2"], duration="1s", **fields)


def test_a_drain_takes_the_floor_of_each_namespace_that_it_touches(world):
    world.deploy(namespace="other", ready_after=10)
    world.fail("create", "pods/eviction", How.LATE, seconds=2)
    kill = world.run(
        killing(namespace="other", minAvailable=2, matchers={"podName": world.on_node("other", "node1")[0]})
    )
    world.sleep(1)

    world.run(drain(minAvailable=2), allow_node_faults=True).ends("passed")

    kill.wait()
    assert [each.ready_left for each in world.cluster.effects if each.action == "remove"] == [2]


def test_two_drains_from_different_namespaces_do_not_wait_for_each_other(world):
    world.deploy(replicas=4)
    world.deploy(replicas=4, namespace="other")
    here, there = (
        drain(minAvailable=3),
        scenario("NodeDrain", "other", cordon=True, nodeNames=["node1"], minAvailable=3),
    )

    runs = [world.run(each, allow_node_faults=True) for each in (here, there)]

    assert [each.wait().report["verdict"] for each in runs] == ["passed", "passed"]
    assert min(each.ready_left for each in world.cluster.effects if each.action == "remove") == 3


@pytest.mark.parametrize("document", [drain(), taint(effect="NoExecute")], ids=lambda each: each["kind"])
def test_a_stop_in_another_namespace_holds_a_node_fault_back(world, document):
    world.deploy(namespace="other")
    world.stop("other").wait()

    assert world.run(document, allow_node_faults=True).ends("aborted", "the stop on namespace other").effects == []


def test_and_ends_one_that_is_in_place(world):
    world.deploy(namespace="other")
    run = world.run(taint("10m", effect="NoExecute"), allow_node_faults=True)
    world.until_effects()

    world.stop("other")

    [effect] = run.ends("aborted", "the stop on namespace other").effects
    assert effect.ended_at - effect.at < 2


@pytest.mark.parametrize(
    ("system_too", "most", "refusal"),
    [(False, 9, "--allow-system-namespaces"), (True, 2, "3 targets are more than maxTargets 2"), (True, 3, None)],
)
def test_the_pods_that_a_taint_evicts_are_guarded_and_counted(world, system_too, most, refusal):
    world.deploy("dns", 2, "kube-system", **ON_NODE1)
    documents = (taint(effect="NoExecute"), policy(targetLimits={"maxTargets": most}))

    run = world.run(*documents, allow_node_faults=True, allow_system_namespaces=system_too)

    assert bool(run.ends("failed" if refusal else "passed", refusal or "").effects) == (not refusal)


@pytest.mark.parametrize(("timeout", "verdict"), [("30s", "passed"), ("5s", "failed")])
def test_the_pods_that_a_taint_evicts_must_come_back(world, timeout, verdict):
    world.deploy("slow", 1, "other", ready_after=10, **ON_NODE1)

    run = world.run(taint(effect="NoExecute", recoveryTimeout=timeout), allow_node_faults=True)

    run.ends(verdict, "Deployment slow")
    assert len(world.cluster.ready_pods("other", "slow")) == (verdict == "passed")
    assert (world.taints(), world.traces()) == ([], [])


@pytest.mark.parametrize(("timeout", "verdict"), [("30s", "passed"), ("5s", "failed"), ("0", "passed")])
def test_also_while_a_workflow_holds_the_taint(world, timeout, verdict):
    world.deploy("slow", 1, "other", ready_after=10)
    agent = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    world.put(bare_pod("agent", ownerReferences=[agent]))
    world.store.patch("pods", "shop", "agent", {"spec": {"nodeName": "node1"}})

    run = world.run(chain(held_taint(effect="NoExecute", recoveryTimeout=timeout)), allow_node_faults=True)

    run.ends(verdict, "Deployment slow" * (verdict == "failed"))
    assert len(world.cluster.ready_pods("other", "slow")) == (timeout == "30s")
    assert (world.taints(), world.leftovers()) == ([], [])


@pytest.mark.parametrize(
    ("toleration", "is_tainted"),
    [({"key": "other"}, False), ({"key": "chaos", "tolerationSeconds": 5}, False), ({"key": "chaos"}, True)],
)
def test_a_taint_spares_a_node_where_it_would_evict_a_pod_that_nothing_replaces(world, toleration, is_tainted):
    pod = bare_pod("batch")
    pod["spec"]["tolerations"] = [toleration | {"operator": "Exists"}]
    world.put(pod)

    run = world.run(taint(effect="NoExecute", nodeNames=["node2"]), allow_node_faults=True)

    run.ends(*(("passed",) if is_tainted else ("skipped", "nothing would replace Pod batch of shop")))
    assert bool(run.effects) == is_tainted
    assert "deletionTimestamp" not in world.store.get("pods", "shop", "batch")["metadata"]


@pytest.mark.parametrize("cordoned", [False, True])
@pytest.mark.parametrize(("allowed", "verdict"), [("pod-kill", "failed"), ("node-drain", "passed")])
def test_the_evictions_of_a_drain_count_as_a_drain(world, cordoned, allowed, verdict):
    world.deploy()
    world.store.patch("nodes", None, "node2", {"spec": {"unschedulable": cordoned or None}})

    run = world.run(drain(), policy(actionLimits={"allowedActions": [allowed]}), allow_node_faults=True)

    assert bool(run.ends(verdict).effects) == (verdict == "passed")


def drained_after(world, change):
    """The nodes that a drain went on to, when something changed during its first."""
    world.deploy(replicas=2, ready_after=5)
    second = world.on_node("shop", "node2")
    run = world.run(scenario("NodeDrain"))
    world.until_effects()
    change(second[0])
    run.wait()
    return run, [each.name for each in run.effects if each.name in second]


def store_policy(world, **spec):
    world.store.create("blastradiuspolicies", None, policy(**spec))


def test_a_drain_goes_on_to_the_next_node(world):
    run, later = drained_after(world, lambda _: None)

    assert (run.report["verdict"], len(later)) == ("passed", 1)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda world, _: world.store.patch("namespaces", None, "shop", OPT_OUT), "failed"),
        (
            lambda world, pod: store_policy(world, protectedResources={"names": [{"kind": "Pod", "name": pod}]}),
            "failed",
        ),
        (lambda world, _: store_policy(world, timeWindows={"blocked": [window_from(START)]}), "failed"),
        (lambda world, _: world.store.patch("nodes", None, "node2", OPT_OUT), "passed"),
        (lambda world, pod: world.store.patch("pods", "shop", pod, OPT_OUT), "passed"),
    ],
    ids=["namespace", "protected", "window", "node", "pod"],
)
def test_the_rules_are_judged_again_before_each_node(world, change, verdict):
    run, later = drained_after(world, lambda pod: change(world, pod))

    assert (run.report["verdict"], later) == (verdict, [])


def window_from(moment):
    return {
        "name": "freeze",
        "duration": "1h",
        "timezone": "UTC",
        "schedule": f"{datetime.fromtimestamp(moment, UTC):%M %H * * *}",
    }


def test_the_rules_are_judged_again_after_a_pull(world):
    world.deploy()
    world.cluster.kubelet.pull_seconds.append(90)

    run = world.run(network_loss(), policy(timeWindows={"blocked": [window_from(START + 60)]}))

    assert (run.ends("failed", "blocked window").effects, world.traces()) == ([], [])


def test_the_floor_is_free_during_a_pull_and_counts_the_stamped_pod(world):
    world.deploy(replicas=4)
    world.cluster.kubelet.pull_seconds.append(100)
    slow = world.run(network_loss(minAvailable=2))
    world.sleep(1)

    world.run(killing(name="beside", minAvailable=3)).ends("skipped", "minAvailable keeps 3 Ready")
    world.run(killing(name="beside", minAvailable=2), seed=2).ends("passed")

    assert not slow.is_over


def test_a_pod_that_opts_out_while_the_injector_is_pulled_is_spared(world):
    [name] = world.deploy(replicas=1)
    world.cluster.kubelet.pull_seconds = [20]
    run = world.run(network_loss())
    world.sleep(5)

    world.store.patch("pods", "shop", name, {"metadata": {"annotations": {"krkn-plugins/opt-out": "true"}}})

    assert (run.ends("skipped", "opts out").effects, world.traces()) == ([], [])


def test_the_floor_is_counted_again_after_the_injector_is_pulled(world):
    world.deploy(ready_after=60)
    world.cluster.kubelet.pull_seconds = [30]
    run = world.run(network_loss(minAvailable=2))
    world.sleep(5)

    spared = next(pod for pod in world.cluster.pods("shop", "web") if not any("fault" in key for key in pod.labels))
    world.cluster.remove_pod("shop", spared.name)

    assert (run.ends("skipped", "minAvailable keeps 2").effects, world.traces()) == ([], [])


def test_recover_ends_an_injector_whose_stamp_was_removed(world):
    [name] = world.deploy(replicas=1)
    run = world.run(network_loss("10m"))
    world.until_effects()
    world.sleep(2)
    run.kill()
    world.store.patch("pods", "shop", name, {"metadata": {"labels": dict.fromkeys(world.traces())}})
    world.sleep(20)

    assert "undid the network-loss" in world.recover().wait().output
    assert run.effects[0].ended_at
