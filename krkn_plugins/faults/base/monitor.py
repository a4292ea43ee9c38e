"""Sees faults hold and targets recover. A follower notes when it saw a thing, however late that is looked at."""

import math
from abc import ABC
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Listing
from krkn_plugins.cluster.follower import Changed, Follower, Lost, Relisted, present_in
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.model.measurements import EarlyEnd
from krkn_plugins.model.objects import Json

Inbox = clock.Queue[Callable[[], object]]
"""Work for the tick's own thread, which is the only one that changes a fault once it has started."""

KILL_SECONDS = 10
"""A pod that is still there this long after its grace period is on a node that does not answer."""

_HOLD_POLL_SECONDS = 1
_RECOVERY_POLL_SECONDS = 0.25
# An API server that has just started refuses everyone until it has read its roles.
_REFUSED_SECONDS = 5


class Monitor(ABC):  # noqa: B024
    recovers_in_place = False
    """Whether a fault that is left to its workflow has a recovery to await all the same."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._followers: dict[object, Follower[Any]] = {}
        self.lost: Exception | None = None
        """Why the targets cannot be read just now."""
        self._refused_since: float | None = None

    @property
    def denied(self) -> bool:
        return self._refused_since is not None and clock.now() - self._refused_since >= _REFUSED_SECONDS

    def observe(self, fault: AppliedFault) -> None:  # noqa: B027
        """Its hold has begun. A monitor ends a fault that it sees gone."""

    def has_taken_effect(self, fault: AppliedFault) -> bool:
        """Most faults do as soon as they have started."""
        return True

    def doubts(self) -> Iterable[str]:
        """Asked once its faults have been undone: why one may not have been felt after all."""
        return ()

    def remarks(self) -> Iterable[str]:
        """Asked once it is closed: what the verdict's message should tell."""
        return ()

    def expect(self, fault: AppliedFault) -> bool:
        """Its recovery has begun. False if there is none to await."""
        return False

    def settles_at(self, fault: AppliedFault) -> float:
        """Until when a target that is back must still be watched. It is infinite while that is down again."""
        return 0

    def review(self) -> None:  # noqa: B027
        """Called every second."""

    def close(self) -> None:
        for follower in self._followers.values():
            follower.close()

    def _follow(
        self,
        key: object,
        relist: Callable[[], Listing[Any]],
        watch: Callable[[str], Iterator[Json]],
        keep: Callable[[Json], Any],
        on_seen: Callable[[Changed[Any] | Relisted[Any]], None],
        version: str | None = None,
        poll_seconds: float = _RECOVERY_POLL_SECONDS,
        at_once: Callable[[Changed[Any] | Relisted[Any]], None] = lambda _seen: None,
    ) -> None:
        """It takes the place of the last follower with this key. `at_once` is called on the follower's thread."""

        def pass_on(seen: Changed[Any] | Relisted[Any] | Lost) -> None:
            if not isinstance(seen, Lost):
                at_once(seen)
            self._inbox.put(partial(take, seen))

        def take(seen: Changed[Any] | Relisted[Any] | Lost) -> None:
            if not follower.closed:
                self.lost = seen.error if isinstance(seen, Lost) else None
                refused = isinstance(self.lost, ApiError) and self.lost.status in (403, 404)
                self._refused_since = (self._refused_since or clock.now()) if refused else None
                if not isinstance(seen, Lost):
                    on_seen(seen)

        if key in self._followers:
            self._followers[key].close()
        follower = Follower(relist, watch, keep, pass_on, poll_seconds)
        self._followers[key] = follower
        follower.start(version)


class ObjectMonitor(Monitor):
    """For a change to one object. Its first read comes after the write, so all that it sees includes that."""

    def observe(self, fault: AppliedFault) -> None:
        self._follow_target(fault, since_the_hold=True)

    def _follow_target(self, fault: AppliedFault, since_the_hold: bool = False) -> None:
        """The hold's follower stays through the undo, so that what it saw meanwhile keeps its time."""
        api, namespace, change = fault.context.api, fault.context.namespace, fault.change
        assert change

        def target_in(seen: Changed[Json] | Relisted[Json]) -> Json | None:
            found = present_in(seen)
            return next(filter(change.is_on, found), None)

        def note_the_end(seen: Changed[Json] | Relisted[Json]) -> None:
            if not ((current := target_in(seen)) and change.is_in_place(current)):
                fault.seen_undone_at = fault.seen_undone_at or seen.at

        def on_seen(seen: Changed[Json] | Relisted[Json]) -> None:
            current = target_in(seen)
            if current is None:
                fault.end(seen.at, EarlyEnd.UNDONE_BY_OTHERS if change.undone_by_deletion else EarlyEnd.TARGET_GONE)
            elif fault.in_place and not change.is_in_place(current):
                fault.ended_by = _latest_writer(current, (fault.started_at or 0) + api.now() - clock.now())
                fault.end(seen.at, EarlyEnd.UNDONE_BY_OTHERS)
            elif since_the_hold and not fault.in_place and change.is_in_place(current):
                return  # It was read before the undo.
            self._see(fault, current, seen.at)

        read = partial(api.list_one, change.resource, namespace, change.target.name)
        watch = partial(api.watch, change.resource, namespace, fieldSelector=f"metadata.name={change.target.name}")
        poll_seconds = _HOLD_POLL_SECONDS if since_the_hold else _RECOVERY_POLL_SECONDS
        self._follow((fault, since_the_hold), read, watch, dict, on_seen, None, poll_seconds, note_the_end)

    def _see(self, fault: AppliedFault, current: Json | None, at: float) -> None:
        """Each reading of the target, which is None once it has gone."""


def _latest_writer(current: Json, since: float) -> str:
    """Times here are in whole seconds, and a write through the scale subresource has none."""

    def written_at(entry: Json) -> float:
        return datetime.fromisoformat(entry["time"]).timestamp() if "time" in entry else math.inf

    entries = (each for each in current["metadata"].get("managedFields", ()) if each.get("subresource") != "status")
    others = [each for each in entries if each.get("manager") != "krkn-plugins" and written_at(each) >= int(since)]
    return str(max(others, key=written_at).get("manager", "")) if others else ""
