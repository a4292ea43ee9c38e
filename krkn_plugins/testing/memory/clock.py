"""Simulated time. One thread runs at a time, and time moves only when all of them wait, so a test repeats exactly."""

import asyncio
import math
import queue
import selectors
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from krkn_plugins.base.clock import Clock


class _Ended(BaseException):
    """Unwinds the threads that remain when the test is over."""


@dataclass(eq=False)
class Process:
    """The threads that stem from one start. Paused, it is as after SIGSTOP; paused for good, as after SIGKILL."""

    name: str
    paused: bool = False


@dataclass(eq=False)
class _Thread:
    process: Process
    may_go_on: Callable[[], object] = lambda: True
    wake_at: float = math.inf
    turn: Any = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.turn.acquire()


class SimulatedClock(Clock):
    """The thread that makes it is the test's, and moves time with `sleep` or `wait_until`."""

    def __init__(self, now: float) -> None:
        self._now = now
        self._running = self._test = _Thread(Process("test"))
        self._waiting: list[_Thread] = []
        self._closed = False
        self.loop_factory = partial(_Loop, self)
        self.errors: list[Exception] = []
        """What threads have died of."""

    @property
    def process(self) -> Process:
        return self._running.process

    def now(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self._now

    def flag(self) -> "_Flag":
        return _Flag(self)

    def queue(self) -> "_Queue":
        return _Queue(self)

    def lock(self) -> "_Lock":
        return _Lock(self)

    def start(self, work: Callable[[], object], process: Process | None = None) -> None:
        if self._closed:
            return
        thread = _Thread(process or self.process)

        def run() -> None:
            thread.turn.acquire()
            try:
                if not self._closed:
                    work()
            except _Ended:
                pass
            except Exception as error:
                self.errors.append(error)
            finally:
                self._running = self._test if self._closed else self._next()
                self._running.turn.release()

        self._waiting.append(thread)
        threading.Thread(target=run, daemon=True).start()

    def sleep(self, seconds: float) -> None:
        self.wait_until(lambda: False, seconds)

    def wait_until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        if self._closed:
            raise _Ended
        if condition():
            return True
        me = self._running
        # A real wait takes some time too, and a loop may count on that.
        me.may_go_on, me.wake_at = condition, math.inf if timeout is None else self._now + max(timeout, 1e-6)
        self._waiting.append(me)
        self._running = self._next()
        if self._running is not me:
            self._running.turn.release()
            me.turn.acquire()
        if self._closed:
            raise _Ended
        return bool(condition())

    def close(self) -> None:
        self._closed = True
        for thread in self._waiting:
            self._running = thread
            thread.turn.release()
            self._test.turn.acquire()

    def _next(self) -> _Thread:
        awake = [each for each in self._waiting if not each.process.paused]
        chosen = next((each for each in awake if each.wake_at <= self._now or each.may_go_on()), None)
        if chosen is None:
            chosen = min(awake, key=lambda each: each.wake_at)
            assert chosen.wake_at < math.inf, "every thread waits for ever"
            self._now = chosen.wake_at
        self._waiting.remove(chosen)
        return chosen


class _Selector(selectors.SelectSelector):
    def __init__(self, clock: SimulatedClock) -> None:
        super().__init__()
        self._clock = clock

    def select(self, timeout: float | None = None) -> list[Any]:
        if timeout != 0:
            self._clock.wait_until(lambda: False, timeout)
        return []


class _Loop(asyncio.SelectorEventLoop):
    """It has timers, and no I/O."""

    def __init__(self, clock: SimulatedClock) -> None:
        super().__init__(_Selector(clock))
        self._clock, self._began = clock, clock.now()

    def time(self) -> float:
        return self._clock.now() - self._began


class _Flag:
    def __init__(self, clock: SimulatedClock) -> None:
        self._clock, self._set = clock, False

    def set(self) -> None:
        self._set = True

    def is_set(self) -> bool:
        return self._set

    def wait(self, timeout: float | None = None) -> bool:
        return self._clock.wait_until(self.is_set, timeout)


class _Queue:
    def __init__(self, clock: SimulatedClock) -> None:
        self._clock, self._items = clock, deque[Any]()

    def put(self, item: Any) -> None:
        self._items.append(item)

    def get(self, *, timeout: float | None = None) -> Any:
        if not self._clock.wait_until(self.qsize, timeout):
            raise queue.Empty
        return self._items.popleft()

    def qsize(self) -> int:
        return len(self._items)


class _Lock:
    def __init__(self, clock: SimulatedClock) -> None:
        self._clock, self._held = clock, False

    def acquire(self, *, timeout: float = -1) -> bool:
        if free := self._clock.wait_until(lambda: not self._held, None if timeout < 0 else timeout):
            self._held = True
        return free

    def release(self) -> None:
        self._held = False

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: Any) -> None:
        self.release()
