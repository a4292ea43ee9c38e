"""The time axis that all lanes share. A place on it is a percentage, so that the chart fits any window."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import Self

from krkn_plugins.model.status import moment
from krkn_plugins.report.html.units import NOTHING, duration

COLUMNS = 250
_MOST_TICKS = 8
_DAY = 86_400
_STRIDES = (0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200)


@dataclass(frozen=True)
class Axis:
    start: float
    seconds: float

    @classmethod
    def around(cls, moments: Iterable[float | None]) -> Self:
        known = [each for each in moments if each is not None] or [0]
        return cls(min(known), max(max(known) - min(known), 1))

    @property
    def end(self) -> float:
        return self.start + self.seconds

    def place(self, at: float) -> float:
        return round(min(max((at - self.start) / self.seconds, 0), 1) * 100, 2)

    def column(self, at: float) -> int:
        """What falls in one column is drawn as one, which bounds the size of a lane."""
        return int(self.place(at) * COLUMNS / 100)

    def offset(self, time: str | None) -> str:
        at = moment(time)
        return NOTHING if at is None else f"+{duration(max(at - self.start, 0))}"

    def ticks(self) -> list[tuple[float, str]]:
        least = self.seconds / _MOST_TICKS
        stride = next((each for each in _STRIDES if each >= least), ceil(least / _DAY) * _DAY)
        offsets = (number * stride for number in range(int(self.seconds / stride) + 1))
        return [(self.place(self.start + each), duration(each)) for each in offsets]
