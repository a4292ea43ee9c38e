"""Work on other threads."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from krkn_plugins.base import clock

T = TypeVar("T")
R = TypeVar("R")


class Task(Generic[T]):
    def __init__(self, work: Callable[[], T], on_done: Callable[[], object] = lambda: None) -> None:
        self._done = clock.new_flag()
        self._error: Exception | None = None

        def run() -> None:
            try:
                self._value = work()
            except Exception as error:
                self._error = error
            finally:
                self._done.set()
                on_done()

        clock.start_thread(run)

    def done(self) -> bool:
        return self._done.is_set()

    def wait(self, timeout: float | None = None) -> bool:
        return self._done.wait(timeout)

    def result(self) -> T:
        self._done.wait()
        if self._error:
            raise self._error
        return self._value


def within(seconds: float, read: Callable[[], T]) -> T:
    """Raises TimeoutError, and abandons `read`, even if that is in a call with no timeout, such as a name's lookup."""
    if not (task := Task(read)).wait(seconds):
        raise TimeoutError("timed out")
    return task.result()


def in_parallel(work: Callable[[T], R], items: Sequence[T], at_once: int) -> list[R]:
    """An error is raised only once nothing is under way."""
    if len(items) < 2:
        return list(map(work, items))
    pending, results = deque(enumerate(items)), dict[int, R]()

    def work_through() -> None:
        while next_one := _pop(pending):
            results[next_one[0]] = work(next_one[1])

    workers = [Task(work_through) for _ in range(min(at_once, len(items)))]
    for worker in workers:
        worker.wait()
    for worker in workers:
        worker.result()
    return [results[index] for index in range(len(items))]


def _pop(pending: deque[T]) -> T | None:
    with suppress(IndexError):
        return pending.popleft()
    return None
