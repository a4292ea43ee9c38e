"""Runs commands in pods, and leaves none of them running."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlencode

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.exec_guard import guarded
from krkn_plugins.cluster.resources import POD_EXEC
from krkn_plugins.model.errors import ChaosError, Unreachable

if TYPE_CHECKING:
    from krkn_plugins.cluster.exec_stream import ExecStream

_POLL_SECONDS = 0.05
_ENDING_SECONDS = 4
_NOT_FOUND = 127
_CTRL_C, _CTRL_D, _CTRL_BACKSLASH = "\x03", "\x04", "\x1c"


class Place(NamedTuple):
    namespace: str
    pod: str
    container: str


class TimedOut(Unreachable):
    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output


def load_stream_library() -> None:
    """That takes longer than a probe may."""
    import krkn_plugins.cluster.exec_stream  # noqa: F401


class Commands:
    """One that is past its timeout is ended in the background, so that its caller has the answer on time."""

    def __init__(self, api: Api, warn: Callable[[str], None], keeps_all: bool = False) -> None:
        """Otherwise only the end of a long output is kept."""
        self._api, self._keeps_all = api, keeps_all
        self._warn = warn
        self._closed = False
        self._tasks: set[Task[tuple[int, str]]] = set()

    def run(self, place: Place, command: list[str], timeout: float) -> tuple[int, str]:
        """Its exit status, and its standard output followed by its standard error."""
        self._tasks.difference_update([each for each in list(self._tasks) if each.done()])
        self._tasks.add(task := Task(partial(self._run, place, command, clock.Deadline(timeout))))
        if not task.wait(timeout):
            raise _timed_out(place)
        return task.result()

    def run_to_its_end(self, place: Place, command: list[str], timeout: float) -> tuple[int, str]:
        """Like `run`, but past its timeout it is ended first, so that TimedOut has its output."""
        return self._run(place, command, clock.Deadline(timeout))

    def close(self) -> None:
        """Ends those that still run."""
        self._closed, deadline = True, clock.Deadline(_ENDING_SECONDS + 1)
        for task in list(self._tasks):
            task.wait(max(0, deadline.remaining))

    def _run(self, place: Place, command: list[str], deadline: clock.Deadline) -> tuple[int, str]:
        mark = f"krkn-plugins-probe-{secrets.token_hex(8)}"
        with closing(self._open(place, guarded(command, mark), deadline, "stderr")) as stream:
            self._await_end(stream, place, deadline, ["\n"])
            _, has_shell, output = stream.stdout.partition(mark)
            if has_shell:
                status, errors = _status(stream, place, command), stream.stderr
                if status == _NOT_FOUND and mark in errors:  # The shell signs its own complaints.
                    raise _not_started(place, command)
                return status, f"{output}\n{errors}"
        # With no shell, only a terminal can signal the command and its children.
        with closing(self._open(place, command, deadline, "tty")) as stream:
            _type(stream, _CTRL_D)
            self._await_end(stream, place, deadline, [_CTRL_C, _CTRL_BACKSLASH])
            return _status(stream, place, command), stream.stdout

    def _open(self, place: Place, command: list[str], deadline: clock.Deadline, stderr_or_tty: str) -> "ExecStream":
        from krkn_plugins.cluster.exec_stream import ExecStream

        if self._closed or deadline.passed:
            raise _timed_out(place)
        streams = dict.fromkeys(("stdin", "stdout", stderr_or_tty), "true")
        query = urlencode({"container": place.container, "command": command, **streams}, doseq=True)
        path = f"{POD_EXEC.path(place.namespace, place.pod)}?{query}"
        try:
            return ExecStream(self._api.connection, path, deadline.remaining + _ENDING_SECONDS, self._keeps_all)
        except Exception as error:
            # Its later parts quote the headers of the answer.
            raise ChaosError(f"cannot run a command in Pod {place.pod}: {str(error).partition(' -+-')[0]}") from None

    def _await_end(self, stream: "ExecStream", place: Place, deadline: clock.Deadline, stops: Sequence[str]) -> None:
        """`stops` are what to type, in turn, to end the command."""
        while stream.is_open and not (deadline.passed or self._closed):
            stream.receive(_POLL_SECONDS)
        if not stream.is_open:
            return
        for stop in stops:
            _type(stream, stop)
            stream.await_end(_ENDING_SECONDS / len(stops))
        if stream.is_open:
            self._warn(f"a command in Pod {place.pod} was not seen to end, and may still be running")
        raise _timed_out(place, stream.stdout.partition("\n")[2])


def _type(stream: "ExecStream", text: str) -> None:
    with suppress(Exception):  # The command may have just ended, and its stream with it.
        stream.write_stdin(text)


def _timed_out(place: Place, output: str = "") -> TimedOut:
    return TimedOut(f"its command in Pod {place.pod} timed out", output)


def _not_started(place: Place, command: list[str]) -> ChaosError:
    return ChaosError(f"its command did not start in Pod {place.pod}; is {command[0]} in the image?")


def _status(stream: "ExecStream", place: Place, command: list[str]) -> int:
    if (status := stream.exit_status) is None:
        raise _not_started(place, command)
    return status
