"""The shop's own services. SERVICE says which to be, and VARIANT whether it is `weak` or `fixed`."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from clients import Http, Redis, Unavailable

FIXED = os.environ["VARIANT"] == "fixed"

Pages = dict[str, Callable[[], str]]
Api = Callable[[str, str, bytes, str], tuple[int, str]]


def or_else(call: Callable[[], str], fallback: str) -> str:
    try:
        return call()
    except Unavailable:
        if not FIXED:
            raise
        return fallback


def front() -> Pages:
    catalog, cart = (Http(name, 2, tries=3) if FIXED else Http(name, None) for name in ("catalog", "cart"))
    recommendations = Http("recommendations", 0.1 if FIXED else None)
    operations = {"/login": {"post": {}}, "/orders": {"get": {}, "post": {}}}
    return {
        "/": lambda: f"{catalog.get()}; {cart.get()}; {or_else(recommendations.get, 'no advice today')}",
        "/openapi.json": lambda: json.dumps({"openapi": "3.0.0", "paths": operations}),
    }


def catalog() -> Pages:
    redis, given_up = Redis("redis", 0.1 if FIXED else 3), threading.Event()

    def views() -> str:
        if given_up.is_set():
            raise Unavailable("redis")
        try:
            return redis.count("views")
        except Unavailable:
            if not FIXED:
                given_up.set()
            raise

    return {"/": lambda: f"tea and cups, seen {or_else(views, 'many')} times"}


def cart() -> Pages:
    redis = Redis("redis", 0.1 if FIXED else None)
    pages: Pages = {"/": lambda: f"{or_else(lambda: redis.count('cart'), 'some')} items"}
    return pages if FIXED else pages | {"/healthz": lambda: redis.count("health")}


def recommendations() -> Pages:
    return {"/": lambda: "try the green tea"}


def checkout() -> Pages:
    return {}


def api_of(service: str) -> Api:
    """What it answers beside its pages."""
    if service == "checkout":
        from orders import Checkout

        return Checkout(FIXED).answer
    behind = Http("checkout", 2, tries=3) if FIXED else Http("checkout", None)

    def pass_on(method: str, path: str, body: bytes, authorization: str) -> tuple[int, str]:
        if service == "front" and path.startswith(("/login", "/orders")):
            return behind.send(method, path, body, authorization)
        return 404, "no such page"

    return pass_on


def serve(pages: Pages, api: Api) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            given = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                if self.path in pages:
                    status, body = 200, pages[self.path]()
                else:
                    status, body = api(self.command, self.path, given, self.headers.get("Authorization", ""))
            except Unavailable as error:
                status, body = 502, f"{error} is unavailable"
            with suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

        do_GET = do_POST = answer  # noqa: N815

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    Server(("", 8080), Handler).serve_forever()


if __name__ == "__main__":
    # PID 1 ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if (name := os.environ["SERVICE"]) == "worker":
        from orders import ship_orders

        ship_orders(FIXED)
    by_name = {each.__name__: each for each in (front, catalog, cart, recommendations, checkout)}
    serve({"/healthz": lambda: "ok"} | by_name[name](), api_of(name))
