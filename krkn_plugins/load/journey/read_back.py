"""Finds a journey's writes again: in a listing, page by page, or with a request for each."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from krkn_plugins.base import clock
from krkn_plugins.load.journey.answers import Reading, Unexpected
from krkn_plugins.load.journey.templates import ID, Values, as_text
from krkn_plugins.load.writes.ids import LOAD_SERIES, UNSENT_SERIES, Tally
from krkn_plugins.load.writes.spec import NEXT, ReadBack
from krkn_plugins.model.errors import ChaosError

_REQUESTS_A_SECOND, _AT_ONCE = 100, 4
_MOST_PAGES = 10_000
_ABSENT = (404, 410)
_NEXT_LINK = re.compile(r"<([^>]*)>[^<]*?rel=\"?next\b")

Ask = Callable[[Values, str], Awaitable[Reading]]
"""Sends the step with these values, and to this link if there is one."""


class Reader:
    def __init__(self, spec: ReadBack, needs: set[str], ask: Ask, tell: Callable[[Reading, Unexpected], str]) -> None:
        """`needs` has the variables in the step."""
        self._spec, self._needs, self._ask, self._tell = spec, needs, ask, tell
        self._next_at = 0.0

    async def read(self, tally: Tally, markers: Sequence[str], writes: int) -> None:
        """Raises ChaosError unless it has read all."""
        if ID not in self._needs:
            await self._list(tally, {})
            return
        unsent = replace(tally.markers, series=UNSENT_SERIES).of(0)
        if not self._spec.ids and await self._has(unsent):
            raise ChaosError("readBack also finds an id that was never sent; give it `ids` or an `expect`")
        pending = map(replace(tally.markers, series=LOAD_SERIES).of, range(writes))
        tasks = [asyncio.create_task(self._find_each(tally, pending)) for _ in range(_AT_ONCE)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        # Last, so that they show that the app was still answering.
        await self._find_each(tally, iter(markers))

    async def _find_each(self, tally: Tally, ids: Iterator[str]) -> None:
        for each in ids:
            if self._spec.ids:
                await self._list(tally, {ID: each})
            elif await self._has(each):
                tally.add(each)

    async def _has(self, text: str) -> bool:
        reading = await self._send({ID: text})
        if reading.answer.status in _ABSENT or reading.answer.body.strip() in (b"[]", b"null"):
            return False
        try:
            reading.check()
        except Unexpected as error:
            if 200 <= reading.answer.status < 300:
                return False
            raise ChaosError(self._tell(reading, error)) from None
        return True

    async def _list(self, tally: Tally, values: dict[str, Any]) -> None:
        following, seen = "", set[str]()
        while len(seen) < _MOST_PAGES:
            reading = await self._send(values | {NEXT: following}, "" if NEXT in self._needs else following)
            if ID in values and reading.answer.status in _ABSENT:
                return
            try:
                reading.check()
                found, following = reading.find_all(str(self._spec.ids)), self._following(reading)
            except Unexpected as error:
                raise ChaosError(self._tell(reading, error)) from None
            for each in found:
                tally.add(as_text(each), only=values.get(ID))
            if not following or (following in seen and not found):
                return
            if following in seen:
                raise ChaosError("readBack's `next` leads to the same page again")
            seen.add(following)
        raise ChaosError(f"readBack has more than the limit of {_MOST_PAGES:,} pages; let it list only new entries")

    def _following(self, reading: Reading) -> str:
        if not self._spec.next:
            return ""
        if (self._spec.next.header or "").lower() == "link":
            link = _NEXT_LINK.search(reading.answer.headers.get("Link", ""))
            return link[1] if link else ""
        found = reading.find(self._spec.next, {})
        return as_text(found) if found else ""

    async def _send(self, values: Values, link: str = "") -> Reading:
        self._next_at = max(self._next_at + 1 / _REQUESTS_A_SECOND, clock.monotonic())
        await asyncio.sleep(self._next_at - clock.monotonic())
        return await self._ask(values, link)
