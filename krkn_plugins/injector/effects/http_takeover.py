"""Moves a connection that was open before the fault to the proxy, at the moment that it starts a call.

Until then it is not touched. A rule drops and logs the call's first packet. A new socket takes the server's place, with
the numbers from that packet, and the client's packets are readdressed to it. The server sees an idle connection end.
"""

import math
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from krkn_plugins.injector.effect import TOOL_ENVIRONMENT, EffectError, tool
from krkn_plugins.injector.effects.connections import Connection, read_end
from krkn_plugins.injector.effects.http_calls import call_starts, is_http1_call, is_http2_call, send_away
from krkn_plugins.injector.effects.http_packets import Flow, Packet, PacketLog, as_client, as_server
from krkn_plugins.injector.effects.http_proxy import HttpProxy
from krkn_plugins.injector.protocol import InjectorRequest

_ADDRESS_TYPES = {"ip": "ipv4_addr", "ip6": "ipv6_addr"}
_LOST_MARK = 0x6B000000
# Some builds of nft echo a line, which must then fit in a pipe.
_AT_ONCE = 100
# A little less than Linux waits before it repeats a packet.
_HOLD_SECONDS = 0.15


class Takeover:
    def __init__(self, request: InjectorRequest, proxy: HttpProxy, serves: bool, exempt: Sequence[str]) -> None:
        """`exempt` has rules for the outgoing packets that are not the app's."""
        self._proxy, self._serves, self._table = proxy, serves, f"inet {request.name}-open"
        self._watched: dict[Flow, tuple[int, int]] = {}
        """With the window scales of the client and the server."""
        self._held: dict[Flow, tuple[int, float]] = {}
        self._lock = threading.RLock()
        self._found = self._taken = self._ended = 0
        self.problem: EffectError | None = None
        self._log = PacketLog(proxy.port)
        # The kernel removes the table when this nft ends, which it does with the injector.
        self._nft = subprocess.Popen(
            ["nft", "-i"], env=TOOL_ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self._tell(*self._rules(request, exempt))

    def watch(self, connections: Iterable[Connection], seconds: float) -> None:
        scales, timeout = _window_scales(), f"timeout {math.ceil(seconds)}s"
        with self._lock:
            for each in connections:
                own, other = (str(each.own_address), each.own_port), (str(each.address), each.port)
                others_scale, own_scale = scales.get((*own, *other), (0, 0))
                if self._serves:
                    self._watched[Flow(*other, *own)] = others_scale, own_scale
                else:
                    self._watched[Flow(*own, *other)] = own_scale, others_scale
            self._found = len(self._watched)
            commands = [
                f"add element {self._table} watched_{_header(flow)} {{ {_key(flow)} {timeout} }}"
                for flow in self._watched
            ]
            for start in range(0, len(commands), _AT_ONCE):
                self._tell(*commands[start : start + _AT_ONCE])
        threading.Thread(target=self._follow, daemon=True).start()

    def counts(self) -> dict[str, int]:
        """Of connections."""
        return {"untouched": self._found - self._taken, "ended": self._ended}

    def stop_watching(self) -> None:
        with self._lock:
            self._watched.clear()
            self._tell(*(f"flush set {self._table} watched_{header}" for header in _ADDRESS_TYPES))

    def _rules(self, request: InjectorRequest, exempt: Sequence[str]) -> Iterator[str]:
        table = self._table
        yield f"add table {table} {{ flags owner; }}"
        # Before connection tracking, and so before a mesh's redirect.
        yield f"add chain {table} leaving {{ type route hook output priority -300; }}"
        yield f"add chain {table} arriving {{ type filter hook prerouting priority -300; }}"
        # With no NAT chain left, the kernel would stop translating the last packets of the proxy's connections.
        yield f"add chain {table} keep_nat {{ type nat hook output priority -109; }}"
        yield f"add rule {table} keep_nat ct state new accept"
        yield f"add chain {table} calls"
        if not self._serves:
            yield from (f"add rule {table} calls {rule}" for rule in exempt)
        yield f"add chain {table} caught"
        yield f"add rule {table} caught log group {self._proxy.port} queue-threshold 1"
        if self._serves:
            yield f"add rule {table} caught drop"
        else:
            # A socket is told of a drop on the way out, and would then take no answer to a packet that it never sent.
            for header, version, loopback in (("ip", 4, "127.0.0.1"), ("ip6", 6, "::1")):
                lose = f"notrack meta mark set {_LOST_MARK} {header} daddr set {loopback}"
                yield f"add rule {table} caught meta nfproto ipv{version} {lose}"
            yield f"add rule {table} arriving meta mark {_LOST_MARK} drop"
        yield from (f"add rule {table} calls {start} goto caught" for start in call_starts(request.settings))
        hook = "arriving" if self._serves else "leaving"
        for header, address in _ADDRESS_TYPES.items():
            key_type = f"{address} . inet_service . {address} . inet_service"
            key = f"{header} saddr . tcp sport . {header} daddr . tcp dport"
            yield f"add set {table} watched_{header} {{ type {key_type}; flags dynamic, timeout; }}"
            yield f"add map {table} moved_{header} {{ type {key_type} : verdict; }}"
            yield f"add rule {table} leaving {key} vmap @moved_{header}"
            if self._serves:
                yield f'add rule {table} arriving iifname != "lo" {key} vmap @moved_{header}'
            # A new connection with the same ports is not the one that was open.
            yield f"add rule {table} {hook} tcp flags & syn != 0 delete @watched_{header} {{ {key} }}"
            yield f"add rule {table} {hook} {key} @watched_{header} goto calls"

    def _follow(self) -> None:
        try:
            for packet in self._log:
                with self._lock:
                    if packet.flow in self._watched:
                        self._see(packet)
        except (EffectError, OSError) as error:
            self.problem = EffectError(f"it could not take over a connection that was open: {error}")

    def _see(self, packet: Packet) -> None:
        flow = packet.flow
        if is_http1_call(packet.data):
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
        server = as_server(packet, own, *self._watched[flow])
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
        self._forget(reset)
        self._taken += 1
        threading.Thread(target=self._serve, args=(server, packet, answers), daemon=False).start()

    def _serve(self, server: socket.socket, packet: Packet, answers: Flow) -> None:
        if is_http2_call(packet.data):
            send_away(server, packet.data)
        else:
            self._proxy.relay(server, packet.flow[:2], packet.flow[2:], packet.data)
        # For the last packets of the closing.
        time.sleep(0.5)
        with suppress(EffectError, OSError):
            self._forget(packet.flow, answers)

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
        del self._watched[flow]
        element = f"element {self._table} watched_{_header(flow)} {{ {_key(flow)} }}"
        # It may have timed out, and what is not there cannot be deleted.
        return f"add {element}; delete {element}"

    def _tell(self, *commands: str) -> None:
        """All in one step. nft is silent if they work, so a question follows, whose answer shows that it is done."""
        assert self._nft.stdin
        assert self._nft.stdout
        with self._lock:
            self._nft.stdin.write(f"{'; '.join(commands)}\ndescribe tcp sport\n".encode())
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


def _window_scales() -> dict[tuple[str, int, str, int], tuple[int, int]]:
    """Of the other end and of the pod's own, which are agreed only when a connection opens."""
    found = {}
    for line in tool("ss", "-HOtni", "state", "established").splitlines():
        if scales := re.search(r"wscale:(\d+),(\d+)", line):
            (own, own_port), (other, port) = map(read_end, line.split()[2:4])
            found[str(own), own_port, str(other), port] = int(scales[1]), int(scales[2])
    return found


def _key(flow: Flow) -> str:
    return " . ".join(map(str, flow))


def _chain(flow: Flow) -> str:
    return re.sub(r"\W", "_", "_".join(map(str, ("moved", *flow))))


def _header(flow: Flow) -> str:
    return "ip6" if ":" in flow.client else "ip"
