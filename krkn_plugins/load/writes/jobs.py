"""The work that is done where the load leaves from: reading back, and making and removing scratch objects."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from typing import Any

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.load.agent import Job, Work
from krkn_plugins.load.client import client_for
from krkn_plugins.load.spec import LoadSpec
from krkn_plugins.load.writes.checker import SECONDS_BETWEEN_READS
from krkn_plugins.load.writes.history import Fate, WriteLog
from krkn_plugins.load.writes.ids import Ids, Read, Tally
from krkn_plugins.load.writes.store import Refused, Store
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import scratch_name

SCRATCH_SECONDS = 30
"""For how long the removal of a scratch object is tried."""
_POLL_SECONDS = 0.1


class ReadJob(Job):
    load: LoadSpec
    mark: str
    series: int
    writes: int
    """How many numbers have been given out."""


def _read_again_and_again(job: ReadJob, say: Callable[[Read], None], finish: Cancel) -> None:
    async def keep_reading() -> None:
        client = client_for(job.load)
        client.writes = log = WriteLog(Ids(job.mark, job.series), clock.now)
        markers: list[str] = []
        while True:
            tally, trouble = Tally(log.ids), "timeout"
            try:
                with suppress(TimeoutError):
                    reply = await asyncio.wait_for(client.invoke(0), job.load.timeout)
                    trouble = reply.cause
                if not (written := [log.ids.of(each.number) for each in log.take() if each.fate is Fate.ACKNOWLEDGED]):
                    raise ChaosError(f"a further write failed: {trouble}")
                markers += written
                read = tally.as_read(await client.read_back(tally, markers, job.writes))
                say(replace(read, is_of_one_copy=client.keeps_one_copy))
            except ChaosError as error:
                say(Read(problem=str(error)))
            finally:
                # An old connection may lead to a member that is no longer the primary.
                await client.close()
            await asyncio.sleep(SECONDS_BETWEEN_READS)

    _run_until(keep_reading(), finish)


READ_BACK = Work("read-back", ReadJob, Read, _read_again_and_again)


class ScratchJob(Job):
    load: LoadSpec
    marks: tuple[str, ...]


class Making(StrEnum):
    BEGUN = "begun"
    REFUSED = "refused"
    DONE = "done"


def _make(job: ScratchJob, say: Callable[[Making], None], finish: Cancel) -> None:
    async def make(store: Store[Any]) -> None:
        async with store.connected(SCRATCH_SECONDS) as connection:
            # Most stores refuse this to a login that could make one and would then have to leave it behind.
            await store.remove(connection, scratch_name(job.marks[0]))
            say(Making.BEGUN)
            try:
                await store.create(connection, scratch_name(job.marks[0]))
            except Refused:
                say(Making.REFUSED)
                raise
        say(Making.DONE)

    _run_until(make(_store_for(job.load)), finish)


MAKE_SCRATCH = Work("make-scratch", ScratchJob, Making, _make)


def remove_scratch(load: LoadSpec, marks: Sequence[str], say: Callable[[str], None], finish: Cancel) -> None:
    """Says each mark whose object has gone."""

    async def remove(store: Store[Any]) -> None:
        deadline, pending = clock.Deadline(SCRATCH_SECONDS), list(marks)
        while pending:
            try:
                async with store.connected(load.request_timeout) as connection:
                    await store.remove(connection, scratch_name(pending[0]))
                say(pending.pop(0))
            except ChaosError:
                if deadline.passed:
                    raise
                await asyncio.sleep(1)

    _run_until(remove(_store_for(load)), finish)


REMOVE_SCRATCH = Work(
    "remove-scratch", ScratchJob, str, lambda job, say, finish: remove_scratch(job.load, job.marks, say, finish)
)


def _store_for(load: LoadSpec) -> Store[Any]:
    client = client_for(load)
    assert isinstance(client, Store)
    return client


def _run_until(work: Coroutine[None, None, None], finish: Cancel) -> None:
    async def watch() -> None:
        task = asyncio.create_task(work)
        while not (task.done() or finish.reason):
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    with asyncio.Runner(loop_factory=clock.loop_factory()) as runner:
        runner.run(watch())
