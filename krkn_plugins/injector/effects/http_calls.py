"""Tells from one packet, in the middle of a connection, whether it starts an HTTP call."""

import re
import socket
from contextlib import suppress
from typing import Any

from krkn_plugins.injector.effects.http_config import METHODS
from krkn_plugins.injector.effects.http_paths import plain_start

# A long address may go on in the next packet.
_REQUEST_LINE = re.compile(rb"[A-Z]+ (\S+ HTTP/1\.[01]\r?\n|[!-~]{1000,}\Z)")
# A frame starts with its length, type, flags and stream. This is HEADERS with END_HEADERS, on a client's stream.
_HEADERS, _HEADERS_MASK = bytes.fromhex("000000 01 04 00000001"), bytes.fromhex("ffc000 ff d6 80000001")
_GOAWAY = bytes.fromhex("000008 07 00 00000000")
_PREFACE = b"PRI * HTTP/2.0\r\n"
# A TCP header has 5 words, or 8 with timestamps.
_HEADER_WORDS = (5, 8)
_LAST_FRAME_TYPE = 9
_NEARBY_STREAMS = 2**16


def _starting(start: bytes, mask: bytes) -> list[str]:
    return [f"tcp doff {each} @th,{each * 32},72 & 0x{mask.hex()} == 0x{start.hex()}" for each in _HEADER_WORDS]


PREFACE = _starting(_PREFACE[:9], b"\xff" * 9)
SERVER_SETTINGS = _starting(bytes.fromhex("000000 04 00 00000000"), bytes.fromhex("ffff01 ff ff ffffffff"))


def call_chains(settings: dict[str, Any]) -> dict[str, list[str]]:
    """In nftables, `calls` sends to `caught` a packet that may start a call which matches. The proxy then decides."""
    path = max(plain_start(settings["path"]), plain_start(settings.get("pathPattern") or ""), "/", key=len)[:48]
    chains = {"calls": [f"{each} goto caught" for each in _starting(_HEADERS, _HEADERS_MASK)]}
    for words in _HEADER_WORDS:
        for method in [settings["method"]] if settings["method"] else METHODS:
            at = words * 4 + len(method) + 1
            chains["calls"].append(f"tcp doff {words} {_has(f'{method} ', words * 4)} jump path_at_{at}")
            # Any letter of the path may be escaped.
            escapes = (_has("%", at + each) for each in range(1, len(path)))
            chains[f"path_at_{at}"] = [
                f"{each} goto caught" for each in (_has(path, at), _has("http://", at), *escapes)
            ]
    return chains


def _has(text: str, at: int) -> str:
    pieces = {at + each: text.encode()[each : each + 16] for each in range(0, len(text), 16)}
    return " ".join(f"@th,{byte * 8},{len(piece) * 8} 0x{piece.hex()}" for byte, piece in pieces.items())


def is_http1_call(data: bytes) -> bool:
    return bool(_REQUEST_LINE.match(data))


def is_http2_start(data: bytes) -> bool:
    return data.startswith(_PREFACE)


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
