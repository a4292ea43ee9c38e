import os
import signal
import sys
import threading
from itertools import count
from pathlib import Path

import pytest
import yaml

from tests.lab.proxy import through
from tests.lab.space import WEB, rule


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize(("kind", "settings"), [("DevDemo", {}), ("Killing", {"matchers": WEB})])
def test_a_refusal_is_not_read_as_no_pods(space, status, kind, settings):
    kubeconfig = space.kubeconfig(token="wrong") if status == 401 else space.account("nobody", [])

    run = space.inject(kind, **settings, flags=["--kubeconfig", kubeconfig]).ends(1)

    assert f"list pods in namespace {space.name}" in run.scenario["message"]
    assert ("missing permissions" if (status, kind) == (403, "Killing") else str(status)) in run.scenario["message"]


def test_a_silent_server_fails_and_a_signal_need_not_wait_for_that(space, proxy):
    asked = threading.Event()
    proxy.interfere = lambda request: asked.set() or proxy.closing.wait()

    signalled = space.inject("DevDemo", flags=through(space, proxy))
    assert asked.wait(60)
    assert signalled.signal(signal.SIGINT).ends(1).report["verdict"] == "aborted"

    message = space.inject("DevDemo", flags=through(space, proxy)).ends(1).scenario["message"]
    assert f"list pods in namespace {space.name}" in message
    assert "no answer within 10s" in message


@pytest.mark.parametrize("trouble", ["expired", "cut", "forbidden"])
def test_a_lost_watch_means_a_relist(space, proxy, trouble):
    space.deploy(replicas=1, ready_after=1)
    watches = count()

    def interfere(request):
        if "/pods?" not in request.path or "watch=" not in request.path:
            return False
        if trouble == "forbidden":
            return next(watches) < 0 or request.answer(403, {"message": "no"})
        expired = {"type": "ERROR", "object": {"code": 410, "message": "too old"}}
        return next(watches) < 2 and (trouble == "cut" or request.answer(200, expired))

    proxy.interfere = interfere
    run = space.inject("Killing", matchers=WEB, flags=through(space, proxy)).ends(0)

    assert next(watches) > 0
    assert run.scenario["targets"][0]["recoveredAfterSeconds"] > 0
    assert len(space.pods()) == 1


def test_an_answer_that_drips_has_a_deadline_too(space, proxy):
    def drip(request):
        request.answer(200, "")
        while not proxy.closing.wait(1):
            request.wfile.write(b" ")
        return True

    proxy.interfere = drip

    assert "did not end within 10s" in space.inject("DevDemo", flags=through(space, proxy)).ends(1).output


def test_one_failed_delete_does_not_stop_the_rest(space, proxy):
    before = space.deploy()
    spared = min(before)
    proxy.interfere = lambda request: request.path.endswith(spared) and request.answer(403, {"message": "no"})

    run = space.inject("GorillaKill", matchers=WEB, flags=through(space, proxy)).ends(1)

    assert space.pods().keys() & before.keys() == {spared}
    assert f"delete pods {spared}" in run.scenario["message"]


def test_a_retried_delete_spares_the_replacement_of_the_same_name(space, proxy):
    before = space.deploy("db", replicas=1, kind="StatefulSet", serviceName="db")
    deletes, replacement = count(), {}

    def lose_the_first_answer(request):
        if request.command == "DELETE" and "/pods/" in request.path and next(deletes) == 0:
            request.forward().drain_conn()
            while not (uid := space.get("pods")["items"]) or uid[0]["metadata"]["uid"] == before["db-0"]:
                pass
            replacement["db-0"] = uid[0]["metadata"]["uid"]
            return True
        return False

    proxy.interfere = lose_the_first_answer
    space.inject("GorillaKill", matchers={"statefulsetName": "db"}, flags=through(space, proxy)).ends(0)

    assert next(deletes) == 2
    assert space.pods() == replacement


def test_pods_are_listed_in_pages(space, proxy):
    space.deploy()

    def shrink_pages(request):
        request.path = request.path.replace("limit=500", "limit=1")

    proxy.interfere = shrink_pages

    assert "found 3 pods" in space.inject("DevDemo", flags=through(space, proxy)).ends(0).output
    assert sum("continue=" in each["requestURI"] for each in space.requests()) == 2


@pytest.fixture
def lab_config():
    return yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())


def test_chaos_zookoo_variables_reach_the_cluster(space, lab_config):
    cluster = lab_config["clusters"][0]["cluster"]
    variables = {
        "K8S_HOST": cluster["server"],
        "K8S_CLUSTER_CERT": cluster["certificate-authority-data"],
        "K8S_TOKEN": lab_config["users"][0]["user"]["token"],
        "KUBECONFIG": "/missing",
    }

    assert "found 0 pods" in space.command("inject", "dev-demo", "-n", space.name, env=variables).ends(0).output


def test_a_credential_plugin_is_run(space, lab_config):
    version = "client.authentication.k8s.io/v1"
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": lab_config["users"][0]["user"]}
    script = f"import json; print(json.dumps({credential!r}))"
    lab_config["users"][0]["user"] = {
        "exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", script]}
    }

    assert "found 0 pods" in space.inject("DevDemo", flags=["--kubeconfig", space.file(lab_config)]).ends(0).output


def test_impersonation_is_honoured(space, lab_config):
    space.account("reader", [rule("secrets", "list")])
    lab_config["users"][0]["user"]["as"] = f"system:serviceaccount:{space.name}:reader"

    assert "403" in space.inject("DevDemo", flags=["--kubeconfig", space.file(lab_config)]).ends(1).output
