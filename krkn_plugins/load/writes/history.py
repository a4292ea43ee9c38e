"""How each write ended: as one sender notes it, and as the run keeps it for all of them. No I/O."""

from array import array
from collections.abc import Callable, Iterable
from enum import IntEnum
from itertools import count
from typing import NamedTuple

from krkn_plugins.load.writes.ids import Ids


class Fate(IntEnum):
    NOT_SENT = 0
    """No sender has told of it."""
    ACKNOWLEDGED = 1
    REFUSED = 2
    """It surely had no effect."""
    UNKNOWN = 3


class Write(NamedTuple):
    number: int
    fate: Fate
    at: float
    """When it ended."""


class WriteLog:
    def __init__(self, ids: Ids, now: Callable[[], float], sender: int = 0, senders: int = 1) -> None:
        self.ids, self._now = ids, now
        self._numbers = count(sender, senders)
        self._open: set[int] = set()
        self._ended: list[Write] = []

    def begin(self) -> int:
        self._open.add(number := next(self._numbers))
        return number

    def end(self, number: int, fate: Fate) -> None:
        """Only its first end counts."""
        if number in self._open:
            self._open.remove(number)
            self._ended.append(Write(number, fate, round(self._now(), 3)))

    def take(self) -> list[Write]:
        ended, self._ended = self._ended, []
        return ended


class WriteHistory:
    def __init__(self, writes: Iterable[Write] = ()) -> None:
        self.fates, self.times = bytearray(), array("d")
        self.add(writes)

    def add(self, writes: Iterable[Write]) -> None:
        for number, fate, at in writes:
            while len(self.fates) <= number:
                self.fates.append(Fate.NOT_SENT)
                self.times.append(0)
            self.fates[number], self.times[number] = fate, at

    def copy(self) -> "WriteHistory":
        other = WriteHistory()
        other.fates, other.times = self.fates[:], self.times[:]
        return other

    def has_acknowledged(self, since: float, until: float) -> bool:
        pairs = zip(self.fates, self.times, strict=True)
        return any(fate == Fate.ACKNOWLEDGED and since <= at <= until for fate, at in pairs)
