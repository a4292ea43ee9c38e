"""Faults and middlewares from another package. The install that the other tests use does not have it."""

import shutil
import signal
import socket
from pathlib import Path

import pytest

from tests.command import Process, eventually
from tests.lab.installs import install_on_top
from tests.lab.space import OFFLINE, REGISTRY


@pytest.fixture
def outside(space):
    """Runs a command in an install that has the package."""
    package = shutil.copytree(Path(__file__).with_name("outside_package"), space.folder / "package")
    python = install_on_top(package, space.folder / "venv")

    def command(*arguments, **settings):
        space.processes.append(Process(python, "-m", "krkn_plugins", *arguments, cwd=space.folder, **settings))
        return space.processes[-1]

    return command


def run(outside, space, document, *flags):
    report = space.folder / "report.json"
    return outside("run", space.file(document), "--report", report, *flags, report=report)


def test_an_install_without_the_package_restores_what_its_killed_run_left(space, outside):
    before = {"url": "db:5432", "mode": "fast"}
    space.apply("v1", "ConfigMap", "settings", data=before)
    document = space.document("CorruptKey", configMap="settings", key="url", duration="10m")
    assert "CorruptKey is not a kind" in space.run(document).ends(2).output

    run(outside, space, document).until_it_says("patch ConfigMap").signal(signal.SIGKILL).ends(-signal.SIGKILL)

    assert space.get("configmap", "settings")["data"] == before | {"url": "garbage"}
    space.age_leases()
    assert "undid the patch of ConfigMap settings" in space.steer("recover").ends(0).output
    assert (space.get("configmap", "settings")["data"], space.traces()) == (before, [])


def test_what_the_server_defaults_is_undone_under_the_declared_rights(space, outside):
    def limits():
        return {each["metadata"]["name"]: each["spec"] for each in space.get("limitranges")["items"]}

    space.apply("v1", "LimitRange", "there", spec={"limits": [{"type": "Container", "max": {"cpu": "2"}}]})
    space.apply("v1", "ServiceAccount", "least")
    before, document = limits(), space.document("OwnLimits", duration="8s")
    roles = outside("rbac", space.file(document), "--service-account", f"{space.name}:least").ends(0).output
    space.kubectl("apply", "-f", "-", stdin=roles)
    least = space.kubeconfig(token=space.kubectl("create", "token", "least").strip())

    running = run(outside, space, document, "--kubeconfig", least)

    eventually(lambda: [each["limits"][0]["max"]["cpu"] for each in limits().values()] == ["500m"] * 2)
    assert running.ends(0).report["verdict"] == "passed"
    assert (limits(), space.traces()) == (before, [])


def test_its_effect_its_middleware_and_its_client_run_from_its_image(space, outside):
    def is_held():
        with socket.socket() as client:
            return client.connect_ex((address, 7777)) == 0

    repository = f"{REGISTRY}/{space.name}"
    outside("images", "build", "hold-port", "--repository", repository, "--push", *OFFLINE).ends(0, timeout=600)
    space.bare_pod("web", {})
    address = space.get("pod", "web")["status"]["podIP"]
    document = space.document(
        "HoldPort", matchers={"podName": "web"}, heldPort=7777, duration="5s", signOff={"by": "team"}
    )
    document["load"] = {"url": "nod://anyone", "rate": 5}

    running = run(outside, space, document, "--runner", "docker", "--repository", repository)

    eventually(is_held, 240)
    scenario = running.ends(0).scenario
    assert (scenario["verdict"], scenario["checks"][0]["name"], is_held()) == ("passed", "team", False)
    assert scenario["load"]["method"] == "NOD"
    assert scenario["load"]["during"]["requests"] > 0


@pytest.mark.thorough
def test_a_package_that_does_not_load_in_its_image_fails_the_build(space, outside):
    kinds = space.folder / "package/krkn_outside/kinds.py"
    kinds.write_text(kinds.read_text() + "\nassert not __file__.startswith('/opt/krkn-plugins')\n")

    built = outside("images", "build", "hold-port", "--repository", f"{REGISTRY}/{space.name}", "--push", *OFFLINE)

    assert "does not load on the image's Python 3.11" in built.ends(1, timeout=600).output


def test_its_rule_is_tried_by_an_audit(space, outside, repository):
    space.deploy(replicas=2, ready_after=17)
    report = space.folder / "report.json"
    flags = ("--prove", "--yes", "--rules", "slow-return", "--repository", repository, "--report", report)

    [finding] = outside("audit", "-n", space.name, *flags, report=report).ends(1, timeout=300).report["findings"]

    assert (finding["rule"], finding["status"], finding["fix"]) == ("slow-return", "proved", "Start sooner.")
