"""The server to which HAProxy sends the calls that are to fail.

HAProxy can answer by itself, but it then cuts off a client that is still sending, which never reads the status.
"""

import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any


def answer_all(path: Path, settings: dict[str, Any]) -> None:
    """In the background. It answers at once, since a stream may have no end, and then reads whatever comes."""
    code, body = int(settings["status"] or 200), settings.get("body", "").encode(errors="replace")
    lines = [f"HTTP/1.1 {code} {next((each.phrase for each in HTTPStatus if each == code), 'Fault')}"]
    if grpc_status := settings["grpcStatus"]:
        lines += ["content-type: application/grpc", f"grpc-status: {int(grpc_status)}", "grpc-message: krkn-plugins"]
    lines += (f"{name}: {value}" for name, value in settings.get("headers", {}).items())
    answer = "\r\n".join([*lines, f"content-length: {len(body)}", "", ""]).encode() + body
    door = socket.create_server(str(path), family=socket.AF_UNIX, backlog=4096)

    def serve(call: socket.socket) -> None:
        with call, suppress(OSError):
            call.recv(2**16)
            call.sendall(answer)
            while call.recv(2**16):
                pass

    def accept() -> None:
        while True:
            threading.Thread(target=serve, args=(door.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
