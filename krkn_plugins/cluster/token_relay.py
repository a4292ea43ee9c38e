"""Keeps another process supplied with a login that expires."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.model.errors import ChaosError

_CHECK_SECONDS = 1


@contextmanager
def relaying_token(
    connection: Connection, hand_over: Callable[[bytes], object], warn: Callable[[str], object]
) -> Iterator[None]:
    """Hands the token over at first, since the process may be an adopted one, and then whenever it changes."""
    ended = clock.new_flag()

    def relay() -> None:
        handed, failures = b"", 0
        while not ended.wait(_CHECK_SECONDS):
            try:
                if (token := connection.token().encode()) != handed:
                    hand_over(token)
                    handed, failures = token, 0
            except ChaosError as error:
                if (failures := failures + 1) == 3:
                    warn(f"its login cannot be renewed, and may expire before it ends: {error}")

    if connection.renew:
        Task(relay)
    try:
        yield
    finally:
        ended.set()
