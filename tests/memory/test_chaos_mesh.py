"""When the objects of Chaos Mesh act, and on what."""

import time
from itertools import pairwise

import pytest

from tests.memory.other_tools import delay, mesh, node, pod_kill


def starts(effects):
    return [round(later.at - earlier.at) for earlier, later in pairwise(effects)]


@pytest.mark.parametrize("policy", ["Forbid", "Allow"])
def test_a_schedules_period_does_not_grow_by_its_fault(world, policy):
    world.deploy(replicas=1)
    chaos = delay(duration="9s")["spec"]
    document = mesh(
        "Schedule", schedule="@every 20s", concurrencyPolicy=policy, type="NetworkChaos", networkChaos=chaos
    )
    assert starts(world.run(document, ticks=4).ends("passed").effects) == [20, 20, 20]


@pytest.mark.parametrize(("schedule", "hour_in_utc"), [("0 3 * * *", 3), ("CRON_TZ=Asia/Tokyo 0 3 * * *", 18)])
def test_a_schedule_does_not_follow_the_time_zone_of_the_run(world, monkeypatch, request, schedule, hour_in_utc):
    request.addfinalizer(time.tzset)
    world.deploy(replicas=2)
    world.sleep((hour_in_utc * 3600 - 30 - world.clock.now()) % 86400)
    document = mesh("Schedule", schedule=schedule, type="PodChaos", podChaos=pod_kill(mode="one")["spec"])
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        [kill] = world.run(document, ticks=1).ends("passed").effects

    assert time.gmtime(kill.at)[3:5] == (hour_in_utc, 0)


def test_a_run_that_fell_due_starts_when_the_last_one_ends(world):
    world.deploy(replicas=1)
    document = mesh("Schedule", schedule="@every 20s", type="NetworkChaos", networkChaos=delay(duration="25s")["spec"])
    first, second = world.run(document, ticks=2).ends("passed").effects
    assert 0 <= second.at - first.ended_at < 5


def test_a_schedule_in_a_workflow_fills_its_deadline_and_no_more(world):
    world.deploy(replicas=1)
    every = {"schedule": "@every 20s", "type": "NetworkChaos", "networkChaos": delay(duration="9s")["spec"]}
    templates = [
        node("all", "Serial", children=["slow", "kill"]),
        node("slow", "Schedule", deadline="78s", schedule=every),
        node("kill", "PodChaos", podChaos=pod_kill()["spec"]),
    ]
    began = world.clock.now()

    *delays, kill = world.run(mesh("Workflow", entry="all", templates=templates)).ends("passed").effects

    assert (starts(delays), round(kill.at - began)) == ([20, 20], 78)


@pytest.mark.parametrize(
    "metadata",
    [{"annotations": {"workflow.chaos-mesh.org/abort": "true"}}, {"deletionTimestamp": "2026-01-01T00:00:00Z"}],
)
def test_a_workflow_that_was_ended_is_skipped(world, metadata):
    world.deploy()
    document = mesh("Workflow", entry="kill", templates=[node("kill", "PodChaos", podChaos=pod_kill()["spec"])])
    document["metadata"] |= metadata
    assert world.run(document).ends("skipped").effects == []


def test_large_groups_still_follow_each_other(world):
    for number in range(12):
        world.deploy(f"app{number}", 1)
    chaos = [delay(selector={"labelSelectors": {"app": f"app{number}"}}, duration=None) for number in range(12)]
    names = [f"n{number}" for number in range(12)]
    templates = [
        node("all", "Serial", children=["first", "second"]),
        node("first", "Parallel", deadline="5s", children=names[:6]),
        node("second", "Parallel", deadline="5s", children=names[6:]),
        *(node(name, "NetworkChaos", networkChaos=each["spec"]) for name, each in zip(names, chaos, strict=True)),
    ]

    effects = world.run(mesh("Workflow", entry="all", templates=templates)).ends("passed").effects

    assert (len(effects), max(each.ended_at for each in effects[:6]) <= effects[6].at) == (12, True)
