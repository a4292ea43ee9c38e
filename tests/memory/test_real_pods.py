"""Pods as real clusters have them: with sidecars, limits, two revisions, or no controller."""

import pytest

from krkn_plugins.faults.in_pod.containers import EphemeralContainer
from krkn_plugins.model.objects import Pod
from tests.memory.documents import WEB, killing, scenario


def change_pods(world, names, **spec):
    for name in names:
        world.store.patch("pods", "shop", name, {"spec": spec})


def names_of(world):
    return [pod.name for pod in world.cluster.pods("shop", "web")]


def test_a_sidecars_restarts_count_and_an_init_containers_do_not():
    spec = {"containers": [], "initContainers": [{"name": "set-up"}, {"name": "proxy", "restartPolicy": "Always"}]}
    statuses = [{"name": "set-up", "restartCount": 5}, {"name": "proxy", "restartCount": 2}]
    pod = {"metadata": {"name": "a", "uid": "a"}, "spec": spec, "status": {"initContainerStatuses": statuses}}
    assert Pod.from_json(pod).restarts == 2


def test_a_kill_draws_only_from_pods_that_can_take_it(world):
    world.deploy()
    *fit, unfit = names_of(world)
    change_pods(world, [unfit], hostPID=True)

    run = world.run(scenario("ContainerKill", matchers=WEB, count="100%")).ends("passed")

    assert sorted(each["name"] for each in run.targets) == sorted(fit)
    assert f"Pod {unfit} is passed over: it has hostPID" in run.report["warnings"]


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_kill_that_no_pod_can_take_fails_before_any_write(world, dry_run):
    world.deploy()
    versions = [pod.version for pod in world.cluster.pods("shop", "web")]

    world.run(scenario("ContainerKill", matchers=WEB, containerName="agent"), dry_run=dry_run).ends(
        "failed", "should be one of"
    )

    assert [pod.version for pod in world.cluster.pods("shop", "web")] == versions


@pytest.mark.parametrize(
    ("kind", "fields", "limits", "warning"),
    [
        ("CpuStress", {}, {}, "has no CPU limit"),
        ("CpuStress", {}, {"cpu": "500m"}, None),
        ("MemoryStress", {"size": "256M"}, {"memory": "256Mi"}, "size reaches the memory limit"),
        ("MemoryStress", {"size": "256M"}, {"memory": "1G"}, None),
        ("NetworkPartition", {"cidrs": "0.0.0.0/0"}, {}, "stays reachable over IPv6"),
        ("NetworkPartition", {"cidrs": "0.0.0.0/0,::/0"}, {}, None),
    ],
)
def test_a_fault_that_would_mislead_is_warned_of(world, kind, fields, limits, warning):
    world.deploy(replicas=1)
    [name] = names_of(world)
    [container] = world.store.get("pods", "shop", name)["spec"]["containers"]
    change_pods(world, [name], containers=[container | {"resources": {"limits": limits}}])
    world.store.patch("pods", "shop", name, {"status": {"podIPs": [{"ip": "10.0.0.1"}, {"ip": "fd01::1"}]}})

    run = world.run(scenario(kind, matchers=WEB, duration="1s", **fields)).ends("passed")

    assert [warning in each for each in run.report["warnings"]] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("ended", "advice"),
    [
        ({"reason": "OOMKilled"}, "killed for lack of memory"),
        ({"message": "exec /run.sh: exec format error"}, "--platform"),
    ],
)
def test_an_injectors_death_is_explained(ended, advice):
    status = {"name": "injector", "state": {"terminated": {"exitCode": 1, **ended}}}
    pod = {"spec": {"ephemeralContainers": [{"name": "injector"}]}, "status": {"ephemeralContainerStatuses": [status]}}
    assert advice in EphemeralContainer(None, pod, "injector").death()


def put_pod(world, name, labels, owner=None):
    owners = [{"kind": "ReplicaSet", "name": owner, "controller": True}] if owner else []
    metadata = {"name": name, "namespace": "shop", "labels": labels, "ownerReferences": owners}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    world.put({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": "node1", "containers": []}, "status": status})


def test_the_preview_pods_of_a_rollout_do_not_stand_in_for_the_active_ones(world):
    for revision in ("active", "preview"):
        for number in "12":
            put_pod(
                world, revision + number, {"app": revision, "rollouts-pod-template-hash": revision}, f"web-{revision}"
            )

    run = world.run(killing(matchers={"labels": "app=active"}, count=2, minAvailable=2))

    assert run.ends("skipped", "keeps 2 Ready in Rollout web (revision active)").targets == []


@pytest.mark.parametrize("force", [False, True])
def test_a_drain_removes_a_pod_that_nothing_would_replace_only_by_force(world, force):
    put_pod(world, "bare", {})
    drain = scenario("NodeDrain", nodeNames=["node1"], cordon=True, force=force)

    run = world.run(drain, allow_node_faults=True)

    run.ends(*(("inconclusive", "no controller replaces Pod bare") if force else ("passed",)))
    assert ("bare" in [each["name"] for each in run.targets]) == force
    assert any("stays without `force: true`" in each for each in run.report["warnings"]) != force


@pytest.mark.parametrize(
    ("also_hit", "is_checked", "verdict"), [({}, False, "inconclusive"), ({}, True, "passed"), (WEB, False, "passed")]
)
def test_killing_a_pod_that_nothing_replaces_is_no_pass_by_itself(world, also_hit, is_checked, verdict):
    world.deploy()
    put_pod(world, "bare", {})
    document = killing(matchers={"podName": "bare"} | also_hit, count="100%")
    if is_checked:
        web_is_up = {"resource": "pods", "labelSelector": "app=web", "condition": {"minReady": 1}}
        document["steadyState"] = {"after": [{"name": "web", "type": "k8s", "k8s": web_is_up}]}

    world.run(document).ends(verdict, "no controller replaces Pod bare")


@pytest.mark.parametrize(("strategy", "seconds"), [("delete", 7), ("force-delete", 0)])
def test_the_report_gives_the_grace_period(world, strategy, seconds):
    world.deploy()
    change_pods(world, names_of(world), terminationGracePeriodSeconds=7)
    assert world.run(killing(strategy=strategy)).ends("passed").targets[0]["detail"] == f"grace period {seconds}s"


def test_a_refusal_comes_before_any_change_though_the_pod_is_busy(world):
    world.deploy()
    ranges = {"openshift.io/sa.scc.uid-range": "1000650000/10000"}
    world.store.patch("namespaces", None, "shop", {"metadata": {"annotations": ranges}})
    versions = [pod.version for pod in world.cluster.pods("shop", "web")]
    world.fail("patch", "pods/ephemeralcontainers", error=409, times=2)
    world.fail("patch", "pods/ephemeralcontainers", error=403, times=100)

    world.run(scenario("NetworkLoss", matchers=WEB, count=1, percent=100, duration="3s")).ends("failed", "on OpenShift")

    assert [pod.version for pod in world.cluster.pods("shop", "web")] == versions


def test_another_containers_restart_is_not_the_recovery_of_a_killed_one(world, monkeypatch):
    [name] = world.deploy(replicas=1)

    def end_both_and_restart_the_other(*_):
        [own] = world.store.get("pods", "shop", name)["status"]["containerStatuses"]
        statuses = [own | {"state": {"terminated": {"exitCode": 137}}}, own | {"name": "side", "restartCount": 1}]
        world.store.patch("pods", "shop", name, {"status": {"containerStatuses": statuses}})

    monkeypatch.setattr(world.cluster.kubelet, "end_container", end_both_and_restart_the_other)

    world.run(scenario("ContainerKill", matchers=WEB)).ends("failed", "its restart count has not risen")
