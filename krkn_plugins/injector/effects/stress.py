"""The faults that stress-ng makes."""

import math
import mmap
import os
import signal
import subprocess
import time
from abc import abstractmethod
from contextlib import suppress

from krkn_plugins.injector.effect import TOOL_ENVIRONMENT, Effect, EffectError
from krkn_plugins.injector.processes import Process, processes
from krkn_plugins.injector.protocol import InjectorRequest, Measure

_RAMP_SECONDS = 60
_POLL_SECONDS = 0.05


class _Stress(Effect):
    """One stress-ng a worker, since its releases differ on whether a size is for each or for all."""

    def __init__(self, request: InjectorRequest) -> None:
        super().__init__(request)
        self._workers: list[subprocess.Popen[bytes]] = []

    @abstractmethod
    def _flags(self) -> list[object]: ...

    @abstractmethod
    def _is_at_load(self, running: list[Process]) -> bool: ...

    @property
    def _share(self) -> int:
        return int(self.settings["size"] // self.settings["workers"])

    def place(self) -> str:
        limit = math.ceil(self.request.seconds + _RAMP_SECONDS)
        command = list(map(str, ("stress-ng", *self._flags(), "--timeout", limit, "--temp-path", "/tmp", "--quiet")))
        for _ in range(self.settings["workers"]):
            self._workers.append(subprocess.Popen(command, env=TOOL_ENVIRONMENT, cwd="/tmp", start_new_session=True))
        deadline = time.monotonic() + _RAMP_SECONDS
        while not self._is_at_load(self._running()):
            self.check()
            if time.monotonic() > deadline:
                raise EffectError(
                    f"stress-ng did not reach its load in {_RAMP_SECONDS}s; the pod's limits may be lower"
                )
            time.sleep(_POLL_SECONDS)
        return "stress-ng"

    def check(self) -> None:
        for worker in self._workers:
            if worker.poll() is not None:
                raise EffectError(f"stress-ng ended early, with status {worker.returncode}")

    def remove(self) -> None:
        deadline = time.monotonic() + 10
        while running := self._running():
            if time.monotonic() > deadline:
                raise EffectError("stress-ng is still running")
            for process in running:
                with suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            time.sleep(_POLL_SECONDS)

    def _running(self) -> list[Process]:
        sessions = {worker.pid for worker in self._workers}
        return [each for each in processes() if each.live and each.session in sessions]


class Cpu(_Stress):
    action = "pod-cpu-stress"

    def _flags(self) -> list[object]:
        return ["--cpu", 1, "--cpu-load", self.settings["load"], "--cpu-load-slice", 10]

    def _is_at_load(self, running: list[Process]) -> bool:
        return sum(each.pid != each.session and each.cpu_ticks > 0 for each in running) >= len(self._workers)

    def measure(self, seconds: float) -> Measure:
        return Measure(sum(each.cpu_ticks for each in self._running()) / os.sysconf("SC_CLK_TCK"), "CPU seconds")


class Memory(_Stress):
    action = "pod-memory-stress"

    def _flags(self) -> list[object]:
        holding = ["--vm-keep", "--vm-populate", "--vm-hang", 0, "--vm-method", "write64"]
        return ["--vm", 1, "--vm-bytes", self._share, *holding]

    def _is_at_load(self, running: list[Process]) -> bool:
        return bool(sum(each.resident_pages for each in running) * mmap.PAGESIZE >= self.settings["size"])

    def measure(self, seconds: float) -> Measure:
        return Measure(sum(each.resident_pages for each in self._running()) * mmap.PAGESIZE, "bytes resident")
