import signal

import pytest

from tests.lab.space import WEB


def test_documents_tick_side_by_side_and_every_line_names_its_own(space):
    space.deploy(replicas=2)
    killing = space.document("Killing", "kill", interval="1s", matchers=WEB)
    demo = space.document("DevDemo", "look", interval="200ms")

    run = space.run(killing, demo, flags=["--ticks", 2]).ends(0)

    assert {each["name"]: each["ticks"] for each in run.report["scenarios"]} == {"kill": 2, "look": 2}
    assert len(space.writes("pods")) == 2
    lines = [line for line in run.output.splitlines() if line[:2] == "20"]
    labels = (
        f"[kind=Killing name=kill namespace={space.name}]",
        f"[kind=DevDemo name=look namespace={space.name}]",
    )
    assert {tuple(label in line for label in labels) for line in lines} == {(True, False), (False, True)}


def test_for_starts_no_tick_after_its_time(space):
    run = space.inject("DevDemo", interval="1h", flags=["--for", "10m"]).ends(0)

    assert run.scenario["ticks"] == 1


def test_a_signal_is_the_normal_end_of_an_unbounded_schedule(space):
    space.deploy(replicas=1)

    run = space.inject("Killing", interval="1h", matchers=WEB).until_it_says("tick 1 ")
    assert "tick 1 passed" in run.output

    assert run.signal(signal.SIGTERM).ends(0).report["verdict"] == "passed"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_wait_injects_nothing(space, number):
    space.deploy(replicas=1)

    run = space.inject("Killing", wait="1h", matchers=WEB).until_it_says("starts")

    assert run.signal(number).ends(1).report["verdict"] == "aborted"
    assert space.writes("pods") == []


@pytest.mark.parametrize("schedule", [{}, {"interval": "1h"}])
def test_a_signal_before_any_recovery_is_no_pass(space, schedule):
    space.deploy(replicas=1)
    space.forbid_new_pods()

    run = space.inject("Killing", matchers=WEB, recoveryTimeout="1h", **schedule).until_it_says("evict Pod")

    assert run.signal(signal.SIGTERM).ends(1).report["verdict"] == "aborted"
    assert len(run.victims) == 1
