"""An operation is one request, with the redirects that stay within its origin."""

import random
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from krkn_plugins.load.client import Cause, Client, Ending, LoadSpec, Reply, cause_of
from krkn_plugins.load.redirects import MOST_REDIRECTS, REDIRECTS, Request
from krkn_plugins.load.spec import Connections, revealed_headers
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.secret import Secret
from krkn_plugins.runtime.secret_values import reveal

_MOST_POOLS = 200
# Enough new connections to meet every pod behind a Service, and too few to run out of ports.
_FRESH_SHARE, _MOST_FRESH_A_SECOND = 0.25, 100


class _NotToBeRepeated(Exception):
    """aiohttp sends a request again if its connection breaks, unless the error is one that it does not know."""


class HttpClient(Client):
    schemes = ("http", "https")

    def __init__(self, url: str, spec: LoadSpec) -> None:
        super().__init__(url, spec)
        requests, headers = spec.requests, dict(spec.requests.headers)
        named = {each.lower() for each in headers}
        if urlsplit(url).username and "authorization" in named:
            raise InputError("load: there is a login in the URL and an Authorization header; keep one")
        body = reveal(requests.body).encode(errors="replace") if requests.body else b""
        if (body or requests.content_type) and "content-type" not in named:
            headers["Content-Type"] = Secret("text", requests.content_type or "application/json")
        self.operation = requests.method
        self._request = Request(requests.method, url, revealed_headers(headers), body or None)
        self._tls = spec.tls_context() if urlsplit(url).scheme == "https" else True
        mixed = min(_FRESH_SHARE, _MOST_FRESH_A_SECOND / spec.rate_of_a_sender)
        self._fresh_share = {Connections.REUSE: 0, Connections.FRESH: 1, Connections.MIXED: mixed}[spec.connections]

    async def open(self) -> None:
        self._pools = [self._session(False) for _ in range(min(self.spec.users_of_a_sender, _MOST_POOLS))]
        self._fresh = self._session(True)

    async def close(self) -> None:
        for session in (*self._pools, self._fresh):
            await session.close()

    async def invoke(self, user: int) -> Reply:
        session = self._fresh if random.random() < self._fresh_share else self._pools[user % len(self._pools)]
        request = self._request
        # Once a redirect has come, the first request may have taken effect.
        refused = Ending.FAILED
        for _ in range(MOST_REDIRECTS + 1):
            try:
                status, location = await _send(session, request)
            except Exception as raised:
                error = raised.__cause__ if isinstance(raised, _NotToBeRepeated) else raised
                was_sent = not isinstance(error, aiohttp.ClientConnectorError)
                return Reply(Ending.UNKNOWN if was_sent else refused, "error", _cause_of(error))
            if status >= 500:
                return Reply(Ending.UNKNOWN, "5xx", str(status))
            if status >= 400:
                return Reply(refused, "4xx", str(status))
            if status not in REDIRECTS:
                return Reply(Ending.OK, f"{status // 100}xx")
            if not (following := request.redirected(status, location)):
                return Reply(Ending.UNKNOWN, "3xx", f"{status} to another origin" if location else str(status))
            request, refused = following, Ending.UNKNOWN
        return Reply(Ending.UNKNOWN, "3xx", "too many redirects")

    def _session(self, always_fresh: bool) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls, force_close=always_fresh),
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_send_once],
        )


async def _send(session: aiohttp.ClientSession, request: Request) -> tuple[int, str | None]:
    async with session.request(
        request.method, request.url, headers=request.headers, data=request.body, allow_redirects=False
    ) as reply:
        while await reply.content.readany():
            pass
    return reply.status, reply.headers.get("Location")


async def _send_once(request: aiohttp.ClientRequest, send: Any) -> aiohttp.ClientResponse:
    try:
        reply: aiohttp.ClientResponse = await send(request)
    except (aiohttp.ClientError, ConnectionError) as error:
        raise _NotToBeRepeated from error
    return reply


def _cause_of(error: BaseException | None) -> str:
    match error:
        case aiohttp.ClientSSLError():
            return "TLS error"
        case aiohttp.ClientConnectorError():
            return cause_of(error.os_error)
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError() | aiohttp.ClientConnectionResetError():
            return Cause.CLOSED
        case OSError():
            return cause_of(error)
        case _:
            return "not HTTP"
