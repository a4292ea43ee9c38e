"""Stands before the lab's registry, to ask for a login or to inject errors."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from tests.lab.space import REGISTRY

_PASSED_ON = ("Link", "Content-Type", "Content-Length", "Docker-Content-Digest")


class RegistryFront(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.host = f"127.0.0.1:{self.server_port}"
        self.accept_by_default = "*/*"
        self.refuse = lambda request: False
        self.interfere = lambda request: False
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.refuse(self):
            self.answer(403)
        elif not self.server.interfere(self):
            accept = self.headers["Accept"] or self.server.accept_by_default
            upstream = urllib3.request("GET", f"http://{REGISTRY}{self.path}", headers={"Accept": accept})
            self.answer(upstream.status, upstream.data, {key: upstream.headers.get(key, "") for key in _PASSED_ON})

    do_HEAD = do_POST = do_GET  # noqa: N815

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass
