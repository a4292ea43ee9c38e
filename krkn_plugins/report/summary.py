"""Folds the events of a run into its results."""

from collections.abc import Collection
from dataclasses import dataclass, field

from krkn_plugins.model import events
from krkn_plugins.model.events import Event, Subject
from krkn_plugins.model.judge import fails_the_run, judge_run
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import counted, some
from krkn_plugins.report.scenario_record import ScenarioRecord

_MOST_WARNINGS = 100


@dataclass
class WorkflowRecord:
    subject: Subject
    dry_run: bool
    generation: int
    outline: tuple[events.StepOutline, ...]
    steps: dict[str, Status]
    overall: Status = field(default_factory=Status)
    verdict: Verdict = Verdict.FAILED
    scenarios: list[ScenarioRecord] = field(default_factory=list)
    rolled_back: list[str] = field(default_factory=list)

    def move(self, status: Status, verdict: Verdict | None) -> None:
        self.overall, self.verdict = status, verdict or self.verdict
        if verdict and not status.phase.ended:
            for record in (each for each in self.scenarios if each.ended_at is None):
                record.verdict, record.message = Verdict.ABORTED, "it was left running"


class Summary:
    def __init__(self, run_id: str, seed: int, strict: bool, with_limits: Collection[tuple[str, str]] = ()) -> None:
        """`with_limits` has the namespace and name of each part that would pass untried if a fault were not felt."""
        self._with_limits = with_limits
        self.run_id = run_id
        self.seed = seed
        self.strict = strict
        self.cluster = ""
        """The address of its API server."""
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self.warnings: dict[str, None] = {}
        self.scenarios: list[ScenarioRecord] = []
        self.workflows: dict[Subject, WorkflowRecord] = {}
        self._open: dict[Subject, ScenarioRecord] = {}

    def on_event(self, event: Event) -> None:
        self.started_at = min(self.started_at or event.at, event.at)
        self.ended_at = max(self.ended_at or event.at, event.at)
        match event.fact:
            case events.Note(text, level):
                if level is events.Level.WARNING and len(self.warnings) < _MOST_WARNINGS:
                    self.warnings[text] = None
            case events.WorkflowStarted(steps, dry_run, generation):
                pending = {each.name: Status() for each in steps}
                self.workflows[event.subject] = WorkflowRecord(event.subject, dry_run, generation, steps, pending)
            case events.StepChanged(step, status):
                self.workflows[event.subject].steps[step] = status
            case events.RolledBack(change):
                self.workflows[event.subject].rolled_back.append(change)
            case events.WorkflowChanged(status, verdict):
                self.workflows[event.subject].move(status, verdict)
            case _:
                self._scenario_of(event).on_event(event)

    def _scenario_of(self, event: Event) -> ScenarioRecord:
        record = self._open.get(event.subject)
        begins_anew = isinstance(event.fact, events.ScenarioStarted | events.ScenarioEnded)
        if record is None or (record.ended_at is not None and begins_anew):
            if record:
                record.retried = True
            record = self._open[event.subject] = ScenarioRecord(event.subject, event.at)
            self.scenarios.append(record)
            if event.subject.workflow:
                self.workflows[event.subject.workflow].scenarios.append(record)
        return record

    @property
    def result(self) -> Result:
        records = [each for each in self.scenarios if not each.retried]
        parts = [Result(each.verdict, each.message) for each in records]
        result = judge_run([*parts, *(Result(each.verdict, each.overall.message) for each in self.workflows.values())])
        skipped = [each for each in records if each.verdict is Verdict.SKIPPED and not each.dry_run]
        if result.verdict is Verdict.SKIPPED and 0 < len(skipped) < len(records):
            # That one did nothing must not be said of the whole run.
            return _counting_all(Result(result.verdict, f"{skipped[0].subject.name}: {skipped[0].message}"), records)
        return result if self.workflows or len(records) < 2 else _counting_all(result, records)

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    def fails(self, part: ScenarioRecord | WorkflowRecord) -> bool:
        """Whether it makes the exit status 1. Where a workflow only repeats a step's verdict, that step decides."""
        if isinstance(part, ScenarioRecord) and part.short and self.strict:
            return True
        steps = part.scenarios if isinstance(part, WorkflowRecord) else ()
        if part.verdict.acceptable and any(each.verdict is part.verdict and not each.retried for each in steps):
            return False
        has_limits = (part.subject.namespace, part.subject.name) in self._with_limits
        # That a URL in a Secret is a store's shows only in the run.
        has_limits |= isinstance(part, ScenarioRecord) and part.writes is not None
        return fails_the_run(part.verdict, self.strict, part.dry_run, has_limits)

    @property
    def exit_status(self) -> int:
        by_scenario = any(self.fails(each) for each in self.scenarios if not each.retried)
        return int(by_scenario or any(map(self.fails, self.workflows.values())))


def _counting_all(result: Result, records: list[ScenarioRecord]) -> Result:
    """One scenario's message would understate what several have hit."""
    dry_run = all(each.dry_run for each in records)
    hitting = [each for each in records if each.targets and each.dry_run == dry_run]
    if not hitting:
        return result
    total = counted(sum(each.targets for each in hitting), "target")
    namespaces = some(dict.fromkeys(each.subject.namespace for each in hitting))
    hit = "dry run: would hit" if dry_run else "hit"
    in_all = f"{hit} {total} in {namespaces}"
    with_more = [each for each in records if each.message != f"{hit} {counted(each.targets, 'target')}"]
    if result.verdict is not (Verdict.SKIPPED if dry_run else Verdict.PASSED):
        return Result(result.verdict, f"{result.message}; in all, {in_all}")
    remarks = some((f"{each.subject.namespace}/{each.subject.name}: {each.message}" for each in with_more), 3)
    return Result(result.verdict, "; ".join(filter(None, (in_all, remarks))))
