"""Whatever the API server does, a run ends, does no more than it was asked, leaves nothing, and tells the truth."""

import os
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
import urllib3
import yaml

from krkn_plugins.cluster.lease import DEAD_AFTER_SECONDS
from tests.command import COMMAND, Process, eventually
from tests.lab.proxy import through
from tests.lab.servers import free_port
from tests.lab.space import WEB, experiment, shell

SQUEEZE = {"matchers": WEB, "replicas": 0, "duration": "1s"}


def lose_the_reply(request):
    request.forward().drain_conn()
    return request.reset()


TROUBLES = {
    "500": lambda request: request.answer(500, {"message": "etcd is away"}),
    "a gateway's 404": lambda request: request.path.count("/") > 3 and request.answer(404, "no route"),
    "reset": lambda request: request.reset(),
    "lost reply": lambda request: request.command != "GET" and lose_the_reply(request),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_each_request_fails_every_other_time(space, proxy, trouble):
    space.deploy(replicas=1)
    before, tries = space.deploy("db", 2, "StatefulSet", serviceName="db"), defaultdict(count)
    proxy.interfere = lambda request: (
        next(tries[request.command, request.path, request.body]) % 2 == 0 and TROUBLES[trouble](request)
    )
    kill = experiment("kill", "Killing", matchers={"statefulsetName": "db"}, minAvailable=1)

    run = space.run(space.workflow(kill, experiment("hold", "ScaleDown", **SQUEEZE)), flags=through(space, proxy)).ends(
        0
    )

    assert len(before.items() - space.ready(2, "app=db").items()) == 1
    assert (len(run.victims), space.replicas(), space.traces()) == (2, 1, [])


def test_retry_after_is_honoured(space, proxy):
    space.deploy(replicas=1)
    times = []

    def throttle(request):
        if request.path.endswith("/eviction"):
            times.append(time.monotonic())
            return len(times) == 1 and request.answer(429, {"message": "slow down"}, Retry_After="2")
        return False

    proxy.interfere = throttle
    space.inject("Killing", matchers=WEB, flags=through(space, proxy)).ends(0)

    assert times[1] - times[0] >= 2
    assert len(space.writes("pods")) == 1


def test_a_stalled_change_cannot_land_after_its_undo(space, proxy):
    space.deploy(replicas=1)
    held = []

    def stall(request):
        if request.command == "PATCH" and "/deployments/" in request.path and not held:
            held.append(request)
            return proxy.closing.wait()
        return False

    proxy.interfere = stall
    run = space.inject("ScaleDown", **SQUEEZE, flags=through(space, proxy)).ends(1)

    assert "it did not take effect" in run.scenario["message"]
    assert (held[0].forward().status, space.replicas(), space.traces()) == (409, 1, [])


def test_an_expired_list_token_starts_the_list_again(space, proxy):
    space.deploy()
    later_pages = count()

    def expire(request):
        request.path = request.path.replace("limit=500", "limit=2")
        return "continue=" in request.path and next(later_pages) == 0 and request.answer(410, {"message": "too old"})

    proxy.interfere = expire

    assert "found 3 pods" in space.inject("DevDemo", flags=through(space, proxy)).ends(0).output
    assert next(later_pages) == 2


def test_an_endless_answer_is_refused_within_a_cap_on_memory(space, proxy):
    def flood(request):
        request.answer(200, "")
        while True:
            request.wfile.write(b" " * 2**20)

    proxy.interfere = flood
    command = (COMMAND, "inject", "dev-demo", "-n", space.name, *through(space, proxy))

    assert "limit of 256 MiB" in Process("prlimit", f"--data={2**30}", *command).ends(1).output


def test_a_token_rotates_during_a_fault(space):
    space.deploy(replicas=1)
    file, token = space.file(space.document("ScaleDown", **SQUEEZE | {"duration": "1h"})), space.folder / "token"
    config = yaml.safe_load(space.least_account(file).read_text())
    token.write_text(config["users"][0]["user"].pop("token"))
    config["users"][0]["user"]["tokenFile"] = str(token)
    run = space.command("run", file, "--kubeconfig", space.file(config)).until_it_says("scale Deployment")

    (space.folder / "next").write_text(yaml.safe_load(space.kubeconfig().read_text())["users"][0]["user"]["token"])
    (space.folder / "next").replace(token)
    eventually(lambda: space.requests()[-1]["user"]["username"] == "admin")
    space.kubectl("delete", "rolebindings", "--all")
    space.steer("abort", run.run_id).ends(0)

    assert "ended early by `abort`" in run.ends(1).output
    assert (space.replicas(), space.traces()) == (1, [])


@contextmanager
def second_api_server(port):
    """On the lab's own etcd. To restart the first one would disturb the other tests."""
    first = Path("/proc", shell("pgrep", "--oldest", "--exact", "kube-apiserver").strip())
    flags = [each for each in (first / "cmdline").read_text().split("\0")[1:-1] if not each.startswith("--audit")]
    command = [(first / "exe").resolve(), *flags, f"--secure-port={port}", "--endpoint-reconciler-type=none"]
    with subprocess.Popen(command, cwd=os.environ["LAB_STATE"], stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: is_serving(port), 180)
            yield
        finally:
            server.kill()


def is_serving(port):
    try:
        return (
            urllib3.PoolManager(cert_reqs="CERT_NONE").request("GET", f"https://127.0.0.1:{port}/readyz").status == 200
        )
    except urllib3.exceptions.HTTPError:
        return False


def test_a_run_passes_through_a_short_outage_at_its_undo(space, proxy):
    space.deploy(replicas=1)
    patches, cut_at, resets = count(), [], []

    def go_away_at_the_undo(request):
        if request.command == "PATCH" and "/deployments/" in request.path and next(patches) == 1:
            cut_at.append(time.monotonic())
        if cut_at and time.monotonic() < cut_at[0] + 2:
            resets.append(request.path)
            return request.reset()
        return False

    proxy.interfere = go_away_at_the_undo
    run = space.inject("ScaleDown", **SQUEEZE | {"duration": "10s"}, flags=through(space, proxy)).ends(0)

    assert resets
    assert run.report["verdict"] == "passed", run.output
    assert len(space.pods()) == 1
    assert space.traces() == []


def test_a_run_whose_api_server_restarts_slowly_aborts_and_undoes_its_fault(space):
    space.deploy(replicas=1)
    port, document = free_port(), space.document("ScaleDown", **SQUEEZE | {"duration": "1h"})
    token = yaml.safe_load(space.least_account(space.file(document)).read_text())["users"][0]["user"]["token"]
    config = yaml.safe_load(space.kubeconfig(token=token).read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{port}"
    with second_api_server(port):
        run = space.run(document, flags=["--kubeconfig", space.file(config)]).until_it_says("scale Deployment")
    # By then the run has given its Lease up, and its undo meets the server as that starts.
    time.sleep(DEAD_AFTER_SECONDS)
    assert space.replicas() == 0

    with second_api_server(port):
        run.ends(1)

    assert run.report["verdict"] == "aborted", run.output
    assert space.replicas() == 1
    assert space.traces() == []
