"""`passed` means that the faults held together for their time, and that recovery was in time."""

import math
import re
from datetime import datetime
from xml.etree import ElementTree

import pytest

from krkn_plugins.report.junit import as_junit
from tests.memory.documents import WEB, chain, held_taint, killing, network_loss, policy, scale_down, scenario, taint
from tests.memory.world import IN_PODS

WEB_IS_UP = {"name": "up", "type": "k8s", "k8s": {"resource": "pods", "condition": {"minReady": 1}}}


def held_for(target):
    return (datetime.fromisoformat(target["liftedAt"]) - datetime.fromisoformat(target["at"])).total_seconds()


@pytest.mark.parametrize("kind", ["GorillaKill", "ContainerKill"])
@pytest.mark.parametrize(("ready_after", "verdict"), [(0, "passed"), (3, "failed"), (30, "failed")])
def test_recovery_is_timed_from_the_kill_whatever_the_duration(world, kind, ready_after, verdict):
    world.deploy(ready_after=ready_after)

    run = world.run(scenario(kind, matchers=WEB, count=1, duration="10s", recoveryTimeout="1s")).ends(verdict)

    seconds = run.targets[0]["recoveredAfterSeconds"]
    assert seconds == (pytest.approx(ready_after + 0.2, abs=0.1) if ready_after < 10 else None)


@pytest.mark.parametrize(("timeout", "verdict"), [("4s", "passed"), ("2s", "failed")])
def test_recovery_is_timed_from_the_undo(world, timeout, verdict):
    world.deploy(ready_after=3)

    world.run(scale_down("10s", recoveryTimeout=timeout)).ends(verdict)


@pytest.mark.parametrize("timeout", ["0", "1m"])
def test_a_fault_that_someone_reverts_is_inconclusive_and_has_its_real_end(world, timeout):
    world.deploy()
    run = world.run(scale_down("1m", recoveryTimeout=timeout))
    world.until_effects()
    world.sleep(0.5)

    world.scale(3)

    run.ends("inconclusive", "someone else undid the scale of Deployment web after 0.50s of 1m")
    assert (held_for(run.targets[0]), world.traces()) == (pytest.approx(0.5, abs=0.01), [])


def test_a_revert_is_seen_without_the_right_to_watch(world):
    world.fail("watch", "*", error=403, times=10_000)
    run = world.run(taint("1m"), allow_node_faults=True)
    world.until_effects()
    world.sleep(5)

    world.store.patch("nodes", None, "node1", {"spec": {"taints": None}})

    assert held_for(run.ends("inconclusive").targets[0]) == pytest.approx(5.5, abs=0.6)


@pytest.mark.parametrize("runner", [{}, IN_PODS], ids=["local", "pod"])
@pytest.mark.parametrize("as_step", [False, True])
@pytest.mark.parametrize(
    ("blocks", "strict", "status"),
    [
        ({}, False, 0),
        ({}, True, 1),
        ({"steadyState": {"after": [WEB_IS_UP]}}, False, 1),
        ({"steadyState": {"before": [WEB_IS_UP]}}, False, 0),
    ],
)
def test_inconclusive_fails_the_run_only_where_something_would_pass_untried(
    world, blocks, strict, status, as_step, runner
):
    world.deploy()
    document = scale_down(**blocks)
    run = world.run(chain(document) if as_step else document, strict=strict, **runner)
    world.until_effects()

    world.scale(3)

    assert run.ends("inconclusive").exit_status == status
    case = ElementTree.fromstring(as_junit(run.summary)).find(".//testcase")
    assert [(each.tag, each.get("type")) for each in case] == [("failure" if status else "skipped", "inconclusive")]
    assert not as_step or world.progress().verdict == "inconclusive"


def test_faults_start_together_however_long_a_pull_takes(world):
    world.deploy()
    world.cluster.kubelet.pull_seconds.append(20)

    first, second = world.run(network_loss("1s", count=2)).ends("passed", "hit 2 targets").effects

    assert first.at == pytest.approx(second.at, abs=0.01)


def test_faults_that_were_never_in_place_together_are_inconclusive(world):
    names = world.deploy(replicas=2)
    run = world.run(network_loss("1s", count=2))
    world.until(lambda: all(pod.ephemeral_containers for pod in world.cluster.pods("shop", "web")))

    world.fail("patch", "pods/ephemeralcontainers", name=names[0], error=429, times=5)

    run.ends("inconclusive", "had the fault together for only 0.00s of 1s")


def test_no_fault_starts_if_one_injector_cannot(world):
    world.deploy()
    world.cluster.kubelet.pull_seconds.append(600)

    run = world.run(network_loss(count=3), start_timeout="10s").ends("failed", "did not start in time")

    assert (run.effects, world.traces()) == ([], [])


@pytest.mark.parametrize("replicas", [2, 0])
def test_a_lower_count_does_not_pass_for_a_recovery(world, replicas):
    world.deploy(ready_after=15)
    run = world.run(killing(recoveryTimeout="6s"))
    world.until_effects()

    world.scale(replicas)

    run.ends("inconclusive", f"someone scaled Deployment web from 3 to {replicas}")
    assert run.targets[0]["recoveredAfterSeconds"] is None


@pytest.mark.parametrize("document", [scale_down(), scenario("Rollout", matchers=WEB)], ids=lambda each: each["kind"])
def test_nor_does_it_for_a_whole_workload(world, document):
    world.deploy(ready_after=15)
    run = world.run(document)
    world.sleep(5)

    world.scale(1)

    run.ends("inconclusive", "someone scaled it from 3 to 1")


def test_a_surplus_pod_of_a_rollout_needs_no_replacement(world):
    [old] = world.deploy(replicas=1, ready_after=5)
    world.store.patch(
        "deployments", "shop", "web", {"spec": {"template": {"metadata": {"annotations": {"new": "yes"}}}}}
    )
    world.sleep(1)

    world.run(killing(matchers={"podName": old})).ends("passed")


def test_a_fault_whose_pods_all_went_away_is_inconclusive_with_true_times(world):
    names = world.deploy(replicas=2, ready_after=2)
    run = world.run(network_loss("20s", count=2))
    world.until_effects(2)
    world.sleep(1)

    for name in names:
        world.cluster.remove_pod("shop", name)

    run.ends("inconclusive", "no other target had it")
    times = [(held_for(each), each["recoveredAfterSeconds"]) for each in run.targets]
    assert times == [(pytest.approx(1, abs=0.1), pytest.approx(2.2, abs=0.1))] * 2


def test_one_that_stayed_on_another_pod_is_judged_and_names_the_lost_one(world):
    names = world.deploy(replicas=2)
    run = world.run(network_loss("20s", count=2))
    world.until_effects(2)
    world.sleep(1)

    world.cluster.remove_pod("shop", names[0])

    run.ends("passed", f"Pod {names[0]} went away during the fault, after 1.00s of 20s")


@pytest.mark.parametrize(("limit", "verdict"), [("3s", "failed"), ("9s", "passed")])
@pytest.mark.parametrize("cause", ["suspended", "no API"])
def test_an_overrun_is_told_and_fails_past_a_limit(world, cause, limit, verdict):
    world.deploy()
    run = world.run(scale_down("2s"), policy(actionLimits={"maxDuration": limit}))
    world.until_effects()
    world.sleep(0.1)

    outage = run.suspend() if cause == "suspended" else world.fail("*", "*", error=503, times=10_000)
    world.sleep(8)
    run.resume() if cause == "suspended" else world.cluster.troubles.remove(outage)

    [effect] = run.ends(verdict, "s late, after ").effects
    late, held = map(float, re.search(r"lifted (\S+)s late, after ([\d.]+)s", run.report["message"]).groups())
    assert held - late == pytest.approx(2, abs=0.11)
    assert held_for(run.targets[0]) == pytest.approx(effect.ended_at - effect.at, abs=0.05)


def test_a_duration_at_the_limit_passes(world):
    world.deploy()

    world.run(scale_down("3s"), policy(actionLimits={"maxDuration": "3s"})).ends("passed")


def test_a_signal_in_the_hold_does_not_forgive_a_deadline_that_was_missed(world):
    world.deploy(ready_after=100)
    run = world.run(scenario("GorillaKill", matchers=WEB, interval="1m", duration="50s", recoveryTimeout="3s"))
    world.until_effects()
    world.sleep(20)

    run.signal().ends("failed", "did not recover within 3s")


def test_a_fault_that_a_workflow_holds_past_max_duration_fails_it(world):
    world.deploy()
    limit = policy(actionLimits={"maxDuration": "5s"})
    run = world.run(chain(held_taint(), "2s", timeout="5s"), limit, allow_node_faults=True)
    world.until_effects()
    world.sleep(2)

    world.fail("patch", "nodes", times=40)

    run.ends("failed", "past the policy's maxDuration 5s")


@pytest.mark.parametrize("seconds", [0.5, 5])
def test_a_held_fault_that_is_reverted_leaves_later_limits_untried(world, seconds):
    world.deploy()
    steps = chain(held_taint(duration="2s"), "10s", killing(steadyState={"after": [WEB_IS_UP]}))
    run = world.run(steps, allow_node_faults=True)
    world.until_effects()
    world.sleep(seconds)

    world.store.patch("nodes", None, "node1", {"spec": {"taints": None}})

    assert run.ends("inconclusive").exit_status == 1


def test_a_target_that_bore_the_fault_for_most_of_its_time_may_go_away(world):
    [name] = world.deploy(replicas=1)
    run = world.run(network_loss("60s"))
    world.until_effects()
    world.sleep(50)

    world.cluster.remove_pod("shop", name)

    run.ends("passed", "went away during the fault")


REMOVALS = [("Killing", {}), ("GorillaKill", {"strategy": "delete"}), ("Rollout", {})]


@pytest.mark.parametrize(("kind", "fields"), REMOVALS)
@pytest.mark.parametrize("checked", [True, False])
def test_a_check_waits_for_the_removed_pods_to_exit(world, kind, fields, checked):
    world.deploy()
    world.cluster.kubelet.exit_seconds = 20
    blocks = {"steadyState": {"after": [WEB_IS_UP]}} if checked else {}

    run = world.run(scenario(kind, matchers=WEB, **fields) | blocks).ends("passed")

    assert any(pod.terminating for pod in world.cluster.pods("shop", "web")) != checked
    assert run.targets[0]["recoveredAfterSeconds"] < 10


@pytest.mark.parametrize(("kind", "fields"), REMOVALS)
@pytest.mark.parametrize(("timeout", "verdict"), [("15s", "inconclusive"), ("2m", "passed")])
def test_a_removed_pod_that_stays_is_a_doubt_until_its_grace_period_is_well_over(world, kind, fields, timeout, verdict):
    world.deploy()
    world.cluster.kubelet.exit_seconds = 1000
    document = scenario(kind, matchers=WEB, recoveryTimeout=timeout, **fields) | {"steadyState": {"after": [WEB_IS_UP]}}

    world.run(document).ends(verdict, "was still running" * (verdict != "passed"))


@pytest.mark.parametrize("status", [403, 500])
@pytest.mark.parametrize(
    ("document", "doubt"),
    [
        (scenario("Rollout", matchers=WEB) | {"steadyState": {"before": [WEB_IS_UP]}}, "removed pods were not seen"),
        (scenario("ScaleDown", matchers=WEB, replicas=1, duration="5s"), "Deployment web lost were not seen to exit"),
    ],
    ids=["Rollout", "ScaleDown"],
)
def test_an_exit_that_cannot_be_seen_is_a_doubt(world, document, doubt, status):
    world.deploy(ready_after=2)
    run = world.run(document)
    world.until(lambda: world.store.get("deployments", "shop", "web")["metadata"]["generation"] > 1)

    world.fail("list", "pods", error=status, times=math.inf)

    run.ends("inconclusive", doubt)
