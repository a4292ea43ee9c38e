"""The only way to read the time, wait or start a thread, so that tests can put a clock of their own in its place."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Flag(Protocol):
    def set(self) -> None: ...

    def is_set(self) -> bool: ...

    def wait(self, timeout: float | None = None) -> bool: ...


class Queue(Protocol[T]):
    def put(self, item: T) -> None: ...

    def get(self, *, timeout: float | None = None) -> T:
        """Raises queue.Empty."""

    def qsize(self) -> int: ...


class Lock(Protocol):
    """For one that is held across a wait or a request. Any other can be the standard library's."""

    def acquire(self, *, timeout: float = -1) -> bool: ...

    def release(self) -> None: ...

    def __enter__(self) -> object: ...

    def __exit__(self, *error: Any) -> None: ...


class Clock:
    loop_factory: Callable[[], Any] | None = None
    """Makes an asyncio event loop that runs by this clock. Without one, asyncio makes its own."""

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def flag(self) -> Flag:
        return threading.Event()

    def queue(self) -> Queue[Any]:
        return queue.SimpleQueue()

    def lock(self) -> Lock:
        return threading.Lock()

    def start(self, work: Callable[[], object]) -> None:
        threading.Thread(target=work, daemon=True).start()


_current = Clock()


@contextmanager
def replaced_by(other: Clock) -> Iterator[None]:
    global _current
    earlier, _current = _current, other
    try:
        yield
    finally:
        _current = earlier


def now() -> float:
    return _current.now()


def monotonic() -> float:
    return _current.monotonic()


def sleep(seconds: float) -> None:
    _current.flag().wait(seconds)


def new_flag() -> Flag:
    return _current.flag()


def new_queue() -> Queue[Any]:
    return _current.queue()


def new_lock() -> Lock:
    return _current.lock()


def loop_factory() -> Callable[[], Any] | None:
    return _current.loop_factory


def start_thread(work: Callable[[], object]) -> None:
    """It never holds up the exit of the process."""
    _current.start(work)


def take_all(items: Queue[T], timeout: float) -> list[T]:
    """Waits that long for the first item."""
    try:
        first = items.get(timeout=max(0, timeout))
    except queue.Empty:
        return []
    return [first, *(items.get() for _ in range(items.qsize()))]


class Deadline:
    """Passes by either clock: the monotonic one stands still while a machine sleeps, and the other can be set back."""

    def __init__(self, seconds: float, since: float | None = None) -> None:
        self._at = (now() if since is None else since) + seconds
        self._monotonic_at = monotonic() + self._at - now()

    @property
    def remaining(self) -> float:
        return min(self._at - now(), self._monotonic_at - monotonic())

    @property
    def passed(self) -> bool:
        return self.remaining <= 0
