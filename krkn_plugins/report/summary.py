"""Folds the events of a run into its results."""

from dataclasses import dataclass, field

from krkn_plugins.model import events
from krkn_plugins.model.events import Event, Subject
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Phase, Result, Verdict, worst
from krkn_plugins.report.scenario_record import ScenarioRecord


@dataclass
class WorkflowRecord:
    subject: Subject
    dry_run: bool
    generation: int
    outline: tuple[events.StepOutline, ...]
    steps: dict[str, Status]
    overall: Status = field(default_factory=Status)
    given_verdict: Verdict | None = None
    scenarios: list[ScenarioRecord] = field(default_factory=list)

    def move(self, status: Status, verdict: Verdict | None) -> None:
        self.overall, self.given_verdict = status, verdict
        if verdict and not status.phase.ended:
            for record in (each for each in self.scenarios if each.ended_at is None):
                record.verdict, record.message = verdict, "it was left running"

    @property
    def verdict(self) -> Verdict:
        by_phase = {
            Phase.COMPLETED: Verdict.SKIPPED if self.dry_run else Verdict.PASSED,
            Phase.ABORTED: Verdict.ABORTED,
        }
        own = self.given_verdict or by_phase.get(self.overall.phase, Verdict.FAILED)
        return worst([own, *(each.verdict for each in self.scenarios if not each.retried)])


class Summary:
    def __init__(self, run_id: str, seed: int, strict: bool) -> None:
        self.run_id = run_id
        self.seed = seed
        self.strict = strict
        self.started_at: float | None = None
        self.ended_at: float | None = None
        self.scenarios: list[ScenarioRecord] = []
        self.workflows: dict[Subject, WorkflowRecord] = {}
        self._open: dict[Subject, ScenarioRecord] = {}

    def hear(self, event: Event) -> None:
        self.started_at = min(self.started_at or event.at, event.at)
        self.ended_at = max(self.ended_at or event.at, event.at)
        match event.fact:
            case events.Note():
                pass
            case events.WorkflowStarted(steps, dry_run, generation):
                pending = {each.name: Status() for each in steps}
                self.workflows[event.subject] = WorkflowRecord(event.subject, dry_run, generation, steps, pending)
            case events.StepChanged(step, status):
                self.workflows[event.subject].steps[step] = status
            case events.WorkflowChanged(status, verdict):
                self.workflows[event.subject].move(status, verdict)
            case _:
                self._scenario_of(event).hear(event)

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
        """That of its worst part."""
        parts = [Result(each.verdict, each.message) for each in self.scenarios if not each.retried]
        parts += (Result(each.verdict, each.overall.message) for each in self.workflows.values())
        verdict = worst(part.verdict for part in parts)
        if verdict is Verdict.PASSED:
            parts.reverse()  # A workflow's own word, not that of one step.
        return next(part for part in parts if part.verdict is verdict)

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def exit_status(self) -> int:
        parts: list[ScenarioRecord | WorkflowRecord] = [*self.scenarios]
        parts += (each for each in self.workflows.values() if each.given_verdict)
        idle = any(each.verdict is Verdict.SKIPPED and not each.dry_run for each in parts)
        return 0 if self.verdict.acceptable and not (self.strict and idle) else 1
