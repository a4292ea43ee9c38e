"""Faults that stay until their workflow ends."""

from datetime import UTC, datetime

import pytest

from tests.memory.documents import CANARY_IS_DOWN, chain, held_taint, killing, policy
from tests.memory.world import IN_PODS, START

WORKFLOW = chain(held_taint(), "30s", killing())
CONTINUE = {"continue": "drill"}
runners = pytest.mark.parametrize("runner", [{}, IN_PODS], ids=["local", "pod"])


def in_its_delay(world, workflow=WORKFLOW, **options):
    world.deploy()
    run = world.run(workflow, allow_node_faults=True, **options)
    world.sleep(5)
    assert world.taints() == ["chaos"]
    return run


@runners
def test_it_is_lifted_at_the_end_and_the_report_says_when(world, runner):
    run = in_its_delay(world, **runner).ends("passed")

    lifted_at = datetime.fromisoformat(run.targets[0]["liftedAt"]).timestamp()
    assert lifted_at == pytest.approx(run.effects[0].ended_at, abs=0.01)
    assert (lifted_at > run.effects[1].at, world.traces()) == (True, [])


@runners
@pytest.mark.parametrize("end", ["kill", "signal"])
def test_it_stays_when_the_run_is_continued(world, end, runner):
    getattr(in_its_delay(world, detach_on_term=True, **runner), end)().wait()

    world.run(WORKFLOW, allow_node_faults=True, **runner, **CONTINUE).ends("passed")

    taint, kill = world.cluster.effects
    assert (taint.ended_at > kill.at, world.traces()) == (True, [])


def test_a_run_whose_held_fault_has_gone_does_not_go_on(world):
    in_its_delay(world, detach_on_term=True).signal().wait()
    world.run(killing(name="another")).ends("passed")
    assert world.taints() == []

    run = world.run(WORKFLOW, allow_node_faults=True, **CONTINUE).ends("failed", "was lifted while")

    assert run.effects == []


def test_a_process_that_was_taken_over_leaves_it_to_the_new_one(world):
    first = in_its_delay(world)
    first.suspend()
    second = world.run(WORKFLOW, allow_node_faults=True, **CONTINUE)
    world.sleep(20)

    first.resume()

    first.ends("aborted")
    assert world.taints() == ["chaos"]
    second.ends("passed")


@runners
def test_one_that_someone_removes_makes_the_workflow_inconclusive(world, runner):
    run = in_its_delay(world, **runner)

    world.store.patch("nodes", None, "node1", {"spec": {"taints": None}})

    assert run.ends("inconclusive", "before the workflow did").report["workflow"]["phase"] == "Completed"


@runners
def test_its_abort_conditions_are_watched_until_it_is_lifted(world, runner):
    world.deploy("canary", 1, "other")
    run = in_its_delay(world, chain(held_taint(abortConditions=CANARY_IS_DOWN), "30s", killing()), **runner)

    world.scale(0, "canary", "other")

    [taint] = run.ends("aborted", "the abort condition canary").effects
    assert taint.ended_at - taint.at < 7


def test_a_failed_attempt_does_not_keep_its_fault(world):
    workflow = chain(held_taint(breachedLimit={}), "30s", strategy="continue")

    [taint] = world.run(workflow, allow_node_faults=True).ends("failed").effects

    assert taint.ended_at - taint.at < 2


OPENS_SOON = {
    "name": "freeze",
    "duration": "1h",
    "timezone": "UTC",
    "schedule": f"{datetime.fromtimestamp(START + 600, UTC):%M %H * * *}",
}


@runners
@pytest.mark.parametrize(
    ("limits", "timeout", "refusal"),
    [
        ({"actionLimits": {"maxDuration": "1m"}}, None, "no `timeout`"),
        ({"actionLimits": {"maxDuration": "1m"}}, "2m", "2m is longer than maxDuration 1m"),
        ({"actionLimits": {"maxDuration": "1m"}}, "1m", None),
        ({"timeWindows": {"blocked": [OPENS_SOON]}}, None, "no `timeout`"),
        ({"timeWindows": {"blocked": [OPENS_SOON]}}, "20m", "blocked window freeze"),
        ({"timeWindows": {"blocked": [OPENS_SOON]}}, "5m", None),
        ({"targetLimits": {"maxTargets": 1}}, None, None),
    ],
)
def test_policies_take_the_workflows_timeout_for_its_length(world, limits, timeout, refusal, runner):
    workflow = chain(held_taint(duration="500ms"), "4s", timeout=timeout)

    run = world.run(workflow, policy(**limits), allow_node_faults=True, **runner)

    assert bool(run.ends("failed" if refusal else "passed", refusal or "").effects) == (not refusal)
