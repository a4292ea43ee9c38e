"""Folds the events of a run into its results."""

from dataclasses import dataclass, field

from krkn_plugins.model import events
from krkn_plugins.model.events import Event, Subject, TargetRecovered
from krkn_plugins.model.objects import Target
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Phase, Result, Verdict, worst

_UNFINISHED = "it never reported an end"


@dataclass
class Hit:
    target: Target
    action: str
    at: float
    dry_run: bool
    lifted_at: float | None = None
    recovery: TargetRecovered | None = None


@dataclass
class ScenarioRecord:
    subject: Subject
    started_at: float
    ended_at: float | None = None
    dry_run: bool = False
    verdict: Verdict = Verdict.FAILED
    message: str = _UNFINISHED
    ticks: int = 0
    retried: bool = False
    """A later attempt of its step decides in its place."""
    hits: list[Hit] = field(default_factory=list)
    _awaited: dict[Target, Hit] = field(default_factory=dict)

    def hear(self, event: Event) -> None:
        match event.fact:
            case events.ScenarioStarted(dry_run=dry_run):
                self.dry_run = dry_run
            case events.FaultInjected(target, action, dry_run):
                self._awaited[target] = Hit(target, action, event.at, dry_run)
                self.hits.append(self._awaited[target])
            case events.FaultLifted(target) if target in self._awaited:
                self._awaited[target].lifted_at = event.at
            case TargetRecovered(target) as recovery if target in self._awaited:
                self._awaited[target].recovery = recovery
            case events.TickEnded():
                self.ticks += 1
                self._awaited.clear()
            case events.ScenarioEnded(verdict, message):
                self.verdict, self.message, self.ended_at = verdict, message, event.at


@dataclass
class WorkflowRecord:
    subject: Subject
    dry_run: bool
    generation: int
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
        self._strict = strict
        self.scenarios: list[ScenarioRecord] = []
        self.workflows: dict[Subject, WorkflowRecord] = {}
        self._open: dict[Subject, ScenarioRecord] = {}

    def hear(self, event: Event) -> None:
        match event.fact:
            case events.Note():
                pass
            case events.WorkflowStarted(steps, dry_run, generation):
                pending = dict.fromkeys(steps, Status())
                self.workflows[event.subject] = WorkflowRecord(event.subject, dry_run, generation, pending)
            case events.StepChanged(step, status):
                self.workflows[event.subject].steps[step] = status
            case events.WorkflowChanged(status, verdict):
                self.workflows[event.subject].move(status, verdict)
            case _:
                self._scenario_of(event).hear(event)

    def _scenario_of(self, event: Event) -> ScenarioRecord:
        record = self._open.get(event.subject)
        if record is None or record.ended_at is not None:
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
        return next(part for part in parts if part.verdict is verdict)

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def exit_status(self) -> int:
        parts: list[ScenarioRecord | WorkflowRecord] = [*self.scenarios]
        parts += (each for each in self.workflows.values() if each.given_verdict)
        idle = any(each.verdict is Verdict.SKIPPED and not each.dry_run for each in parts)
        return 0 if self.verdict.acceptable and not (self._strict and idle) else 1
