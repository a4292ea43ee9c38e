"""The changes that one tick makes, and their undo."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from krkn_plugins.cluster.connection import CONNECTIONS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import FaultInjected, FaultLifted
from krkn_plugins.model.objects import Target
from krkn_plugins.runtime.actions.action import Action, HeldBack, Irreversible, Reversible, TargetGone
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.journal.journal import apply_unrecorded
from krkn_plugins.runtime.journal.record import Record
from krkn_plugins.runtime.journal.undo import Fate, fence, undo_all


class Injection:
    def __init__(self, context: Context, presence: Presence) -> None:
        self._context = context
        self._presence = presence
        self._records: list[Record] = []
        self.applied: list[Action] = []
        self.recovering_since: dict[Target, float] = {}
        self.held_back: list[str] = []
        self.errors: list[str] = []
        self.leftovers: list[str] = []

    def apply_all(self, actions: Sequence[Action], in_order: bool, floor_holds: Callable[[], bool]) -> None:
        if in_order or len(actions) < 2:
            for action in actions:
                if not self.errors:
                    self._apply(action, floor_holds)
        else:
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                list(pool.map(partial(self._apply, floor_holds=floor_holds), actions))

    def lift(self) -> None:
        recorder, applied = self._context.recorder, {action.target for action in self.applied}
        records, self._records = self._records, []
        for undone in undo_all(self._context.api, records, lambda record: record.change.target in applied):
            change = undone.record.change
            if undone.leftover:
                self.leftovers.append(undone.leftover)
                self.recovering_since.pop(change.target, None)
                recorder.error(undone.leftover)
            elif change.target in applied:
                if undone.fate is Fate.ABSENT:
                    recorder.warn(f"{change.target} went away during the fault")
                    del self.recovering_since[change.target]
                    continue
                if undone.fate is Fate.ALREADY_BACK:
                    recorder.warn(f"someone else undid the {undone.record} before its time was up")
                self.recovering_since[change.target] = time.time()
                recorder.record(FaultLifted(change.target, change.action))

    def hold_back(self, reason: str) -> None:
        self.held_back.append(reason)
        self._context.recorder.warn(reason)

    def _apply(self, action: Action, floor_holds: Callable[[], bool]) -> None:
        recorder = self._context.recorder
        try:
            self._check()
            if not floor_holds():
                raise ChaosError(f"{action.target} stays: this run lost its turn at the floor")
            at = self._carry_out(action)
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
            recorder.record(FaultInjected(action.target, action.verb), at)

    def _check(self) -> None:
        self._context.cancel.check()
        self._presence.check_lease(self._context.namespace)

    def _carry_out(self, action: Action) -> float:
        api, namespace, at = self._context.api, self._context.namespace, time.time()
        if isinstance(action, Irreversible):
            action.apply(api, namespace)
            return at
        assert isinstance(action, Reversible)
        options, journal, scenario = self._context.options, self._presence.journal, self._context.recorder.subject.name
        if not action.lasting:
            record = journal.draft(self._context.run_id, namespace, scenario, action.change())
            self._records.append(record)
        elif options.keep_for and options.parent_run_id:
            record = journal.draft(options.parent_run_id, namespace, scenario, action.change(), options.keep_for)
        else:
            apply_unrecorded(api, namespace, action.change())
            return at
        journal.store(record)
        at = time.time()
        try:
            journal.apply(record, self._check)
        except ApiError as error:
            if error.maybe_applied:
                fence(api, record)
            raise
        return at
