"""Notes whom the pod talks to, and when. It changes nothing, and needs no capability."""

import json
import re
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

from krkn_plugins.injector.effect import Effect, EffectError, tool
from krkn_plugins.injector.effects.closed_connections import ClosedConnections, Connection, End, end_of
from krkn_plugins.injector.protocol import InjectorRequest, Measure

SLICE_SECONDS = 0.25
_ESTABLISHED, _LISTENING = "01", "0A"
_POLLS_A_SLICE = 5
_MOST_REPORTED = 100

_FlowName = tuple[str, str, int]


class Flow(NamedTuple):
    way: str
    """`in` or `out`."""
    peer: str
    port: int
    """The one that was called."""
    connections: int
    traffic: list[int]
    """The connections that opened or closed, and the segments with data, in each slice of time."""


ALL_CALLERS = ("in", "", 0)
"""The flow that adds up all that the pod was asked."""
ALL_DATAGRAMS = ("out", "", 53)
"""The flow of the UDP datagrams that it sent. It is left out if the kernel has never counted one."""


class Watch(Effect):
    action = "connection-watch"

    def __init__(self, request: InjectorRequest) -> None:
        super().__init__(request)
        self._ended = threading.Event()
        self._traffic = defaultdict[Connection, Counter[int]](Counter)
        self._closed = defaultdict[_FlowName, Counter[int]](Counter)
        self._accepted, self._datagrams = Counter[int](), Counter[int]()
        self._listening: set[int] = set()
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def place(self) -> str:
        self._thread.start()
        return "/proc/net/tcp"

    def measure(self, seconds: float) -> Measure:
        """Its detail lists the flows."""
        self._ended.set()
        self._thread.join()
        connections, traffic = Counter[_FlowName](), defaultdict[_FlowName, Counter[int]](Counter)
        for connection, counts in self._traffic.items():
            if flow := self._flow_of(connection):
                connections[flow] += 1
                traffic[flow] += counts
        for flow, counts in self._closed.items():
            connections[flow] = max(connections[flow], counts.total())
            traffic[flow] += counts
        traffic[ALL_CALLERS] = sum((each for flow, each in traffic.items() if flow[0] == "in"), self._accepted)
        listed = sorted(connections, key=lambda each: (each[0] == "in", -connections[each]))[:_MOST_REPORTED]
        slices = range(int(seconds / SLICE_SECONDS))
        flows = [
            Flow(*each, connections[each], [traffic[each][at] for at in slices]) for each in (ALL_CALLERS, *listed)
        ]
        if _datagrams_so_far():
            flows.append(Flow(*ALL_DATAGRAMS, 0, [self._datagrams[at] for at in slices]))
        return Measure(connections.total(), "connections seen", json.dumps(flows, separators=(",", ":")))

    def remove(self) -> None:
        self._ended.set()

    def _flow_of(self, connection: Connection) -> _FlowName | None:
        (own, own_port), (other, port) = connection
        if other == own or ip_address(other).is_loopback:
            return None
        return ("in", other, own_port) if own_port in self._listening else ("out", other, port)

    def _poll(self) -> None:
        with closing(ClosedConnections()) as closed:
            self._follow(closed)

    def _follow(self, closed: ClosedConnections) -> None:
        began, at_first = time.monotonic(), list(_sockets())
        self._listening = {_end(own)[1] for own, _, state in at_first if state == _LISTENING}
        were_open = {(own, other) for own, other, _ in at_first}
        # The other end of a connection that is over may be another pod's address by now.
        seen = {(own, other) for own, other, state in at_first if state != _ESTABLISHED}
        segments, accepted, sent, current = _data_segments(), _accepted_so_far(), _datagrams_so_far(), 0
        while not self._ended.wait(SLICE_SECONDS / _POLLS_A_SLICE):
            # On a busy node, a round may take several slices.
            latest = int((time.monotonic() - began) / SLICE_SECONDS)
            slices = range(current, max(latest, current + 1))
            # To read the tables, the kernel goes through the sockets of the whole node.
            for own, other, state in _sockets() if latest > current or not closed.is_told else ():
                if state == _LISTENING:
                    self._listening.add(_end(own)[1])
                elif (own, other) not in seen:
                    seen.add((own, other))
                    self._traffic[_end(own), _end(other)][current] += (own, other) not in were_open
            for flow, count in Counter(filter(None, map(self._flow_of, closed.latest()))).items():
                _spread(self._closed[flow], count, slices)
            if latest > current:
                before, segments = segments, _data_segments()
                for connection, count in segments.items():
                    _spread(self._traffic[connection], max(0, count - before.get(connection, 0)), slices)
                accepted_before, accepted, sent_before, sent = accepted, _accepted_so_far(), sent, _datagrams_so_far()
                _spread(self._accepted, accepted - accepted_before, slices)
                _spread(self._datagrams, sent - sent_before, slices)
                current = latest


def _spread(series: Counter[int], count: int, slices: range) -> None:
    each, rest = divmod(count, len(slices))
    for position, at in enumerate(reversed(slices)):
        series[at] += each + (position < rest)


def listening_ports() -> set[int]:
    return {_end(own)[1] for own, _, state in _sockets() if state == _LISTENING}


def read_end(text: str) -> tuple[IPv4Address | IPv6Address, int]:
    """As `ss` prints it."""
    host, _, port = text.rpartition(":")
    address = ip_address(host.partition("%")[0].strip("[]").replace("*", "::"))
    return getattr(address, "ipv4_mapped", None) or address, int(port)


def _data_segments() -> dict[Connection, int]:
    """Where the kernel does not tell, a connection that is kept alive seems idle, and so clears nothing."""
    found = {}
    with suppress(EffectError):
        for line in tool("ss", "-HOtni", "state", "established").splitlines():
            (own, own_port), (other, port) = map(read_end, line.split()[2:4])
            counts = re.findall(r"\bdata_segs_(?:in|out):([0-9]+)", line)
            found[(str(own), own_port), (str(other), port)] = sum(map(int, counts))
    return found


def _accepted_so_far() -> int:
    """A brief connection that the caller closes leaves no socket to see."""
    return _counter("Tcp:", "PassiveOpens")


def _datagrams_so_far() -> int:
    over_ipv6 = (
        re.findall(r"Udp6OutDatagrams\s+([0-9]+)", each.read_text()) for each in Path("/proc/net").glob("snmp6")
    )
    return _counter("Udp:", "OutDatagrams") + sum(int(count) for each in over_ipv6 for count in each)


def _counter(protocol: str, name: str) -> int:
    lines = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines())
    names, values = (each for each in lines if each[0] == protocol)
    return int(values[names.index(name)])


def _sockets() -> Iterator[tuple[str, str, str]]:
    for table in Path("/proc/net").glob("tcp*"):
        for line in table.read_text().splitlines()[1:]:
            _, own, other, state, _ = line.split(maxsplit=4)
            yield own, other, state


def _end(text: str) -> End:
    """The kernel prints each four bytes of an address in the machine's order."""
    digits, _, port = text.partition(":")
    words = (int(digits[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(digits), 8))
    return end_of(b"".join(words), int(port, 16))
