"""Sends requests at a fixed rate, whether or not the server keeps up."""

import asyncio
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import aiohttp

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.middleware.support.ledger import Ledger, Sent

MOST_CONNECTIONS = 500
MOST_OPEN_REQUESTS = 20_000
_LATE_SECONDS = 0.1
_LATE_SHARE = 0.05
_LONGEST_SLEEP_SECONDS = 0.1


@dataclass(frozen=True)
class Burst:
    method: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    body: bytes | None = field(repr=False)
    tls: ssl.SSLContext | bool
    rate: float
    seconds: float
    timeout: float

    def run(self, ledger: Ledger, cancel: Cancel) -> bool:
        """Whether it kept its rate."""
        return asyncio.run(self._run(ledger, cancel))

    async def _run(self, ledger: Ledger, cancel: Cancel) -> bool:
        connector = aiohttp.TCPConnector(limit=MOST_CONNECTIONS, ssl=self.tls)
        unlimited, no_cookies = aiohttp.ClientTimeout(total=None), aiohttp.DummyCookieJar()
        async with aiohttp.ClientSession(connector=connector, timeout=unlimited, cookie_jar=no_cookies) as session:
            open_requests: set[asyncio.Task[None]] = set()
            started, origin = time.monotonic(), time.time()
            number = off_pace = 0
            while (elapsed := time.monotonic() - started) < self.seconds and not cancel.reason:
                # A few at a time, so that catching up does not starve the answers.
                for _ in range(min(int(elapsed * self.rate) + 1 - number, 100)):
                    due, number = number / self.rate, number + 1
                    if len(open_requests) >= MOST_OPEN_REQUESTS:
                        off_pace += 1
                        continue
                    off_pace += elapsed - due > _LATE_SECONDS
                    task = asyncio.create_task(self._request(session, ledger.send(origin + due), started + due))
                    open_requests.add(task)
                    task.add_done_callback(open_requests.discard)
                ledger.settle()
                next_due = min(number / self.rate, self.seconds)
                await asyncio.sleep(min(next_due - (time.monotonic() - started), _LONGEST_SLEEP_SECONDS))
            ledger.close(origin + elapsed)
            for task in open_requests:
                task.cancel()
            await asyncio.gather(*open_requests, return_exceptions=True)
        wanted = max(1, min(elapsed, self.seconds) * self.rate)
        never_sent = max(0, wanted - _LATE_SECONDS * self.rate - number)
        return (off_pace + never_sent) / wanted <= _LATE_SHARE

    async def _request(self, session: aiohttp.ClientSession, sent: Sent, due: float) -> None:
        try:
            async with (
                asyncio.timeout(self.timeout),
                # A redirect is an answer: to follow it could take the load, and its headers, to another host.
                session.request(
                    self.method, self.url, headers=self.headers, data=self.body, allow_redirects=False
                ) as reply,
            ):
                while await reply.content.readany():
                    pass
            status = f"{min(reply.status // 100, 5)}xx"
        except TimeoutError:
            status = "timeout"
        except Exception:
            status = "error"
        sent.status, sent.latency = status, time.monotonic() - due
