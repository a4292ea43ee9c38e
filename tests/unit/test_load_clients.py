"""The clients of a load, and probes, against real sockets."""

import asyncio
import re
import socket
import socketserver
import ssl
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from importlib.metadata import EntryPoint

import pytest

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.load import client
from krkn_plugins.load.generator import Generator
from krkn_plugins.load.history import History
from krkn_plugins.middleware.load import Load
from krkn_plugins.middleware.support.probes import HttpProbe
from krkn_plugins.model.errors import ChaosError, InputError, Unreachable
from krkn_plugins.model.latency import Cause, Ending
from tests.certificates import issue_chain
from tests.command import ROOT
from tests.lab.servers import free_port, http_server
from tests.unit.http_app import app
from tests.unit.loading import KILLING, refusal

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@contextmanager
def server(answer):
    """Its URL, and the requests of each connection. `answer` says whether the connection stays open."""
    seen = Counter()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                while self.request.recv(65536):
                    seen[self] += 1
                    if not answer(self.request, seen[self]):
                        return

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 256

    with Server(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_address[1]}/", seen
        running.shutdown()


def sent_to(url, **fields):
    history = History()
    load = Load.model_validate({"url": url, "duration": "1s", "vus": 5} | fields)
    Generator(client.client_for(load), lambda batch: history.add(0, batch)).run(Cancel(), Cancel())
    return history.between()


def sent_once(url, **requests):
    return sent_to(url, duration="200ms", rate=1, requests=requests)


def causes_of(url, **fields):
    """The number of requests, and why they failed."""
    total = sent_to(url, **fields)
    return total.traffic.requests, total.causes


@contextmanager
def site(pages):
    """Each path has a status and perhaps a location. Yields its URL, and the requests that came."""
    seen = []

    def answer(request):
        seen.append(request._replace(body=request.body.encode()))
        status, location = pages[request.path]
        return status, "", {"Location": location.replace("PORT", url.rpartition(":")[2])} if location else {}

    with app(answer) as (url, _):
        yield url, seen


def drip(connection, _number):
    connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
    while True:
        connection.sendall(b"a")
        time.sleep(0.05)


def test_a_request_whose_connection_breaks_is_an_error_and_is_sent_once():
    with server(lambda connection, number: number == 1 and not connection.sendall(OK)) as (url, seen):
        sent, causes = causes_of(url, connections="reuse")

    assert sent == seen.total()
    assert causes == {"connection closed": sum(number == 2 for number in seen.values())}


def test_one_deadline_covers_an_answer_that_drips():
    with server(drip) as (url, _):
        sent, causes = causes_of(url, requests={"timeout": "300ms"})
        with pytest.raises(Unreachable, match="timed out"):
            HttpProbe.model_validate({"url": url}).read(0.3)

    assert causes == {"timeout": sent}


@pytest.mark.parametrize(("connections", "most_on_one"), [("fresh", range(1, 2)), ("mixed", range(2, 30))])
def test_users_do_not_share_a_connection(connections, most_on_one):
    with server(lambda connection, _: not connection.sendall(OK)) as (url, seen):
        assert causes_of(url, connections=connections)[1] == {}

    assert len(seen) > 5
    assert max(seen.values()) in most_on_one


@pytest.mark.parametrize("location", ["/home", "home", "http://127.0.0.1:PORT/home", "//127.0.0.1:PORT/home#top"])
def test_a_redirect_within_the_origin_is_followed_and_the_last_answer_is_judged(location):
    with site({"/": (302, location), "/home": (502, None)}) as (url, _):
        assert sent_once(url).causes == {"502": 1}
        assert HttpProbe.model_validate({"url": url, "followRedirects": "sameOrigin"}).read(5).status == 502


@pytest.mark.parametrize("location", ["{other}/", "https://127.0.0.1:PORT/", "http://localhost:PORT/", "http://[/"])
def test_a_redirect_to_another_origin_is_not_followed_and_is_no_success(location):
    with site({"/": (200, None)}) as (other, strayed), site({"/": (302, location.format(other=other))}) as (url, seen):
        assert sent_once(url).causes == {"302 to another origin": 1}
        assert HttpProbe.model_validate({"url": url, "followRedirects": "sameOrigin"}).read(5).status == 302

    assert len(seen) == 2
    assert strayed == []


def test_a_redirect_to_the_host_headers_name_goes_to_the_same_address():
    with site({"/": (302, "http://shop.test/home"), "/home": (200, None)}) as (url, seen):
        assert sent_once(url, headers={"Host": "shop.test"}).causes == {}

    assert [each[1] for each in seen] == ["/", "/home"]


@pytest.mark.parametrize(("status", "method", "body"), [(302, "GET", b""), (303, "GET", b""), (307, "POST", b"{}")])
def test_a_redirected_write_is_sent_again_only_if_the_status_asks_for_that(status, method, body):
    with site({"/": (status, "http://127.0.0.1:PORT/done"), "/done": (200, None)}) as (url, seen):
        sent_once(url.replace("//", "//me:secret@"), method="POST", body="{}", headers={"X-Key": "kept"})

    assert [each[:3] for each in seen] == [("POST", "/", b"{}"), (method, "/done", body)]
    assert seen[1][3]["X-Key"] == "kept"
    assert seen[1][3]["Authorization"].startswith("Basic ")


@pytest.mark.parametrize(
    ("pages", "ending", "cause"),
    [
        ({"/": (304, None)}, Ending.OK, None),
        ({"/": (403, None)}, Ending.FAILED, "403"),
        ({"/": (503, None)}, Ending.UNKNOWN, "503"),
        ({"/": (302, None)}, Ending.UNKNOWN, "302"),
        ({"/": (302, "/")}, Ending.UNKNOWN, "too many redirects"),
        ({"/": (303, "/made"), "/made": (404, None)}, Ending.UNKNOWN, "404"),
    ],
)
def test_an_operation_has_failed_only_if_it_surely_had_no_effect(pages, ending, cause):
    with site(pages) as (url, _):
        total = sent_once(url)

    assert total.traffic.endings == {ending: 1}
    assert list(total.causes) == ([cause] if cause else [])


@pytest.mark.parametrize("scheme", ["http", "tcp"])
def test_a_refused_connection_has_surely_failed(scheme):
    total = sent_once(f"{scheme}://127.0.0.1:{free_port()}")

    assert total.traffic.endings == {Ending.FAILED: 1}
    assert total.causes == {"connection refused": 1}


def test_an_untrusted_certificate_is_named_as_the_cause(tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(issue_chain(tmp_path / "chain").leaf)

    with http_server(lambda _: (200, ""), tls=tls) as url:
        store = client.client_for(Load.model_validate({"url": url.replace("https", "rediss")}))
        with pytest.raises(ChaosError, match="not trusted"):
            asyncio.run(store.connected(1).__aenter__())
        assert list(sent_once(url).causes) == [Cause.UNTRUSTED]


def test_a_tcp_operation_connects_and_sends_nothing():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        total = sent_once(f"tcp://127.0.0.1:{listening.getsockname()[1]}")
        connection, _ = listening.accept()
        with connection:
            assert connection.recv(1) == b""

    assert total.traffic.endings == {Ending.OK: 1}


@pytest.mark.parametrize(
    ("block", "said"),
    [
        (
            "{url: 'ftp://db'}",
            "load.url: should be a URL that starts with one of amqp://, grpc://, grpcs://, http://, https://",
        ),
        ("{url: 'tcps://db:1'}", "load.url: should be a URL that starts with one of"),
        ("{url: 'db:5432'}", "load.url: should be a URL"),
        ("{url: 'tcp://db:99999'}", "or tcp://HOST:PORT"),
        ("{url: 'tcp://db'}", "load.url: should be tcp://HOST:PORT"),
        ("{requests: {url: 'tcp://db:1', body: x}}", "load.requests.url: a tcp:// load only connects"),
        ("{url: 'http://web', rate: 5, requests: {interval: 1s}}", "load.rate: give only one"),
        ("{url: 'http://web', rate: 0}", "load.rate"),
        ("{url: 'http://web', pods: 2}", "load.pods: needs `from: cluster`"),
    ],
)
def test_a_load_that_cannot_be_sent_is_refused(block, said):
    assert said in refusal(f"{KILLING}load: {block}")


def test_a_url_from_a_variable_is_checked_when_it_is_read(monkeypatch):
    monkeypatch.setenv("TARGET", "ftp://me:planted@db")

    with pytest.raises(InputError, match="starts with one of") as raised:
        Load.model_validate({"url": {"env": "TARGET"}}).check_access()

    assert "planted" not in str(raised.value)


class Faulty(client.Client):
    schemes = ("faulty",)
    operation = "TRY"

    async def invoke(self, user):
        raise KeyError(self.url)


def install(monkeypatch, value):
    point = EntryPoint("faulty", value, client.ENTRY_POINT_GROUP)
    monkeypatch.setattr(client, "entry_points", lambda **_: [point])


def test_another_packages_client_is_found_and_its_own_error_is_an_unknown_ending(monkeypatch):
    install(monkeypatch, f"{__name__}:Faulty")

    total = sent_once("faulty://me:planted@db")

    assert total.traffic.endings == {Ending.UNKNOWN: 1}
    assert total.causes == {"KeyError": 1}


@pytest.mark.parametrize(("value", "said"), [("no_such:Client", "does not load"), ("json:loads", "should be a Client")])
def test_a_broken_entry_point_is_named(monkeypatch, value, said):
    install(monkeypatch, value)

    with pytest.raises(InputError, match=said):
        client.find_client("faulty")


@pytest.mark.parametrize(("answer", "ending"), [(b"+PONG\r\n", Ending.OK), (b"-LOADING\r\n", Ending.UNKNOWN)])
def test_the_manuals_client_works(monkeypatch, answer, ending):
    [code] = re.findall(r"(?s)## Adding a client.*?```python\n(.*?)```", (ROOT / "docs/extending.md").read_text())
    exec(code, names := {})
    monkeypatch.setattr(client, "find_client", lambda _: names["Ping"])

    with server(lambda connection, _: connection.sendall(answer)) as (url, _):
        assert sent_once(url.replace("http", "ping")).traffic.endings == {ending: 1}
