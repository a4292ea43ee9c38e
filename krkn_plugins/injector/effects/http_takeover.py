"""Moves a connection to the proxy, at the moment that it starts a call which may match.

Until then it is not touched. A rule drops and logs the call's first packet. A new socket takes the server's place, with
the numbers from that packet, and the client's packets are readdressed to it. The server sees an idle connection end.
"""

import json
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from krkn_plugins.injector.effect import TOOL_ENVIRONMENT, EffectError, tool
from krkn_plugins.injector.effects.connections import Connection
from krkn_plugins.injector.effects.http_calls import is_http1_call, is_http2_call, is_http2_start, send_away
from krkn_plugins.injector.effects.http_packets import Flow, Packet, PacketLog, as_client, as_server
from krkn_plugins.injector.effects.http_proxy import HttpProxy
from krkn_plugins.injector.effects.http_rules import ADDRESS_TYPES, as_the_client, catching
from krkn_plugins.injector.effects.watch import read_end
from krkn_plugins.injector.protocol import InjectorRequest

# Some builds of nft echo a line, which must then fit in a pipe.
_AT_ONCE = 100
# A little less than Linux waits before it repeats a packet.
_HOLD_SECONDS = 0.15


class Takeover:
    def __init__(
        self, request: InjectorRequest, proxy: HttpProxy, serves: bool, exempt: Sequence[str], mark: int
    ) -> None:
        """`exempt` has rules for the outgoing packets that are not the app's. `mark` is on new connections."""
        self._proxy, self._serves, self._table = proxy, serves, f"inet {request.name}-open"
        self._is_watching = True
        self._moved: set[Flow] = set()
        self._taken: set[tuple[Flow, int]] = set()
        """With the number that its client had acknowledged, which tells it from a later one with the same ports."""
        self._scales: dict[Flow, tuple[int, int]] = {}
        self._held: dict[Flow, tuple[int, float]] = {}
        self._lock = threading.RLock()
        self._found = self._ended = 0
        self.problem: EffectError | None = None
        self._log = PacketLog(proxy.port)
        # The kernel removes the table when this nft ends, which it does with the injector.
        self._nft = subprocess.Popen(
            ["nft", "-i"], env=TOOL_ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self._tell(*catching(self._table, request, serves, exempt, mark, proxy.port))
        if serves:
            self._tell(*as_the_client(self._table, proxy.port, int(request.settings["ports"][0])))

    def watch(self, earlier: set[Connection], meanwhile: set[Connection]) -> None:
        """The rules add new connections by themselves, so they may know some of the second set."""
        ends = (
            ((str(each.own_address), each.own_port), (str(each.address), each.port)) for each in earlier | meanwhile
        )
        flows = [Flow(*other, *own) if self._serves else Flow(*own, *other) for own, other in ends]
        self._found = len(earlier) + max(0, len(meanwhile) - self._opened())
        self._tell(*(f"add element {self._table} watched_{_header(flow)} {{ {_key(flow)} }}" for flow in flows))
        threading.Thread(target=self._follow, daemon=True).start()

    def counts(self) -> dict[str, int]:
        """Of connections."""
        return {"untouched": self._found + self._opened() - len(self._taken), "ended": self._ended}

    def _opened(self) -> int:
        shown = json.loads(tool("nft", "--json", "list", "counter", *self._table.split(), "opened"))
        return int(shown["nftables"][-1]["counter"]["packets"])

    def stop_watching(self) -> None:
        with self._lock:
            self._is_watching = False
            sets = (f"{name}_{header}" for name in ("watched", "opening", "muted") for header in ADDRESS_TYPES)
            self._tell(*(f"flush set {self._table} {each}" for each in sets))

    def close(self) -> None:
        with self._lock:
            self._nft.kill()
            self._nft.wait()

    def _follow(self) -> None:
        try:
            for packet in self._log:
                with self._lock:
                    # The log may still hold repeats of a packet, whose call must not be made twice.
                    is_old = packet.flow in self._moved or (packet.flow, packet.acknowledged) in self._taken
                    if self._is_watching and not is_old:
                        self._see(packet)
        except (EffectError, OSError) as error:
            self.problem = EffectError(f"it could not take over a connection: {error}")

    def _see(self, packet: Packet) -> None:
        flow = packet.flow
        if flow not in self._scales:
            self._scales = _window_scales(self._serves)
        if flow not in self._scales:
            return  # It has closed since.
        if is_http1_call(packet.data) or is_http2_start(packet.data):
            self._take(packet)
        elif not is_http2_call(packet.data):
            # It only looked like a call. The client sends it again.
            self._tell(self._unwatch(flow))
        else:
            # While the client repeats it, the server can answer the calls that came before.
            sequence, since = self._held.setdefault(flow, (packet.sequence, time.monotonic()))
            if packet.sequence == sequence and time.monotonic() - since > _HOLD_SECONDS:
                self._take(packet)
                self._ended += 1

    def _take(self, packet: Packet) -> None:
        flow = packet.flow
        own = flow.server if self._serves else flow.client
        server = as_server(packet, own, *self._scales.pop(flow))
        with as_client(packet, own) as client:
            port = server.getsockname()[1]
            calls, answers = flow, Flow(own, port, flow.client, flow.client_port)
            reset = Flow(own, client.getsockname()[1], flow.server, flow.server_port)
            # Connection tracking must see the reset, so that a mesh's redirect still applies to it.
            self._tell(
                self._unwatch(flow),
                *self._readdress(calls, "notrack", "d", own, port),
                *self._readdress(answers, "notrack", "s", flow.server, flow.server_port),
                *self._readdress(reset, "tcp flags & rst != 0", "s", flow.client, flow.client_port),
            )
        self._moved.add(flow)
        self._taken.add((flow, packet.acknowledged))
        threading.Thread(target=self._serve, args=(server, packet, answers), daemon=True).start()
        self._forget(reset)

    def _serve(self, server: socket.socket, packet: Packet, answers: Flow) -> None:
        if is_http2_call(packet.data):
            send_away(server, packet.data)
        else:
            self._proxy.relay(server, packet.flow[:2], packet.flow[2:], packet.data)
        # For the last packets of the closing.
        time.sleep(0.5)
        with suppress(EffectError, OSError):
            self._forget(packet.flow, answers)
        self._moved.discard(packet.flow)

    def _readdress(self, flow: Flow, first: str, side: Literal["s", "d"], address: str, port: int) -> Iterator[str]:
        """Commands that give its packets another source or destination."""
        table, header, chain = self._table, _header(flow), _chain(flow)
        yield f"add chain {table} {chain}"
        yield f"add rule {table} {chain} {first} {header} {side}addr set {address} tcp {side}port set {port} accept"
        yield f"add element {table} moved_{header} {{ {_key(flow)} : goto {chain} }}"

    def _forget(self, *flows: Flow) -> None:
        elements = (f"delete element {self._table} moved_{_header(each)} {{ {_key(each)} }}" for each in flows)
        self._tell(*elements, *(f"delete chain {self._table} {_chain(each)}" for each in flows))

    def _unwatch(self, flow: Flow) -> str:
        element = f"element {self._table} watched_{_header(flow)} {{ {_key(flow)} }}"
        # It may have timed out, and what is not there cannot be deleted.
        return f"add {element}; delete {element}"

    def _tell(self, *commands: str) -> None:
        """A few are one step."""
        for start in range(0, len(commands), _AT_ONCE):
            self._run("; ".join(commands[start : start + _AT_ONCE]))

    def _run(self, commands: str) -> None:
        """nft is silent if they work, so a question follows, whose answer shows that it is done."""
        assert self._nft.stdin
        assert self._nft.stdout
        with self._lock:
            self._nft.stdin.write(f"{commands}\ndescribe tcp sport\n".encode())
            self._nft.stdin.flush()
            errors = []
            for line in self._nft.stdout:
                if b"inet_service (internet network service)" in line:
                    break
                errors += re.findall("Error: (.*)", line.decode())
            else:
                errors.append("it has ended")
        if errors:
            raise EffectError(f"nft: {errors[0]}")


def _window_scales(serves: bool) -> dict[Flow, tuple[int, int]]:
    """Of the client and the server, which are agreed only when a connection opens."""
    found = {}
    for line in tool("ss", "-HOtni", "state", "connected", "exclude", "time-wait").splitlines():
        (own, own_port), (other, port) = map(read_end, line.split()[3:5])
        # A server that defers accepting has no socket yet that could say. Most systems take about 7.
        others, owns = (7, 7) if line.startswith("SYN-RECV") else (0, 0)
        if scales := re.search(r"wscale:(\d+),(\d+)", line):
            others, owns = int(scales[1]), int(scales[2])
        if serves:
            found[Flow(str(other), port, str(own), own_port)] = others, owns
        else:
            found[Flow(str(own), own_port, str(other), port)] = owns, others
    return found


def _key(flow: Flow) -> str:
    return " . ".join(map(str, flow))


def _chain(flow: Flow) -> str:
    return re.sub(r"\W", "_", "_".join(map(str, ("moved", *flow))))


def _header(flow: Flow) -> str:
    return "ip6" if ":" in flow.client else "ip"
