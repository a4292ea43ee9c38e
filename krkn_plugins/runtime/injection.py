"""The changes that one tick makes, and their undo."""

from collections.abc import Callable, Sequence
from functools import partial

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.connection import CONNECTIONS
from krkn_plugins.cluster.resources import WORKLOADS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import FaultInjected, FaultLifted
from krkn_plugins.model.objects import Target
from krkn_plugins.runtime.actions.action import Action, HeldBack, Irreversible, Reversible, TargetGone
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.journal.journal import apply_unrecorded
from krkn_plugins.runtime.journal.record import Record
from krkn_plugins.runtime.journal.undo import Fate, Undone, fence, undo_all


class Injection:
    def __init__(self, context: Context, presence: Presence, outlasts_step: bool) -> None:
        self._outlasts_step = outlasts_step
        self._context = context
        self._presence = presence
        self._records: list[Record] = []
        self.applied: list[Action] = []
        self.recovering_since: dict[Target, float] = {}
        self.held_back: list[str] = []
        self.errors: list[str] = []
        self.leftovers: list[str] = []
        self.remarks: list[str] = []

    def apply_all(self, actions: Sequence[Action], in_order: bool, floor_holds: Callable[[], bool]) -> None:
        if in_order or len(actions) < 2:
            for action in actions:
                if not self.errors:
                    self._apply(action, floor_holds)
        else:
            in_parallel(partial(self._apply, floor_holds=floor_holds), actions, CONNECTIONS)

    def lift(self) -> None:
        applied = {action.target: action for action in self.applied}
        records, self._records = self._records, []
        for undone in undo_all(self._context.api, records, lambda record: record.change.target in applied):
            target = undone.record.change.target
            if undone.leftover:
                self.leftovers.append(undone.leftover)
                self.recovering_since.pop(target, None)
                self._context.recorder.error(undone.leftover)
            elif target in applied and not applied[target].irreversible:
                self._note_end(undone, applied[target])

    def _note_end(self, undone: Undone, action: Action) -> None:
        change, ending = undone.record.change, undone.ending
        if undone.fate is Fate.ABSENT:
            # Pods and nodes come and go, though a pod's controller must replace it. A workload must stay.
            if not (action.takes_down and action.takes_down.owner):
                del self.recovering_since[change.target]
            self._remark(f"{change.target} went away during the fault", is_error=change.target.kind in WORKLOADS)
            return
        if undone.fate is Fate.ALREADY_BACK:
            self._remark(f"someone else undid the {undone.record} before its time was up")
        if ending.flaw:
            self._remark(f"the {undone.record} did not hold: {ending.flaw}", is_error=True)
        at = min(max(ending.at or clock.now(), self.recovering_since[change.target]), clock.now())
        self.recovering_since[change.target] = at
        self._context.recorder.record(FaultLifted(change.target, change.action), at)

    def _remark(self, text: str, is_error: bool = False) -> None:
        (self.errors if is_error else self.remarks).append(text)
        self._context.recorder.warn(text)

    def hold_back(self, reason: str) -> None:
        self.held_back.append(reason)
        self._context.recorder.warn(reason)

    def _apply(self, action: Action, floor_holds: Callable[[], bool]) -> None:
        recorder = self._context.recorder
        try:
            self._check()
            if not floor_holds():
                raise ChaosError(f"{action.target} stays: this run lost its turn at the floor")
            at, detail = self._carry_out(action)
        except Cancelled:
            pass
        except HeldBack as reason:
            self.hold_back(f"{action.target} stays: {reason}")
        except TargetGone:
            recorder.warn(f"{action.target} was already gone")
        except Exception as error:
            unsure = isinstance(error, ApiError) and error.maybe_applied
            self.errors.append(message := explain(error) + (" (it may have taken effect)" if unsure else ""))
            recorder.error(message)
        else:
            self.applied.append(action)
            self.recovering_since[action.target] = at
            recorder.record(FaultInjected(action.target, action.verb, detail=detail), at)

    def _check(self) -> None:
        self._context.cancel.check()
        self._presence.check_lease(self._context.namespace)

    def _carry_out(self, action: Action) -> tuple[float, str]:
        api, namespace, at = self._context.api, self._context.namespace, clock.now()
        if isinstance(action, Irreversible):
            action.apply(api, namespace)
            return at, f"in namespace {action.namespace}" * bool(action.namespace)
        assert isinstance(action, Reversible)
        options, journal, scenario = self._context.options, self._presence.journal, self._context.recorder.subject.name
        if self._outlasts_step and options.parent_run_id:
            record = journal.draft(options.parent_run_id, namespace, scenario, action.change())
        elif not action.lasting:
            record = journal.draft(self._context.run_id, namespace, scenario, action.change())
            self._records.append(record)
        elif options.keep_for and options.parent_run_id:
            record = journal.draft(options.parent_run_id, namespace, scenario, action.change(), options.keep_for)
        else:
            apply_unrecorded(api, namespace, action.change())
            return at, ""
        journal.store(record)
        at = clock.now()
        try:
            journal.apply(record, self._check)
        except ApiError as error:
            if error.status == 404 and action.takes_down:
                raise TargetGone from None
            if error.maybe_applied:
                fence(api, record)
            raise
        return action.begin(record, self._context) or (at, "")
