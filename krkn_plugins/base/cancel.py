"""Ends waits at once, from any thread."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.model.errors import Cancelled

T = TypeVar("T")


class Cancel:
    def __init__(self) -> None:
        self.reason: str | None = None
        self.by_signal = False
        self._lock = threading.Lock()
        self._callbacks: set[Callable[[], object]] = set()

    def request(self, reason: str, by_signal: bool = False) -> None:
        with self._lock:
            if self.reason is not None:
                return
            self.by_signal, self.reason = by_signal, reason
            callbacks = list(self._callbacks)
        for callback in callbacks:
            callback()

    def check(self) -> None:
        if self.reason is not None:
            raise Cancelled(self.reason)

    @contextmanager
    def calling(self, callback: Callable[[], object]) -> Iterator[None]:
        """Calls back if a request comes during the block, or came before it."""
        with self._lock:
            requested = self.reason is not None
            self._callbacks.add(callback)
        try:
            if requested:
                callback()
            yield
        finally:
            with self._lock:
                self._callbacks.discard(callback)

    def sleep(self, seconds: float) -> None:
        if seconds > 0:
            woken = clock.new_flag()
            with self.calling(woken.set):
                woken.wait(seconds)
        self.check()

    def interruptible(self, read: Callable[[], T]) -> T:
        """Abandons `read` on a request, so it must not write."""
        self.check()
        woken = clock.new_flag()
        task = Task(read, on_done=woken.set)
        with self.calling(woken.set):
            woken.wait()
        self.check()
        return task.result()


@contextmanager
def cancel_on_signals(cancel: Cancel) -> Iterator[list[signal.Signals]]:
    """Yields the signals received. Off the main thread, signals are for the caller to handle."""
    received: list[signal.Signals] = []

    def handle(number: int, _frame: object) -> None:
        received.append(signal.Signals(number))
        # A handler interrupts the main thread, which may be holding the lock that a request takes.
        Task(lambda: cancel.request(received[0].name, by_signal=True))

    handled = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        handled.append(signal.SIGHUP)
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in handled if on_main_thread}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
