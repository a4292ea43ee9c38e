"""An agent's work: finds further entry points, from an OpenAPI document or from a gRPC server itself."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from krkn_plugins.audit import openapi
from krkn_plugins.audit.openapi import Login
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import in_parallel, within
from krkn_plugins.load.agent import Job, Work
from krkn_plugins.load.redirects import Request
from krkn_plugins.load.spec import Tls
from krkn_plugins.middleware.support.fetch import fetch
from krkn_plugins.model.errors import Unreachable

LOOKING_SECONDS = 20
_ANSWER_SECONDS = 2
_AT_ONCE = 16
_HTTP2_SETTINGS = b"\0\0\0\x04\0\0\0\0\0"


class OriginsJob(Job):
    origins: tuple[str, ...]


@dataclass(frozen=True)
class Seen:
    origin: str
    paths: tuple[str, ...] = ()
    """Of the GETs in its OpenAPI document."""
    login: Login | None = None
    speaks_http2: bool = False


def speaks_http2(origin: str) -> bool:
    """Such a server begins with a frame of settings. This needs no gRPC library, and so no further image."""
    parts = urlsplit(origin)
    with suppress(OSError), socket.create_connection((str(parts.hostname), parts.port or 0), _ANSWER_SECONDS) as peer:
        peer.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _HTTP2_SETTINGS)
        return peer.recv(len(_HTTP2_SETTINGS))[3:4] == _HTTP2_SETTINGS[3:4]
    return False


def _look_at(origin: str) -> list[Seen]:
    if origin.startswith("grpc"):
        return [Seen(origin, speaks_http2=speaks_http2(origin))]
    for path in openapi.USUAL_PATHS:
        with suppress(Unreachable):
            reply = fetch(Request("GET", origin + path, {}), Tls(), _ANSWER_SECONDS, False)
            if reply.status == 200 and (document := openapi.read(reply.text)):
                return [Seen(origin, document.paths_to_get(), document.login_at(origin))]
    return []


def grpc_urls_at(origin: str) -> list[str]:
    from krkn_plugins.load.grpc_calls import urls_that_only_read

    with suppress(TimeoutError):
        return asyncio.run(asyncio.wait_for(urls_that_only_read(origin), LOOKING_SECONDS - 1))
    return []


def _look_at_ports(job: OriginsJob, say: Callable[[Seen], None], finish: Cancel) -> None:
    with suppress(TimeoutError):
        within(LOOKING_SECONDS, partial(in_parallel, lambda each: [*map(say, _look_at(each))], job.origins, _AT_ONCE))


def _find_grpc_urls(job: OriginsJob, say: Callable[[str], None], finish: Cancel) -> None:
    # The library's asyncio side serves one thread at a time.
    for origin in job.origins:
        finish.check()
        for url in grpc_urls_at(origin):
            say(url)


LOOK_AT_PORTS = Work("ports", OriginsJob, Seen, _look_at_ports)
FIND_GRPC_URLS = Work("grpc", OriginsJob, str, _find_grpc_urls)
