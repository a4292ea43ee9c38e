"""Starts in-pod faults, and finds their processes as the node sees them."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from tests.command import eventually

ECHO = {"podName": "echo"}


def deploy_probed(space, failures):
    """The URL of a pod that is probed each second, and loses its readiness after so many failures."""
    spec = space.workload_spec("web", 1, ready_after=1)
    spec["template"]["spec"]["containers"][0]["readinessProbe"]["failureThreshold"] = failures
    space.apply("apps/v1", "Deployment", "web", spec=spec)
    [name] = space.ready(1)
    return f"http://{space.get('pod', name)['status']['podIP']}:8080/"


def start(space, repository, kind, duration="10m", matchers=ECHO, **scenario):
    flags = ["--repository", repository]
    return in_place(space.inject(kind, flags=flags, matchers=matchers, duration=duration, **scenario))


def in_place(run, pod=""):
    """Returns once the fault is said to be in place, in that pod or in any."""
    # A warning can name the pod before that.
    said = re.compile(f"(INFO|ERROR) .* Pod {pod}")
    eventually(lambda: said.search(run.output) or run.popen.poll() is not None, timeout=300)
    assert said.search(run.output), run.output
    assert "ERROR" not in run.output, run.output
    return run


def processes_of_injectors(space, pod="echo"):
    statuses = space.get("pod", pod)["status"].get("ephemeralContainerStatuses", [])
    ids = [each["containerID"].rpartition("/")[2] for each in statuses if "containerID" in each]
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(each in (process / "cgroup").read_text() for each in ids) and (process / "cmdline").read_text():
                found.append(process)
    return found


def injector_process(space):
    """The one that started the others. Its id need not be the lowest, since ids wrap around."""
    processes = eventually(lambda: processes_of_injectors(space))
    ids = {int(each.name) for each in processes}
    return next(each for each in processes if summed([each], "status", "PPid") not in ids)


def summed(processes, file, key):
    lines = (line for each in processes for line in (each / file).read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(key))


def assert_nothing_is_left(space, pod="echo"):
    eventually(lambda: not processes_of_injectors(space, pod))
    assert space.traces() == []


def lift(run):
    """The effect on its first target."""
    run.signal(signal.SIGTERM).ends(1)
    assert run.report["verdict"] == "aborted", run.output
    return run.scenario["targets"][0]["effect"]


def kill_run_and_injectors(space, run, pod="echo"):
    run.signal(signal.SIGKILL)
    kill_injectors(space, pod)


def kill_injectors(space, pod="echo"):
    for process in eventually(lambda: processes_of_injectors(space, pod)):
        with suppress(ProcessLookupError):
            os.kill(int(process.name), signal.SIGKILL)


def recover(space):
    space.age_leases()
    space.steer("recover").ends(0)
    assert space.traces() == []
