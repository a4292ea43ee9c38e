"""The end of a workflow: faults that outlasted their steps are lifted, and lasting changes reverted or let stand."""

from contextlib import closing
from dataclasses import replace

from krkn_plugins.base import clock
from krkn_plugins.base.event_log import EventLog, Recorder
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.events import Subject
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.journal.record import Record, read_records
from krkn_plugins.runtime.journal.undo import Fate, undo_all
from krkn_plugins.runtime.kind import Scenario, Undo
from krkn_plugins.runtime.recovery.workloads import WorkloadMonitor
from krkn_plugins.workflow.resolved import Workflow


def close_records(workflow: Workflow, context: Context, revert: bool) -> Result | None:
    """The problem, if there was one."""
    steps = [each for each in workflow.experiments.values() if isinstance(each, Scenario)]
    lasting = [each for each in steps if each.spec.undo is Undo.ON_ROLLBACK]
    holding = {(each.namespace, each.name) for each in steps if each.spec.outlasts_step}
    try:
        namespaces = {each.namespace for each in lasting} | {namespace for namespace, _ in holding}
        found = [each for namespace in namespaces for each in read_records(context.api, namespace).readable]
    except ChaosError as error:
        return Result(Verdict.DIRTY, f"its undo records are not closed: {error}")
    own = sorted((each for each in found if each.run == context.run_id), key=lambda each: each.at)
    faults = [each for each in own if not each.kept_for and (each.namespace, each.scenario) in holding]
    changes = [each for each in own if each.kept_for == workflow.name]
    leftovers, reverted = [], []
    for undone in (*undo_all(context.api, faults), *undo_all(context.api, changes, restore=revert)):
        if undone.leftover:
            leftovers.append(undone.leftover)
        elif undone.fate not in (Fate.ABSENT, Fate.LET_STAND):
            context.recorder.note(f"rolled back the {undone.record}")
            reverted += [undone.record] if undone.record.kept_for else []
    timeout = max((each.spec.recovery_timeout for each in lasting), default=0)
    missing = _await_recovery(reverted, context, timeout) if timeout else []
    if leftovers or missing:
        return Result(Verdict.DIRTY if leftovers else Verdict.FAILED, "; ".join(leftovers + missing))
    return None


def _await_recovery(reverted: list[Record], context: Context, timeout: float) -> list[str]:
    deadline = clock.monotonic() + timeout
    missing: list[str] = []
    for namespace in {record.namespace for record in reverted}:
        targets = {record.change.target for record in reverted if record.namespace == namespace}
        # The targets belong to steps that have ended, so their recovery is told as the workflow's own notes.
        quiet = Recorder(EventLog([]), Subject("", "", namespace))
        with closing(
            WorkloadMonitor(replace(context, recorder=quiet), dict.fromkeys(targets, lambda _: None))
        ) as monitor:
            for target in targets:
                monitor.expect(target, clock.now())
            try:
                lacking = monitor.wait(deadline)
            except Cancelled as cancelled:
                return [f"recovery from the rollback was not awaited, because of {cancelled}"]
        missing += (f"{target} did not recover from the rollback: {why}" for target, why in lacking.items())
        for target in targets - lacking.keys():
            context.recorder.note(f"{target} recovered from the rollback")
    return missing
