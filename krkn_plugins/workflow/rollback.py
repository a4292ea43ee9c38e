"""The end of a workflow: restarts are reverted or let stand, and no record of it stays open."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base.event_log import EventLog, Recorder
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.journal.store import read_records
from krkn_plugins.faults.journal.undo import UndoResult, UndoStatus, undo_all
from krkn_plugins.faults.workloads.monitor import WorkloadMonitor
from krkn_plugins.model.errors import Cancelled
from krkn_plugins.model.events import RolledBack, Subject
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.hold import Observer
from krkn_plugins.workflow.held import is_held
from krkn_plugins.workflow.resolved import Workflow


def close_records(workflow: Workflow, context: Context, revert: bool, tried: Collection[str]) -> Result | None:
    """The problem, if there was one. `tried` names the records whose undo has just been tried."""
    steps = [each for each in workflow.experiments.values() if isinstance(each, Scenario)]
    restarts = [each for each in steps if workflow.rolls_back and each.spec.lifetime is Lifetime.UNTIL_ROLLBACK]
    namespaces = {each.namespace for each in (*restarts, *(each for each in steps if each.keeps_records))}
    found = (each for namespace in sorted(namespaces) for each in read_records(context.api, namespace).readable)
    of_run = (each for each in found if each.run == context.run_id and each.name not in tried)
    own = sorted(
        (each for each in of_run if each.workflow == workflow.name or is_held(each, workflow)), key=lambda each: each.at
    )
    results = undo_all(context.api, [each for each in own if each.is_fault])
    results += undo_all(context.api, [each for each in own if not each.is_fault], restore=revert)
    undone = [each for each in results if each.status in (UndoStatus.LIFTED, UndoStatus.ALREADY_BACK)]
    for each in undone:
        context.recorder.record(RolledBack(str(each.record)))
    timeout = max((each.spec.recovery_timeout for each in restarts), default=0)
    missing = _await_recovery([each for each in undone if not each.record.is_fault], context, timeout)
    if (leftovers := [each.leftover for each in results if each.leftover]) or missing:
        return Result(Verdict.DIRTY if leftovers else Verdict.FAILED, "; ".join(leftovers + missing))
    return None


def _await_recovery(reverted: list[UndoResult], context: Context, timeout: float) -> list[str]:
    faults = []
    for each in {(each.record.namespace, each.record.change.target): each for each in reverted}.values():
        # The targets belong to steps that have ended, so their recovery is told as the workflow's own notes.
        quiet = Recorder(EventLog([]), Subject("", "", each.record.namespace))
        faults.append(fault := AppliedFault.of_record(replace(context, recorder=quiet), each.record))
        fault.started_at = each.answered_at
    with closing(Observer(context.cancel, timeout)) as observer:
        observer.add(WorkloadMonitor({}, observer.inbox), faults)
        observer.begin()
        try:
            observer.await_recovery()
        except Cancelled as cancelled:
            return [f"recovery from the rollback was not awaited, because of {cancelled}"]
    for fault in (each for each in faults if each.recovered_after is not None):
        context.recorder.note(f"{fault.target} recovered from the rollback")
    return [
        f"{each.target} did not recover from the rollback: {each.not_recovered}"
        for each in faults
        if each.not_recovered
    ]
