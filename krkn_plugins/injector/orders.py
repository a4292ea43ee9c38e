"""`serve`: runs the other commands as they are ordered on standard input, so that one container can make many faults.

Its log says all that a container for each command would have shown, so any process can find a fault from it.
"""

import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple, Self

from krkn_plugins.injector.protocol import EXIT_FAILED_BUT_CLEAN

ENDS_AFTER_SILENCE_SECONDS = 45


class Order(NamedTuple):
    name: str
    """The one that its container would have had."""
    args: list[str]


class Progress(NamedTuple):
    """A line of the log. It has one of the last three fields."""

    order: str
    at: float
    args: list[str] | None = None
    output: str | None = None
    exit_status: int | None = None

    @classmethod
    def read(cls, line: str) -> Self | None:
        with suppress(ValueError, TypeError, RecursionError):
            return cls(**json.loads(line))
        return None


def input_lines() -> Iterator[str]:
    # Python could not exit while a thread is waiting on sys.stdin.
    with open(sys.stdin.fileno(), closefd=False) as lines:
        yield from lines


class Server:
    """It ends, and every fault with it, as soon as its input closes or falls silent."""

    def __init__(self, program: list[str]) -> None:
        self._program = program
        self._lines: SimpleQueue[str | None] = SimpleQueue()
        """None ends it."""
        self._writing = threading.Lock()
        self._has_failed = False

    def run(self) -> int:
        signal.signal(signal.SIGTERM, lambda *_: self._lines.put(None))
        threading.Thread(target=self._read_input, daemon=True).start()
        followers, injectors = [], []
        # The last line may be cut off, and the faults must end whatever goes wrong.
        with suppress(Empty, ValueError, TypeError, OSError):
            while (line := self._lines.get(timeout=ENDS_AFTER_SILENCE_SECONDS)) is not None:
                if not line.strip():
                    continue
                order = Order(*json.loads(line))
                self._say(Progress(order.name, time.time(), args=order.args))
                command = [*self._program, *order.args]
                child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
                followers.append(threading.Thread(target=self._follow, args=(order.name, child)))
                followers[-1].start()
                if order.args[0] == "inject":
                    injectors.append(child)
        for child in injectors:
            child.terminate()
        for follower in followers:
            follower.join()
        return int(self._has_failed)

    def _read_input(self) -> None:
        for line in input_lines():
            self._lines.put(line)
        self._lines.put(None)

    def _follow(self, name: str, child: "subprocess.Popen[str]") -> None:
        def pass_on() -> None:
            for line in child.stdout or ():
                self._say(Progress(name, time.time(), output=line.rstrip()))

        reader = threading.Thread(target=pass_on, daemon=True)
        reader.start()
        status = child.wait()
        # A tool that outlived it would keep the pipe open.
        reader.join(1)
        self._say(Progress(name, time.time(), exit_status=status if status >= 0 else 128 - status))
        if status not in (0, EXIT_FAILED_BUT_CLEAN):
            # Only the container's end is sure to take such a tool with it.
            self._has_failed = True
            self._lines.put(None)

    def _say(self, progress: Progress) -> None:
        with self._writing:
            print(json.dumps({key: each for key, each in progress._asdict().items() if each is not None}), flush=True)
