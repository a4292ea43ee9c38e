"""Chaos Mesh's pod-failure keeps a pod down for its duration, or the run does not pass."""

import pytest

from krkn_plugins.faults.stop_containers import NO_IMAGE
from tests.memory.documents import WEB, scenario

POD_FAILURE = {
    "apiVersion": "chaos-mesh.org/v1alpha1",
    "kind": "PodChaos",
    "metadata": {"name": "down", "namespace": "shop"},
    "spec": {"action": "pod-failure", "mode": "one", "duration": "30s", "selector": {"labelSelectors": {"app": "web"}}},
}


@pytest.fixture
def pod(world):
    [name] = world.deploy(replicas=1, containers=[{"name": "app", "image": "web:1"}])
    return name


def image_of(world, pod):
    return world.store.get("pods", "shop", pod)["spec"]["containers"][0]["image"]


def until_down(world):
    world.until(lambda: not world.cluster.ready_pods("shop", "web"))


def test_the_pod_is_down_for_the_duration_and_then_back(world, pod):
    run = world.run(POD_FAILURE, repository=None)

    until_down(world)
    world.sleep(28)
    assert (world.cluster.ready_pods("shop", "web"), image_of(world, pod)) == ([], NO_IMAGE)

    [target] = run.ends("passed").targets
    assert target["effect"]["count"] == pytest.approx(30, abs=1)
    assert target["recoveredAfterSeconds"] > 0
    assert (world.cluster.ready_pods("shop", "web"), image_of(world, pod), world.traces()) == ([pod], "web:1", [])


@pytest.mark.parametrize(("exit_seconds", "why"), [(20, "was down for only 10.0s"), (40, "had no effect")])
def test_containers_that_are_slow_to_exit_make_no_pass(world, pod, exit_seconds, why):
    world.cluster.kubelet.exit_seconds = exit_seconds

    world.run(POD_FAILURE).ends("inconclusive", why)


def test_an_image_that_someone_else_sets_stays_and_makes_no_pass(world, pod):
    run = world.run(POD_FAILURE)
    until_down(world)

    world.store.patch("pods", "shop", pod, {"spec": {"containers": [{"name": "app", "image": "web:2"}]}})

    run.ends("inconclusive", "someone else undid the pod-failure")
    assert (image_of(world, pod), world.traces()) == ("web:2", [])


def test_recover_puts_the_images_back_after_a_killed_run(world, pod):
    run = world.run(POD_FAILURE)
    until_down(world)

    run.kill()
    world.recover(wait=True).wait()

    assert (image_of(world, pod), world.traces()) == ("web:1", [])


def test_the_floor_keeps_the_last_pod(world, pod):
    document = scenario("PodFreeze", matchers=WEB, stopContainers=True, duration="5s", minAvailable=1)

    world.run(document).ends("skipped", "minAvailable keeps 1")


def test_a_pod_that_would_not_start_again_is_left_alone(world):
    world.deploy(replicas=1, containers=[{"name": "app", "image": "web:1"}], restartPolicy="OnFailure")

    world.run(POD_FAILURE).ends("failed", "its restartPolicy is OnFailure")
