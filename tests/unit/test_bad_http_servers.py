"""Load and probes against servers that misbehave below HTTP."""

import socketserver
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import pytest

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.middleware.load import Load
from krkn_plugins.middleware.support.ledger import Ledger, Slice
from krkn_plugins.middleware.support.probes import HttpProbe
from krkn_plugins.model.errors import Unreachable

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


def causes_of(url, **fields):
    """The number of requests, and why they failed."""
    reports = []
    load = Load.model_validate({"url": url, "duration": "1s", "vus": 5} | fields)
    load.burst().run(Ledger(reports.append), Cancel(), Cancel())
    slices = [each for each in reports if isinstance(each, Slice)]
    return sum(each.statuses.total() for each in slices), sum((each.causes for each in slices), Counter())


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
