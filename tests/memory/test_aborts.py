"""Nothing starts after an abort, and whatever did start is in the report."""

import pytest

from krkn_plugins.testing.memory.api import How
from tests.memory.documents import CANARY_IS_DOWN, WEB, chain, killing, network_loss, scale_down, scenario
from tests.memory.world import IN_PODS

CONTAINER_KILL = scenario("ContainerKill", matchers=WEB)


def has_container(world, suffix):
    pods = world.cluster.pods("shop", "web")
    return any(name.endswith(suffix) for pod in pods for name in pod.ephemeral_containers)


@pytest.mark.parametrize("runner", [{}, IN_PODS], ids=["local", "pod"])
@pytest.mark.parametrize("strategy", ["retry", "continue"])
def test_a_fired_abort_condition_ends_the_run_although_its_step_failed(world, strategy, runner):
    world.deploy()
    world.deploy("canary", 1, "other")
    step = scale_down("1m", abortConditions=CANARY_IS_DOWN, breachedLimit={})
    run = world.run(chain(step, killing(), strategy=strategy), **runner)
    world.until_effects()

    world.scale(0, "canary", "other")
    world.until(lambda: world.replicas() == 3, timeout=3)
    world.scale(1, "canary", "other")

    run.ends("failed", "its limit is breached")
    assert [each.action for each in run.effects] == ["scale"]


def test_an_abort_condition_ends_the_scenarios_beside_it_in_their_pods(world):
    world.deploy()
    world.deploy("canary", 1, "other")
    run = world.run(scale_down("1m", abortConditions=CANARY_IS_DOWN), killing(name="later", wait="20s"), **IN_PODS)
    world.until_effects()

    world.scale(0, "canary", "other")

    assert [each.action for each in run.ends("aborted").effects] == ["scale"]


@pytest.mark.parametrize("document", [CONTAINER_KILL, network_loss()], ids=lambda each: each["kind"])
def test_a_signal_during_the_pull_leaves_the_pod_alone(world, document):
    world.deploy()
    world.cluster.kubelet.pull_seconds.append(30)
    run = world.run(document)
    world.sleep(2)

    run.signal().ends("aborted")

    assert run.ended_at - run.signalled_at < 1
    world.sleep(600)
    assert (run.effects, run.targets, world.traces()) == ([], [], [])


@pytest.mark.parametrize("document", [CONTAINER_KILL, network_loss()], ids=lambda each: each["kind"])
def test_a_go_that_was_sent_before_the_signal_is_reported(world, document):
    world.deploy()
    run = world.run(document)
    world.until(lambda: has_container(world, "-go"))

    run.signal().ends("aborted")

    assert [each["name"] for each in run.targets] == [each.name for each in run.effects] != []
    assert world.traces() == []


def test_a_step_that_was_detached_during_its_pull_kills_once(world):
    world.deploy()
    world.cluster.kubelet.pull_seconds.append(5)
    first = world.run(chain(CONTAINER_KILL), detach_on_term=True)
    world.sleep(2)
    first.signal().wait()

    second = world.run(chain(CONTAINER_KILL), **{"continue": "drill"}).ends("passed")

    world.sleep(60)
    assert [each.name for each in world.cluster.effects] == [each["name"] for each in second.targets]
    assert len(second.targets) == 1


@pytest.mark.parametrize("runner", [{}, IN_PODS], ids=["local", "pod"])
def test_a_suspended_process_neither_saves_nor_starts_after_a_takeover(world, runner):
    world.deploy()
    workflow = chain("5s", killing(), "1s")
    first = world.run(workflow, **runner)
    world.sleep(2)
    first.suspend()
    world.run(workflow, **runner, **{"continue": "drill"}).ends("passed")
    stored = world.store.list("configmaps")

    first.resume()

    first.ends("aborted", "another process has taken it over")
    assert (len(world.cluster.effects), world.store.list("configmaps")) == (1, stored)


def test_a_save_that_lands_late_overwrites_nothing(world):
    world.deploy()
    workflow = chain("5s", killing())
    first = world.run(workflow)
    world.sleep(2)
    late = world.fail("patch", "configmaps", How.LATE, by=first, seconds=60)
    world.until(lambda: not late.times)
    first.kill()

    world.run(workflow, **{"continue": "drill"}).ends("passed")

    world.sleep(60)
    assert world.progress().verdict == "passed"


def test_the_last_save_is_retried(world):
    run = world.run(chain("2s"))
    world.sleep(1)
    world.fail("patch", "configmaps", times=20)

    run.ends("passed")

    assert world.progress().verdict == "passed"
