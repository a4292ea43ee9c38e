"""TCP packets that nftables has logged, and sockets that carry on the connections which they belong to."""

import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from krkn_plugins.injector.effect import EffectError

# From linux/netfilter/nfnetlink_log.h and linux/tcp.h.
_NETLINK_NETFILTER, _NETLINK_NO_ENOBUFS, _SOL_NETLINK = 12, 5, 270
_CONFIGURE, _REQUEST_WITH_ACK, _BIND, _COPY_PACKET, _PAYLOAD = 0x401, 5, 1, 2, 9
_REPAIR, _REPAIR_QUEUE, _QUEUE_SEQ, _REPAIR_OPTIONS, _TIMESTAMP, _REPAIR_WINDOW = 19, 20, 21, 22, 24, 29
_RECEIVE_QUEUE, _SEND_QUEUE, _OFF_WITHOUT_PROBE = 1, 2, -1
_MSS_OPTION, _SCALE_OPTION, _TIMESTAMP_OPTION = 2, 3, 8
# It fits every network that can carry IPv6.
_SEGMENT_BYTES = 1220


class Flow(NamedTuple):
    """A connection, from the side that makes the calls."""

    client: str
    client_port: int
    server: str
    server_port: int


class Packet(NamedTuple):
    flow: Flow
    sequence: int
    acknowledged: int
    window: int
    echoed_time: int | None
    data: bytes

    @classmethod
    def read(cls, raw: bytes) -> "Packet":
        if raw[0] >> 4 == 4:
            family, source, destination, tcp = socket.AF_INET, raw[12:16], raw[16:20], raw[(raw[0] & 15) * 4 :]
        else:
            family, source, destination, tcp = socket.AF_INET6, raw[8:24], raw[24:40], raw[40:]
        source_port, port, sequence, acknowledged, offset, window = struct.unpack_from("!HHIIBxH", tcp)
        flow = Flow(socket.inet_ntop(family, source), source_port, socket.inet_ntop(family, destination), port)
        options, data = tcp[20 : offset >> 2], tcp[offset >> 2 :]
        echoed_time = int.from_bytes(options[8:12]) if options.startswith(b"\x01\x01\x08\x0a") else None
        return cls(flow, sequence, acknowledged, window, echoed_time, data)


class PacketLog:
    """Receives the packets of rules with `log group NUMBER`."""

    def __init__(self, group: int) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER)
        # A packet that finds no room is sent again by its client.
        self._socket.setsockopt(_SOL_NETLINK, _NETLINK_NO_ENOBUFS, 1)
        body = struct.pack("!xxH", group)
        body += struct.pack("=HHB3x", 5, 1, _BIND)
        body += struct.pack("=HH", 10, 2) + struct.pack("!IB3x", 0xFFFF, _COPY_PACKET)
        self._socket.send(struct.pack("=IHH8x", 16 + len(body), _CONFIGURE, _REQUEST_WITH_ACK) + body)
        if struct.unpack_from("=i", self._socket.recv(4096), 16)[0]:
            raise EffectError("the node's kernel lacks nfnetlink_log")

    def __iter__(self) -> Iterator[Packet]:
        while True:
            for _, message in _parts(self._socket.recv(2**17), "=IH10x"):
                yield from (Packet.read(value) for kind, value in _parts(message[4:], "=HH") if kind == _PAYLOAD)


def _parts(data: bytes, header: str) -> Iterator[tuple[int, bytes]]:
    """Netlink's messages and their attributes both start with a length and a type, and are padded to four bytes."""
    while data:
        length, kind = struct.unpack_from(header, data)
        yield kind, data[struct.calcsize(header) : length]
        data = data[(length + 3) & ~3 :]


def as_server(packet: Packet, own_address: str, client_scale: int, server_scale: int) -> socket.socket:
    """A socket in the state that the server's would have after it read this packet, but on a port of its own."""
    flow, expected = packet.flow, (packet.sequence + len(packet.data)) % 2**32
    made = _connected(own_address, (flow.client, flow.client_port), packet.acknowledged, expected)
    options = [_MSS_OPTION, _SEGMENT_BYTES, _SCALE_OPTION, client_scale | server_scale << 16]
    if packet.echoed_time is not None:
        options += [_TIMESTAMP_OPTION, 0]
        # A client drops what seems older than the last that it saw. An odd number would mean microseconds.
        made.setsockopt(socket.IPPROTO_TCP, _TIMESTAMP, struct.pack("I", (packet.echoed_time + 1000) & 0xFFFFFFFE))
    made.setsockopt(socket.IPPROTO_TCP, _REPAIR_OPTIONS, struct.pack(f"{len(options)}I", *options))
    window = packet.window << client_scale
    windows = struct.pack("5I", packet.sequence, window, window, 0xFFFF, expected)
    made.setsockopt(socket.IPPROTO_TCP, _REPAIR_WINDOW, windows)
    made.setsockopt(socket.IPPROTO_TCP, _REPAIR, _OFF_WITHOUT_PROBE)
    return made


def as_client(packet: Packet, own_address: str) -> socket.socket:
    """A socket whose closing sends the reset that the server would take from its client in place of this packet."""
    made = _connected(own_address, (packet.flow.server, packet.flow.server_port), packet.sequence, packet.acknowledged)
    made.setsockopt(socket.IPPROTO_TCP, _REPAIR, _OFF_WITHOUT_PROBE)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return made


def _connected(own_address: str, peer: tuple[str, int], sent: int, received: int) -> socket.socket:
    """In repair mode, a socket connects without sending anything."""
    made = socket.socket(socket.AF_INET6 if ":" in own_address else socket.AF_INET)
    # Before the repair mode, in which it could get a port that is in use.
    made.bind((own_address, 0))
    made.setsockopt(socket.IPPROTO_TCP, _REPAIR, 1)
    for queue, number in ((_SEND_QUEUE, sent), (_RECEIVE_QUEUE, received)):
        made.setsockopt(socket.IPPROTO_TCP, _REPAIR_QUEUE, queue)
        made.setsockopt(socket.IPPROTO_TCP, _QUEUE_SEQ, struct.pack("I", number))
    made.connect(peer)
    return made
