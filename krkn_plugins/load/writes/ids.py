"""The ids of one tick's writes. Each is a UUID that holds its number, so a million of them take a megabyte. No I/O."""

import re
import secrets
import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass

from krkn_plugins.model.image import MARK_DIGITS

MOST_WRITES = 1_000_000
LOAD_SERIES, UNSENT_SERIES = 0, 0xFFFF
"""Any series between them is that of one reader's markers."""
_MOST_COPIES = 255


def new_mark() -> str:
    return secrets.token_hex(MARK_DIGITS // 2)


@dataclass(frozen=True)
class Ids:
    mark: str
    """What all of them share, and no other tick's has."""
    series: int = LOAD_SERIES

    def of(self, number: int) -> str:
        return f"{number:08x}-{self.series:04x}-{self.ending}"

    @property
    def ending(self) -> str:
        return f"4{self.mark[:3]}-8{self.mark[3:6]}-{self.mark[6:]}"


class Tally:
    """Counts the ids in what one read gives. An app may keep them in capitals, with no hyphens or in a longer text."""

    def __init__(self, markers: Ids) -> None:
        self.markers = markers
        self._id = re.compile("([0-9a-f]{8})-?([0-9a-f]{4})-?" + markers.ending.replace("-", "-?"), re.IGNORECASE)
        self._copies = bytearray()
        self._markers_found: set[int] = set()

    def add(self, text: str, only: str | None = None) -> None:
        """`only` is the id that was asked for, since an app may answer with others too."""
        for found in self._id.finditer(text):
            if only and not only.startswith(f"{found[1]}-{found[2]}".lower()):
                continue
            number, series = int(found[1], 16), int(found[2], 16)
            if series == self.markers.series:
                self._markers_found.add(number)
            elif series == LOAD_SERIES:
                self._count(number)

    def _count(self, number: int) -> None:
        if number > MOST_WRITES:  # All of those count as one that was never sent.
            number = MOST_WRITES
        while len(self._copies) <= number:
            self._copies.append(0)
        if self._copies[number] < _MOST_COPIES:
            self._copies[number] += 1

    def as_read(self, caution: str = "") -> "Read":
        return Read(b64encode(zlib.compress(self._copies)).decode(), len(self._markers_found), caution=caution)


@dataclass(frozen=True)
class Read:
    """One attempt to read all the writes back."""

    packed: str = ""
    markers: int = 0
    """How many it has of those that were written since the reader started. Without one, it is out of date."""
    problem: str = ""
    """Why it is not whole."""
    caution: str = ""
    """Why a write could be missing with no fault."""
    is_of_one_copy: bool = False

    @property
    def copies(self) -> bytes:
        """By its number, how often each write was found."""
        return zlib.decompress(b64decode(self.packed))
