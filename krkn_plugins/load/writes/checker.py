"""Sets what was read back against the history of the writes. No I/O."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from krkn_plugins.load.checks import Check
from krkn_plugins.load.writes.history import Fate, WriteHistory
from krkn_plugins.load.writes.ids import Read
from krkn_plugins.model.events import Loss
from krkn_plugins.model.measurements import Limit
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import counted

SECONDS_BETWEEN_READS = 2
# A write may only be late, so it takes longer to call one lost than to find that none is.
_SECONDS_TO_CONFIRM = 5
_NEAR_SECONDS = 2


class WriteLimits(NamedTuple):
    lost: int = 0
    duplicated: int | None = 0
    """None if a read cannot show any."""
    seconds_lost: Duration | None = None


@dataclass
class Anomalies:
    """The numbers of the writes. One whose fate is unknown may be there or not."""

    lost: list[int] = field(default_factory=list)
    duplicated: list[int] = field(default_factory=list)
    unexpected: list[int] = field(default_factory=list)
    refused_but_present: list[int] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())


def compare(history: WriteHistory, copies: bytes) -> Anomalies:
    found = Anomalies()
    for number, (fate, times) in enumerate(zip_longest(history.fates, copies, fillvalue=0)):
        if not times:
            if fate == Fate.ACKNOWLEDGED:
                found.lost.append(number)
        elif fate == Fate.NOT_SENT:
            found.unexpected.append(number)
        elif fate == Fate.REFUSED:
            found.refused_but_present.append(number)
        elif times > 1:
            found.duplicated.append(number)
    return found


class _Said(NamedTuple):
    at: float
    found: Anomalies
    markers: int


class Agreement:
    """Takes reads until whole and current ones, which are seconds apart, have said the same."""

    def __init__(self, history: WriteHistory, within: float = 0) -> None:
        """`within` is how long a write may take to show."""
        self._history, self._within = history, within
        self._said: _Said | None = None
        self.result: Anomalies | None = None
        self.doubt = "nothing was read"
        """Why there is no result yet."""
        self.fewest_missing = math.inf

    def see(self, read: Read, at: float) -> None:
        earlier, self._said = self._said, None
        if read.problem:
            self.doubt = read.problem
            return
        found = compare(self._history, read.copies)
        self.fewest_missing = min(self.fewest_missing, len(found.lost))
        if not read.markers:
            self.doubt = "a new write did not show in what was read, so that is out of date or lacks its last pages"
        elif found.lost and read.caution:
            self.doubt = f"{counted(len(found.lost), 'write')} did not show, but {read.caution}"
        elif earlier and earlier.found == found:
            self._said = earlier
            seconds = max(_SECONDS_TO_CONFIRM, self._within) if found else SECONDS_BETWEEN_READS / 2
            # A listing that is cut short has no room for a further marker.
            if at - earlier.at >= seconds and (not found.lost or read.markers > earlier.markers):
                self.result = found
        else:
            self._said = _Said(at, found, read.markers)
            self.doubt = "no two reads agreed, as when a listing has further pages or its entries expire"


def why_untried(history: WriteHistory, started_at: float, ended_at: float) -> str | None:
    """Of a fault that lasted between those times."""
    if history.has_acknowledged(started_at - _NEAR_SECONDS, max(ended_at, started_at + _NEAR_SECONDS)):
        return None
    return f"no write was acknowledged in the fault or in the {_NEAR_SECONDS}s before it; raise the load's `rate`"


def why_unbounded(history: WriteHistory, found: Anomalies, limits: WriteLimits) -> str | None:
    if limits.seconds_lost is not None and history.fates.find(Fate.ACKNOWLEDGED) in found.lost:
        return "its very first write was lost, so the loss may reach back further than maxSecondsLost; give a `wait`"
    return None


def losses_in(history: WriteHistory, lost: Sequence[int], interval: float) -> list[Loss]:
    """The stretches of time whose writes were lost. `interval` is the time between two writes."""
    stretches: list[list[float]] = []
    for at in sorted(history.times[each] for each in lost):
        if not stretches or at - stretches[-1][-1] > max(1, 3 * interval):
            stretches.append([])
        stretches[-1].append(at)
    return [Loss(each[0], round(each[-1] - each[0] + interval, 3), len(each)) for each in stretches]


def seconds_lost(losses: Sequence[Loss]) -> float:
    """From the first lost write to the last, which is how far back the data can no longer be trusted."""
    return round(losses[-1].at + losses[-1].seconds - losses[0].at, 3) if losses else 0


def checks_of(found: Anomalies, history: WriteHistory, seconds: float, limits: WriteLimits) -> Iterator[Check]:
    lost, duplicated = len(found.lost), len(found.duplicated)
    said = f"{lost} of {history.fates.count(Fate.ACKNOWLEDGED)} acknowledged writes were lost"
    if lost:
        said += f", those of {seconds:.1f}s"
    if limits.seconds_lost is None:
        yield Check(Limit.LOST, lost <= limits.lost, f"{said}, and the limit is {limits.lost}")
    else:
        holds = seconds <= limits.seconds_lost
        yield Check(Limit.SECONDS_LOST, holds, f"{said}, and the limit is {limits.seconds_lost}")
    if limits.duplicated is not None:
        said = f"{duplicated} writes were stored more than once, and the limit is {limits.duplicated}"
        yield Check(Limit.DUPLICATED, duplicated <= limits.duplicated, said)
    if found.unexpected or found.refused_but_present:
        said = f"{len(found.refused_but_present)} writes were refused and {len(found.unexpected)} were never sent"
        yield Check(Limit.UNEXPECTED, False, f"{said}, and yet they are stored")
