import fcntl
import os
import secrets

import pytest

from tests.command import ROOT, eventually, krkn_plugins
from tests.lab.proxy import Proxy
from tests.lab.registry_front import RegistryFront
from tests.lab.space import REGISTRY, Space, shell


def pytest_runtest_setup(item):
    if "LAB_STATE" not in os.environ:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the lab: run `make test` as root on Linux")


@pytest.fixture
def space(tmp_path):
    space = Space(f"test-{secrets.token_hex(4)}", tmp_path)
    shell("kubectl", "create", "namespace", space.name)
    eventually(lambda: space.get("serviceaccounts")["items"])
    yield space
    for process in space.processes:
        process.popen.kill()
    shell("kubectl", "delete", "namespace", space.name, "--wait=false")


@pytest.fixture
def proxy():
    proxy = Proxy()
    yield proxy
    proxy.close()


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The images of the working tree, built once for all workers."""
    repository = f"{REGISTRY}/tested"
    folder = tmp_path_factory.getbasetemp()
    with ((folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "images").open("a") as built:
        fcntl.flock(built, fcntl.LOCK_EX)
        if not os.fstat(built.fileno()).st_size:
            offline = ("--base", f"{REGISTRY}/lab/python:3.11", "--wheelhouse", ROOT / "build/wheelhouse")
            krkn_plugins("images", "build", "--repository", repository, "--push", *offline).ends(0, timeout=600)
            built.write("done")
    return repository


@pytest.fixture(params=["local", "docker", "pod"])
def runner(request):
    where = [] if request.param == "local" else ["--repository", request.getfixturevalue("repository")]
    return ["--runner", request.param, *where]


@pytest.fixture
def registry_front():
    front = RegistryFront()
    yield front
    front.shutdown()
    front.server_close()
