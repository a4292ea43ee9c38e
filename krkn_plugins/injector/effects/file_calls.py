"""Delays or fails a container's calls on the files under some paths."""

import errno
import os
import random
import stat
from collections.abc import Sequence
from pathlib import Path

from krkn_plugins.injector.effect import ContainerEnded, Effect, EffectError
from krkn_plugins.injector.effects.call_tracer import MACHINES, CallTracer
from krkn_plugins.injector.effects.tracing import require_traceable_members
from krkn_plugins.injector.effects.volume_files import VolumeFiles
from krkn_plugins.injector.processes import members_of, proc_field, processes_of
from krkn_plugins.injector.protocol import InjectorRequest, Measure

_READ, _WRITE, _SYNC = {"read": 0}, {"write": 0}, {"sync": 0}
# Each call's number on x86-64 and on arm64, and which argument is the file that it reads, writes or syncs.
_CALLS = {
    "read": (0, 63, _READ),
    "pread64": (17, 67, _READ),
    "readv": (19, 65, _READ),
    "preadv": (295, 69, _READ),
    "preadv2": (327, 286, _READ),
    "write": (1, 64, _WRITE),
    "pwrite64": (18, 68, _WRITE),
    "writev": (20, 66, _WRITE),
    "pwritev": (296, 70, _WRITE),
    "pwritev2": (328, 287, _WRITE),
    "fallocate": (285, 47, _WRITE),
    "sendfile": (40, 71, {"write": 0, "read": 1}),
    "splice": (275, 76, {"read": 0, "write": 2}),
    "copy_file_range": (326, 285, {"read": 0, "write": 2}),
    "fsync": (74, 82, _SYNC),
    "fdatasync": (75, 83, _SYNC),
    "sync_file_range": (277, 84, _SYNC),
    "syncfs": (306, 267, _SYNC),
}


class FileCalls(Effect):
    action = "io-fault"
    _chosen: VolumeFiles

    def __init__(self, request: InjectorRequest) -> None:
        super().__init__(request)
        self._tracer: CallTracer | None = None
        self._files: dict[int, dict[str, int]] = {}
        """By a call's number, the arguments to look at."""
        self._unreached_writes: set[str] = set()

    def prepare(self) -> None:
        if (machine := os.uname().machine) not in MACHINES:
            raise EffectError(f"it knows the calls of x86-64 and arm64, and the node is {machine}")
        require_traceable_members(self.settings["container"])
        for on_x86, on_arm, files in _CALLS.values():
            wanted = {sort: index for sort, index in files.items() if sort in self.settings["calls"]}
            self._files[on_x86 if machine == "x86_64" else on_arm] = wanted
        main = members_of(self.settings["container"])[0]
        self._chosen = VolumeFiles(main, self.settings["paths"], self.settings["mounts"])

    def place(self) -> str:
        error = getattr(errno, self.settings["error"]) if self.settings["error"] else 0
        self._unreached_writes = self._out_of_reach(only_writes=True)
        if ways := self._out_of_reach():
            self.warning = _unreached(ways)
        self._tracer = CallTracer(self.settings["container"], self._is_hit, self.settings["delay"], error)
        self._tracer.attach()
        self._require_tracer()
        if not self._tracer.threads:
            raise EffectError("none of the container's threads could be traced")
        return f"ptrace, threads: {len(self._tracer.threads)}"

    def check(self) -> None:
        # Only in a pod that shares its processes does the injector outlive them.
        if not self._require_tracer().threads and not processes_of(self.settings["container"]):
            raise ContainerEnded

    def measure(self, seconds: float) -> Measure:
        tracer = self._require_tracer()
        detail = f"of {tracer.calls:,} system calls"
        if tracer.refused:
            detail += f"; processes that could not be traced: {len(tracer.refused)}"
        # The look at the volume's files must not make the fault last longer.
        tracer.detach()
        ways = self._unreached_writes | self._out_of_reach(only_writes=True)
        missed = _unreached(ways) if ways else self._chosen.missed_work()
        return Measure(tracer.hits, "calls hit", detail, missed=missed)

    def remove(self) -> None:
        if self._tracer:
            self._tracer.detach()

    def _require_tracer(self) -> CallTracer:
        assert self._tracer
        if self._tracer.failure:
            raise EffectError(f"its tracer failed: {self._tracer.failure}")
        return self._tracer

    def _is_hit(self, thread: int, number: int, arguments: Sequence[int]) -> bool:
        for sort, index in self._files.get(number, {}).items():
            # The kernel reads only the lower half of the register.
            if file := self._chosen_file(thread, arguments[index] & 0xFFFFFFFF):
                if random.random() * 100 >= self.settings["percent"]:
                    return False
                # A file that is read all the time may be written only now and then.
                if sort != "read" or self.settings["calls"] == ["read"]:
                    self._chosen.note_hit(file)
                return True
        return False

    def _chosen_file(self, thread: int, descriptor: int) -> str | None:
        link = f"/proc/{thread}/fd/{descriptor}"
        try:
            # This runs at most calls of the app, and pathlib would take longer than all the rest.
            if not self._chosen.is_under_a_path(file := os.readlink(link)):  # noqa: PTH115
                return None
            mode = Path(link).stat().st_mode
        except OSError:
            return None
        # Another volume may be mounted under the path.
        is_on_the_volume = proc_field(thread, f"fdinfo/{descriptor}", "mnt_id") in self._chosen.mounts
        return file if is_on_the_volume and (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) else None

    def _out_of_reach(self, only_writes: bool = False) -> set[str]:
        processes = processes_of(self.settings["container"])
        return {way for each in processes for way in self._chosen.out_of_reach(each, only_writes)}


def _unreached(ways: set[str]) -> str:
    return f"the fault does not reach what the app does through {' or '.join(sorted(ways))}"
