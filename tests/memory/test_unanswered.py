"""A write with no answer has an unknown outcome until it is settled."""

import pytest

from krkn_plugins.testing.memory.api import How
from tests.memory.documents import WEB, chain, killing, network_loss, scale_down, scenario

ROLLOUT = scenario("Rollout", matchers=WEB)


def names(run):
    return [each["name"] for each in run.targets]


def test_an_eviction_whose_answer_hangs_is_counted_once(world):
    world.deploy()
    world.fail("create", "pods/eviction", How.ANSWER_LOST)

    run = world.run(chain(killing(), strategy="retry")).ends("passed")

    assert names(run) == [each.name for each in world.cluster.effects]
    assert len(run.targets) == 1


def test_a_late_eviction_cannot_take_a_pod_under_the_floor(world):
    world.deploy(ready_after=15)
    world.fail("create", "pods/eviction", How.LATE, seconds=13)

    run = world.run(killing(minAvailable=2, interval="1s"), ticks=2).ends("failed", "no answer")

    world.sleep(30)
    assert [each.ready_left for each in world.cluster.effects] == [2]
    assert (names(run), world.traces()) == ([world.cluster.effects[0].name], [])


def test_without_the_right_to_fence_it_the_floor_stays_locked_until_it_lands(world):
    world.deploy(ready_after=40)
    world.fail("create", "pods/eviction", How.LATE, seconds=30)
    world.fail("patch", "pods", error=403, times=10_000)
    first = world.run(killing(minAvailable=2))
    world.sleep(12)

    world.run(killing(name="second", minAvailable=2), seed=2).ends("skipped", "minAvailable")

    assert names(first.ends("failed")) == [each.name for each in world.cluster.effects]


def test_one_that_is_never_settled_is_listed_and_not_retried(world):
    world.deploy()
    world.fail("create", "pods/eviction", How.LATE, seconds=100)
    world.fail("patch", "pods", error=403, times=10_000)

    run = world.run(chain(killing(), strategy="retry")).ends("dirty", "may still take effect")

    world.sleep(100)
    assert names(run) == [each.name for each in world.cluster.effects]
    assert "not known" in run.targets[0]["detail"]


def test_a_refusal_by_the_server_itself_needs_no_fence(world):
    world.deploy()
    world.fail("create", "pods/eviction", error=500, times=100)
    world.fail("patch", "pods", error=403, times=10_000)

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


def test_a_pod_that_changed_since_it_was_read_is_still_evicted(world):
    [name] = world.deploy(replicas=1)

    def touch(call):
        if call.resource.plural == "pods/eviction":
            world.store.patch("pods", "shop", name, {"metadata": {"labels": {"touched": "yes"}}})

    world.fail("*", "*").applies_to = touch

    assert names(world.run(killing()).ends("passed")) == [name]
