"""Runs a command on this machine, and leaves none of its process group running."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.load.command.runs import Ran
from krkn_plugins.model.errors import ChaosError

_KEPT_END = 2**16
_POLL_SECONDS = 0.02
_ENDING_SECONDS = 2
# The run holds the other end of standard input, so the group is also killed if the run is.
_SCRIPT = """
exec 3<&0 </dev/null
( (trap '' TERM; read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & )
exec "$@" 3<&-
"""


def run_here(command: Sequence[str], timeout: float, abandon: Cancel) -> Ran:
    try:
        process = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "check", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        raise ChaosError(f"the command could not be started: {error.strerror}") from None
    assert process.stdout
    pipe, output = process.stdout.fileno(), bytearray()

    def read_until(is_over: Callable[[], bool], seconds: float) -> None:
        """Or until every writer has gone."""
        deadline = time.monotonic() + seconds
        while not is_over() and time.monotonic() < deadline:
            if select.select([pipe], [], [], _POLL_SECONDS)[0]:
                if not (chunk := os.read(pipe, _KEPT_END)):
                    return
                output[:] = (output + chunk)[-_KEPT_END:]

    def has_ended() -> bool:
        return bool(abandon.reason) or process.poll() is not None

    with process:
        try:
            deadline = time.monotonic() + timeout
            read_until(has_ended, timeout)
            while not has_ended() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS / 10)
            status = process.poll()
            _signal(process.pid, signal.SIGTERM)
            read_until(lambda: False, _ENDING_SECONDS)
        finally:
            _signal(process.pid, signal.SIGKILL)
    # As a shell gives it.
    return Ran(128 - status if status and status < 0 else status, output.decode(errors="replace"))


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
