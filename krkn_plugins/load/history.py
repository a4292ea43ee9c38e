"""All that the senders of one load have reported, in memory that does not grow with its length. No I/O."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Self

from krkn_plugins.load.ledger import SLICE_SECONDS, Batch, Moment, Slice, moment_of
from krkn_plugins.load.outages import Outage, Outages
from krkn_plugins.model.events import Stage
from krkn_plugins.model.measurements import Measurements

TAIL_SECONDS = 2
RECENT_SLICES = 240
"""Older ones are added up. By then it is known on which side of each of the fault's times they lie."""


@dataclass(frozen=True)
class FaultTimes:
    started_at: float | None = None
    over_at: float = math.inf
    """When the faults had ended and their targets were back."""
    exit_at: float | None = None
    """When a removed pod was last seen running, if that was after the recovery."""
    held_since: float = math.inf
    held_until: float = math.inf
    """Between these two, all the faults that hold were in place."""

    @classmethod
    def of(cls, measured: Measurements) -> Self:
        held = [each for each in measured.started if each.lifetime.is_held]
        return cls(
            measured.started_at,
            measured.over_at or measured.ended_at or math.inf,
            measured.stopping_until,
            max((each.started_at or 0 for each in held), default=math.inf),
            min((each.ended_at or math.inf for each in held), default=math.inf),
        )

    def stage_of(self, part: Slice) -> Stage:
        """One that was under way when the fault began has met it."""
        if self.started_at is None or part.until < self.started_at:
            return Stage.BEFORE
        return Stage.DURING if part.at < self.over_at else Stage.AFTER

    def are_alike(self, earlier: Slice, later: Slice) -> bool:
        """Whether no check would tell them apart."""
        borders = [(self.started_at or 0) - SLICE_SECONDS, self.held_since, self.held_until]
        borders += [self.over_at + TAIL_SECONDS, (self.exit_at or 0) - TAIL_SECONDS]
        return earlier.stage is later.stage and not any(earlier.at < each <= later.at for each in borders)


@dataclass
class _Progress:
    until: float = 0
    settled: float = 0
    has_ended: bool = False
    has_lost_batches: bool = False


class History:
    def __init__(self, senders: int = 1, counts_silence: bool = True) -> None:
        self._senders = [_Progress() for _ in range(senders)]
        self._early_slices: dict[float, Slice] = {}
        self._early_moments = defaultdict[int, Moment](Moment)
        """These two wait for the slowest sender."""
        self._sums: list[Slice] = []
        self._recent: deque[Slice] = deque()
        self._unstaged: deque[Slice] = deque()
        self.outages = Outages(counts_silence)
        self.has_success = False
        self.sources: set[str] = set()
        self.lost_until: float | None = None
        """Some of what was sent before this time is missing."""

    @property
    def slices(self) -> list[Slice]:
        return [*self._sums, *self._recent, *self._unstaged]

    @property
    def has_ended(self) -> bool:
        return all(each.has_ended for each in self._senders)

    @property
    def until(self) -> float:
        latest = max(each.until for each in self._senders)
        return min((each.until for each in self._senders if not each.has_ended), default=latest)

    @property
    def settled(self) -> float:
        return min((each.settled for each in self._senders if not each.has_ended), default=math.inf)

    @property
    def whole_until(self) -> float:
        """Up to this time, every sender was sending."""
        return min(each.until for each in self._senders)

    @property
    def current_outage(self) -> Outage | None:
        return self.outages.current(self.until)

    def add(self, sender: int, batch: Batch) -> list[Outage]:
        """Returns the outages that are now known to be over."""
        progress = self._senders[sender]
        if progress.has_ended:
            return []
        if progress.has_lost_batches:
            self.lost_until = max(self.lost_until or 0, batch.until, batch.settled)
        self._senders[sender] = _Progress(batch.until, batch.settled, batch.is_last)
        if batch.source:
            self.sources.add(batch.source)
        for part in batch.slices:
            self._early_slices.setdefault(part.at, Slice(part.at, part.until)).add(part)
        for moment, seen in batch.moments.items():
            self._early_moments[moment].add(seen)
        return self._catch_up()

    def lose_batches(self, sender: int) -> None:
        """Some have gone missing between its last batch and its next."""
        if not (progress := self._senders[sender]).has_ended:
            progress.has_lost_batches = True
            self._early_moments[moment_of(progress.until)].lost = True

    def lose_sender(self, sender: int) -> list[Outage]:
        """Nothing more will come from it. Unless its last batch has come, what it did at the end is missing."""
        progress = self._senders[sender]
        if progress.has_ended:
            return []
        progress.has_ended, self.lost_until = True, math.inf
        return self._catch_up()

    def take_staged(self, times: FaultTimes, leave: int = 0) -> list[Slice]:
        """Gives each new slice its stage, but for the last `leave` of them."""
        staged = []
        while len(self._unstaged) > leave:
            part = self._unstaged.popleft()
            part.stage = times.stage_of(part)
            staged.append(part)
        self._recent += staged
        while len(self._recent) > RECENT_SLICES:
            old = self._recent.popleft()
            if not (self._sums and times.are_alike(self._sums[-1], old)):
                self._sums.append(Slice(old.at, old.until, stage=old.stage))
            self._sums[-1].add(old)
        return staged

    def between(self, *stages: Stage, since: float = -math.inf, until: float = math.inf) -> Slice:
        """The sum of the slices in these stages, or in any."""
        total = Slice(since, since)
        for part in self.slices:
            if (not stages or part.stage in stages) and since <= part.at < until:
                total.add(part)
        return total

    def _catch_up(self) -> list[Outage]:
        for at in sorted(self._early_slices):
            if at < self.settled:
                self._unstaged.append(part := self._early_slices.pop(at))
                self.has_success |= part.first_success_at is not None
        over = []
        for moment in sorted(self._early_moments):
            if moment < moment_of(self.until) or self.has_ended:
                seen = self._early_moments.pop(moment)
                self.has_success |= seen.succeeded
                over.append(self.outages.see(moment, seen))
        if self.has_ended:
            over.append(self.outages.close(self.until))
        return [each for each in over if each]
