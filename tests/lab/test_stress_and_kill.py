import os
import signal

import pytest

from tests.command import eventually
from tests.lab.injectors import assert_nothing_is_left, injector_process, processes_of_injectors, start, summed
from tests.lab.space import WEB, WEB_IMAGE, pod_spec


@pytest.fixture
def restricted_pod(space, restricted):
    space.apply("v1", "Pod", "echo", spec=space.as_admitted(pod_spec()))
    space.ready(1)


def cpu_seconds(processes):
    fields = [(each / "stat").read_text().rpartition(")")[2].split() for each in processes]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize(
    ("kind", "settings", "is_seen"),
    [
        ("CpuStress", {"workers": 2, "load": 50}, lambda found: cpu_seconds(found) > 2),
        (
            "MemoryStress",
            {"workers": 2, "size": "96M"},
            lambda found: 96 <= summed(found, "status", "RssAnon") / 1024 < 140,
        ),
        ("IoStress", {"size": "4M"}, lambda found: summed(found, "io", "wchar") > 8 * 2**20),
    ],
)
def test_stress_is_seen_on_the_node_and_ends(space, repository, restricted_pod, kind, settings, is_seen):
    run = start(space, repository, kind, **settings)

    eventually(lambda: is_seen(processes_of_injectors(space)), 40)
    libraries = [each.name for each in (processes_of_injectors(space)[0] / "root/usr/lib").glob("*/lib*")]
    assert ("libEGL.so.1" in libraries) == (kind != "IoStress"), "only the others use stress-ng"
    assert not [each for each in libraries if "mesa" in each or "LLVM" in each]

    assert run.signal(signal.SIGTERM).ends(1).report["verdict"] == "aborted"
    least = {"CPU seconds": 1.9, "bytes resident": 96 * 2**20, "bytes written": 8 * 2**20}
    effect = run.scenario["targets"][0]["effect"]
    assert effect["count"] >= least[effect["unit"]]
    assert_nothing_is_left(space)


def test_stress_ends_with_nobody_there(space, repository, restricted_pod):
    start(space, repository, "CpuStress", "15s", load=10).signal(signal.SIGKILL)
    assert eventually(lambda: processes_of_injectors(space))
    eventually(lambda: not processes_of_injectors(space), 30)

    start(space, repository, "MemoryStress", size="8M").signal(signal.SIGKILL)
    injector = injector_process(space)
    os.kill(int(injector.name), signal.SIGKILL)
    eventually(lambda: not processes_of_injectors(space), 10)


def restarts(space):
    [pod] = space.get("pods")["items"]
    return {each["name"]: each["restartCount"] for each in pod["status"]["containerStatuses"]}


@pytest.mark.parametrize("shares_processes", [False, True])
def test_only_the_named_container_restarts(space, repository, shares_processes):
    spec = space.workload_spec("web", 1)
    pod = spec["template"]["spec"]
    pod["containers"].append({"name": "side", "image": WEB_IMAGE, "command": ["sleep", "1000000"]})
    pod["shareProcessNamespace"] = shares_processes
    space.apply("apps/v1", "Deployment", "web", spec=spec)
    before = space.ready(1)

    def kill(**scenario):
        return space.inject("ContainerKill", flags=["--repository", repository], matchers=WEB, **scenario)

    assert "containerName should be one of web, side" in kill().ends(1).output
    assert kill(containerName="web").ends(0).scenario["targets"][0]["recoveredAfterSeconds"] > 0
    assert restarts(space) == {"web": 1, "side": 0}

    with_no_handler = kill(containerName="side").ends(0 if shares_processes else 1)
    assert ("PID 1 has no handler for SIGTERM" in with_no_handler.scenario["message"]) != shares_processes
    assert restarts(space) == {"web": 1, "side": int(shares_processes)}
    assert (space.ready(1), space.traces()) == (before, [])


def test_a_container_that_would_not_restart_is_left_alone(space, repository):
    space.apply("v1", "Pod", "job", spec=pod_spec() | {"restartPolicy": "OnFailure"})
    before = space.ready(1)

    run = space.inject("ContainerKill", matchers={"podName": "job"}, flags=["--repository", repository]).ends(1)

    assert ("its restartPolicy is OnFailure" in run.output, space.pods()) == (True, before)
