"""The promises, where they rest on a real process, kubelet or API server. Their logic is tested in memory."""

import fcntl
import json
import os
import signal
import subprocess
import time
from datetime import datetime

import pytest

from tests.command import COMMAND, eventually
from tests.lab.echo import Echo
from tests.lab.injectors import assert_nothing_is_left
from tests.lab.proxy import through
from tests.lab.space import WEB


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def test_a_signal_while_the_injector_starts_kills_nothing(space, repository, proxy):
    """The run is kept from seeing that its injector is ready, as if the image were still being pulled."""
    [name] = space.deploy(replicas=1)
    proxy.interfere = lambda request: "/log?" in request.path and request.answer(400, {"message": "waiting to start"})
    run = space.inject("ContainerKill", matchers=WEB, flags=["--repository", repository, *through(space, proxy)])
    eventually(
        lambda: any(
            "running" in each["state"]
            for each in space.get("pod", name)["status"].get("ephemeralContainerStatuses", ())
        ),
        240,
    )

    assert (run.signal(signal.SIGTERM).ends(1).report["verdict"], run.victims) == ("aborted", [])

    assert_nothing_is_left(space, name)
    assert space.get("pod", name)["status"]["containerStatuses"][0]["restartCount"] == 0


def test_several_pods_are_cut_off_together(space, repository):
    pods = [Echo(space, repository, name) for name in ("a", "b", "c")]
    matchers = {"podNames": ["a", "b", "c"]}

    run = space.inject(
        "NetworkLoss", matchers=matchers, count=3, percent=100, duration="15s", flags=["--repository", repository]
    )

    eventually(lambda: not any(each.round_trips(1) for each in pods), 240)
    assert (run.ends(0).report["verdict"], all(each.answers() for each in pods)) == ("passed", True)


def test_pods_that_are_replaced_during_their_fault_prove_nothing(space, repository):
    space.deploy(replicas=1)
    run = space.inject(
        "NetworkLoss", matchers=WEB, percent=100, duration="10m", flags=["--repository", repository, "--strict"]
    )
    run.until_it_says("network-loss Pod")

    space.kubectl("rollout", "restart", "deployment/web")

    [target] = run.ends(1).scenario["targets"]
    assert (run.report["verdict"], bool(target["liftedAt"]), space.traces()) == ("inconclusive", True, [])


@pytest.mark.parametrize("flags", [[], ["--debug"]])
def test_a_log_that_nobody_reads_holds_up_nothing(space, flags):
    space.deploy(replicas=1)
    unread, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    report, file = (
        space.folder / "report.json",
        space.file(space.document("ScaleDown", matchers=WEB, replicas=0, duration="2s")),
    )

    done = subprocess.run(
        [COMMAND, "run", file, "--report", report, *flags], stdout=subprocess.PIPE, stderr=full, timeout=90
    )

    os.close(unread), os.close(full)
    assert (done.returncode, json.loads(report.read_text())["verdict"]) == (0, "passed")
    assert (b"undone after" in done.stdout, space.replicas(), space.traces()) == (True, 1, [])


def test_a_signal_ends_a_run_whose_whole_output_is_blocked(space):
    space.deploy(replicas=1)
    unread, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    file = space.file(space.document("ScaleDown", matchers=WEB, replicas=0, duration="10m"))

    with subprocess.Popen([COMMAND, "run", file], stdout=full, stderr=full) as run:
        try:
            eventually(lambda: space.replicas() == 0)
            run.terminate()
            assert run.wait(60) == 1
        finally:
            run.kill()

    os.close(unread), os.close(full)
    assert (space.replicas(), space.traces()) == (1, [])


@pytest.mark.parametrize(("strategy", "lands"), [("evict", "before the timeout"), ("delete", "after the run")])
def test_an_unanswered_kill_is_settled(space, proxy, strategy, lands):
    before, stalled = space.deploy(replicas=2), []

    def interfere(request):
        if request.path.endswith("/eviction") or (request.command == "DELETE" and "/pods/" in request.path):
            stalled.append(request.forward() if lands == "before the timeout" else request)
            return proxy.closing.wait()
        return False

    proxy.interfere = interfere
    run = space.inject("Killing", matchers=WEB, strategy=strategy, flags=through(space, proxy)).ends(
        int(lands == "after the run")
    )

    if lands == "after the run":
        assert stalled[0].forward().status == 409
    assert run.victims == sorted(before.keys() - space.ready(2).keys())
    assert (len(run.victims), space.traces()) == (lands == "before the timeout", [])


def fill_quota(space, resource):
    space.apply("v1", "ResourceQuota", "full", spec={"hard": {f"count/{resource}": "0"}})
    eventually(lambda: space.get("resourcequota", "full").get("status", {}).get("used"))


def test_a_stop_works_with_no_room_for_a_config_map(space):
    space.deploy(replicas=1)
    run = space.inject("Killing", matchers=WEB, interval="10m", wait="5m").until_it_says("starts")
    fill_quota(space, "configmaps")

    space.steer("stop", "--reason", "an incident").ends(0)

    assert "an incident" in run.ends(1).output
    assert "kept from starting" in space.inject("Killing", matchers=WEB).ends(1).output
    space.steer("stop", "--clear").ends(0)
    assert space.traces() == []


def test_recover_works_with_no_room_for_a_lease(space):
    space.deploy(replicas=1)
    space.inject("ScaleDown", matchers=WEB, replicas=0, duration="10m").until_it_says("scale Dep").signal(
        signal.SIGKILL
    )
    fill_quota(space, "leases.coordination.k8s.io")
    space.age_leases()

    space.steer("recover").ends(0)

    assert (space.replicas(), space.traces()) == (1, [])


def test_a_revert_ends_the_hold_and_is_reported_with_its_time(space):
    space.deploy(replicas=1)
    run = space.inject("ScaleDown", matchers=WEB, replicas=0, duration="10m").until_it_says("scale Dep")
    before = time.time()

    space.kubectl("scale", "deployment/web", "--replicas=1")

    [target] = run.ends(0).scenario["targets"]
    assert (run.report["verdict"], seconds(target["liftedAt"]) >= before, space.traces()) == ("inconclusive", True, [])


def test_a_report_can_go_to_a_named_pipe_and_a_signal_ends_the_wait_for_its_reader(space):
    os.mkfifo(pipe := space.folder / "pipe")
    file = space.file(space.document("DevDemo"))

    run = space.command("run", file, "--report", pipe)
    assert json.loads(pipe.read_text())["verdict"] == "passed"
    run.ends(0)

    unread = space.command("run", file, "--report", pipe).until_it_says("] passed")
    assert "nothing was reading it" in unread.signal(signal.SIGTERM).ends(1).output
