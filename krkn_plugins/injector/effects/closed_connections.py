"""The kernel's notices of closed TCP sockets. They show connections that are too brief to be found in its tables."""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address

End = tuple[str, int]
Connection = tuple[End, End]
"""The pod's own end first."""

_NETLINK_SOCK_DIAG = 4
_DESTROYED_TCP_SOCKETS = 0b101
"""The groups for IPv4 and for IPv6."""
# A netlink header, and the start of an `inet_diag_msg`.
_NOTICE = struct.Struct("!16xB3xHH16s16s")
_MOST_AT_ONCE = 1000


def end_of(packed: bytes, port: int) -> End:
    address = ip_address(packed)
    return str(getattr(address, "ipv4_mapped", None) or address), port


class ClosedConnections:
    """It needs no capability. On a kernel that gives no notices, there are none."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self.is_told = False
        with suppress(OSError):
            self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, _NETLINK_SOCK_DIAG)
            self._socket.bind((0, _DESTROYED_TCP_SOCKETS))
            self.is_told = True

    def latest(self) -> Iterator[Connection]:
        """Of a very busy pod, only a part."""
        with suppress(OSError):
            for _ in range(_MOST_AT_ONCE if self._socket else 0):
                assert self._socket
                family, own_port, port, own, other = _NOTICE.unpack_from(self._socket.recv(4096))
                length = 4 if family == socket.AF_INET else 16
                if port:
                    yield end_of(own[:length], own_port), end_of(other[:length], port)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
