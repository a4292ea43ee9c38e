"""Finds the times in which no operation was answered with success. No I/O."""

import math
from dataclasses import dataclass, replace

from krkn_plugins.load.ledger import MOMENTS_A_SECOND, Moment

# A wait with no error is an outage only if it is this long, and twice the shortest wait so far.
_SHORTEST_SILENCE_SECONDS = 0.5


@dataclass(frozen=True)
class Outage:
    at: float
    seconds: float
    is_over: bool = True

    @property
    def until(self) -> float:
        return self.at + self.seconds


class Outages:
    """One lasts from the first operation that left after a success, until the next success was answered."""

    def __init__(self, counts_silence: bool = True) -> None:
        self._counts_silence = counts_silence
        self._waiting_since: float | None = None
        self._has_error = False
        self._shortest_wait = math.inf
        self._kept: list[Outage] = []

    def see(self, moment: int, seen: Moment) -> Outage | None:
        """Moments come in order. Returns the outage that this one ends."""
        at = moment / MOMENTS_A_SECOND
        if seen.sent and self._waiting_since is None:
            self._waiting_since = at
        if self._waiting_since is None:
            return None
        if seen.error_sent_in / MOMENTS_A_SECOND >= self._waiting_since:
            self._has_error = True
        if not (seen.succeeded or seen.lost):
            return None
        outage = self._keep(self.current(at))
        if seen.succeeded:
            self._shortest_wait = min(self._shortest_wait, at - self._waiting_since)
        self._waiting_since, self._has_error = None, False
        return outage

    def close(self, at: float) -> Outage | None:
        outage = self._keep(self.current(at))
        return outage and replace(outage, is_over=False)

    def current(self, now: float) -> Outage | None:
        if self._waiting_since is None or now <= self._waiting_since:
            return None
        seconds = round(now - self._waiting_since, 2)
        is_silent = self._counts_silence and seconds > max(_SHORTEST_SILENCE_SECONDS, 2 * self._shortest_wait)
        if self._has_error or is_silent:
            return Outage(self._waiting_since, seconds)
        return None

    def longest(self, since: float, now: float) -> float:
        """Of those that were not over by `since`."""
        outages = filter(None, (*self._kept, self.current(now)))
        return max((each.seconds for each in outages if each.until > since), default=0)

    def _keep(self, found: Outage | None) -> Outage | None:
        if not found:
            return None
        # One that a longer one has followed is never the longest again, so the list stays short.
        self._kept = [each for each in self._kept if each.seconds > found.seconds]
        self._kept.append(found)
        return found
