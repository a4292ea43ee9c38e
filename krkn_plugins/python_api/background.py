"""A run on a thread of its own, so that no exception in the caller's thread can cut an undo short."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.access import connect
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.launch.run import launch
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.options import Access, RunOptions
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.python_api.report import Report

_EXIT_POLL_SECONDS = 0.1


class BackgroundRun:
    def __init__(self, bundle: Bundle, options: RunOptions, access: Access) -> None:
        self._cancel = Cancel()
        self._launch = partial(launch, bundle, options, HttpApi(connect(access, os.environ)), self._cancel)
        self.report: Report | None = None

    @contextmanager
    def running(self, on_done: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Leaves only once the run has ended. An exception that passes through aborts the run."""
        with _exit_on_signals():
            task, left = Task(self._run, on_done), threading.Event()
            try:
                _ExitWatcher(left, partial(self._abort, task, "the exit of the program that started it")).start()
                yield
                task.result()
            except BaseException as error:
                self._abort(task, f"a {type(error).__name__} in the program that started it")
                if self.report is not None and self.report.verdict is Verdict.DIRTY:
                    error.add_note(_left_behind(self.report))
                raise
            finally:
                left.set()
        if self.report is not None and self.report.verdict is Verdict.DIRTY:
            raise ChaosError(_left_behind(self.report))

    def to_its_end(self) -> Report:
        with self.running():
            pass
        assert self.report is not None
        return self.report

    def _run(self) -> None:
        self.report = Report(self._launch(prints=False))

    def _abort(self, task: Task[None], reason: str) -> None:
        while not task.done():
            try:
                self._cancel.request(reason)
                task.wait()
            except BaseException:  # A second Ctrl-C must not leave the fault in place.
                continue


class _ExitWatcher(threading.Thread):
    """Python exits without unwinding a daemon thread, so this one holds the exit up until the fault is lifted.

    `atexit` would be too late: from Python 3.12 on, it may not start the threads that an undo needs.
    """

    def __init__(self, left: threading.Event, abort: Callable[[], None]) -> None:
        super().__init__(daemon=False)
        self._left = left
        self._abort = abort

    def run(self) -> None:
        while not self._left.wait(_EXIT_POLL_SECONDS):
            programs = (each for each in threading.enumerate() if not (each.daemon or isinstance(each, _ExitWatcher)))
            if not any(each.is_alive() for each in programs):
                self._abort()
                return


def _left_behind(report: Report) -> str:
    return f"a fault is still in place, and `krkn-plugins recover` lifts it: {report.message}"


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """By default these signals end Python at once, with no cleanup. A program's own handlers stay."""

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(128 + number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if on_main_thread and signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
