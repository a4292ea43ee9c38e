"""Faults that outlast their steps: they are watched until the workflow ends, also by a process that continues it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import ObjectMonitor
from krkn_plugins.faults.base.record import Record
from krkn_plugins.faults.journal.store import read_records
from krkn_plugins.faults.journal.undo import undo_faults
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.judge import judge_held_faults
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.hold import Observer
from krkn_plugins.workflow.resolved import Workflow


class HeldFaults:
    def __init__(self, workflow: Workflow, context_of: Callable[[str], Context], may_write: Callable[[], bool]) -> None:
        self._may_write = may_write
        self._workflow = workflow
        self._context_of = context_of
        self._faults: dict[str, list[AppliedFault]] = {}
        self._watching = Cancel()
        self._watchers: list[Task[None]] = []

    @property
    def records(self) -> dict[str, list[str]]:
        """Their names, by step."""
        return {
            step: [each.record.name for each in faults if each.record] for step, faults in self._faults.copy().items()
        }

    def resume(self, completed: Sequence[str], listed: Mapping[str, Sequence[str]] | None) -> None:
        """Takes over those of an earlier process. The first release stored no list, so there any record counts."""
        for step in (each for each in completed if self._workflow.held_by(each)):
            found = self._unclaimed(step)
            own = [each for each in found if listed is None or each.name in listed.get(step, ())]
            self._watch(step, own)
            if len(own) < (1 if listed is None else len(listed.get(step, ()))):
                raise ChaosError(f"the fault that step {step} was holding was lifted while the workflow had no process")

    def after_step(self, step: str, result: Result) -> Result:
        """The faults of a step that did not complete are lifted at once, so that a retry starts afresh."""
        if not (self._workflow.held_by(step) and self._may_write()):
            return result
        context = self._context_of(step)
        try:
            records = self._unclaimed(step)
        except Exception as error:
            return Result(Verdict.DIRTY, f"what it holds is not known: {explain(error)}")
        if result.verdict.acceptable:
            self._watch(step, records)
            return result
        undo_faults(context.api, faults := [AppliedFault.of_record(context, each, False) for each in records])
        return Result(Verdict.DIRTY, left) if (left := "; ".join(f.leftover for f in faults if f.leftover)) else result

    def stop_watching(self) -> None:
        self._watching.request("the end of the workflow")
        for watcher in self._watchers:
            watcher.wait()

    def lift(self) -> Result | None:
        """The problem, if there was one."""
        self.stop_watching()
        if faults := [fault for each in self._faults.values() for fault in each]:
            undo_faults(faults[0].context.api, faults)
        return judge_held_faults({each: each.record.max_duration if each.record else None for each in faults})

    def _unclaimed(self, step: str) -> list[Record]:
        context, claimed = self._context_of(step), {name for names in self.records.values() for name in names}
        found = read_records(context.api, context.namespace).readable
        own = (each for each in found if each.run == context.run_id and each.name not in claimed)
        return [
            each for each in own if is_held(each, self._workflow) and each.scenario == context.recorder.subject.name
        ]

    def _watch(self, step: str, records: Sequence[Record]) -> None:
        context, scenario = replace(self._context_of(step), cancel=self._watching), self._workflow.held_by(step)
        self._faults[step] = [AppliedFault.of_record(context, each) for each in records]
        if records and scenario:
            self._watchers.append(Task(partial(_observe, scenario, self._faults[step], context)))


def is_held(record: Record, workflow: Workflow) -> bool:
    """A record of version 1 does not say, but its scenario does."""
    if record.workflow:
        return record.workflow == workflow.name and record.lifetime is Lifetime.WORKFLOW
    holding = filter(None, map(workflow.held_by, workflow.experiments))
    return record.is_fault and any(
        (each.namespace, each.name) == (record.namespace, record.scenario) for each in holding
    )


def _observe(scenario: Scenario, faults: Sequence[AppliedFault], context: Context) -> None:
    with suppress(Cancelled), ExitStack() as watching:
        for middleware in scenario.middlewares:
            watching.enter_context(middleware.watch(context))
        observer = watching.enter_context(closing(Observer(context.cancel, 0)))
        observer.add(ObjectMonitor(observer.inbox), faults)
        observer.begin()
        observer.hold(None)
