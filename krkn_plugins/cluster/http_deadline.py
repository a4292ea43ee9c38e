"""One deadline for a whole HTTP answer. A socket's timeout is for each read, and would let an answer drip for ever."""

import http.client
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from urllib3 import PoolManager

_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


@contextmanager
def answered_within(seconds: float) -> Iterator[None]:
    """For what this thread reads in the block, through a pool that is `with_deadlines`."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def with_deadlines(pool: PoolManager) -> PoolManager:
    pool.pool_classes_by_scheme = {scheme: _timed(each) for scheme, each in pool.pool_classes_by_scheme.items()}
    return pool


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **settings: Any) -> None:
        super().__init__(sock, *arguments, **settings)
        raw: Any = self.fp.raw
        read_into, own_timeout = raw.readinto, sock.gettimeout()

        def read_in_time(buffer: Any) -> Any:
            deadline = _deadline.get()
            if (timeout := own_timeout if deadline is None else deadline - time.monotonic()) and timeout < 0:
                raise TimeoutError("timed out")
            sock.settimeout(timeout)
            return read_into(buffer)

        raw.readinto = read_in_time


@cache
def _timed(pool_class: Any) -> Any:
    """A SOCKS proxy has connections of its own sort."""
    if pool_class.ConnectionCls.response_class is _Response:
        return pool_class
    connection = type("Connection", (pool_class.ConnectionCls,), {"response_class": _Response})
    return type(pool_class.__name__, (pool_class,), {"ConnectionCls": connection})
