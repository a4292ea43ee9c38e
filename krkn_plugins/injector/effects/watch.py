"""Notes whom the pod talks to. It changes nothing, and needs no capability."""

import json
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path

from krkn_plugins.injector.effect import Effect
from krkn_plugins.injector.protocol import InjectorRequest, Measure

_ESTABLISHED, _LISTENING = "01", "0A"
_POLL_SECONDS = 0.05
_MOST_REPORTED = 100


class Watch(Effect):
    action = "connection-watch"

    def __init__(self, request: InjectorRequest) -> None:
        super().__init__(request)
        self._ended = threading.Event()
        self._seen: set[tuple[str, str]] = set()
        self._listening: set[int] = set()
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def place(self) -> str:
        self._thread.start()
        return "/proc/net/tcp"

    def measure(self, seconds: float) -> Measure:
        """Its detail lists `in` or `out`, the other end, the port that was called, and the number of connections."""
        self._ended.set()
        self._thread.join()
        flows = Counter[tuple[str, str, int]]()
        for (own, own_port), (other, port) in (map(_end, each) for each in self._seen):
            if other != own and not ip_address(other).is_loopback:
                flows[("in", other, own_port) if own_port in self._listening else ("out", other, port)] += 1
        listed = sorted(flows, key=lambda each: (each[0] == "in", -flows[each]))[:_MOST_REPORTED]
        return Measure(flows.total(), "connections seen", json.dumps([(*each, flows[each]) for each in listed]))

    def remove(self) -> None:
        self._ended.set()

    def _poll(self) -> None:
        # The other end of a connection that is over may be another pod's address by now.
        over = {(own, other) for own, other, state in _sockets() if state != _ESTABLISHED}
        while not self._ended.wait(_POLL_SECONDS):
            for own, other, state in _sockets():
                if state == _LISTENING:
                    self._listening.add(_end(own)[1])
                elif (own, other) not in over:
                    self._seen.add((own, other))


def listening_ports() -> set[int]:
    return {_end(own)[1] for own, _, state in _sockets() if state == _LISTENING}


def _sockets() -> Iterator[tuple[str, str, str]]:
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, own, other, state, _ = line.split(maxsplit=4)
            yield own, other, state


def _end(text: str) -> tuple[str, int]:
    """The kernel prints each four bytes of an address in the machine's order."""
    digits, _, port = text.partition(":")
    words = (int(digits[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(digits), 8))
    address = ip_address(b"".join(words))
    return str(getattr(address, "ipv4_mapped", None) or address), int(port, 16)
