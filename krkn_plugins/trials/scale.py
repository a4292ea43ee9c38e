"""The values that one field of a scenario can take, as numbers in its base unit."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from krkn_plugins.injector.effects.shaping import bytes_a_second
from krkn_plugins.model.values import Amount, Duration, Size

_CLOSE_ENOUGH = 1.25


@dataclass(frozen=True)
class Scale:
    mild: float
    harsh: float
    text_of: Callable[[float], str]
    step: float
    """The smallest difference that the field can express."""

    @classmethod
    def between(cls, mild: object, harsh: object) -> Self:
        """From two values as the kind has read them. Raises ValueError unless they are numbers of one sort."""
        (first, form, step), (second, other_form, _) = _read(mild), _read(harsh)
        if form != other_form or first == second:
            raise ValueError("needs two different values of the same sort")
        if isinstance(mild, Duration):
            return cls(first, second, lambda value: str(Duration(value)), step)
        return cls(first, second, lambda value: form.format(int(value) if value == int(value) else value), step)

    def middle(self, holds: float, breaks: float) -> float | None:
        """None once the two are close enough."""
        low, high = sorted((holds, breaks))
        if high <= low * _CLOSE_ENOUGH:
            return None
        middle = round(round((math.sqrt(low * high) if low else high / 4) / self.step) * self.step, 6)
        middle = max(middle, round(low + self.step, 6))
        return middle if middle < high else None


def _read(value: object) -> tuple[float, str, float]:
    if isinstance(value, Amount):
        return value.number, "{}%" if value.percent else "{}", 1
    if isinstance(value, Duration):
        return float(value), "{}s", 0.001
    if isinstance(value, Size) or type(value) is int:
        return int(value), "{}", 1
    if isinstance(value, float):
        return value, "{}", 0.1
    if isinstance(value, str) and re.fullmatch(r"[0-9.]+([kmgt]i?)?(bit|bps)", value):
        return bytes_a_second(value), "{}bps", 1
    raise ValueError("is not a number")
