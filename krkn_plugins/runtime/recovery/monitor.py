"""The waiting that all recoveries share."""

from abc import ABC, abstractmethod
from queue import Empty
from typing import Any

from krkn_plugins.base import clock
from krkn_plugins.cluster.follower import Changed, Follower, Lost, Relisted
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.errors import explain
from krkn_plugins.model.events import TargetNotRecovered
from krkn_plugins.model.objects import Target
from krkn_plugins.runtime.context import Context

_REVIEW_SECONDS = 1.0


class Monitor(ABC):
    """Followers stamp and queue what they see, so a time is right however late it is looked at."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen: clock.Queue[Changed[Any] | Relisted[Any] | Lost | None] = clock.new_queue()
        self._followers: list[Follower[Any]] = []

    @abstractmethod
    def expect(self, target: Target, since: float) -> None: ...

    @abstractmethod
    def _waiting(self) -> bool: ...

    @abstractmethod
    def _missing(self) -> dict[Target, str]:
        """Each target that is not back, and what it lacks."""

    @abstractmethod
    def _observe(self, seen: Changed[Any] | Relisted[Any]) -> None: ...

    def _review(self) -> None:  # noqa: B027
        """Called every second of a wait."""

    def wait(self, deadline: float) -> dict[Target, str]:
        """Returns the targets that were not back by the deadline, which is on the monotonic clock."""
        lost: Exception | None = None
        review_at = clock.monotonic() + _REVIEW_SECONDS
        with self._context.cancel.calling(lambda: self._seen.put(None)):
            while self._waiting() and not _denied(lost):
                self._context.cancel.check()
                now = clock.monotonic()
                if now >= deadline and self._seen.empty():
                    break
                if now >= review_at:
                    self._review()
                    review_at = clock.monotonic() + _REVIEW_SECONDS
                seen = self._next(min(deadline, review_at) - now)
                if isinstance(seen, Lost):
                    lost = seen.error
                elif seen:
                    lost = None
                    self._observe(seen)
        missing = {target: explain(lost) if lost else why for target, why in self._missing().items()}
        for target, why in missing.items():
            self._context.recorder.record(TargetNotRecovered(target, why))
        return missing

    def close(self) -> None:
        for follower in self._followers:
            follower.close()

    def _next(self, timeout: float) -> Changed[Any] | Relisted[Any] | Lost | None:
        try:
            return self._seen.get(timeout=max(0, timeout))
        except Empty:
            return None


def _denied(error: Exception | None) -> bool:
    return isinstance(error, ApiError) and error.status in (403, 404)
