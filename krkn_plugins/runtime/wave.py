"""Faults that start together, from their first write to their undo."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base import clock
from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.connection import CONNECTIONS
from krkn_plugins.cluster.resources import WORKLOADS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import Action, HeldBack, PreparedAction
from krkn_plugins.faults.base.applied import AppliedFault, TargetGone
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.journal.store import record_change
from krkn_plugins.faults.journal.undo import BUDGET_SECONDS, RETRY_PAUSE_SECONDS, undo_faults
from krkn_plugins.model.errors import Cancelled, explain
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.measurements import EarlyEnd, FaultState, Measurements
from krkn_plugins.runtime.guards.decision import Decision
from krkn_plugins.runtime.hold import Observer

# Less than this is not worth an injector's start.
SHORTEST_SECONDS = 2
# A kubelet starts containers one after another.
_GO_SECONDS, _GO_SECONDS_PER_POD = 1.5, 0.25
_ORDER_SECONDS = 0.5


class Wave:
    def __init__(
        self,
        scenario: Scenario,
        decision: Decision,
        context: Context,
        measured: Measurements,
        check: Callable[[], None],
    ) -> None:
        self._context = context
        self._measured = measured
        self._max_duration = decision.max_duration
        self.actions = {
            AppliedFault(context, each.target, each.verb, scenario.lifetime_of(each, context.options), check): each
            for each in decision.allowed
        }
        for fault, action in self.actions.items():
            fault.unit, fault.needs, fault.loses_answers = action.unit, action.needs, action.loses_answers
            fault.role = scenario.spec.role
        self._slow = [fault for fault, action in self.actions.items() if isinstance(action, PreparedAction)]
        self._quick = [fault for fault, action in self.actions.items() if not isinstance(action, PreparedAction)]

    @property
    def started(self) -> list[AppliedFault]:
        return [fault for fault in self.actions if fault.started_at is not None]

    @property
    def unanswered(self) -> list[AppliedFault]:
        return [fault for fault in self.actions if fault.unanswered]

    @property
    def refused(self) -> list[AppliedFault]:
        return [fault for fault in self.actions if fault.refusal and fault.started_at is None]

    def take_in(self, late: "Wave") -> None:
        """Its faults are then undone with these."""
        for fault in late.actions:
            fault.joined = True
        self.actions |= late.actions

    def try_again(self, decision: Decision) -> None:
        """With the refused actions as they are now. One that is no longer in the plan has gone by itself."""
        planned, allowed = (
            {each.target for each in decision.plan.actions},
            {each.target: each for each in decision.allowed},
        )
        for fault in self.refused:
            if fault.target in allowed:
                self.actions[fault], fault.dropped = allowed[fault.target], False
                self._each([fault], self._apply_one)
            elif fault.target not in planned:
                fault.refusal = ""

    def add_monitors(self, observer: Observer, view: ClusterView, awaits_recovery: bool) -> None:
        groups: dict[tuple[type[Action], str | None], dict[AppliedFault, Action]] = {}
        for fault, action in self.actions.items():
            if awaits_recovery or fault.lifetime.is_held:
                groups.setdefault((type(action), action.namespace), {})[fault] = action
        for (action_type, namespace), faults in groups.items():
            observer.add(action_type.monitor(faults, view.elsewhere(namespace), observer.inbox), faults)

    def claim(self, in_order: bool) -> None:
        """What must happen under the floor's lock: each pod that is to go down is stamped or removed."""
        self._each(self._slow, self._reserve)
        if not self._slow or any(self.actions[fault].takes_down for fault in self._quick):
            self._apply_the_quick(in_order)

    def start(self, in_order: bool, check_rules: Callable[[Sequence[Action]], Mapping[int, str]]) -> None:
        """Prepares all, and only then starts all. `check_rules` says why some, by their `id`, must not start."""
        if not self._slow:
            return
        from krkn_plugins.injector.protocol import LONGEST_START_DELAY_SECONDS

        began = clock.monotonic()
        self._each(self._slow, lambda action, fault: action.prepare(fault))
        self._each(self._slow, self._await_ready)
        if self._measured.errors:
            return
        took, together = clock.monotonic() - began, [fault for fault in self._slow if fault.lifetime.is_held]
        refused = check_rules([self.actions[fault] for fault in self._slow if not fault.dropped])
        self._each(self._slow, partial(_hold_back, refused))
        self._apply_the_quick(in_order)
        delay = min(took, _GO_SECONDS + _GO_SECONDS_PER_POD * len(together), LONGEST_START_DELAY_SECONDS)
        if self._context.sharing and not self._context.sharing.is_refused:
            delay = min(delay, _ORDER_SECONDS)
        not_before = self._context.api.now() + delay if len(together) > 1 else 0
        self._each(self._slow, lambda action, fault: action.start(fault, not_before))
        self._each(self._slow, lambda action, fault: action.await_start(fault))

    def undo(self, keep_for_workflow: bool) -> None:
        """What is known comes first, since a write with no answer may take a minute to settle."""
        api, unanswered = self._context.api, self.unanswered
        kept = (Lifetime.UNTIL_ROLLBACK, *([Lifetime.WORKFLOW] if keep_for_workflow else ()))

        def due(faults: Sequence[AppliedFault]) -> list[AppliedFault]:
            settled = (fault for fault in faults if not fault.unanswered)
            return [fault for fault in settled if fault.lifetime not in kept or fault.started_at is None]

        if self._context.sharing:
            in_parallel(lambda fault: self.actions[fault].ask_to_end(fault), due(list(self.actions)), CONNECTIONS)
        undo_faults(api, due(list(self.actions)))
        deadline = clock.Deadline(BUDGET_SECONDS)
        while self.unanswered and not deadline.passed:
            clock.sleep(RETRY_PAUSE_SECONDS)
            in_parallel(AppliedFault.settle, self.unanswered, CONNECTIONS)
        undo_faults(api, due(unanswered))
        for fault in self.unanswered:
            fault.leave_unsettled()
        # Pods and nodes come and go. A workload must stay.
        gone = (
            each for each in self.actions if each.early_end is EarlyEnd.TARGET_GONE and each.target.kind in WORKLOADS
        )
        self._measured.errors += (f"{fault.target} went away during the fault" for fault in gone)

    def _apply_the_quick(self, in_order: bool) -> None:
        quick, self._quick = self._quick, []
        for batch in ([fault] for fault in quick) if in_order else [quick]:
            self._each(batch, self._apply_one)

    def _apply_one(self, action: Action, fault: AppliedFault) -> None:
        self._record(action, fault)
        action.start(fault)

    def _reserve(self, action: PreparedAction, fault: AppliedFault) -> None:
        self._record(action, fault)
        action.reserve(fault)

    def _await_ready(self, action: PreparedAction, fault: AppliedFault) -> None:
        action.await_ready(fault)
        fault.state = FaultState.PREPARED

    def _record(self, action: Action, fault: AppliedFault) -> None:
        fault.check()
        fault.change = change = action.change(self._context)
        # A restart that no workflow may roll back leaves nothing to undo.
        if change and not (action.lifetime is Lifetime.UNTIL_ROLLBACK and fault.lifetime is Lifetime.INSTANT):
            record_change(fault, change, self._max_duration)

    def _each(self, faults: Sequence[AppliedFault], step: Callable[[Any, AppliedFault], None]) -> None:
        """All at once, whatever fails. After an error, no further step is taken."""
        if not self._measured.errors:
            in_parallel(partial(self._take, step), [each for each in faults if not each.dropped], CONNECTIONS)

    def _take(self, step: Callable[[Any, AppliedFault], None], fault: AppliedFault) -> None:
        recorder = self._context.recorder
        try:
            step(self.actions[fault], fault)
        except Cancelled:
            raise
        except HeldBack as reason:
            if not fault.refusal:
                self._measured.held_back.append(message := f"{fault.target} stays: {reason}")
                recorder.warn(message)
            fault.dropped, fault.refusal = True, str(reason)
            # A budget is a reason for fewer targets that a strict run accepts.
            self._measured.count *= isinstance(self.actions[fault], PreparedAction)
        except TargetGone:
            fault.dropped = fault.started_at is None
            if fault.target.kind in WORKLOADS:
                self._measured.errors.append(f"{fault.target} went away before the fault")
            recorder.warn(f"{fault.target} {'was already gone' if fault.started_at is None else 'went away'}")
        except Exception as error:
            fault.dropped = True
            settled = isinstance(error, ApiError) and error.maybe_applied and fault.sent_at and not fault.unanswered
            self._measured.errors.append(message := explain(error) + " (it did not take effect)" * bool(settled))
            recorder.error(message)


def _hold_back(refused: Mapping[int, str], action: Action, _fault: AppliedFault) -> None:
    if id(action) in refused:
        raise HeldBack(refused[id(action)])
