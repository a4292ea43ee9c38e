"""Whatever kubeconfig and environment kubectl takes, against the lab's API server."""

import os
import select
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from types import SimpleNamespace

import pytest
import yaml

from krkn_plugins.plugin.adapter import plugin_for
from tests.certificates import issue_chain
from tests.lab.proxy import Proxy
from tests.lab.space import WEB
from tests.lab.stand_ins import BRIDGE


class Tunnel(StreamRequestHandler):
    """An HTTP proxy and a SOCKS proxy in one. Whatever it is asked for, it leads to the API server."""

    rbufsize = 0

    def handle(self):
        self.server.used = True
        if self.rfile.read(1) == b"\5":
            self.request.recv(64)
            self.request.sendall(b"\5\0")
            self.request.recv(512)
            self.request.sendall(b"\5\0\0\1" + bytes(6))
        else:
            while self.rfile.readline().strip():
                pass
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(OSError), socket.create_connection((BRIDGE, 6443)) as server:
            while data := (source := select.select([self.request, server], [], [])[0][0]).recv(65536):
                (server if source is self.request else self.request).sendall(data)


@pytest.fixture
def tunnel():
    with ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.block_on_close, server.used = True, False, False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_proxy_variables_mean_what_they_mean_to_kubectl(space, tunnel):
    address = f"127.0.0.1:{tunnel.server_address[1]}"
    cases = [
        ({"HTTPS_PROXY": address}, True),
        ({"https_proxy": f"socks5://{address}"}, True),
        ({"HTTPS_PROXY": f"http://{address}", "NO_PROXY": "*.corp, 10.88.0.0/16"}, False),
        ({"HTTPS_PROXY": address, "no_proxy": f"{BRIDGE}:6443"}, False),
        ({"HTTPS_PROXY": address, "NO_PROXY": f"{BRIDGE}:443,0.1"}, True),
    ]
    for variables, goes_through in cases:
        tunnel.used = False
        subprocess.run(["kubectl", "get", "--raw", "/version"], env=os.environ | variables, check=True)
        by_kubectl, tunnel.used = tunnel.used, False
        space.command("status", "-n", space.name, env=variables).ends(0)
        assert (by_kubectl, tunnel.used) == (goes_through, goes_through), variables


def test_an_intermediate_is_enough_to_trust_and_a_stranger_is_not(space):
    front, tls = Proxy(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    chain, stranger = issue_chain(space.folder / "own"), issue_chain(space.folder / "other")
    tls.load_cert_chain(chain.leaf)
    front.get_request = lambda: (tls.wrap_socket(front.socket.accept()[0], server_side=True), ("", 0))
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())

    for authority, status in ((chain.intermediate, 0), (stranger.intermediate, 1)):
        cluster = {"server": front.url.replace("http", "https"), "certificate-authority": str(authority)}
        config["clusters"][0]["cluster"] = cluster
        space.steer("status", "--kubeconfig", space.file(config)).ends(status)
    front.close()


def test_under_the_engine_a_run_acts_as_whom_the_kubeconfig_says(space):
    from krkn_lib.k8s import KrknKubernetes

    before = space.deploy(replicas=1)
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    config["users"][0]["user"]["as"] = "nobody"
    library = KrknKubernetes(kubeconfig_path=str(space.file(config)))
    telemetry, scenario = (
        SimpleNamespace(get_lib_kubernetes=lambda: library),
        space.file(space.document("Killing", matchers=WEB)),
    )

    assert plugin_for("Killing")().run("id", str(scenario), telemetry, SimpleNamespace()) == 1

    assert space.pods() == before
    assert {each["impersonatedUser"]["username"] for each in space.requests()} <= {"nobody"}


def test_every_namespace_can_be_shown_and_a_stop_has_its_author(space, other_space):
    for each in (space, other_space):
        each.steer("stop", "--reason", "an incident").ends(0)

    shown = space.command("status", "-A").ends(0).output

    assert all(f"{each.name} is stopped: an incident (by admin)" in shown for each in (space, other_space))
