"""What Litmus's files hit, and when."""

from itertools import pairwise

import pytest

from tests.memory.argo import CLEANUP, experiment, install, kill, steps, workflow
from tests.memory.other_tools import engine

ONCE = {"TOTAL_CHAOS_DURATION": 1, "PODS_AFFECTED_PERC": 100}


def app(label):
    return {"appinfo": {"appns": "shop", "applabel": label, "appkind": "deployment"}}


@pytest.mark.parametrize(
    ("document", "hit"),
    [
        (engine("pod-delete", spec={"appinfo": {"appns": "shop"}}, **ONCE), ["api", "db", "web", "web"]),
        (engine("pod-delete", spec=app("app=db,app=api"), **ONCE), ["api", "db"]),
        (engine("pod-delete", spec=app("db"), **ONCE), ["db"]),
        (engine("pod-delete", spec=app("app"), **ONCE), []),
        (engine("pod-delete", TARGETS="deployment:shop:[app=db]", **ONCE), ["db"]),
        (engine("pod-delete", TARGETS="deployment:shop:[db];deployment:shop:[api]", **ONCE), ["api", "db"]),
        (engine("pod-delete", TARGETS="statefulset:shop:[app=db]", **ONCE), []),
        (engine("pod-network-loss", TARGET_CONTAINER="missing"), []),
    ],
)
def test_which_pods_are_hit(world, document, hit):
    world.deploy(replicas=2)
    world.deploy("db", 1)
    world.deploy("api", 1)

    run = world.run(document).ends(*(["passed"] if hit else ["failed", "no target"]))

    assert sorted(each.name.partition("-")[0] for each in run.effects) == hit


def test_all_the_pods_of_a_selector_by_name_are_hit(world):
    names = sorted(world.deploy(replicas=3))[:2]
    spec = {"selectors": {"pods": [{"namespace": "shop", "names": ",".join(names)}]}}
    run = world.run(engine("pod-delete", spec=spec, TOTAL_CHAOS_DURATION=1)).ends("passed")
    assert sorted(each.name for each in run.effects) == names


@pytest.mark.parametrize(("delay", "verdict"), [("10s", "passed"), ("2m", "failed")])
def test_a_probe_at_the_end_is_read_after_its_initial_delay(world, delay, verdict):
    world.deploy(replicas=2)
    world.deploy("db", 1)
    inputs = {"resource": "pods", "namespace": "shop", "labelSelector": "app=db", "operation": "present"}
    probe = {"name": "db", "type": "k8sProbe", "mode": "EOT", "k8sProbe/inputs": inputs}

    run = world.run(engine("pod-delete", [probe | {"runProperties": {"initialDelay": delay}}], TOTAL_CHAOS_DURATION=1))
    world.sleep(60)
    world.scale(0, "db")

    run.ends(verdict)


@pytest.mark.parametrize(("delay", "verdict"), [(0, "failed"), ("90s", "passed")])
def test_a_probe_at_the_end_gains_no_time_from_the_delay_of_another(world, delay, verdict):
    world.deploy(replicas=2)
    world.deploy("db", 0)

    def probe(app, delay):
        inputs = {"resource": "pods", "namespace": "shop", "labelSelector": f"app={app}", "operation": "present"}
        own = {"k8sProbe/inputs": inputs, "runProperties": {"initialDelay": delay}}
        return {"name": app, "type": "k8sProbe", "mode": "EOT", **own}

    run = world.run(engine("pod-delete", [probe("web", "2m"), probe("db", delay)], TOTAL_CHAOS_DURATION=1))
    world.sleep(60)
    world.scale(1, "db")

    run.ends(verdict)


def test_no_named_pod_is_hit_if_one_is_missing(world):
    [name] = world.deploy(replicas=1)
    assert world.run(engine("pod-delete", TARGET_PODS=f"{name},gone", **ONCE)).ends("failed", "gone").effects == []


@pytest.mark.parametrize("name", ["pod-delete", "container-kill"])
@pytest.mark.parametrize("between", [0, 30])
def test_serial_kills_wait_after_each_pod(world, name, between):
    world.deploy(replicas=3)
    waits = {"CHAOS_INTERVAL": 60, "INTER_POD_KILL_INTERVAL_SECONDS": between}

    effects = world.run(engine(name, SEQUENCE="serial", **waits, **ONCE)).ends("passed").effects

    assert [0 <= later.at - earlier.at - 60 - between < 5 for earlier, later in pairwise(effects)] == [True, True]


def test_no_kill_follows_one_that_was_not_recovered_from(world):
    [model] = world.deploy("db", 1)
    for name in ("a", "b", "c"):
        metadata = {"name": name, "namespace": "shop", "labels": {"app": "web"}}
        world.put(world.store.find("pods", "shop", model) | {"kind": "Pod", "metadata": metadata})
    document = engine("pod-delete", spec={"appinfo": {"appns": "shop"}}, TOTAL_CHAOS_DURATION=60)
    world.scale(0, "db")
    world.sleep(60)

    assert len(world.run(document).ends("failed", "has no controller").effects) == 1


def test_the_health_check_keeps_a_fault_from_an_app_with_an_unready_pod(world):
    names = world.deploy(replicas=3)
    document = engine("pod-delete", DEFAULT_HEALTH_CHECK="true", TOTAL_CHAOS_DURATION=1)
    [model] = world.deploy("db", 1)
    pod = world.store.find("pods", "shop", model)
    metadata = {"name": "stuck", "namespace": "shop", "labels": {"app": "web"}}
    assert world.run(document).ends("passed").effects[0].name in names

    world.put(pod | {"kind": "Pod", "metadata": metadata, "status": {"phase": "Pending"}})

    world.run(document).ends("failed", "none was injected: app-is-healthy: 3 pods are Ready, of 4 needed")


def test_a_probe_at_the_end_is_not_given_minutes_to_pass(world):
    world.deploy()
    world.deploy("canary", 1)
    world.scale(0, "canary")
    inputs = {"resource": "pods", "namespace": "shop", "labelSelector": "app=canary", "operation": "present"}
    probe = {"name": "up", "type": "k8sProbe", "mode": "EOT", "k8sProbe/inputs": inputs}
    run = world.run(engine("pod-network-loss", [probe], TOTAL_CHAOS_DURATION=10))
    world.sleep(40)

    world.scale(1, "canary")

    run.ends("failed", "not steady within")


def test_a_workflow_runs_its_engines_in_their_order_and_past_a_failure(world):
    for name in ("web", "db", "api"):
        world.deploy(name, 2)
    main = steps(["install"], ["db"], ["absent"], ["web", "api"], ["cleanup"])
    engines = map(kill, ("web", "db", "api", "absent"))

    run = world.run(workflow(main, install(experiment("pod-delete")), *engines, CLEANUP)).ends("failed")

    at = {each.name.partition("-")[0]: each.at for each in run.effects}
    assert (len(run.effects), at["web"] - at["db"] >= 10, abs(at["web"] - at["api"]) < 1) == (3, True, True)
