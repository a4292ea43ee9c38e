import pytest

from tests.command import eventually
from tests.lab.space import WEB


def test_every_pod_of_every_named_workload_is_replaced(space):
    space.deploy(replicas=2, ready_after=1)
    space.deploy("agent", replicas=2, kind="DaemonSet")
    space.deploy("db", replicas=1, kind="StatefulSet", serviceName="db")
    before = space.pods()

    run = space.inject("Rollout", matchers={**WEB, "daemonsetName": "agent", "statefulsetName": "db"}).ends(0)

    after = space.pods()
    assert len(after) == 5
    assert not set(after.values()) & set(before.values())
    assert run.victims == ["web", "agent", "db"]


def test_a_generation_that_never_becomes_available_fails(space):
    space.deploy(replicas=1)
    space.forbid_new_pods()

    run = space.inject("Rollout", matchers=WEB, recoveryTimeout="3s").ends(1)

    assert "Deployment web did not recover" in run.scenario["message"]


@pytest.mark.parametrize(
    ("kind", "patch", "reason"),
    [
        ("Deployment", '{"spec":{"paused":true}}', "paused"),
        ("StatefulSet", '{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}', "OnDelete"),
        ("StatefulSet", '{"spec":{"updateStrategy":{"rollingUpdate":{"partition":1}}}}', "partition"),
    ],
)
def test_a_workload_that_cannot_roll_is_left_alone(space, kind, patch, reason):
    space.deploy(replicas=1, kind=kind)
    space.kubectl("patch", kind, "web", "-p", patch)

    run = space.inject("Rollout", matchers={f"{kind.lower()}Name": "web"}).ends(1)

    assert reason in run.scenario["message"]
    assert space.writes(f"{kind.lower()}s") == []


@pytest.mark.parametrize(
    ("meddling", "reason"), [("rollout undo", "rolled the restart back"), ("scale --replicas=0", "from 1 to 0")]
)
def test_a_restart_that_someone_voids_is_no_pass(space, meddling, reason):
    space.deploy(replicas=1)
    space.forbid_new_pods()
    run = space.inject("Rollout", matchers=WEB).until_it_says("restart Deployment")
    eventually(lambda: len(space.get("replicasets")["items"]) == 2)

    space.kubectl(*meddling.split(), "deployment/web")

    assert (run.ends(0).report["verdict"], reason in run.scenario["message"]) == ("inconclusive", True)
