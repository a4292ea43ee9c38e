"""The loop that runs while faults hold and their targets recover: observe, check the guards and deadlines, wait."""

import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext

from krkn_plugins.base import clock
from krkn_plugins.base.block import Block
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.monitor import Inbox, Monitor
from krkn_plugins.model.errors import explain
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.measurements import FaultState

_REVIEW_SECONDS = 1


class Observer:
    """Each target has `recovery_timeout` from its own kill or undo. With 0, none is awaited."""

    def __init__(self, cancel: Cancel, recovery_timeout: float, check: Callable[[], None] = lambda: None) -> None:
        self.inbox: Inbox = clock.new_queue()
        self._cancel = cancel
        self._timeout = recovery_timeout
        self._check = check
        self._monitors: dict[AppliedFault, Monitor] = {}
        self._begun: set[AppliedFault] = set()
        self._held: list[AppliedFault] = []
        self._recovering: list[tuple[clock.Deadline, AppliedFault]] = []
        """The earliest deadline first."""

    def add(self, monitor: Monitor, faults: Iterable[AppliedFault]) -> None:
        self._monitors |= dict.fromkeys(faults, monitor)

    def begin(self) -> None:
        """Once faults have started. It takes up those that it has not seen yet."""
        started = [fault for fault in self._monitors if fault.started_at is not None and fault not in self._begun]
        self._begun.update(started)
        for fault in (each for each in started if each.in_place):
            self._held.append(fault)
            self._monitors[fault].observe(fault)
        self._expect(
            (fault, fault.started_at or 0) for fault in started if not (fault.lifetime.is_held or fault.dropped)
        )

    def hold(
        self,
        deadline: clock.Deadline | None,
        upkeep: Callable[[], None] = lambda: None,
        follows: bool = False,
        block: Block | None = None,
    ) -> None:
        """Until the deadline, the end of the block or, unless it `follows` new pods, the end of all its faults."""
        had_any = bool(self._held) and not follows

        def remaining() -> float:
            if had_any and not any(fault.in_place and not fault.injector_ended for fault in self._held):
                return 0
            if block and all(self._monitors[fault].has_taken_effect(fault) for fault in self._held):
                block.begin()
            if block and block.is_over:
                return 0
            return deadline.remaining if deadline else _REVIEW_SECONDS

        with block.end.calling(self._wake) if block else nullcontext():
            self._loop(remaining, upkeep)

    def _wake(self) -> None:
        self.inbox.put(lambda: None)

    def doubts(self) -> list[str]:
        return [doubt for monitor in dict.fromkeys(self._monitors.values()) for doubt in monitor.doubts()]

    def remarks(self) -> list[str]:
        return [remark for monitor in dict.fromkeys(self._monitors.values()) for remark in monitor.remarks()]

    def await_recovery(self) -> None:
        def remaining() -> float:
            while awaited and not self._may_yet_recover(awaited[-1][1]):
                awaited.pop()
            return awaited[-1][0].remaining if awaited else self._left_to_settle()

        self._expect_the_ended()
        kept = (each for each in self._held if each.in_place and each.lifetime is Lifetime.WORKFLOW)
        self._expect((fault, clock.now()) for fault in kept if self._monitors[fault].recovers_in_place)
        awaited = list(self._recovering)
        self._loop(remaining)

    def _left_to_settle(self) -> float:
        back = ((deadline, fault) for deadline, fault in self._recovering if fault.recovered_after is not None)
        ends = (min(limit.remaining, self._monitors[fault].settles_at(fault) - clock.now()) for limit, fault in back)
        return max(ends, default=0)

    def _give_up_the_overdue(self) -> None:
        """However the tick ends: a deadline that has passed is missed, even if a signal came after it."""
        for deadline, fault in self._recovering:
            monitor = self._monitors[fault]
            if deadline.passed or monitor.denied:
                fault.give_up_recovery(explain(monitor.lost) if monitor.lost else fault.lacks)
            if deadline.passed and fault.recovered_after is not None and math.isinf(monitor.settles_at(fault)):
                fault.rule_out_recovery("it was back, but has failed again")

    def catch_up(self, timeout: float = 0) -> None:
        for work in clock.take_all(self.inbox, timeout):
            work()

    def close(self) -> None:
        self._give_up_the_overdue()
        for monitor in dict.fromkeys(self._monitors.values()):
            monitor.close()

    def _loop(self, remaining: Callable[[], float], upkeep: Callable[[], None] = lambda: None) -> None:
        review_at, wait = clock.Deadline(_REVIEW_SECONDS), 0.0
        with self._cancel.calling(self._wake):
            while True:
                self.catch_up(wait)
                self._expect_the_ended()
                if (left := remaining()) <= 0:
                    return
                self._cancel.check()
                self._check()
                if review_at.passed:
                    review_at = clock.Deadline(_REVIEW_SECONDS)
                    for monitor in dict.fromkeys(self._monitors.values()):
                        monitor.review()
                    upkeep()
                    left = remaining()
                wait = min(left, review_at.remaining)

    def _may_yet_recover(self, fault: AppliedFault) -> bool:
        return fault.awaited and not self._monitors[fault].denied

    def _expect_the_ended(self) -> None:
        if ended := [fault for fault in self._held if fault.ended_at is not None]:
            self._held = [fault for fault in self._held if fault.ended_at is None]
            usable = (fault for fault in ended if not fault.leftover and fault.state is not FaultState.STUCK)
            self._expect((fault, min(fault.ended_at or 0, fault.undo_sent_at or clock.now())) for fault in usable)

    def _expect(self, faults: Iterable[tuple[AppliedFault, float]]) -> None:
        for fault, since in sorted(faults, key=lambda each: each[1]):
            fault.recovering_since = since
            if self._timeout and self._monitors[fault].expect(fault):
                # However long the undo of the others took, it gets time for one reading.
                seconds = max(self._timeout - (clock.now() - since), _REVIEW_SECONDS)
                self._recovering.append((clock.Deadline(seconds), fault))
            else:
                fault.recovering_since, fault.over_at = None, fault.ended_at
        self._recovering.sort(key=lambda each: each[0].remaining)
