"""CpuStress and MemoryStress, as the node sees the app's cgroup."""

import os
import re
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.command import eventually
from tests.lab.injectors import (
    ECHO,
    assert_nothing_is_left,
    kill_run_and_injectors,
    lift,
    processes_of_injectors,
    start,
    summed,
)
from tests.lab.isolated_node import TOLERATION, node_to_itself
from tests.lab.space import REGISTRY, WEB_IMAGE, pod_spec, rule, shell
from tests.lab.twins import audit, await_service, once_out_of_memory

MEBIBYTE = 2**20
needs_cgroup_v1 = pytest.mark.skipif(
    Path("/sys/fs/cgroup/cgroup.controllers").exists(), reason="cgroup v2 kills the whole container"
)


def deploy(space, limits=None, pod=None, **container):
    """By default its image has no C library, and its first process collects no orphan."""
    spec = pod_spec()
    spec["containers"][0] |= {"command": ["sleep", "1000000"], "resources": {"limits": limits or {}}} | container
    spec = space.as_admitted(spec | (pod or {}))
    spec["containers"][0].setdefault("securityContext", {})["readOnlyRootFilesystem"] = True
    space.apply("v1", "Pod", "echo", spec=spec)
    space.ready(1)


@contextmanager
def deployed_with_a_pod_cgroup(space, limits, **container):
    with node_to_itself():
        try:
            deploy(space, limits, {"nodeName": "node3", "tolerations": [TOLERATION]}, **container)
            yield
        finally:
            space.kubectl("delete", "pod", "echo", "--ignore-not-found")


def deploy_holding(space, repository, mebibytes, limit, first="", **pod):
    program = f"import os, time; {first or 'pass'}; held = b'x' * {mebibytes * MEBIBYTE}; time.sleep(1e6)"
    deploy(space, {"memory": limit}, pod, image=f"{repository}:memory-stress", command=["python3", "-c", program])
    eventually(lambda: summed(members(space), "status", "RssAnon") > mebibytes * 1024)


def status_of(space, container="web"):
    return next(each for each in space.get("pod", "echo")["status"]["containerStatuses"] if each["name"] == container)


def members(space, container="web"):
    """The processes in its cgroup, zombies included."""
    container_id, found = status_of(space, container)["containerID"].rpartition("/")[2], []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if container_id in (process / "cgroup").read_text():
                found.append(process)
    return found


def throttled_periods(process):
    cgroups = process / "root/sys/fs/cgroup"
    return summed([cgroups], "cpu.stat" if (cgroups / "cpu.stat").exists() else "cpu/cpu.stat", "nr_throttled")


def stress(space, repository, kind, duration="4s", **scenario):
    return space.inject(kind, flags=["--repository", repository], matchers=ECHO, duration=duration, **scenario)


def effect_of(run):
    return run.scenario["targets"][0]["effect"]


def assert_only_the_app_is_left(space, app):
    eventually(lambda: members(space) == [app], 10)
    assert (app / "task" / app.name / "children").read_text() == ""


def test_cpu_stress_throttles_its_container_and_ends_with_its_injector(space, repository, restricted):
    deploy(space, {"cpu": "200m", "memory": "64Mi"})
    [app] = members(space)
    before = throttled_periods(app)

    run = start(space, repository, "CpuStress", workers=2)
    eventually(lambda: throttled_periods(app) > before + 10)
    effect = lift(run)

    assert (effect["unit"], effect["count"] > 0.15) == ("CPU seconds", True)
    assert re.fullmatch(r"throttled for [\d.]+s in \d\d+ of \d+ periods, 0 OOM kills", effect["detail"])
    assert_only_the_app_is_left(space, app)
    assert_nothing_is_left(space)

    run = start(space, repository, "MemoryStress", size="16M", workers=2)
    assert 15 <= summed(members(space), "status", "RssAnon") / 1024 < 18
    kill_run_and_injectors(space, run)
    assert_only_the_app_is_left(space, app)


@pytest.mark.thorough
def test_stress_holds_without_its_run_and_ends_at_its_deadline(space, repository):
    deploy(space)
    [app] = members(space)

    start(space, repository, "CpuStress", "10s", load=10).signal(signal.SIGKILL)

    [worker] = set(members(space)) - {app}
    switches = summed((worker / "task").iterdir(), "status", "voluntary")
    eventually(lambda: summed((worker / "task").iterdir(), "status", "voluntary") > switches + 30)
    eventually(lambda: not worker.exists(), 15)
    assert_only_the_app_is_left(space, app)


@pytest.mark.thorough
def test_stress_goes_to_the_default_container_and_spares_the_other(space, repository):
    [web] = pod_spec()["containers"]
    space.apply(
        "v1",
        "Pod",
        "echo",
        spec=pod_spec() | {"containers": [web, web | {"name": "app", "command": ["sleep", "1000000"]}]},
    )
    space.kubectl("annotate", "pod", "echo", "kubectl.kubernetes.io/default-container=app")
    space.ready(1)

    run = start(space, repository, "MemoryStress", size="32M")

    held = {name: summed(members(space, name), "status", "RssAnon") >= 32 * 1024 for name in ("web", "app")}
    assert held == {"web": False, "app": True}
    assert lift(run)["count"] >= 32 * MEBIBYTE
    assert "with no containerName the stress is in app" in run.output


@pytest.mark.thorough
@pytest.mark.parametrize("by", ["the image", "the app"])
def test_stress_reaches_a_container_whose_user_the_pod_does_not_name(space, repository, by):
    image = f"{REGISTRY}/lab/web:user"
    if by == "the image":
        shell("docker", "build", "--tag", image, "-", stdin=f"FROM {WEB_IMAGE}\nUSER 4321:4322")
        shell("docker", "push", image)
        deploy(space, {"memory": "64Mi"}, image=image)
    else:
        deploy_holding(space, repository, 1, "64Mi", "os.setgid(999); os.setuid(999)")

    run = stress(space, repository, "MemoryStress", "2s", size="8M").ends(0)

    assert (effect_of(run)["count"] >= 8 * MEBIBYTE, "0 OOM kills" in effect_of(run)["detail"]) == (True, True)
    assert_nothing_is_left(space)


@pytest.mark.thorough
@needs_cgroup_v1
def test_a_stress_that_is_killed_at_the_limit_is_measured_and_holds_what_fits(space, repository):
    deploy(space, {"memory": "64Mi"})
    [app] = members(space)

    run = stress(space, repository, "MemoryStress", "6s", size="8G").ends(0)

    assert "1 OOM kill, the kernel killed the stress" in effect_of(run)["detail"]
    assert 24 * MEBIBYTE < effect_of(run)["count"] < 64 * MEBIBYTE
    assert_only_the_app_is_left(space, app)

    run = stress(space, repository, "MemoryStress", "1s", size="8M").ends(0)

    assert "0 OOM kills (and 1 earlier" in effect_of(run)["detail"]


@pytest.mark.thorough
@pytest.mark.parametrize("shares_processes", [False, True])
@pytest.mark.parametrize("allowed", [False, True])
def test_an_app_that_is_killed_at_its_limit_fails_the_tick_unless_restarts_are_allowed(
    space, repository, allowed, shares_processes
):
    deploy_holding(space, repository, 90, "128Mi", shareProcessNamespace=shares_processes)

    run = stress(space, repository, "MemoryStress", "30s", size="64M", allowRestarts=allowed).ends(int(not allowed))

    assert re.search(r"\b1 OOM kill", "{count} {unit}, {detail}".format(**effect_of(run)))
    assert ("was restarted" if allowed else "OOMKilled") in run.scenario["message"]
    assert status_of(space)["restartCount"] == 1
    assert_nothing_is_left(space)


@pytest.mark.thorough
@pytest.mark.parametrize("first", ["", "os.setgid(999); os.setuid(999)"])
def test_cpu_stress_keeps_out_of_a_container_that_is_near_its_memory_limit(space, repository, first):
    deploy_holding(space, repository, 56, "64Mi", first)
    before = members(space)

    run = stress(space, repository, "CpuStress").ends(1)

    assert "of its 64 MiB, so the worker's own memory could get it killed" in run.scenario["message"]
    assert (members(space), run.scenario["targets"]) == (before, [])
    assert_nothing_is_left(space)


@pytest.mark.thorough
def test_a_size_that_the_node_cannot_spare_is_refused(space, repository):
    deploy(space)

    run = stress(space, repository, "MemoryStress", size=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))

    assert "has no memory limit, and its node can spare only" in run.ends(1).scenario["message"]
    assert run.scenario["targets"] == []
    assert_nothing_is_left(space)


@pytest.mark.thorough
def test_a_worker_that_cannot_run_is_refused_with_the_cause(space, repository):
    deploy(space, env=[{"name": "LD_TRACE_LOADED_OBJECTS", "value": "1"}])

    run = stress(space, repository, "CpuStress").ends(1)

    assert "its container web could not run the worker from the injector's files" in run.scenario["message"]
    assert run.scenario["targets"] == []
    assert_nothing_is_left(space)


@pytest.mark.thorough
def test_without_the_right_to_exec_nothing_is_changed(space, repository):
    deploy(space)
    resources = ("pods", "pods/log", "pods/ephemeralcontainers", "configmaps", "events", "namespaces")
    rules = [*(rule(each, "*") for each in resources), rule("leases", "*", group="coordination.k8s.io")]
    flags = ["--repository", repository, "--kubeconfig", space.account("no-exec", rules)]

    run = space.inject("CpuStress", flags=flags, matchers=ECHO, duration="1s").ends(1)

    assert ("create pods/exec" in run.output, space.writes()) == (True, [])


@pytest.mark.thorough
def test_a_job_that_finishes_under_stress_passes(space, repository):
    deploy(space, pod={"restartPolicy": "Never"}, command=["sh", "-c", "trap 'exit 0' TERM; sleep 1000000 & wait"])

    run = start(space, repository, "CpuStress", load=10)
    space.kubectl("exec", "echo", "-c", "web", "--", "sh", "-c", "(sleep 1; kill 1) >/dev/null 2>&1 &")

    assert "finished its work" in run.ends(0).scenario["message"]


@pytest.mark.thorough
def test_a_root_container_in_a_restricted_namespace_is_not_stamped(space, repository):
    deploy(space, securityContext={"runAsUser": 0})
    shell("kubectl", "label", "namespace", space.name, "pod-security.kubernetes.io/enforce=restricted")
    before = space.get("pod", "echo")["metadata"]

    run = stress(space, repository, "CpuStress").ends(1)

    assert "Pod Security refuses its injector" in run.scenario["message"]
    assert space.get("pod", "echo")["metadata"]["resourceVersion"] == before["resourceVersion"]


@pytest.mark.thorough
def test_cpu_stress_gives_way_to_an_app_that_grows_to_its_memory_limit(space, repository):
    grow = "import signal; signal.signal(signal.SIGUSR1, lambda *_: more.append(b'x' * 2**20)); more = []"
    deploy_holding(space, repository, 24, "64Mi", grow)
    [app] = members(space)

    run = start(space, repository, "CpuStress", load=5)
    while len(members(space)) > 1 and summed([app], "status", "RssAnon") < 60 * 1024:
        os.kill(int(app.name), signal.SIGUSR1)
        time.sleep(0.2)

    assert "it gave up, since its container web uses" in run.ends(1).scenario["message"]
    assert_only_the_app_is_left(space, app)


def run_both(space, repository, size):
    documents = [
        space.document("CpuStress", "cpu", matchers=ECHO, duration="12s", load=10),
        space.document("MemoryStress", "memory", matchers=ECHO, duration="8s", size=size),
    ]
    run = space.run(*documents, flags=["--repository", repository])
    eventually(lambda: run.popen.poll() is not None, 120)
    cpu, memory = sorted(run.report["scenarios"], key=lambda each: each["name"])
    assert memory["verdict"] == "passed", run.output
    # A busy machine can starve it.
    assert cpu["verdict"] == "passed" or "had no CPU to spare" in cpu["message"], run.output
    assert status_of(space)["restartCount"] == 0
    return memory["targets"][0]["effect"]


@pytest.mark.thorough
@needs_cgroup_v1
def test_cpu_stress_holds_beside_a_memory_stress_that_passes_the_limit(space, repository):
    deploy(space, {"cpu": "500m", "memory": "96Mi"})

    assert "1 OOM kill, the kernel killed the stress" in run_both(space, repository, "110M")["detail"]


@pytest.mark.thorough
def test_where_the_pod_has_the_same_limit_the_injector_counts_toward_the_size(space, repository):
    with deployed_with_a_pod_cgroup(space, {"cpu": "500m", "memory": "128Mi"}):
        run = start(space, repository, "MemoryStress", size="32M")
        workers, injectors = (
            summed(each, "status", "RssAnon") / 1024 for each in (members(space), processes_of_injectors(space))
        )
        assert (workers + injectors, injectors > 5) == (pytest.approx(32, abs=2), True)
        assert 32 <= lift(run)["count"] / MEBIBYTE < 33

        assert run_both(space, repository, "140M")["count"] > 64 * MEBIBYTE


def drop_from_the_page_cache(folder):
    for file in folder.rglob("*"):
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as opened:
                # A page that is not yet written stays.
                os.fsync(opened.fileno())
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.thorough
@needs_cgroup_v1
def test_a_stress_passes_the_limit_where_its_own_files_are_not_in_the_page_cache(space, repository):
    """The pod then pays for them, and near its limit the kernel keeps evicting them and kills nothing."""
    with deployed_with_a_pod_cgroup(space, {"memory": "128Mi"}, image=f"{repository}:memory-stress"):
        [app] = members(space)
        drop_from_the_page_cache(app / "root/usr")

        run = stress(space, repository, "MemoryStress", "8s", size="140M").ends(0)

        assert "1 OOM kill, the kernel killed the stress" in effect_of(run)["detail"]
        assert effect_of(run)["count"] > 64 * MEBIBYTE
        assert_only_the_app_is_left(space, app)


@pytest.mark.thorough
@pytest.mark.parametrize(("limit", "holds", "status"), [("128Mi", "76", "not-reproduced"), ("64Mi", "10", "not-tried")])
def test_an_audit_takes_no_more_than_a_quarter_of_a_pods_limit(space, repository, limit, holds, status):
    twin = once_out_of_memory(limit)
    twin.env["HOLDS_MIB"], twin.spec, twin.budget = holds, {"replicas": 1}, None
    twin.pod = twin.pod | {"nodeName": "node3", "tolerations": [TOLERATION]}
    with node_to_itself():
        try:
            twin.deploy(space, f"{repository}:audit", "web")
            await_service(space, "web")

            run = audit(space, repository, "--allow-outage", "--rules", "memory-limit", "--rate", 10)

            [finding] = run.ends(int(status == "not-tried"), timeout=300).report["findings"]
            assert finding["status"] == status
            assert ("the stress itself would take" in str(finding)) == (status == "not-tried")
        finally:
            space.kubectl("delete", "deployment", "web", "--cascade=foreground")


@pytest.mark.thorough
def test_an_audit_proves_a_small_limit_where_its_pod_has_no_cgroup(space, repository):
    twin = once_out_of_memory("64Mi")
    twin.env["HOLDS_MIB"], twin.spec, twin.budget = "42", {"replicas": 1}, None
    twin.deploy(space, f"{repository}:audit", "web")
    await_service(space, "web")

    run = audit(space, repository, "--allow-outage", "--rules", "memory-limit", "--rate", 10)

    assert [each["status"] for each in run.ends(1, timeout=300).report["findings"]] == ["proved"]
