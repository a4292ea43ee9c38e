"""The HAProxy process, and the relay of connections whose destination it cannot learn by itself."""

import csv
import resource
import select
import signal
import socket
import struct
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from krkn_plugins.injector.effect import TOOL_ENVIRONMENT, EffectError, tool
from krkn_plugins.injector.effects.http_answer import answer_all
from krkn_plugins.injector.effects.http_config import DRAIN_SECONDS, END_FAULT, write_config
from krkn_plugins.injector.effects.timed_table import has_ipv6

GROUP = 61337
"""The proxy's, by which its own calls are told from the app's."""
_ORIGINAL_IPV6_DESTINATION = 80
_DELIVERY_SECONDS = 2

End = tuple[str, int]


class HttpProxy:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._folder = Path(tempfile.mkdtemp())
        self._doors = [socket.create_server(("", 0), backlog=4096)]
        self.port: int = self._doors[0].getsockname()[1]
        self._process: subprocess.Popen[bytes] | None = None
        self._relayed: set[socket.socket] = set()

    def start(self, kept_open: int) -> None:
        """It holds that file for as long as it lives."""
        door = self._doors[0].fileno()
        # Each relayed connection takes two descriptors, and some runtimes start a container with room for 1,024.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        answer_all(self._folder / "answer", self._settings)
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                ["haproxy", "-db", "-f", write_config(self._settings, self._folder, self._doors[0])],
                env=TOOL_ENVIRONMENT,
                group=GROUP,
                pass_fds=(door, kept_open),
                stdout=log,
                stderr=log,
            )
        while not (self._folder / "stats").exists():
            self.check()
            time.sleep(0.02)
        if has_ipv6():
            self._doors.append(socket.create_server(("::", self.port), family=socket.AF_INET6, backlog=4096))
            threading.Thread(target=self._accept_ipv6, args=(self._doors[1],), daemon=True).start()

    def check(self) -> None:
        if self._process and self._process.poll() is not None:
            alerts = [line for line in (self._folder / "log").read_text().splitlines() if "ALERT" in line]
            raise EffectError(": ".join([f"its proxy ended with status {self._process.returncode}", *alerts[:1]]))

    def end_fault(self) -> dict[str, int]:
        """Counts the requests that were `faulty` or `spared`, and the connections that were `unread`."""
        self._ask(END_FAULT)
        rows = {row["# pxname"]: row for row in csv.DictReader(self._ask("show stat -1 2 -1"))}
        return {name: int(row["stot"]) for name, row in rows.items()}

    def stop(self) -> None:
        """It takes no more connections, and asks the clients of those that it has to open new ones."""
        if self._process and self._process.poll() is None:
            with suppress(OSError):
                self.end_fault()
            # A connection that it has not yet accepted would be reset.
            deadline = time.monotonic() + 5
            time.sleep(0.1)
            while select.select(self._doors, [], [], 0)[0] and time.monotonic() < deadline:
                time.sleep(0.02)
            self._process.send_signal(signal.SIGUSR1)
            # It has obeyed once it takes no more connections.
            while self._is_listening() and time.monotonic() < deadline:
                time.sleep(0.02)
            if self._is_listening():
                self._process.kill()
        self._doors[0].close()

    def wait(self) -> dict[str, int]:
        """Until it has ended. Counts the calls that were `cut` by that, and the connections that were `closed`."""
        if not self._process:
            return {}
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(DRAIN_SECONDS + 3)
        self._process.kill()
        self._process.wait()
        # What was written to a connection gets to its client only while the rules are there.
        deadline = time.monotonic() + _DELIVERY_SECONDS
        while (undelivered := self._undelivered()) and time.monotonic() < deadline:
            time.sleep(0.05)
        left = self._folder / "left"
        cut, closed = map(int, left.read_text().split()) if left.exists() else (0, 0)
        return {"cut": max(cut, undelivered), "closed": max(closed, undelivered)}

    def _undelivered(self) -> int:
        unsent = ("state", "fin-wait-1", "state", "last-ack", "state", "closing", f"sport = :{self.port}")
        return len(self._relayed) + len(tool("ss", "-Htn", *unsent).splitlines())

    def relay(self, client: socket.socket, source: End, destination: End, received: bytes = b"") -> None:
        """Returns when the connection has closed. `received` is what has been read from it already."""
        version = 6 if ":" in source[0] else 4
        header = f"PROXY TCP{version} {source[0]} {destination[0]} {source[1]} {destination[1]}\r\n"
        self._relayed.add(client)
        with suppress(OSError), client, socket.socket(socket.AF_UNIX) as proxy:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 30))
            proxy.connect(str(self._folder / "relayed"))
            proxy.sendall(header.encode() + received)
            requests = threading.Thread(target=_copy, args=(client, proxy), daemon=True)
            requests.start()
            _copy(proxy, client)
            # An idle client may not notice the end for a long time.
            requests.join(0.2)
            client.shutdown(socket.SHUT_RD)
            requests.join()
        self._relayed.discard(client)

    def _ask(self, command: str) -> list[str]:
        with socket.socket(socket.AF_UNIX) as stats:
            stats.settimeout(5)
            stats.connect(str(self._folder / "stats"))
            stats.sendall(f"{command}\n".encode())
            return stats.makefile().readlines()

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as stats:
            return not stats.connect_ex(str(self._folder / "stats"))

    def _accept_ipv6(self, door: socket.socket) -> None:
        """HAProxy cannot learn where a redirected IPv6 connection was going, so it is told."""
        while True:
            client, source = door.accept()
            with suppress(OSError):
                original = client.getsockopt(socket.IPPROTO_IPV6, _ORIGINAL_IPV6_DESTINATION, 28)
                destination = socket.inet_ntop(socket.AF_INET6, original[8:24]), int.from_bytes(original[2:4])
                threading.Thread(target=self.relay, args=(client, source[:2], destination), daemon=True).start()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
