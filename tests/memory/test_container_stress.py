"""Which container a stress goes to, as whom, and what is refused."""

import json
from unittest.mock import patch

import pytest

from krkn_plugins.injector.protocol import CONTAINER_ENDED, Measure
from krkn_plugins.injector.stress_worker import CONNECTED
from krkn_plugins.model.pod_details import DEFAULT_CONTAINER_ANNOTATION, is_pods_limit
from tests.memory.documents import WEB, scenario
from tests.memory.test_app_identity import added_to, enforce


def stress(**fields):
    return scenario("MemoryStress", matchers=WEB, duration="5s", **fields)


@pytest.mark.parametrize(
    ("annotation", "fields", "chosen"),
    [("", {}, "proxy"), ("gone", {}, "proxy"), ("app", {}, "app"), ("app", {"containerName": "proxy"}, "proxy")],
)
def test_the_container_is_chosen_as_kubectl_does(world, annotation, fields, chosen):
    [pod] = world.deploy(replicas=1)
    containers = [{"name": "proxy"}, {"name": "app"}]
    statuses = [
        each | {"containerID": "memory://0", "restartCount": 0, "state": {"running": {}}} for each in containers
    ]
    change = {"spec": {"containers": containers}, "status": {"containerStatuses": statuses}}
    change["metadata"] = {"annotations": {DEFAULT_CONTAINER_ANNOTATION: annotation}}
    # The kubelet here runs only one container a pod.
    with patch.object(world.store, "on_write", []):
        world.store.patch("pods", "shop", pod, change)
    entered = []
    world.cluster.kubelet.answer_command = lambda container, _: entered.append(container) or CONNECTED

    run = world.run(stress(**fields)).ends("passed")

    assert entered == [chosen]
    assert (f"with no containerName the stress is in {chosen}" in str(run.report["warnings"])) == (not fields)


@pytest.mark.parametrize(
    ("level", "security", "identity"),
    [
        ("baseline", {}, (0, 0)),
        ("baseline", {"capabilities": {"drop": ["ALL"]}}, (1001, 1002)),
        ("baseline", {"runAsUser": 7, "runAsGroup": 8}, (7, 8)),
        ("restricted", {"runAsNonRoot": True}, (1001, 1002)),
    ],
)
def test_the_injector_is_root_only_if_the_container_may_have_started_so(world, level, security, identity):
    enforce(world, level)
    [pod] = world.deploy(replicas=1, containers=[{"name": "app", "securityContext": security}])

    world.run(stress()).ends("passed")

    added = added_to(world, pod)["inject"]
    assert (added["runAsUser"], added["runAsGroup"]) == identity


@pytest.mark.parametrize(
    ("spec", "fields", "why"),
    [
        ({"hostPID": True}, {}, "it has hostPID"),
        ({}, {"containerName": "other"}, "containerName should be one of"),
        ({"securityContext": {"runAsUser": 0}}, {"dryRun": True}, "runs as root"),
    ],
)
def test_a_closed_way_that_the_pod_shows_is_refused_before_any_change(world, spec, fields, why):
    enforce(world, "restricted")
    world.deploy(replicas=1, **spec)
    [before] = world.cluster.pods("shop", "web")

    world.run(stress(**fields)).ends("failed", why)

    assert world.cluster.pods("shop", "web") == [before]


def test_one_worker_that_cannot_start_keeps_the_stress_from_every_pod(world):
    world.deploy()
    answers = iter([CONNECTED, "permission denied", CONNECTED])
    world.cluster.kubelet.answer_command = lambda *_: next(answers)

    run = world.run(stress(count=3)).ends("failed", "from the injector's files: permission denied")

    assert (run.effects, world.leftovers()) == ([], [])


def test_a_denied_exec_is_named(world):
    world.deploy()
    world.fail("create", "pods/exec", error=403)

    run = world.run(stress()).ends("failed", "its worker is started through pods/exec")

    assert (run.effects, world.leftovers()) == ([], [])


def test_a_stress_that_held_nothing_does_not_pass(world):
    world.deploy()

    def hold(_address, _order, await_end):
        await_end()
        return Measure(0, "bytes resident")

    world.cluster.kubelet.hold_fault = hold

    world.run(stress()).ends("inconclusive", "had no room for it")


def test_a_starved_stress_is_inconclusive_with_the_reason(world):
    world.deploy(containers=[{"name": "app", "resources": {"limits": {"cpu": "300m"}}}])

    def hold(_address, order, await_end):
        await_end()
        return Measure(0.48, "CPU seconds", missed=f"got little of its {order['settings']['cpuLimit']} cores")

    world.cluster.kubelet.hold_fault = hold

    run = world.run(scenario("CpuStress", matchers=WEB, duration="5s"))

    run.ends("inconclusive", "got little of its 0.3 cores; its node had no CPU to spare")


@pytest.mark.parametrize(("reason", "verdict"), [("OOMKilled", "passed"), ("Error", "failed")])
def test_a_stress_that_got_its_container_killed_at_once_has_not_fallen_short(world, reason, verdict):
    world.deploy(replicas=1)
    kubelet = world.cluster.kubelet
    log_of = kubelet.log_of

    def end_the_container(address, order, await_end):
        world.cluster.clock.sleep(1)
        kubelet.end_container(*address, 137, reason)
        return Measure(6, "bytes resident", "", flaw="it had only 6 bytes")

    def with_the_cause(*address):
        lines = map(json.loads, log_of(*address))
        return [json.dumps(each | {"detail": CONTAINER_ENDED} if "measure" in each else each) for each in lines]

    kubelet.hold_fault, kubelet.log_of = end_the_container, with_the_cause

    world.run(stress(allowRestarts=True)).ends(verdict, "it had only 6 bytes" * (verdict == "failed"))


def limited(size=None, **more):
    return {"resources": {"limits": {"memory": size} if size else {}}} | more


@pytest.mark.parametrize(
    ("pod", "shares_it"),
    [
        ({}, True),
        ({"initContainers": [limited("32Mi")]}, True),
        ({"initContainers": [limited("1Gi")]}, False),
        ({"initContainers": [limited()]}, False),
        ({"initContainers": [limited("32Mi", restartPolicy="Always")]}, False),
        (limited("64Mi"), True),
        (limited("1Gi"), False),
    ],
)
def test_a_containers_limit_is_its_pods_only_where_the_kubelet_makes_it_so(pod, shares_it):
    app = limited("64Mi")

    assert is_pods_limit({"containers": [app]} | pod, app) is shares_it
