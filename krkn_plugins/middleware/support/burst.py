"""Sends requests at a fixed rate, whether or not the server keeps up."""

import asyncio
import errno
import math
import random
import resource
import ssl
import time
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.middleware.support.ledger import Ledger, Sent

MOST_OPEN_REQUESTS = 20_000
MOST_USERS = 200
# Enough new connections to meet every pod behind a Service, and too few to run out of ports.
_FRESH_SHARE, _MOST_FRESH_A_SECOND = 0.25, 100
_SKIPPED_AFTER_SECONDS = 1
_LONGEST_SLEEP_SECONDS = 0.1
_CAUSES = {
    errno.ECONNREFUSED: "connection refused",
    errno.ECONNRESET: "connection reset",
    errno.EPIPE: "connection reset",
    errno.EHOSTUNREACH: "no route",
    errno.ENETUNREACH: "no route",
}


class _NotToBeRepeated(Exception):
    """aiohttp sends a request again if its connection breaks, unless the error is one that it does not know."""


@dataclass(frozen=True)
class Burst:
    method: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    body: bytes | None = field(repr=False)
    tls: ssl.SSLContext | bool
    rate: float
    users: int
    fresh_share: float | None
    """Of the requests, those that open a new connection. None leaves it to the rate."""
    seconds: float | None
    timeout: float

    def run(self, ledger: Ledger, finish: Cancel, abandon: Cancel) -> None:
        """After `finish`, or its time, it waits for the requests that are under way. After `abandon` it does not."""
        asyncio.run(self._run(ledger, finish, abandon))

    async def _run(self, ledger: Ledger, finish: Cancel, abandon: Cancel) -> None:
        share = min(_FRESH_SHARE, _MOST_FRESH_A_SECOND / self.rate) if self.fresh_share is None else self.fresh_share
        # Hanging requests must not use up the files that the run needs for its undo.
        sockets = asyncio.Semaphore(min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2, MOST_OPEN_REQUESTS))
        open_requests: set[asyncio.Task[None]] = set()
        async with AsyncExitStack() as stack:
            users = [await stack.enter_async_context(self._session(False)) for _ in range(min(self.users, MOST_USERS))]
            fresh = await stack.enter_async_context(self._session(True))
            started, origin, seconds = time.monotonic(), time.time(), self.seconds or math.inf
            number = skipped = 0
            while (elapsed := time.monotonic() - started) < seconds and not (finish.reason or abandon.reason):
                too_old = max(0, math.ceil((elapsed - _SKIPPED_AFTER_SECONDS) * self.rate) - number)
                number, skipped = number + too_old, skipped + too_old
                # A few at a time, so that catching up does not starve the answers.
                for _ in range(min(int(elapsed * self.rate) + 1 - number, 100)):
                    due, number = number / self.rate, number + 1
                    if len(open_requests) >= MOST_OPEN_REQUESTS:
                        skipped += 1
                        continue
                    sent, skipped = ledger.send(origin + elapsed, elapsed - due, skipped), 0
                    session = fresh if random.random() < share else users[number % len(users)]
                    task = asyncio.create_task(self._request(session, sockets, ledger, sent, started + due))
                    open_requests.add(task)
                    task.add_done_callback(open_requests.discard)
                ledger.settle()
                next_due = min(number / self.rate, seconds)
                await asyncio.sleep(min(next_due - (time.monotonic() - started), _LONGEST_SLEEP_SECONDS))
            skipped += max(0, int((min(elapsed, seconds) - _SKIPPED_AFTER_SECONDS) * self.rate) - number)
            while open_requests and not abandon.reason:
                await asyncio.wait(open_requests, timeout=_LONGEST_SLEEP_SECONDS)
                ledger.settle()
            ledger.close(origin + min(elapsed, seconds), skipped)
            for task in open_requests:
                task.cancel()
            await asyncio.gather(*open_requests, return_exceptions=True)

    def _session(self, always_fresh: bool) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self.tls, force_close=always_fresh),
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_send_once],
        )

    async def _request(
        self, session: aiohttp.ClientSession, sockets: asyncio.Semaphore, ledger: Ledger, sent: Sent, due: float
    ) -> None:
        try:
            async with (
                asyncio.timeout(self.timeout),
                sockets,
                # A redirect is an answer: to follow it could take the load, and its headers, to another host.
                session.request(
                    self.method, self.url, headers=self.headers, data=self.body, allow_redirects=False
                ) as reply,
            ):
                while await reply.content.readany():
                    pass
            status, cause = f"{min(reply.status // 100, 5)}xx", str(reply.status)
        except TimeoutError:
            status = cause = "timeout"
        except Exception as error:
            status, cause = "error", _cause_of(error.__cause__ if isinstance(error, _NotToBeRepeated) else error)
        ledger.answer(sent, status, cause, time.monotonic() - due)


async def _send_once(request: aiohttp.ClientRequest, send: Any) -> aiohttp.ClientResponse:
    try:
        reply: aiohttp.ClientResponse = await send(request)
    except (aiohttp.ClientError, ConnectionError) as error:
        raise _NotToBeRepeated from error
    return reply


def _cause_of(error: BaseException | None) -> str:
    """The library's own messages can quote the URL."""
    match error:
        case aiohttp.ClientConnectorDNSError():
            return "name not resolved"
        case aiohttp.ClientSSLError():
            return "TLS error"
        case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError() | aiohttp.ClientConnectionResetError():
            return "connection closed"
        case OSError() if error.errno in _CAUSES:
            return _CAUSES[error.errno]
        case _:
            return "connection failed" if isinstance(error, OSError) else "not HTTP"
