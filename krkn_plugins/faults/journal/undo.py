"""Carries out undo records. It can be repeated, and no signal, stop or error in one of them interrupts it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.cluster.transport import ApiError, ignoring
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.change import ChangedByOthers, InjectorExit, NotYet
from krkn_plugins.faults.base.record import Record
from krkn_plugins.faults.base.writes import labels_of, with_labels
from krkn_plugins.model.errors import InputError, explain
from krkn_plugins.model.measurements import EarlyEnd, FaultState
from krkn_plugins.model.objects import Json

BUDGET_SECONDS = 60
RETRY_PAUSE_SECONDS = 0.25
# An API server that has just started refuses everyone until it has read its roles, and a token file is swapped.
_REFUSED_ROUNDS = 20


class UndoStatus(Enum):
    LIFTED = auto()
    LET_STAND = auto()
    ALREADY_BACK = auto()
    """Someone else put the old value back."""
    ABSENT = auto()
    """The object is gone, or bears no stamp."""
    CHANGED_BY_OTHERS = auto()
    """The value is theirs now, and the record is closed."""
    STUCK = auto()
    """The record stays, for `recover`."""


@dataclass(frozen=True)
class UndoResult:
    record: Record
    status: UndoStatus
    detail: str = ""
    sent_at: float = 0
    answered_at: float = 0
    """The fault ended between these two times."""
    injector: InjectorExit | None = None
    record_stays: str = ""
    """Why the record could not be deleted, though it has nothing left to undo."""

    @property
    def leftover(self) -> str | None:
        if self.status in (UndoStatus.CHANGED_BY_OTHERS, UndoStatus.STUCK):
            return f"{self.record} is not undone: {self.detail}"
        return (
            f"nothing is left of the {self.record} but its record: {self.record_stays}" if self.record_stays else None
        )

    def __str__(self) -> str:
        never_began = self.injector and not self.injector.started_at
        was_there = self.status in (UndoStatus.LIFTED, UndoStatus.LET_STAND) and not never_began
        return self.leftover or f"{'undid' if was_there else 'nothing to undo of'} the {self.record}"


def undo_all(
    api: Api, records: Sequence[Record], applied: Collection[str] = (), restore: bool = True
) -> list[UndoResult]:
    """Newest first. One that fails does not hold up the rest, and is tried again after them.

    `applied` names the records that are known to have been carried out. Without `restore`, the changes stand, and
    only their stamps and records go.
    """
    deadline = clock.monotonic() + BUDGET_SECONDS
    pending = undos = [_Undo(api, each, each.name in applied, restore) for each in reversed(records)]
    while (pending := [each for each in pending if each.try_once()]) and clock.monotonic() < deadline:
        clock.sleep(RETRY_PAUSE_SECONDS)
    return [each.result for each in undos]


def undo_faults(api: Api, faults: Sequence[AppliedFault]) -> None:
    """Carries out their records, and leaves in each fault what came of it."""
    by_record = {fault.record.name: fault for fault in faults if fault.record}
    applied = {name for name, fault in by_record.items() if _may_be_there(fault)}
    for result in undo_all(api, [fault.record for fault in faults if fault.record], applied):
        _close(by_record[result.record.name], result)


def _may_be_there(fault: AppliedFault) -> bool:
    """Once a created object was seen deleted, one of the same name is someone else's."""
    deleted = fault.early_end and fault.change and fault.change.undone_by_deletion
    return fault.state in (FaultState.ACTIVE, FaultState.UNKNOWN) and not deleted


def _close(fault: AppliedFault, result: UndoResult) -> None:
    injector, status = result.injector, result.status
    if injector and injector.started_at and fault.state is FaultState.UNKNOWN:
        fault.start(min(max(injector.started_at, fault.sent_at), clock.now()), injector.detail)
    if status is UndoStatus.LIFTED:
        fault.flaw = injector.flaw if injector and fault.started_at else ""
        fault.effect, fault.callers = (injector.effect, injector.callers) if injector else (None, None)
        if injector and injector.early_end is EarlyEnd.RESTARTED and (effect := fault.effect_of_a_restart()):
            # The injector may not have seen why the container ended, and so think that it fell short.
            fault.effect, fault.flaw = effect, ""
        # By the injector's own count, since the node's clock may be off.
        own_end = injector and injector.held_for and fault.started_at and fault.started_at + injector.held_for
        ended_at = min(own_end or fault.seen_undone_at or result.answered_at, result.answered_at)
        fault.end(ended_at, injector.early_end if injector else None)
        fault.undo_sent_at = None if injector or fault.seen_undone_at else result.sent_at
    elif status is not UndoStatus.STUCK:
        gone = status is UndoStatus.ABSENT and not result.record.change.undone_by_deletion
        fault.end(result.answered_at, EarlyEnd.TARGET_GONE if gone else EarlyEnd.UNDONE_BY_OTHERS)
    if fault.state is FaultState.UNKNOWN and not injector:
        fault.report_as_unknown()
    still_open = status is UndoStatus.STUCK or (result.record_stays and status is not UndoStatus.CHANGED_BY_OTHERS)
    fault.state = FaultState.STUCK if still_open else FaultState.UNDONE
    if result.leftover:
        fault.leave(result.leftover)


class _Undo:
    def __init__(self, api: Api, record: Record, was_applied: bool, restore: bool) -> None:
        self._api = api
        self._record = record
        self._was_applied = was_applied
        self._restore = restore
        self._refusals = 0
        self._met_outage = False
        self._intended: UndoResult | None = None
        """What its last write was for. The answer to that may have been lost."""
        self._first_exit: InjectorExit | None = None
        self.result = UndoResult(record, UndoStatus.STUCK)

    def try_once(self) -> bool:
        """Whether it is worth another try."""
        record = self._record
        try:
            if self.result.status is UndoStatus.STUCK:
                self.result = replace(self._restore_object(), answered_at=clock.now())
            if self.result.status is not UndoStatus.STUCK:
                self._api.remove(CONFIG_MAPS, record.namespace, record.name)
                self.result = replace(self.result, record_stays="")
            return False
        except Exception as error:
            stuck, why = self.result.status is UndoStatus.STUCK, explain(error)
            self.result = replace(self.result, detail=why) if stuck else replace(self.result, record_stays=why)
            return self._may_pass(error)

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, InputError) or (isinstance(error, ApiError) and error.status in (401, 403)):
            self._refusals += 1
            # On a busy machine, a server that comes back takes longer than those rounds to read its roles.
            return self._met_outage or self._refusals < _REFUSED_ROUNDS
        self._met_outage |= isinstance(error, ApiError) and error.status == 0
        return isinstance(error, NotYet) or (isinstance(error, ApiError) and (error.transient or error.status == 409))

    def _restore_object(self) -> UndoResult:
        record = self._record
        result = UndoResult(record, UndoStatus.ABSENT)

        def patch_for(current: Json) -> Json | None:
            nonlocal result
            result, patch = self._decide(current)
            if patch is None:
                return None
            self._intended = result = replace(result, sent_at=clock.now())
            return with_labels(patch, {record.stamp.key: None})

        with ignoring(404):
            record.remote(self._api).update(patch_for)
            return result
        return self._intended or UndoResult(record, UndoStatus.ABSENT)

    def _decide(self, current: Json) -> tuple[UndoResult, Json | None]:
        """What becomes of the record, and the patch for it. Only a matching stamp allows a patch."""
        record, change = self._record, self._record.change
        stamp = labels_of(current).get(record.stamp.key)
        if stamp is None and self._intended:
            return self._intended, None
        if not change.is_on(current) or (
            stamp is None and not (self._was_applied or change.shows_on(current, record.stamp))
        ):
            return UndoResult(record, UndoStatus.ABSENT), None
        if stamp not in (None, record.stamp.value):
            return UndoResult(
                record, UndoStatus.STUCK, f"ConfigMap {record.name} does not match the object's fault label"
            ), None
        try:
            result, patch = self._undo_of(current) if self._restore else (UndoResult(record, UndoStatus.LET_STAND), {})
        except ChangedByOthers as error:
            result, patch = UndoResult(record, UndoStatus.CHANGED_BY_OTHERS, str(error)), error.rest
        if stamp is None and patch:
            result = UndoResult(
                record, UndoStatus.CHANGED_BY_OTHERS, "someone removed its fault label, so it was not touched"
            )
        return result, None if stamp is None else patch

    def _undo_of(self, current: Json) -> tuple[UndoResult, Json]:
        record, change = self._record, self._record.change
        if change.is_over(current):
            return UndoResult(record, UndoStatus.ABSENT), {}
        if change.undone_by_deletion and record.stamp.key in labels_of(current):
            self._intended = self._intended or UndoResult(record, UndoStatus.LIFTED, sent_at=clock.now())
        try:
            injector = change.stop(record.remote(self._api), record.stamp, current)
        except NotYet as error:
            self._first_exit = self._first_exit or error.injector
            raise
        injector, patch = self._first_exit or injector, change.backward(current)
        status = UndoStatus.LIFTED if patch or injector is not None else UndoStatus.ALREADY_BACK
        return UndoResult(record, status, injector=injector), patch
