"""Stress that is charged to one container.

Only the runtime can put a process in a container's cgroup. So the run starts each worker there with `pods/exec`, from
the files of the injector, which a process of the same user and group finds under /proc/PID/root.
"""

import json
import os
import socket
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from krkn_plugins.injector import stress_worker
from krkn_plugins.injector.effect import ContainerEnded, Effect, EffectError
from krkn_plugins.injector.effects.cgroups import Cgroup, Counters
from krkn_plugins.injector.effects.container_memory import ContainerMemory, anonymous_bytes
from krkn_plugins.injector.effects.stress_workers import (
    NODES_RESERVE,
    Worker,
    listen_for_workers,
    next_connection,
    python_under,
)
from krkn_plugins.injector.processes import members_of, process_with, processes_of
from krkn_plugins.injector.protocol import InjectorRequest, Measure, State, WorkerLaunch, report

_MEBIBYTE = 2**20
# A worker takes about this much, and the runtime as much again while it starts one.
_WORKER_BYTES = 4 * _MEBIBYTE
_THREAD_BYTES = 2**16
# The container that passes on an order to start or stop takes about this much of the pod's memory.
_MARGIN_BYTES = 12 * _MEBIBYTE
# Just below the limit, the kernel keeps evicting the worker's own code and kills nothing. So the worker crosses
# that stretch in one system call.
_BLOCK_AT_THE_LIMIT = 32 * _MEBIBYTE
# Each keeps looking at the node, and the app pays for that CPU.
_MOST_HOLDING_THREADS = 4
_RAMP_SECONDS = 60
_LATE_SECONDS = 2
_POLL_SECONDS = 0.05
# CPU time is counted in ticks and granted in periods, so a small figure says little.
_CPU_SLACK_SECONDS = 0.1
_WHY_SHORT = "since its node is short of memory or its container of CPU"


class _Stress(Effect):
    def __init__(self, request: InjectorRequest) -> None:
        super().__init__(request)
        self._limit: int | None = self.settings.get("memoryLimit")
        self._memory = ContainerMemory(self.settings["container"], self._limit, self.settings.get("isPodsLimit", False))
        self._listener: socket.socket | None = None
        self._workers: list[Worker] = []
        self._as_app: Worker | None = None
        self._first: Counters | None = None
        self._last: Counters | None = None
        self._expected = 0
        self._ends_at = 0.0

    @abstractmethod
    def _workers_that_fit(self) -> int:
        """Raises EffectError if the container or its node has no room for the stress."""

    def prepare(self) -> None:
        main = members_of(self.settings["container"])[0]
        seconds = 2 * (self.request.start_by - time.time()) + _RAMP_SECONDS
        cgroups: Path | None = Path(f"/proc/{main.pid}/root/sys/fs/cgroup")
        user, group = (int(main.field("status", each)) for each in ("Uid", "Gid"))
        if os.getuid() == 0 and (user, group) != (0, os.getgid()):
            # The image may name that user, or start as root and change to it. Only a try can tell which `pods/exec`
            # gets, so an idle process shows the files to that user too.
            with suppress(PermissionError):
                self._as_app = Worker.as_child(seconds, str(cgroups), user=user, group=group)
                cgroups = self._as_app.cgroups
        self._memory.cgroup = Cgroup(cgroups, main.read("cgroup")) if cgroups else None
        self._expected = self._workers_that_fit()
        self._listener = listen_for_workers(name := f"{self.request.name}-workers")
        pids = [os.getpid(), self._as_app.process.pid] if self._as_app else [os.getpid()]
        commands = [[*python_under(f"/proc/{pid}/root"), name, str(seconds)] for pid in pids]
        self.ready_detail = json.dumps(WorkerLaunch(commands, self._expected))

    def _accept_workers(self) -> None:
        assert self._listener
        while len(self._workers) < self._expected:
            connection, pid = next_connection(self._listener, _LATE_SECONDS)
            # Any process on the pod's network can connect.
            if (process := process_with(pid)) and self.settings["container"] in process.read("cgroup"):
                self._workers.append(Worker(connection, pid))
            else:
                connection.close()
        self._listener.close()
        if self._as_app:
            self._as_app.end()
        if cgroups := self._workers[0].cgroups:
            self._memory.cgroup = Cgroup(cgroups, self._workers[0].membership)
        self._first = self._last = self._memory.cgroup.counters() if self._memory.cgroup else None

    def remove(self) -> None:
        if self._listener:
            self._listener.close()
        for worker in filter(None, (*self._workers, self._as_app)):
            worker.end()

    @property
    def _where(self) -> str:
        return f"in its container {self.settings['name']}"

    @property
    def _is_over(self) -> bool:
        """At the pod's limit this process can stall until a worker has ended at its own deadline."""
        return time.monotonic() > self._ends_at

    def _renew_deadline(self, worker: Worker) -> None:
        """Every order would otherwise put off the worker's own deadline."""
        worker.end_after(max(0, self._ends_at - time.monotonic()) + _LATE_SECONDS)

    def _too_full(self) -> str:
        used = f"{_mebibytes(self._memory.in_use())} of its {_mebibytes(self._limit or 0)}"
        return f"its container {self.settings['name']} uses {used}, so the worker's own memory could get it killed"

    def _count(self) -> None:
        self._last = (self._memory.cgroup.counters() if self._memory.cgroup else None) or self._last

    @property
    def _oom_kills(self) -> int:
        return self._last.oom_kills - self._first.oom_kills if self._first and self._last else 0

    @property
    def _earlier_oom_kills(self) -> int:
        """The injector and its workers take memory as they start, before anything can be read."""
        return self._first.oom_kills if self._first else 0

    def _require_the_container(self, unless: Callable[[], bool] = lambda: False) -> None:
        """After a worker's end, which may be the first sign of its container's."""
        deadline = time.monotonic() + 1
        while time.monotonic() < deadline:
            self._count()
            if not processes_of(self.settings["container"]):
                raise ContainerEnded
            if unless():
                return
            time.sleep(_POLL_SECONDS)

    def _figures(self) -> str:
        self._count()
        if not (self._first and self._last):
            return "its cgroup could not be read"
        periods, throttled, seconds, kills = (now - then for now, then in zip(self._last, self._first, strict=True))
        throttling = (
            f"throttled for {seconds:.2f}s in {throttled} of {periods} periods" if throttled else "not throttled"
        )
        earlier = f" (and {self._earlier_oom_kills} earlier, perhaps as it started)" if self._earlier_oom_kills else ""
        return f"{throttling}, {kills} OOM kill{'s' * (kills != 1)}{earlier}"


class Cpu(_Stress):
    action = "pod-cpu-stress"

    def __init__(self, request: InjectorRequest) -> None:
        super().__init__(request)
        self._is_beside_another = False

    def _workers_that_fit(self) -> int:
        needed = _MARGIN_BYTES + self.settings["workers"] * _THREAD_BYTES
        # A worker that has just been killed is no longer listed, and still has its memory.
        for _ in range(3):
            if self._memory.room() + anonymous_bytes(self._memory.workers()) >= needed:
                return 1
            time.sleep(2 * _POLL_SECONDS)
        raise EffectError(self._too_full())

    def place(self) -> str:
        self._accept_workers()
        [worker] = self._workers
        self._ends_at = time.monotonic() + self.request.seconds
        self._look_for_another()
        worker.burn(self.settings["workers"], self.settings["load"] / 100)
        return self._where

    def check(self) -> None:
        self._count()
        # It keeps the reading, for when the worker has gone.
        seconds = self._workers[0].cpu_seconds
        if not self._workers[0].is_alive:
            was_over = self._is_over
            self._require_the_container()
            if was_over:
                return
            raise EffectError(f"its worker ended after {seconds:.2f} CPU seconds; {self._figures()}")
        was_beside_another = self._is_beside_another
        self._look_for_another()
        if not (was_beside_another or self._is_beside_another) and self._memory.room() < _WORKER_BYTES:
            raise EffectError(f"it gave up, since {self._too_full()}")

    def _look_for_another(self) -> None:
        """A MemoryStress is meant to fill the container, so this one does not give way to that."""
        [worker] = self._workers
        self._is_beside_another = any(each.pid != worker.process.pid for each in self._memory.workers())
        if self._is_beside_another:
            worker.die_in_turn()
        else:
            worker.die_first()
        self._renew_deadline(worker)

    @property
    def _was_often_throttled(self) -> bool:
        if not (self._first and self._last):
            return False
        throttled = self._last.throttled_periods - self._first.throttled_periods
        return throttled > (self._last.periods - self._first.periods) / 4

    def measure(self, seconds: float) -> Measure:
        got, detail = self._workers[0].cpu_seconds, self._figures()
        asked = self.settings["workers"] * self.settings["load"] / 100
        due = seconds * min(asked, self.settings.get("cpuLimit") or asked, len(os.sched_getaffinity(0)))
        is_starved = not self._was_often_throttled and got + _CPU_SLACK_SECONDS < due / 2
        missed = f"under half of the {due:.2f} CPU seconds that it was due" if is_starved else ""
        return Measure(got, "CPU seconds", detail, oom_kills=self._oom_kills, missed=missed)


class _Readings:
    """Each counts until the next, since at the pod's limit they can be many seconds apart."""

    def __init__(self, first: int) -> None:
        self._seconds: defaultdict[int, float] = defaultdict(float)
        self._last, self._read_at = first, time.monotonic()

    def add(self, value: int) -> None:
        now = time.monotonic()
        self._seconds[self._last] += now - self._read_at
        self._last, self._read_at = value, now

    def median(self) -> int:
        self.add(self._last)
        left = sum(self._seconds.values()) / 2
        for value in sorted(self._seconds, reverse=True):
            left -= self._seconds[value]
            if left <= 0:
                break
        return value


class Memory(_Stress):
    """If the kernel kills the first worker at the limit, a second one holds what fits."""

    action = "pod-memory-stress"

    def __init__(self, request: InjectorRequest) -> None:
        super().__init__(request)
        self._size: int = self.settings["size"]
        # Read now, since the process that passes on the order to start is there only for a moment.
        self._overhead = self._memory.taken_by_this_injector()
        """What counts toward the size without being held."""
        self._to_hold = 0
        self._killed = 0
        self._rest = 0
        """Of a size that does not fit. It is taken once the worker has been seen to hold what does."""
        self._held = _Readings(0)

    def _workers_that_fit(self) -> int:
        used, spare = self._memory.in_use(), stress_worker.node_spare_bytes(NODES_RESERVE)
        if self._limit is None and self._memory.cgroup and (ceiling := self._memory.cgroup.memory_ceiling()):
            spare = min(spare, int(ceiling * (1 - NODES_RESERVE)) - used)
        below_the_limit = self._memory.room()
        if min(self._size, below_the_limit) > spare:
            bound = "has no memory limit" if self._limit is None else f"may take {_mebibytes(self._limit)}"
            raise EffectError(
                f"size is {_mebibytes(self._size)}, its container {self.settings['name']} {bound}, "
                f"and its node can spare only {_mebibytes(max(0, spare))}"
            )
        if below_the_limit < 2 * _WORKER_BYTES:
            raise EffectError(self._too_full())
        if self.settings.get("neverMore") and self._size < (own := self._overhead + _WORKER_BYTES):
            raise EffectError(f"the stress itself would take {_mebibytes(own)}, and size is {_mebibytes(self._size)}")
        fits_two = below_the_limit >= 4 * _WORKER_BYTES and self._size >= self._overhead + 2 * _WORKER_BYTES
        return 2 if self._limit is not None and fits_two else 1

    def place(self) -> str:
        self._accept_workers()
        for worker in self._workers:
            worker.end_after(self.request.seconds + _RAMP_SECONDS + _LATE_SECONDS)
        self._overhead += sum(each.idle_bytes for each in self._workers)
        self._to_hold = max(0, self._size - self._overhead)
        if not self._to_hold:
            self.warning = f"the stress itself takes {_mebibytes(self._overhead)}, which is more than its size"
        first, fits = self._workers[0], self._to_hold + _WORKER_BYTES < self._memory.room()
        if self._limit is None:
            first.die_first()
        if not fits:
            # Said first, with time to reach the log, since this process dies with the container.
            report(State.IN_PLACE, self._where, warning=self.warning)
            time.sleep(0.3)
            self._rest = self._to_hold - self._what_fits()
        first.hold(min(self.settings["workers"], _MOST_HOLDING_THREADS), self._to_hold - self._rest)
        deadline = time.monotonic() + _RAMP_SECONDS
        while fits and first.is_alive and not first.has_got_it_all():
            if time.monotonic() > deadline:
                held = _mebibytes(first.resident_bytes + self._overhead)
                raise EffectError(f"after {_RAMP_SECONDS}s it had only {held}, {_WHY_SHORT}")
            time.sleep(_POLL_SECONDS)
        self._ends_at = time.monotonic() + self.request.seconds
        for worker in self._workers:
            self._renew_deadline(worker)
        self._held = _Readings(first.resident_bytes)
        return self._where

    def check(self) -> None:
        self._count()
        if self._killed == len(self._workers):
            return
        worker = self._workers[self._killed]
        if not worker.is_alive:
            self._replace_the_worker()
            return
        has_got_it_all = worker.has_got_it_all()
        self._held.add(worker.resident_bytes)
        if self._rest and has_got_it_all:
            self._hold_to_the_end(worker, self._rest, _BLOCK_AT_THE_LIMIT)
            self._rest = 0

    def _replace_the_worker(self) -> None:
        self._held.add(0)
        self._rest = 0
        was_over = self._is_over
        self._require_the_container(unless=self._was_killed_alone)
        if self._oom_kills > self._killed:
            self._killed += 1
            if self._killed < len(self._workers) and not self._is_over:
                self._hold_to_the_end(self._workers[self._killed], self._what_fits(), stress_worker.BLOCK)
        elif not was_over:
            raise EffectError(f"its worker ended; {self._figures()}")

    def _was_killed_alone(self) -> bool:
        worker, *others = self._workers[self._killed :]
        return self._oom_kills > self._killed and worker.is_gone and any(each.is_alive for each in others)

    def _what_fits(self) -> int:
        return int(max(0, min(self._to_hold, self._memory.room() - _MARGIN_BYTES)))

    def _hold_to_the_end(self, worker: Worker, size: int, block: int) -> None:
        worker.hold(1, size, block=block)
        self._renew_deadline(worker)

    def measure(self, seconds: float) -> Measure:
        """What it held for at least half of the time, so that a moment's stress does not count as a lasting one."""
        held = self._held.median()
        taken = held + self._overhead
        detail, flaw = self._figures(), ""
        if self._killed:
            detail += ", the kernel killed the stress at the memory limit"
        elif taken < self._size / 2 and not self._oom_kills:
            flaw = f"for most of the time it had only {_mebibytes(taken)}, {_WHY_SHORT}"
        elif self._rest and not self._oom_kills:
            flaw = f"it ended before it got to the memory limit, {_WHY_SHORT}"
        amount = taken if held >= min(_MEBIBYTE, self._to_hold) else 0
        return Measure(
            amount, "bytes resident", detail, flaw, self._oom_kills, earlier_oom_kills=self._earlier_oom_kills
        )


def _mebibytes(size: float) -> str:
    return f"{size / _MEBIBYTE:,.0f} MiB"
