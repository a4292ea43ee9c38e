"""The end of a workflow that can roll back: its steps' lasting changes are reverted, or let stand."""

import time
from contextlib import closing
from dataclasses import replace

from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.events import Subject
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.event_log import EventLog, Recorder
from krkn_plugins.runtime.journal.record import Record, read_records
from krkn_plugins.runtime.journal.undo import Fate, undo_all
from krkn_plugins.runtime.kind import Scenario, Undo
from krkn_plugins.runtime.recovery.workloads import WorkloadMonitor
from krkn_plugins.workflow.resolved import Workflow


def close_records(workflow: Workflow, context: Context, revert: bool) -> Result | None:
    """The problem, if there was one."""
    steps = [each for each in workflow.experiments.values() if isinstance(each, Scenario)]
    lasting = [each for each in steps if each.spec.undo is Undo.ON_ROLLBACK]
    try:
        records = [
            record
            for namespace in {each.namespace for each in lasting}
            for record in read_records(context.api, namespace).readable
            if (record.run, record.kept_for) == (context.run_id, workflow.name)
        ]
    except ChaosError as error:
        return Result(Verdict.DIRTY, f"its undo records are not closed: {error}")
    leftovers, reverted = [], []
    for undone in undo_all(context.api, sorted(records, key=lambda each: each.at), restore=revert):
        if undone.leftover:
            leftovers.append(undone.leftover)
        elif revert and undone.fate is not Fate.ABSENT:
            context.recorder.note(f"rolled back the {undone.record}")
            reverted.append(undone.record)
    timeout = max((each.spec.recovery_timeout for each in lasting), default=0)
    missing = _await_recovery(reverted, context, timeout) if timeout else []
    if leftovers or missing:
        return Result(Verdict.DIRTY if leftovers else Verdict.FAILED, "; ".join(leftovers + missing))
    return None


def _await_recovery(reverted: list[Record], context: Context, timeout: float) -> list[str]:
    deadline = time.monotonic() + timeout
    missing: list[str] = []
    for namespace in {record.namespace for record in reverted}:
        targets = {record.change.target for record in reverted if record.namespace == namespace}
        # The targets belong to steps that have ended, so their recovery is told as the workflow's own notes.
        quiet = Recorder(EventLog([]), Subject("", "", namespace))
        with closing(
            WorkloadMonitor(replace(context, recorder=quiet), dict.fromkeys(targets, lambda _: None))
        ) as monitor:
            for target in targets:
                monitor.expect(target, time.time())
            try:
                lacking = monitor.wait(deadline)
            except Cancelled as cancelled:
                return [f"recovery from the rollback was not awaited, because of {cancelled}"]
        missing += (f"{target} did not recover from the rollback: {why}" for target, why in lacking.items())
        for target in targets - lacking.keys():
            context.recorder.note(f"{target} recovered from the rollback")
    return missing
