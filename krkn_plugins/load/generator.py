"""Starts operations at a fixed rate, whether or not the server keeps up. It knows no protocol."""

import asyncio
import math
import resource
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.load.client import Client
from krkn_plugins.load.ledger import SLICE_SECONDS, Batch, Ledger, Operation, Reply
from krkn_plugins.load.spec import MOST_OPEN_OPERATIONS
from krkn_plugins.load.writes.history import WriteLog
from krkn_plugins.load.writes.ids import Ids
from krkn_plugins.model.collector import collect_for_a_long_run
from krkn_plugins.model.errors import ChaosError, without_foreign_text
from krkn_plugins.model.latency import Cause, Ending

_SKIPPED_AFTER_SECONDS = 1
_LONGEST_SLEEP_SECONDS = 0.1
# Catching up must not starve the answers.
_MOST_AT_ONCE = 100
# The most that macOS grants.
_WANTED_FILES = 10_240


class Generator:
    def __init__(
        self, client: Client, emit: Callable[[Batch], None], sender: int = 0, clock_offset: float = 0, mark: str = ""
    ) -> None:
        """`clock_offset` is how far this machine's clock is ahead of the run's. With a `mark`, it notes each write."""
        self._client, self._pass_on, self._ledger = client, emit, Ledger()
        if mark:
            client.writes = WriteLog(Ids(mark), self._now, sender, client.spec.pods)
        self._origin = clock.now() - clock_offset - clock.monotonic()
        self._sender, self._timeout = sender, client.spec.timeout
        self._open: set[asyncio.Task[None]] = set()
        self._emit_at, self._source = 0.0, ""
        # Hanging operations must not use up the files that the run needs for its undo.
        self._sockets = asyncio.Semaphore(min(_most_files() // 2, MOST_OPEN_OPERATIONS))

    def run(self, finish: Cancel, abandon: Cancel) -> None:
        """After `finish`, or its time, it waits for the operations that are under way. After `abandon` it does not."""
        collect_for_a_long_run()
        with asyncio.Runner(loop_factory=clock.loop_factory()) as runner:
            runner.run(self._run(finish, abandon))

    async def _run(self, finish: Cancel, abandon: Cancel) -> None:
        try:
            self._source = self._client.source()
            await asyncio.wait_for(self._client.open(), self._timeout)
        except Exception as error:
            raise ChaosError(f"the load's client could not start: {without_foreign_text(error)}") from None
        try:
            await self._send_until(lambda: bool(finish.reason or abandon.reason))
            while self._open and not abandon.reason:
                await asyncio.wait(self._open, timeout=_LONGEST_SLEEP_SECONDS)
                self._emit_if_due()
            for task in self._open:
                task.cancel()
            await asyncio.gather(*self._open, return_exceptions=True)
            self._emit(self._ledger.close())
        finally:
            await asyncio.wait_for(self._client.close(), self._timeout)

    async def _send_until(self, is_over: Callable[[], bool]) -> None:
        spec, ledger, started, number = self._client.spec, self._ledger, self._now(), 0
        rate, users, seconds = spec.rate_of_a_sender, spec.users_of_a_sender, spec.duration or math.inf
        if self._client.writes:
            seconds = min(seconds, (self._client.most_writes - spec.pods) / spec.total_rate)
        if spec.pods > 1:  # They take turns, by the clock that they share.
            started += (self._sender / spec.total_rate - started) % (1 / rate)
        while True:
            now = self._now()
            elapsed = min(now - started, seconds)
            too_old = max(0, math.ceil((elapsed - _SKIPPED_AFTER_SECONDS) * rate) - number)
            ledger.skip(now, too_old)
            number += too_old
            if elapsed >= seconds or is_over():
                ledger.stop(now)
                return
            for _ in range(min(math.floor(elapsed * rate) + 1 - number, _MOST_AT_ONCE)):
                if len(self._open) < MOST_OPEN_OPERATIONS:
                    task = asyncio.create_task(self._invoke(ledger.send(now, started + number / rate), number % users))
                    self._open.add(task)
                    task.add_done_callback(self._open.discard)
                else:
                    ledger.skip(now, 1)
                number += 1
            self._emit_if_due()
            # A hair late, or rounding could wake it with nothing due.
            next_at = started + min(number / rate, seconds) + 1e-6
            await asyncio.sleep(min(next_at - self._now(), _LONGEST_SLEEP_SECONDS))

    async def _invoke(self, operation: Operation, user: int) -> None:
        try:
            async with asyncio.timeout(self._timeout), self._sockets:
                reply = await self._client.invoke(user)
        except TimeoutError:
            reply = Reply(Ending.UNKNOWN, "timeout", Cause.TIMEOUT)
        except Exception as error:  # Its message may hold a secret.
            reply = Reply(Ending.UNKNOWN, "error", type(error).__name__)
        self._ledger.end(operation, reply, self._now())

    def _emit(self, batch: Batch) -> None:
        self._pass_on(replace(batch, writes=self._client.writes.take()) if self._client.writes else batch)

    def _emit_if_due(self) -> None:
        if (now := self._now()) >= self._emit_at:
            self._emit_at = now + SLICE_SECONDS
            self._emit(replace(self._ledger.take(now), source=self._source))

    def _now(self) -> float:
        return self._origin + clock.monotonic()


def _most_files() -> int:
    """A shell's usual limit would make requests wait for a socket, and count that against the app."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _WANTED_FILES)), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
