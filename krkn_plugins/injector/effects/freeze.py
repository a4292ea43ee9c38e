"""Stops every thread of a container. The kernel lets them go on if this process ends."""

import os
import time
from contextlib import suppress
from pathlib import Path

from krkn_plugins.injector.effect import ContainerEnded, Effect, EffectError
from krkn_plugins.injector.effects.tracing import (
    ALL_THREADS,
    DETACH,
    INTERRUPT,
    SEIZE,
    ptrace,
    require_traceable_members,
)
from krkn_plugins.injector.processes import members_of, processes_of
from krkn_plugins.injector.protocol import InjectorRequest, Measure

_STOP_SECONDS = 10


class Freeze(Effect):
    action = "pod-freeze"

    def __init__(self, request: InjectorRequest) -> None:
        super().__init__(request)
        self._seized: set[int] = set()
        self._stopped: dict[int, int] = {}
        """With the signal that each was about to take, if any."""
        self._since = self._last_seen = 0.0

    def prepare(self) -> None:
        require_traceable_members(self.settings["container"])

    def place(self) -> str:
        deadline = time.monotonic() + _STOP_SECONDS
        members_of(self.settings["container"])
        # A thread may start another until it has stopped itself.
        while (settled := self._seized <= self._stopped.keys(), new := self._threads() - self._seized) != (True, set()):
            for thread in new:
                # One that has just ended, or that the runtime is still starting, refuses. The next round sees which.
                with suppress(ProcessLookupError, PermissionError):
                    ptrace(SEIZE, thread)
                    self._seized.add(thread)
                    ptrace(INTERRUPT, thread)
            if time.monotonic() > deadline:
                raise EffectError(f"not all of its threads stopped within {_STOP_SECONDS}s")
            time.sleep(0.001 if settled else 0.005)
            self._collect()
        self._since = self._last_seen = time.monotonic()
        return f"ptrace, threads: {len(self._stopped)}"

    def check(self) -> None:
        self._collect()
        # Only in a pod that shares its processes does the injector outlive them.
        if not self._stopped:
            raise ContainerEnded
        self._last_seen = time.monotonic()

    def measure(self, seconds: float) -> Measure:
        with suppress(ContainerEnded):
            self.check()
        return Measure(self._last_seen - self._since, "seconds frozen")

    def remove(self) -> None:
        for thread, signal in self._stopped.items():
            with suppress(ProcessLookupError):
                ptrace(DETACH, thread, signal)

    def _threads(self) -> set[int]:
        found = set()
        for process in processes_of(self.settings["container"]):
            for path in Path(f"/proc/{process.pid}/task").glob("*/stat"):
                with suppress(OSError):
                    if path.read_text(errors="replace").rpartition(") ")[2][0] not in "ZX":
                        found.add(int(path.parent.name))
        return found

    def _collect(self) -> None:
        """A traced thread that is killed stays until its tracer has heard of it."""
        with suppress(ChildProcessError):
            while (change := os.waitpid(-1, os.WNOHANG | ALL_THREADS))[0]:
                thread, status = change
                if os.WIFSTOPPED(status):
                    self._stopped[thread] = 0 if status >> 16 else os.WSTOPSIG(status)
                else:
                    self._seized.discard(thread)
                    self._stopped.pop(thread, None)
