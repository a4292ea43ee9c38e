"""Latencies in buckets 2% wide: any number of requests takes the same memory."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

_GROWTH = 1.02
_SHORTEST = 1e-5


def bucket_of(seconds: float) -> int:
    return math.ceil(math.log(max(seconds, _SHORTEST) / _SHORTEST, _GROWTH))


def seconds_of(bucket: int) -> float:
    """Its upper edge, so that a percentile is never flattering."""
    return _SHORTEST * _GROWTH**bucket


@dataclass
class Traffic:
    statuses: Counter[str] = field(default_factory=Counter)
    """By `2xx` and the like, `timeout`, `error`, and `canceled` for those that the end of a burst cut off."""
    latencies: Counter[int] = field(default_factory=Counter)

    def add(self, statuses: Mapping[str, int], latencies: Mapping[int, int]) -> None:
        self.statuses.update(statuses)
        self.latencies.update(latencies)

    @property
    def cut_off(self) -> int:
        return self.statuses["canceled"]

    @property
    def requests(self) -> int:
        return self.statuses.total() - self.cut_off

    @property
    def errors(self) -> int:
        return sum(count for status, count in self.statuses.items() if is_failure(status))

    def percentile(self, share: float) -> float | None:
        remaining = math.ceil(self.latencies.total() * share)
        for bucket in sorted(self.latencies):
            if (remaining := remaining - self.latencies[bucket]) <= 0:
                return seconds_of(bucket)
        return None


def is_failure(status: str) -> bool:
    return status in ("4xx", "5xx", "timeout", "error")
