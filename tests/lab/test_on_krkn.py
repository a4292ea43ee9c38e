"""Images on a base that is made from the checkout in KRKN_HOME, with the libraries of its `.venv`."""

import os
import signal
from pathlib import Path

import pytest

from krkn_plugins import NetworkKind
from krkn_plugins.documents.catalog import find_kind
from krkn_plugins.kinds.io_fault import IoFault
from krkn_plugins.model.image import plugin_class_of, tag_of
from tests.command import ROOT, eventually, krkn_plugins
from tests.lab import stores
from tests.lab.conftest import once
from tests.lab.isolated_node import NODE, deploy_on_the_node, node_to_itself, traces_on_the_node
from tests.lab.servers import free_port
from tests.lab.space import REGISTRY, WEB, experiment, shell
from tests.lab.test_contract import FIT_ANY_APP, arranged
from tests.lab.test_images import docker_run, encoded
from tests.lab.test_plugins import needs_krkn

pytestmark = needs_krkn
_COPY = """
mkdir -p /home/krkn/kraken
tar -C /checkout --exclude=.git --exclude=.venv -c . | tar -C /home/krkn/kraken -x
cp -r /libraries/. /usr/local/lib/python3.11/dist-packages
python3 -m compileall -q -j0 /usr/local/lib/python3.11/dist-packages /home/krkn/kraken >/dev/null || true
chown -R 1001:1001 /home/krkn
"""


@pytest.fixture(scope="session")
def on_krkn(tmp_path_factory):
    def build():
        home = Path(os.environ["KRKN_HOME"])
        mounts = ["-v", f"{home}:/checkout:ro", "-v", f"{home}/.venv/lib/python3.11/site-packages:/libraries:ro"]
        shell(
            "docker", "run", "--name=krkn", "--network=none", *mounts, f"{REGISTRY}/lab/python:3.11", "sh", "-ec", _COPY
        )
        shell("docker", "commit", "--change", "USER 1001", "krkn", "krkn-base")
        shell("docker", "rm", "krkn")
        flags = [
            "--repository",
            f"{REGISTRY}/on-krkn",
            "--base",
            "krkn-base",
            "--wheelhouse",
            ROOT / "build/wheelhouse",
        ]
        krkn_plugins("images", "build", "--push", *flags).ends(0, timeout=1800)

    once(tmp_path_factory, "on-krkn", build)
    return f"{REGISTRY}/on-krkn"


@pytest.mark.parametrize("kind", FIT_ANY_APP)
def test_each_kind(space, on_krkn, kind):
    variables = {"DOCUMENT": encoded(space, arranged(space, kind)), "ALLOW_NODE_FAULTS": "true"}

    output = docker_run(space, f"{on_krkn}:{tag_of(kind)}", **variables).ends(0, 600).output

    assert f"Running {plugin_class_of(kind)}" in output
    # Nothing here sends traffic, so a fault on the network or on file calls is not felt.
    is_felt = not issubclass(find_kind(kind), NetworkKind | IoFault)
    assert ('"resiliency_score": 100' in output, space.traces()) == (is_felt, []), output


@pytest.mark.parametrize(("kind", "fields"), [("NodeStress", {"cpu": "5%"}), ("NodeOutage", {"scope": "all"})])
def test_each_kind_that_needs_a_node_to_itself(space, on_krkn, kind, fields):
    with node_to_itself():
        deploy_on_the_node(space)
        document = encoded(space, space.document(kind, **NODE, **fields, duration="12s"))

        run = docker_run(space, f"{on_krkn}:{tag_of(kind)}", DOCUMENT=document, ALLOW_NODE_FAULTS="true").ends(0, 600)

        assert f"Running {plugin_class_of(kind)}" in run.output
        assert '"resiliency_score": 100' in run.output
        assert space.traces() + traces_on_the_node() == []


def test_a_failover(space, on_krkn, stores_image):
    stores.deploy_sentinel(space)

    run = docker_run(space, f"{on_krkn}:failover", NAMESPACE=space.name, STATEFULSET_NAME="redis", HOW="freeze")

    assert f"Running {plugin_class_of('Failover')}" in run.ends(0, 600).output
    assert [stores.redis(space, each, "role")[0] for each in ("redis-0", "redis-1")] == ["slave", "master"]
    assert space.traces() == []


def test_a_workflow_with_the_engines_own_settings(space, on_krkn):
    space.deploy(replicas=1)
    workflow = encoded(space, space.workflow(experiment("kill", "Killing", matchers=WEB)))
    settings = {"ITERATIONS": 2, "UUID": "my-run", "CERBERUS_ENABLED": "False", "RUNNER": "local"}

    output = docker_run(space, f"{on_krkn}:workflow", DOCUMENT=workflow, **settings).ends(0, 600).output

    assert "defined by the user for the run: my-run" in output
    assert len(space.writes("pods")) == 2


def test_the_engines_health_check_can_fail_a_run(space, on_krkn):
    check = {"HEALTH_CHECK_URL": f"http://127.0.0.1:{free_port()}/", "HEALTH_CHECK_EXIT_ON_FAILURE": "True"}

    run = docker_run(space, f"{on_krkn}:dev-demo", NAMESPACE=space.name, WAIT_SECONDS=3, **check)

    assert run.popen.wait(600) == 1
    assert "passed   DevDemo" in run.output


@pytest.mark.parametrize("end", ["a signal", "the engine's death"])
def test_the_fault_is_undone_and_no_other_follows(space, on_krkn, end):
    space.deploy(replicas=1)
    variables = {"NAMESPACE": space.name, "DEPLOYMENT_NAME": "web", "REPLICAS": 0, "DURATION": "1h"}
    run = docker_run(space, f"{on_krkn}:scale-down", "--name", space.name, DAEMON_MODE="True", **variables)
    eventually(lambda: space.replicas() == 0, 300)

    if end == "a signal":
        shell("docker", "kill", "--signal=TERM", space.name)
    else:
        [engine] = [line.split()[1] for line in shell("docker", "top", space.name).splitlines() if "run_kraken" in line]
        os.kill(int(engine), signal.SIGKILL)

    run.ends(1)
    assert (space.replicas(), len(space.writes("deployments")), space.traces()) == (1, 2, [])
