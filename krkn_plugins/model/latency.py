"""How operations ended, and their latencies in buckets 2% wide: any number of requests takes the same memory."""

import math
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

_GROWTH = 1.02
_SHORTEST = 1e-5


def bucket_of(seconds: float) -> int:
    return math.ceil(math.log(max(seconds, _SHORTEST) / _SHORTEST, _GROWTH))


def seconds_of(bucket: int) -> float:
    """Its upper edge, so that a percentile is never flattering."""
    return _SHORTEST * _GROWTH**bucket


class Ending(StrEnum):
    OK = "ok"
    FAILED = "failed"
    """It surely had no effect: it was refused, or never sent."""
    UNKNOWN = "unknown"
    """It is an error to its user, and yet may have taken effect, as after a timeout."""
    CUT_OFF = "canceled"
    """The run ended before it did. It is not counted."""


class Cause(StrEnum):
    """The causes of an error that mean the same for every client. A client adds its own, such as an HTTP status."""

    UNRESOLVED = "name not resolved"
    NO_ROUTE = "no route"
    REFUSED = "connection refused"
    RESET = "connection reset"
    CLOSED = "connection closed"
    TIMEOUT = "timeout"
    UNTRUSTED = "TLS error: the certificate is not trusted, or is for another name"


@dataclass
class Traffic:
    endings: Counter[Ending] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)

    def add(self, other: "Traffic") -> None:
        self.endings.update(other.endings)
        self.latencies.update(other.latencies)

    @property
    def cut_off(self) -> int:
        return self.endings[Ending.CUT_OFF]

    @property
    def requests(self) -> int:
        return self.endings.total() - self.cut_off

    @property
    def errors(self) -> int:
        return self.endings[Ending.FAILED] + self.endings[Ending.UNKNOWN]

    def slower_than(self, seconds: float) -> int:
        return sum(count for bucket, count in self.latencies.items() if seconds_of(bucket) > seconds)

    def percentile(self, share: float) -> float | None:
        remaining = math.ceil(self.latencies.total() * share)
        for bucket in sorted(self.latencies):
            if (remaining := remaining - self.latencies[bucket]) <= 0:
                return seconds_of(bucket)
        return None


@dataclass
class StepTraffic(Traffic):
    """Of one step of a journey."""

    first_error: str = ""
    """What came back, with no secret in it."""

    def add(self, other: Traffic) -> None:
        super().add(other)
        if isinstance(other, StepTraffic):
            self.first_error = self.first_error or other.first_error
