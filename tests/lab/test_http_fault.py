"""Real clients and servers, whose calls pass through a pod."""

import os
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.command import eventually
from tests.lab.echo import Echo
from tests.lab.injectors import ECHO, assert_nothing_is_left, lift, processes_of_injectors, start
from tests.lab.relay import give_ipv6, in_network_of, start_relay
from tests.lab.servers import http_server, status_at, text_at
from tests.lab.space import shell
from tests.lab.stand_ins import BRIDGE


@pytest.fixture
def web_port():
    with http_server(lambda request: (200, f"{request.path} {len(request.body)}"), BRIDGE) as url:
        yield int(url.rpartition(":")[2])


def sides(port):
    return {"served": {"port": 9000}, "made": {"cidrs": [BRIDGE], "ports": [port]}}


def statuses_seen_by(pod, host, port):
    """Of the paths /hit and /spared."""
    asking = f"c = http.client.HTTPConnection('{host}', {port}, timeout=5); c.request('GET', path)"
    program = f"import http.client\nfor path in ('/hit', '/spared'): {asking}; print(c.getresponse().status)"
    return list(map(int, pod.run("python3", "-c", program).split()))


@pytest.mark.parametrize("side", ["served", "made"])
def test_only_the_calls_that_match_are_failed_or_delayed(space, repository, web_port, side):
    relay, where = start_relay(space, repository, {9000: (BRIDGE, web_port)}), sides(web_port)[side]
    odd_path = "/a'b\"{$x}%[src]\\"

    run = start(space, repository, "HttpFault", status=503, path=odd_path, method="put", **where)
    calls = [(f"{odd_path}/1", "PUT"), (odd_path, "GET"), ("/a", "PUT")]
    assert [status_at(relay, *each) for each in calls] == [503, 200, 200]
    assert text_at(f"http://{relay}:9000/big", body=bytes(3_000_000), timeout=20) == "/big 3000000"
    effect = lift(run)
    assert (effect["count"], effect["unit"]) == (1, "requests failed")

    run = start(space, repository, "HttpFault", abort=True, percent=30, **where)
    aborted = [status_at(relay) for _ in range(200)].count(None)
    assert 30 < aborted < 90
    assert {status_at(relay, headers={"User-Agent": "kube-probe/1.34"}) for _ in range(20)} == {200}
    assert lift(run)["count"] == aborted

    run = start(space, repository, "HttpFault", delay="700ms", **where)
    began = time.monotonic()
    assert (status_at(relay), time.monotonic() - began > 0.69) == (200, True)
    lift(run)
    assert in_network_of(space, "echo", "nft list ruleset") == ""
    assert_nothing_is_left(space)


@pytest.mark.parametrize("side", ["served", "made"])
def test_a_grpc_channel_that_was_open_gets_the_status(space, repository, side):
    server, echoing = grpc.server(ThreadPoolExecutor(2)), grpc.unary_unary_rpc_method_handler(lambda data, _: data)
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler("shop.Cart", {"Add": echoing, "Show": echoing})]
    )
    port = server.add_insecure_port(f"{BRIDGE}:0")
    server.start()
    relay = start_relay(space, repository, {9000: (BRIDGE, port)})

    def code_of(method):
        try:
            assert channel.unary_unary(f"/shop.Cart/{method}")(b"tea", timeout=10, wait_for_ready=True) == b"tea"
        except grpc.RpcError as error:
            return error.code().name
        return "OK"

    with grpc.insecure_channel(f"{relay}:9000") as channel:
        assert code_of("Add") == "OK"
        run = start(space, repository, "HttpFault", grpcStatus="ABORTED", path="/shop.Cart/Add", **sides(port)[side])

        eventually(lambda: code_of("Show") == "OK", 10)
        assert [code_of(each) for each in ("Add", "Show", "Add")] == ["ABORTED", "OK", "ABORTED"]
        assert lift(run)["count"] == 2
        eventually(lambda: code_of("Add") == "OK", 10)
    server.stop(0)


def test_what_is_not_plain_http_passes_and_is_reported(space, repository, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    shell(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        key,
        "-out",
        certificate,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    speaks_first = Echo(space, repository, "db")

    with http_server(lambda _: (200, "secret"), BRIDGE, tls) as url:
        routes = {9000: (BRIDGE, int(url.rpartition(":")[2])), 9001: (speaks_first.address, 7000)}
        relay = start_relay(space, repository, routes)
        run = start(space, repository, "HttpFault", "8s", ports=[port for _, port in routes.values()], status=503)

        with socket.create_connection((relay, 9001), 10) as stream:
            assert text_at(f"https://{relay}:9000/", timeout=5) == "secret"
            assert stream.recv(1)

    assert run.ends(0).report["verdict"] == "inconclusive"
    assert "2 connections that were not plain HTTP" in run.scenario["message"]


def test_a_client_that_speaks_another_protocol_first_does_not_wait(space, repository):
    pouring = Echo(space, repository, "db")
    relay = start_relay(space, repository, {9000: (pouring.address, 7000)})
    run = start(space, repository, "HttpFault", port=9000, status=503)

    with socket.create_connection((relay, 9000), 2.5) as stream:
        stream.sendall(b"PING")
        assert stream.recv(1)
    lift(run)


def test_traffic_flows_when_the_proxy_dies(space, repository, web_port):
    relay = start_relay(space, repository, {9000: (BRIDGE, web_port)})
    run = start(space, repository, "HttpFault", port=9000, status=503)
    processes = eventually(lambda: processes_of_injectors(space))
    names = {int(each.name): (each / "comm").read_text().strip() for each in processes}
    [proxy] = (pid for pid, name in names.items() if name == "haproxy")
    assert status_at(relay) == 503

    # With the injector stopped, nothing but the kernel can take the redirect away.
    os.kill(min(names), signal.SIGSTOP)
    os.kill(proxy, signal.SIGKILL)
    # To end, it needs the CPU, of which an ephemeral container gets the least.
    eventually(lambda: str(proxy) not in [each.name for each in processes_of_injectors(space)])

    eventually(lambda: status_at(relay) == 200, 10)
    os.kill(min(names), signal.SIGCONT)
    assert "its proxy ended" in run.ends(1).scenario["message"]
    assert_nothing_is_left(space)


def test_calls_over_ipv6(space, repository, web_port):
    start_relay(space, repository, {9000: (BRIDGE, web_port)})
    caller = Echo(space, repository, "caller")
    address, _ = give_ipv6(space, "echo", "caller")

    for where in ({"port": 9000}, {"matchers": {"podName": "caller"}, "cidrs": [address]}):
        run = start(space, repository, "HttpFault", status=418, path="/hit", **where)
        assert statuses_seen_by(caller, address, 9000) == [418, 200]
        lift(run)


def test_under_a_mesh_calls_made_are_failed_and_calls_served_are_refused(space, repository, web_port, mesh):
    echo = Echo(space, repository)

    run = start(space, repository, "HttpFault", ports=[web_port], status=503, path="/hit")
    assert statuses_seen_by(echo, BRIDGE, web_port) == [503, 200]
    lift(run)

    run = space.inject(
        "HttpFault", flags=["--repository", repository], matchers=ECHO, port=7000, status=503, duration="1m"
    )
    assert "put the fault on its callers" in run.ends(1).scenario["message"]
