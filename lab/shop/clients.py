"""Calls to other services, over connections that are kept alive."""

import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from typing import TypeVar

T = TypeVar("T")


class Unavailable(Exception):
    pass


class Client:
    def __init__(self, host: str, timeout: float | None, tries: int = 1) -> None:
        self._host, self._timeout, self._tries = host, timeout, tries
        self._idle: deque[socket.socket] = deque(maxlen=8)

    def _call(self, port: int, exchange: Callable[[socket.socket], T]) -> T:
        for attempt in range(self._tries):
            connection = None
            try:
                connection = (attempt == 0 and self._take_idle()) or socket.create_connection(
                    (self._host, port), self._timeout
                )
                answer = exchange(connection)
            except (OSError, HTTPException, Unavailable):
                if connection:
                    connection.close()
            else:
                self._idle.append(connection)
                return answer
        raise Unavailable(self._host)

    def _take_idle(self) -> socket.socket | None:
        with suppress(IndexError):
            return self._idle.popleft()
        return None


class Http(Client):
    def get(self) -> str:
        status, body = self.send("GET", "/")
        if status != 200:
            raise Unavailable(self._host)
        return body

    def send(self, method: str, path: str, body: bytes = b"", authorization: str = "") -> tuple[int, str]:
        def exchange(connection: socket.socket) -> tuple[int, str]:
            http = HTTPConnection(self._host)
            http.sock = connection
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            http.request(method, path, body or None, {"Authorization": authorization} if authorization else {})
            reply = http.getresponse()
            text = reply.read().decode()
            if reply.status >= 500:
                raise Unavailable(self._host)
            return reply.status, text

        return self._call(8080, exchange)


class Redis(Client):
    def count(self, key: str) -> str:
        return self.command(f"INCR {key}")

    def command(self, line: str) -> str:
        """The last line of its answer."""

        def exchange(connection: socket.socket) -> str:
            connection.sendall(f"{line}\r\n".encode())
            if not (reply := connection.recv(256).decode()).startswith((":", "*")):
                raise Unavailable(self._host)
            return reply.split()[-1].removeprefix(":")

        return self._call(6379, exchange)
