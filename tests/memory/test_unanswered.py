"""A write with no answer has an unknown outcome until it is settled."""

from datetime import datetime

import pytest

from krkn_plugins.testing.memory.api import How
from tests.memory.documents import WEB, chain, killing, network_loss, policy, scale_down, scenario

ROLLOUT = scenario("Rollout", matchers=WEB)


def names(run):
    return [each["name"] for each in run.targets]


def test_an_eviction_whose_answer_hangs_is_counted_once(world):
    world.deploy()
    world.fail("create", "pods/eviction", How.ANSWER_LOST)

    run = world.run(chain(killing(), strategy="retry")).ends("passed")

    assert names(run) == [each.name for each in world.cluster.effects]
    assert len(run.targets) == 1


@pytest.mark.parametrize(("strategy", "call"), [("evict", ("create", "pods/eviction")), ("delete", ("delete", "pods"))])
def test_a_late_removal_cannot_take_a_pod_under_the_floor(world, strategy, call):
    world.deploy(ready_after=25)
    world.fail(*call, How.LATE, seconds=13)

    run = world.run(killing(minAvailable=2, interval="1s", strategy=strategy, recoveryTimeout=0), ticks=2)
    run.ends("failed", "no answer")

    world.sleep(30)
    assert [each.ready_left for each in world.cluster.effects] == [2]
    assert (names(run), world.traces()) == ([world.cluster.effects[0].name], [])


def test_the_floor_stays_locked_until_a_late_eviction_lands(world):
    world.deploy(ready_after=40)
    world.fail("create", "pods/eviction", How.LATE, seconds=30)
    first = world.run(killing(minAvailable=2))
    world.sleep(12)

    world.run(killing(name="second", minAvailable=2), seed=2).ends("skipped", "minAvailable")

    assert names(first.ends("failed")) == [each.name for each in world.cluster.effects]


def test_one_that_is_never_settled_is_listed_and_not_retried(world):
    world.deploy()
    world.fail("create", "pods/eviction", How.LATE, seconds=100)

    run = world.run(chain(killing(), strategy="retry")).ends("dirty", "may still take effect")

    world.sleep(100)
    assert names(run) == [each.name for each in world.cluster.effects]
    assert "not known" in run.targets[0]["detail"]


def test_a_refusal_by_the_server_itself_is_settled_at_once(world):
    world.deploy()
    world.fail("create", "pods/eviction", error=500, times=100)

    assert world.run(killing()).ends("failed", "500").targets == []


@pytest.mark.parametrize("document", [scale_down(), ROLLOUT], ids=lambda each: each["kind"])
def test_a_patch_whose_answer_hangs_is_in_the_report(world, document):
    world.deploy()
    world.fail("patch", "deployments", How.ANSWER_LOST)

    assert names(world.run(document).ends("passed")) == ["web"]
    assert (world.replicas(), world.traces()) == (3, [])


@pytest.mark.parametrize(
    ("document", "plural"),
    [
        (scale_down(), "deployments"),
        (ROLLOUT, "deployments"),
        (network_loss(), "pods"),
        (network_loss(), "pods/ephemeralcontainers"),
    ],
)
def test_a_patch_cannot_land_after_its_run(world, document, plural):
    before = world.deploy()
    world.fail("patch", plural, How.LATE, seconds=100)

    run = world.run(document).ends("failed", "no answer")

    world.sleep(200)
    assert (run.targets, run.effects, world.traces()) == ([], [], [])
    assert world.cluster.ready_pods("shop", "web") == before


def test_a_pod_that_changed_since_it_was_read_is_evicted_at_the_first_try(world):
    """Each try would cost the pod's disruption budget one."""
    [name], tries = world.deploy(replicas=1), []

    def touch(call):
        if call.resource.plural == "pods/eviction":
            tries.append(call)
            world.store.patch("pods", "shop", name, {"metadata": {"labels": {"touched": "yes"}}})

    world.fail("*", "*").applies_to = touch

    assert (names(world.run(killing()).ends("passed")), len(tries)) == ([name], 1)


@pytest.mark.parametrize("call", [("patch", "deployments"), ("delete", "configmaps")])
def test_an_undo_whose_answer_hangs_keeps_the_true_times(world, call):
    world.deploy()
    run = world.run(scale_down(recoveryTimeout="5s"), policy(actionLimits={"maxDuration": "5s"}))
    world.until_effects()
    world.sleep(1)

    world.fail(*call, How.ANSWER_LOST)

    [target], [effect] = run.ends("passed").targets, run.effects
    assert datetime.fromisoformat(target["liftedAt"]).timestamp() == pytest.approx(effect.ended_at, abs=0.2)
