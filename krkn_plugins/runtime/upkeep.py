"""Keeps a held in-pod fault true to its plan while pods come and go."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count

from krkn_plugins.authoring.kind import Plan
from krkn_plugins.base import clock
from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.connection import CONNECTIONS
from krkn_plugins.cluster.transport import ApiError, ignoring
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.applied import AppliedFault, TargetGone
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.in_pod.inject import Inject
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.objects import Json
from krkn_plugins.runtime.wave import SHORTEST_SECONDS, Wave

# Reading a large namespace takes at most this share of the time.
_READING_SHARE = 0.1
_STALE_AFTER_SECONDS = 10


class Upkeep:
    def __init__(
        self,
        plan: Plan,
        wave: Wave,
        first_view: ClusterView,
        context: Context,
        measured: Measurements,
        deadline: clock.Deadline,
    ) -> None:
        self._plan, self._wave, self._context, self._measured = plan, wave, context, measured
        self._deadline = deadline
        self._not_new = {pod.uid for pod in first_view.pods() if pod.phase == "Running"} if plan.again else set()
        self._numbers = count(1)
        self._due = clock.Deadline(0)
        self._stale_at = clock.Deadline(_STALE_AFTER_SECONDS)

    def step(self, view: ClusterView, join: Callable[[Callable[[ClusterView], Plan]], None]) -> None:
        """`join` takes the actions of a plan through the guards, and starts them."""
        if not self._due.passed or self._deadline.remaining < SHORTEST_SECONDS:
            return
        try:
            began, read = clock.monotonic(), self._plan.current_settings
            settings = self._context.cancel.interruptible(partial(read, view)) if read else None
            has_newcomers = self._plan.again and self._context.cancel.interruptible(partial(self._newcomers, view)).take
            self._due = clock.Deadline((clock.monotonic() - began) / _READING_SHARE)
            if settings:
                in_parallel(partial(self._update, settings), self._in_place(), CONNECTIONS)
            self._stale_at = clock.Deadline(_STALE_AFTER_SECONDS)
            if has_newcomers:
                join(self._newcomers)
        except ChaosError as error:
            doubt = f"the fault could not be kept current: {error}"
            if self._stale_at.passed or not (isinstance(error, ApiError) and error.transient):
                self._measured.doubts += [doubt] * (doubt not in self._measured.doubts)

    def _in_place(self) -> Sequence[AppliedFault]:
        return [fault for fault in self._wave.started if fault.in_place and not fault.injector_ended]

    def _update(self, settings: Json, fault: AppliedFault) -> None:
        action = self._wave.actions[fault]
        if isinstance(action, Inject) and (current := action.settings | settings) != action.settings:
            with ignoring(404), suppress(TargetGone):
                action.update(fault, current, next(self._numbers), self._deadline)
            self._wave.actions[fault] = replace(action, settings=current)

    def _newcomers(self, view: ClusterView) -> Plan:
        assert self._plan.again
        taken = self._not_new | {fault.target.uid for fault in self._wave.actions}
        if all(pod.uid in taken for pod in view.pods() if pod.live and pod.phase == "Running"):
            return Plan()
        try:
            plan = self._plan.again(view)
        except ChaosError as error:
            if isinstance(error, ApiError):
                raise
            return Plan()  # Its peers may be between pods just now.
        until = self._context.api.now() + self._deadline.remaining
        born = (each for each in plan.actions if isinstance(each, Inject) and each.target.uid not in taken)
        new = [replace(each, seconds=self._deadline.remaining, until=until) for each in born]
        live = {pod.uid for pod in view.pods() if pod.live}
        beside = [self._wave.actions[fault] for fault in self._in_place() if fault.target.uid in live]
        room = (len(plan.actions) if plan.take is None else plan.take) - len(beside)
        return Plan(new, take=max(0, min(room, len(new))), hold=self._deadline.remaining, beside=beside)
