"""Runs a command again as soon as it ends, and records each run as an operation."""

import re
import shlex
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.load.ledger import SLICE_SECONDS, Batch, Ledger, Reply
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.latency import Cause, Ending
from krkn_plugins.model.words import printable

_SHORTEST_RUN_SECONDS = 0.1
_KEPT_RUNS = 1000
_RECENT_SECONDS = 0.5
_OF_THE_SHELL = ("[", "[[", "{", "(", "case", "cd", "echo", "export", "for", "if", "set", "until", "while")


class Ran(NamedTuple):
    exit_status: int | None
    """None if it was ended, as for its timeout."""
    output: str


RunOnce = Callable[[Cancel], Ran]


def name_of(command: Sequence[str]) -> str:
    """Its first program. Its arguments may hold secrets."""
    words = list(command)
    more = ""
    if words[:2] == ["sh", "-c"] and words[2:]:
        more = " ..." if re.search(r"[;|\n]|&&", words[2].strip()) else ""
        try:
            words = shlex.split(words[2], comments=True)
        except ValueError:
            words = []
    program = next((each for each in words if not re.match(r"\w+=", each)), "sh")
    if program in _OF_THE_SHELL:
        program = "sh"
    return printable(PurePosixPath(program).name[:60] or "sh") + more


@dataclass
class Runs:
    run_once: RunOnce
    emit: Callable[[Batch], None]
    source: str = ""
    count: int = 0
    failures: int = 0
    shown: Ran | None = None
    """The first that failed, or else the last."""
    shown_ended_at: float = 0
    spans: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=_KEPT_RUNS))
    """When each of the latest began and ended."""

    def paused_throughout(self, since: float, until: float) -> bool:
        """Whether that time fell between two runs. One that is no longer kept did not, if it outlasts a pause."""
        spans = list(self.spans)
        if spans and until < spans[0][0]:
            return until - since <= _SHORTEST_RUN_SECONDS
        return not any(began < until and since < ended for began, ended in spans)

    def repeat(self, finish: Cancel, abandon: Cancel) -> str | None:
        """After `finish` one more run starts, to see the app as it is left. Returns why it could not go on."""
        ledger, finished_at = Ledger(), list[float]()
        with finish.calling(lambda: finished_at.append(clock.now())):
            while not abandon.reason:
                began = clock.now()
                try:
                    self._run(ledger, abandon)
                except ChaosError as error:
                    return str(error)
                if finished_at and began >= finished_at[0] - _RECENT_SECONDS:
                    break
                clock.sleep(max(0, began + _SHORTEST_RUN_SECONDS - clock.now()))
        ledger.stop(clock.now())
        self.emit(ledger.close())
        return None

    def _run(self, ledger: Ledger, abandon: Cancel) -> None:
        operation, task = ledger.send(began := clock.now(), began), Task(partial(self.run_once, abandon))
        self._take(ledger)
        while not task.wait(SLICE_SECONDS):
            self._take(ledger)
        if abandon.reason:
            return
        ran = task.result()
        self.spans.append((began, clock.now()))
        if not self.failures:
            self.shown, self.shown_ended_at = ran, clock.now()
        self.failures += ran.exit_status != 0
        self.count += 1
        ledger.end(operation, _reply_to(ran.exit_status), clock.now())

    def _take(self, ledger: Ledger) -> None:
        self.emit(replace(ledger.take(clock.now()), source=self.source))


def _reply_to(exit_status: int | None) -> Reply:
    if exit_status is None:
        return Reply(Ending.UNKNOWN, "timeout", Cause.TIMEOUT)
    return Reply(Ending.UNKNOWN, "error", f"exit status {exit_status}") if exit_status else Reply(Ending.OK, "ok")
