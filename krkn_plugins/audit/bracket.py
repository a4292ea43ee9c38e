"""What the trials of a search say, and which value to try next. No I/O."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile

from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.model.events import Stage
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import counted
from krkn_plugins.report import shape

MOST_TRIALS = 12


@dataclass(frozen=True)
class Scale:
    """The values that one field can take, as numbers in its base unit."""

    mild: float
    harsh: float
    text_of: Callable[[float], str]
    step: float
    """The smallest difference that the field can express."""

    def middle(self, holds: float, breaks: float) -> float | None:
        """None once the two are close enough."""
        low, high = sorted((holds, breaks))
        if high <= low * shape.CLOSE_ENOUGH:
            return None
        middle = round(round((math.sqrt(low * high) if low else high / 4) / self.step) * self.step, 6)
        middle = max(middle, round(low + self.step, 6))
        return middle if middle < high else None


def answer_of(outcome: Outcome) -> shape.SearchOutcome:
    record, before = outcome.record, outcome.traffic(Stage.BEFORE)
    if record.verdict is Verdict.PASSED:
        return "holds" if outcome.is_complete else "unclear"
    found = record.diagnosis
    is_blamed = record.checks_passed < record.checks_made or (found and (found.cause or found.errors))
    was_healthy = not outcome.trouble_before and before.errors <= shape.FAILING_ERROR_RATE * before.requests
    return "breaks" if record.verdict is Verdict.FAILED and is_blamed and was_healthy else "unclear"


@dataclass
class Bracket:
    key: str
    scale: Scale
    tried: list[shape.SearchTrial] = field(default_factory=list)

    def shown(self, value: float) -> str:
        return f"{self.key} {self.scale.text_of(value)}"

    def ends(self) -> tuple[float | None, float | None]:
        """The last value up to which every trial held, and the first from which every trial broke."""
        values = self._values()
        held = list(takewhile(lambda each: "breaks" not in self._answers(each), values))
        broke = list(takewhile(lambda each: "holds" not in self._answers(each), reversed(values)))
        return held[-1] if held else None, broke[-1] if broke else None

    def next_value(self) -> float | None:
        holds, breaks = self.ends()
        if breaks is None and not self._answers(self.scale.harsh):
            return self.scale.harsh
        if holds is None and not self._answers(self.scale.mild):
            return self.scale.mild
        # A value that has gone both ways is not narrowed down further.
        may_narrow = len(self.tried) < MOST_TRIALS - 2 and all(len({*self._answers(at)}) == 1 for at in self._values())
        if may_narrow and holds is not None and breaks is not None and (middle := self.scale.middle(holds, breaks)):
            return middle
        return self._unrepeated_end()

    def result(self) -> Result:
        holds, breaks = self.ends()
        if holds is not None and breaks is not None:
            said = f"hold up to {self.shown(holds)}, and they break from {self.shown(breaks)}"
        elif holds is not None:
            said = f"hold up to {self.shown(holds)}"
        elif breaks is not None:
            said = f"break from {self.shown(breaks)}"
        else:
            return Result(Verdict.INCONCLUSIVE, "the trials contradict each other")
        remark = "" if self._unrepeated_end() is None else ", not all repeated"
        return Result(Verdict.PASSED, f"the limits {said} ({counted(len(self.tried), 'trial')}{remark})")

    def _unrepeated_end(self) -> float | None:
        return next((each for each in reversed(self.ends()) if each is not None and len(self._answers(each)) < 2), None)

    def _values(self) -> list[float]:
        """From mild to harsh."""
        values = {each["value"] for each in self.tried if each["outcome"] != "unclear"}
        return sorted(values, reverse=self.scale.mild > self.scale.harsh)

    def _answers(self, value: float) -> list[str]:
        return [each["outcome"] for each in self.tried if each["value"] == value and each["outcome"] != "unclear"]
