"""Sends one HTTP request, once, with the redirects that stay within its origin."""

import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from krkn_plugins.load.client import Cause, Ending, LoadSpec, Reply, cause_of
from krkn_plugins.load.redirects import MOST_REDIRECTS, REDIRECTS, Request

_MOST_POOLS = 200


class _NotToBeRepeated(Exception):
    """aiohttp sends a request again if its connection breaks, unless the error is one that it does not know."""


class Answer(NamedTuple):
    reply: Reply
    """What it is where nothing else is expected."""
    status: int = 0
    headers: Mapping[str, str] = {}
    body: bytes = b""
    redirected_to: str = ""
    """Within the origin, whether or not that was followed."""


class HttpConnections:
    def __init__(self, spec: LoadSpec, origins: Sequence[str], keeps_cookies: bool) -> None:
        self._tls = spec.tls_context() if any(each.lower().startswith("https:") for each in origins) else True
        self._origins, self._keeps_cookies, self._fresh_share = origins, keeps_cookies, spec.fresh_share
        self._pools: dict[int | None, aiohttp.TCPConnector] = {}
        self._jars: dict[int, aiohttp.CookieJar] = {}
        self._sessions: dict[tuple[int, bool], aiohttp.ClientSession] = {}

    async def close(self) -> None:
        for each in self._sessions.values():
            await each.close()
        for pool in self._pools.values():
            await pool.close()
        self._sessions, self._pools = {}, {}

    def cookies_of(self, user: int) -> dict[str, str]:
        return {each.key: each.value for each in self._jars.get(user, ())}

    async def exchange(self, user: int, request: Request, keep: int = 0, follows: bool = True) -> Answer:
        """All of the body is read. It is kept until it has passed `keep` bytes."""
        is_fresh, redirected_to = random.random() < self._fresh_share, ""
        # Once a redirect has come, the first request may have taken effect.
        refused = Ending.FAILED
        for _ in range(MOST_REDIRECTS + 1):
            try:
                status, headers, body = await self.send(user, is_fresh, request, keep)
            except Exception as raised:
                error = raised.__cause__ if isinstance(raised, _NotToBeRepeated) else raised
                was_sent = not isinstance(error, aiohttp.ClientConnectorError | ConnectionRefusedError)
                reply = Reply(Ending.UNKNOWN if was_sent else refused, "error", _cause_of(error))
                return Answer(reply, redirected_to=redirected_to)
            location = headers.get("Location") if status in REDIRECTS else None
            following = request.redirected(status, location) if location else None
            if not (follows and following):
                reply = _reply_to(status, refused, leads_away=bool(follows and location))
                return Answer(reply, status, headers, body, following.url if following else redirected_to)
            request, refused, redirected_to = following, Ending.UNKNOWN, following.url
        return Answer(Reply(Ending.UNKNOWN, "3xx", "too many redirects"))

    async def send(
        self, user: int, is_fresh: bool, request: Request, keep: int
    ) -> tuple[int, Mapping[str, str], bytes]:
        body = bytearray()
        async with self._session(user, is_fresh).request(
            request.method, request.url, headers=request.headers, data=request.body, allow_redirects=False
        ) as reply:
            while chunk := await reply.content.readany():
                if keep and len(body) <= keep:
                    body += chunk
        return reply.status, reply.headers, bytes(body)

    def _session(self, user: int, is_fresh: bool) -> aiohttp.ClientSession:
        key = (user if self._keeps_cookies else user % _MOST_POOLS, is_fresh)
        if key not in self._sessions:
            if (pool := None if is_fresh else user % _MOST_POOLS) not in self._pools:
                self._pools[pool] = aiohttp.TCPConnector(limit=0, ssl=self._tls, force_close=is_fresh)
            self._sessions[key] = aiohttp.ClientSession(
                connector=self._pools[pool],
                connector_owner=False,
                timeout=aiohttp.ClientTimeout(total=None),
                cookie_jar=self._jar_of(user) if self._keeps_cookies else aiohttp.DummyCookieJar(),
                middlewares=[_send_once],
            )
        return self._sessions[key]

    def _jar_of(self, user: int) -> aiohttp.CookieJar:
        if user not in self._jars:
            # An app behind an Ingress marks its cookies `Secure`, and its Service may be called by its address.
            secure = [URL(each).origin() for each in self._origins]
            self._jars[user] = aiohttp.CookieJar(unsafe=True, quote_cookie=False, treat_as_secure_origin=secure)
        return self._jars[user]


def _reply_to(status: int, refused: Ending, leads_away: bool) -> Reply:
    if status >= 500:
        return Reply(Ending.UNKNOWN, "5xx", str(status))
    if status >= 400:
        return Reply(refused, "4xx", str(status))
    if status in REDIRECTS:
        return Reply(Ending.UNKNOWN, "3xx", f"{status} to another origin" if leads_away else str(status))
    return Reply(Ending.OK, f"{status // 100}xx")


async def _send_once(request: aiohttp.ClientRequest, send: Any) -> aiohttp.ClientResponse:
    try:
        reply: aiohttp.ClientResponse = await send(request)
    except (aiohttp.ClientError, ConnectionError) as error:
        raise _NotToBeRepeated from error
    return reply


def _cause_of(error: BaseException | None) -> str:
    match error:
        case aiohttp.ClientSSLError():
            return cause_of(error)
        case aiohttp.ClientConnectorError():
            return cause_of(error.os_error)
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError() | aiohttp.ClientConnectionResetError():
            return Cause.CLOSED
        case OSError():
            return cause_of(error)
        case _:
            return "not HTTP"
