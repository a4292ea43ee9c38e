"""Tells from one packet, in the middle of a connection, whether it starts an HTTP call."""

import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from krkn_plugins.injector.effects.http_config import METHODS
from krkn_plugins.injector.effects.http_paths import plain_start

# A long address may go on in the next packet.
_REQUEST_LINE = re.compile(rb"[A-Z]+ (\S+ HTTP/1\.[01]\r\n|[!-~]{1000,}\Z)")
# A frame starts with its length, type, flags and stream. This is HEADERS with END_HEADERS, on a client's stream.
_HEADERS, _HEADERS_MASK = bytes.fromhex("000000 01 04 00000001"), bytes.fromhex("ffc000 ff d6 80000001")
_GOAWAY = bytes.fromhex("000008 07 00 00000000")
_LAST_FRAME_TYPE = 9
_NEARBY_STREAMS = 2**16


def call_starts(settings: dict[str, Any]) -> Iterator[str]:
    """Conditions in nftables for a packet that may start a call which the fault matches. The proxy then decides."""
    path = max(plain_start(settings["path"]), plain_start(settings.get("pathPattern") or ""), "/", key=len)
    methods = [settings["method"]] if settings["method"] else METHODS
    texts = [f"{method} {target}".encode()[:64] for method in methods for target in (path, "http://")]
    # A TCP header has 5 words, or 8 with timestamps.
    for words in (5, 8):
        for text in texts:
            pieces = {words * 32 + at * 8: text[at : at + 16] for at in range(0, len(text), 16)}
            comparisons = (f"@th,{bit},{len(piece) * 8} 0x{piece.hex()}" for bit, piece in pieces.items())
            yield f"tcp doff {words} {' '.join(comparisons)}"
        yield f"tcp doff {words} @th,{words * 32},72 & 0x{_HEADERS_MASK.hex()} == 0x{_HEADERS.hex()}"


def is_http1_call(data: bytes) -> bool:
    return bool(_REQUEST_LINE.match(data))


def is_http2_call(data: bytes) -> bool:
    """Encrypted data starts as such a frame does now and then, so what follows must fit too."""
    if len(data) <= 9 or int.from_bytes(data[:9]) & int.from_bytes(_HEADERS_MASK) != int.from_bytes(_HEADERS):
        return False
    end = 9 + int.from_bytes(data[:3])
    if len(data) == end:
        return True
    if len(data) < end + 9:
        return _stream(data) < _NEARBY_STREAMS
    following = data[end:]
    is_nearby = not _stream(following) or abs(_stream(following) - _stream(data)) < _NEARBY_STREAMS
    return following[3] <= _LAST_FRAME_TYPE and is_nearby


def send_away(client: socket.socket, call: bytes) -> None:
    """HTTP/2 cannot be read from the middle. GOAWAY says that this call was not begun, so the client makes it anew."""
    last_begun, no_error = max(0, _stream(call) - 2), 0
    with client, suppress(OSError):
        client.settimeout(1)
        client.sendall(_GOAWAY + last_begun.to_bytes(4) + no_error.to_bytes(4))
        client.shutdown(socket.SHUT_WR)
        while client.recv(2**16):
            pass


def _stream(frame: bytes) -> int:
    return int.from_bytes(frame[5:9])
