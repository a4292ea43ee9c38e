"""Signals the main process of another container."""

import os
import signal
import threading
import time

from krkn_plugins.injector.effect import Effect, EffectError
from krkn_plugins.injector.effects.tracing import KILL_ON_EXIT, SEIZE, ptrace, require_traceable
from krkn_plugins.injector.processes import Process, members_of, processes
from krkn_plugins.injector.protocol import State, report

_UNHANDLED_SECONDS = 5
_HANDLED_SECONDS = 60


class Kill(Effect):
    action = "container-kill"

    def prepare(self) -> None:
        if self._needs_tracing(main := members_of(self.settings["container"])[0]):
            require_traceable(main)

    def _needs_tracing(self, main: Process) -> bool:
        return main.pid == 1 and self.settings["signal"] == "SIGKILL"

    def place(self) -> str:
        main, number = members_of(self.settings["container"])[0], signal.Signals[self.settings["signal"]]
        handled = int(main.field("status", "SigCgt"), 16) >> (number - 1) & 1
        # Said first, since this process dies with the container's PID 1.
        report(State.IN_PLACE, f"{number.name} to {self.settings.get('name', 'its container')}")
        if self._needs_tracing(main):
            # The kernel sends the signal when the tracing thread ends, and PID 1 takes it from there.
            threading.Thread(target=ptrace, args=(SEIZE, main.pid, KILL_ON_EXIT)).start()
        else:
            os.kill(main.pid, number)
        # An init such as tini waits for a signal without a handler, so only the outcome can tell.
        deadline = time.monotonic() + (_HANDLED_SECONDS if handled else _UNHANDLED_SECONDS)
        while _is_running(main):
            if time.monotonic() > deadline:
                raise EffectError(_why_it_lives(main, number.name, bool(handled)))
            time.sleep(0.05)
        return number.name

    def remove(self) -> None:
        """A signal leaves nothing."""


def _is_running(process: Process) -> bool:
    return any(each.live and (each.pid, each.started) == (process.pid, process.started) for each in processes())


def _why_it_lives(process: Process, name: str, handled: bool) -> str:
    if handled or process.pid != 1 or name == "SIGKILL":
        return f"its main process took {name} and has not exited"
    return f"its PID 1 has no handler for {name}, and from inside a pod PID 1 takes only the signals that it handles"
