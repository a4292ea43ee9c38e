"""Lines for the standard input of a running container."""

from collections.abc import Callable
from contextlib import suppress

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.model.errors import ChaosError

TAKES_INPUT = {"stdin": True, "stdinOnce": True}
"""The fields of such a container. Its input closes with the connection, so also when this process is killed."""
_BEAT_SECONDS = 5


class Attachment:
    """An empty line every few seconds tells the container, and each proxy on the way, that it is still in use."""

    def __init__(self, write: Callable[[str], object], close: Callable[[], object]) -> None:
        self._write, self._close, self._closed = write, close, clock.new_flag()
        Task(self._beat)

    @property
    def is_open(self) -> bool:
        return not self._closed.is_set()

    def send(self, line: str) -> None:
        try:
            self._write(f"{line}\n")
        except Exception as error:
            self.close()
            raise ChaosError(f"the connection to its container has ended ({type(error).__name__})") from None

    def close(self) -> None:
        self._closed.set()
        with suppress(Exception):  # It may be broken already.
            self._close()

    def _beat(self) -> None:
        with suppress(ChaosError):
            while not self._closed.wait(_BEAT_SECONDS):
                self.send("")
