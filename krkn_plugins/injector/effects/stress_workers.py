"""Starts a stress worker as a child, or accepts one that was started elsewhere, and gives it its orders."""

import os
import secrets
import select
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from krkn_plugins.injector import stress_worker
from krkn_plugins.injector.effect import EffectError
from krkn_plugins.injector.processes import Process, process_with

NODES_RESERVE = 0.15
"""The share of a node's memory that a worker leaves available, which is more than a kubelet evicts pods for."""
_PYTHON_ARGUMENTS = ("-I", "-S", "-B", "-X", "utf8")
_START_SECONDS = _END_SECONDS = 30
_CREDENTIALS = struct.Struct("iII")


def listen_for_workers(name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(f"\0{name}")
    listener.listen()
    return listener


def next_connection(listener: socket.socket, seconds: float) -> tuple[socket.socket, int]:
    """And the process that made it."""
    if not select.select([listener], [], [], seconds)[0]:
        raise EffectError("its worker did not connect")
    connection = listener.accept()[0]
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return connection, _CREDENTIALS.unpack(credentials)[0]


def python_under(root: str) -> list[str]:
    """The worker's command for a container that has this one's files at `root`, and perhaps none of its own."""
    mapped = {Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = sorted(each for each in mapped if each.is_absolute() and ".so" in each.name)
    folders = ":".join(dict.fromkeys(f"{root}{each.parent}" for each in libraries))
    if not (loader := next((each for each in libraries if each.name.startswith("ld")), None)):
        raise EffectError("the image's Python has no dynamic loader")
    # A link with an absolute target would lead to the app's files.
    python, script = (f"{root}{Path(each).resolve()}" for each in (sys.executable, stress_worker.__file__))
    return [f"{root}{loader}", "--library-path", folders, python, *_PYTHON_ARGUMENTS, script]


class Worker:
    """One process, with any number of threads. It ends when this process does, however that ends."""

    def __init__(self, connection: socket.socket, pid: int) -> None:
        self._connection = connection
        self._child: subprocess.Popen[bytes] | None = None
        self._cpu_ticks = 0
        self._threads_filling = 0
        connection.settimeout(_START_SECONDS)
        membership, folders, _, _ = socket.recv_fds(connection, 2**16, 1)
        if not (process := process_with(pid)) or not membership:
            raise EffectError("its worker ended before the stress began")
        self.process: Process = process
        self.membership = membership.decode()
        """Its /proc/self/cgroup."""
        self.cgroups = Path(f"/proc/self/fd/{folders[0]}") if folders else None
        """Its /sys/fs/cgroup, which stays readable after it has ended."""
        self.idle_bytes = self._anonymous_bytes()
        self._usual_oom_score = int(process.read("oom_score_adj") or 0)

    @classmethod
    def as_child(cls, seconds: float, cgroups: str = "/sys/fs/cgroup", **identity: Any) -> Self:
        """It ends after that many seconds with no order. `identity` is a `user` and a `group`, if they are others."""
        name = f"krkn-plugins-worker-{secrets.token_hex(8)}"
        with listen_for_workers(name) as listener:
            command = [sys.executable, *_PYTHON_ARGUMENTS, stress_worker.__file__, name, str(seconds), cgroups]
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **identity)
            connection, pid = next_connection(listener, _START_SECONDS)
        if pid != child.pid:
            raise EffectError("another process connected in place of its worker")
        worker = cls(connection, pid)
        worker._child = child
        return worker

    def burn(self, threads: int, share: float) -> None:
        """Each thread takes that share of a core."""
        self._order("burn", threads, share)

    def hold(self, threads: int, size: int, reserve: float = NODES_RESERVE, block: int = stress_worker.BLOCK) -> None:
        """`size` is for all of them, and they take a `block` at a time.

        They hold less while the node has less than its `reserve` available.
        """
        self._threads_filling += threads
        self._order("hold", threads, -(-size // threads), reserve, block)

    def has_got_it_all(self) -> bool:
        """Each thread says so, since many kernels count resident pages in batches and their figure stays short."""
        with suppress(ConnectionError):
            while select.select([self._connection], [], [], 0)[0] and self._connection.recv(16):
                self._threads_filling -= 1
        return not self._threads_filling

    def end_after(self, seconds: float) -> None:
        """From its last order on, even if this process hangs."""
        self._order("end-after", seconds)

    def die_first(self) -> None:
        """Makes it the kernel's first choice when memory runs out."""
        self._order("oom-score", 1000)

    def die_in_turn(self) -> None:
        """Takes `die_first` back."""
        self._order("oom-score", self._usual_oom_score)

    @property
    def is_alive(self) -> bool:
        return self._now() is not None

    @property
    def is_gone(self) -> bool:
        """With all its threads, so that its memory is free."""
        return self._listed() is None

    @property
    def cpu_seconds(self) -> float:
        """Since it connected. Once it has ended, this stays at the last reading."""
        if now := self._now():
            self._cpu_ticks = now.cpu_ticks - self.process.cpu_ticks
        return self._cpu_ticks / os.sysconf("SC_CLK_TCK")

    @property
    def resident_bytes(self) -> int:
        """Beyond what it took when idle."""
        return max(0, self._anonymous_bytes() - self.idle_bytes) if self.is_alive else 0

    def end(self) -> None:
        """Returns once it is seen to be gone."""
        self._connection.close()
        if self.is_alive:
            # One that is frozen, or throttled, would not notice the connection in time.
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.process.pid, signal.SIGKILL)
        deadline = time.monotonic() + _END_SECONDS
        while self.is_alive:
            if time.monotonic() > deadline:
                raise EffectError("its worker is still running")
            time.sleep(0.02)
        if self._child:
            self._child.wait()

    def _listed(self) -> Process | None:
        now = process_with(self.process.pid)
        return now if now and now.started == self.process.started else None

    def _now(self) -> Process | None:
        now = self._listed()
        return now if now and now.live else None

    def _anonymous_bytes(self) -> int:
        return 1024 * int(self.process.field("status", "RssAnon"))

    def _order(self, *words: object) -> None:
        # `is_alive` tells of one that has ended.
        with suppress(ConnectionError):
            self._connection.send(" ".join(map(str, words)).encode())
