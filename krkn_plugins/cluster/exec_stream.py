"""The streams of `exec` and `attach`. In v4.channel.k8s.io, the first byte of a message names its channel."""

import json
import selectors
import ssl
from collections import defaultdict
from typing import Any
from urllib.parse import unquote, urlsplit

import websocket
from websocket import ABNF

from krkn_plugins.base import clock
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.model.errors import ChaosError

_STDIN, _STDOUT, _STDERR, _STATUS = range(4)
_KEPT_START, _KEPT_END = 100, 2**17
_LARGEST_MIB = 64


class ExecStream:
    def __init__(self, connection: Connection, path: str, timeout: float, keeps_all: bool = False) -> None:
        """Unless it `keeps_all` of standard output, the middle of a long one is dropped."""
        self._socket = websocket.create_connection(
            connection.server.replace("http", "ws", 1) + path,
            timeout,
            header=[f"{name}: {value}" for name, value in connection.headers().items()],
            subprotocols=["v4.channel.k8s.io"],
            sslopt={"context": connection.tls_context()}
            | ({"server_hostname": connection.server_name} if connection.server_name else {}),
            **_proxy_settings(connection.effective_proxy),
        )
        self._keeps_all = keeps_all
        self._channels: defaultdict[int, bytearray] = defaultdict(bytearray)
        self.is_open = True

    @property
    def stdout(self) -> str:
        return self._channels[_STDOUT].decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self._channels[_STDERR].decode(errors="replace")

    @property
    def exit_status(self) -> int | None:
        """None if the command did not start, or its end was not reported."""
        try:
            status = json.loads(self._channels[_STATUS])
            return 0 if status["status"] == "Success" else int(status["details"]["causes"][0]["message"])
        except (ValueError, LookupError, TypeError):
            return None

    def write_stdin(self, text: str) -> None:
        self._socket.send_binary(bytes([_STDIN]) + text.encode())

    def receive(self, timeout: float | None) -> None:
        """One message at most."""
        if not (self.is_open and self._has_input(timeout)):
            return
        opcode, message = self._socket.recv_data(control_frame=True)
        if opcode == ABNF.OPCODE_CLOSE:
            self.is_open = False
        elif opcode in (ABNF.OPCODE_BINARY, ABNF.OPCODE_TEXT) and message:
            self._keep(message[0], message[1:])

    def await_end(self, timeout: float | None = None) -> None:
        deadline = None if timeout is None else clock.Deadline(timeout)
        while self.is_open and not (deadline and deadline.passed):
            self.receive(deadline.remaining if deadline else None)

    def first_line(self, timeout: float) -> str:
        """Of its standard output. If none comes, the last complaint of the command, or else of the runtime."""
        deadline = clock.Deadline(timeout)
        while self.is_open and "\n" not in self.stdout and not deadline.passed:
            self.receive(deadline.remaining)
        if lines := self.stdout.splitlines():
            return lines[0]
        if lines := self.stderr.strip().splitlines():
            return lines[-1]
        status = json.loads(self._channels[_STATUS] or b"{}")
        return str(status.get("message", "it printed nothing"))

    def close(self) -> None:
        self.is_open = False
        self._socket.close()

    def _has_input(self, timeout: float | None) -> bool:
        if not (raw := self._socket.sock):
            self.is_open = False
            return False
        # TLS may have taken more than one message off the socket.
        if isinstance(raw, ssl.SSLSocket) and raw.pending():
            return True
        with selectors.DefaultSelector() as selector:
            selector.register(raw, selectors.EVENT_READ)
            return bool(selector.select(timeout))

    def _keep(self, channel: int, data: bytes) -> None:
        kept = self._channels[channel]
        kept += data
        if not (self._keeps_all and channel == _STDOUT):
            del kept[_KEPT_START:-_KEPT_END]
        elif len(kept) > _LARGEST_MIB * 2**20:
            raise ChaosError(f"its command printed more than the limit of {_LARGEST_MIB} MiB")


def _proxy_settings(proxy: str | None) -> dict[str, Any]:
    if not proxy:
        return {"http_no_proxy": ["*"]}
    if (parts := urlsplit(proxy)).scheme != "http":
        raise ChaosError(f"that works through an http:// proxy, and not through {parts.scheme}://")
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return {"http_proxy_host": parts.hostname, "http_proxy_port": parts.port or 80, "http_proxy_auth": login}
