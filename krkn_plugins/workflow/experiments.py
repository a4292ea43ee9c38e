"""A workflow's experiments, each on a thread of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import EventLog, Recorder
from krkn_plugins.base.tasks import in_background
from krkn_plugins.model.errors import ChaosError, explain
from krkn_plugins.model.event_lines import from_line, to_line
from krkn_plugins.model.events import Event, FaultInjected, Note, ScenarioEnded, Subject
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.workflow.engine.messages import Input, StartStep, StepEnded, StepReturned
from krkn_plugins.workflow.resolved import Workflow, seed_of_step, short_id
from krkn_plugins.workflow.runners.runner import Runner


@dataclass
class _Attempt:
    id: str
    cancel: Cancel = field(default_factory=Cancel)
    events: list[Event] = field(default_factory=list)
    recalled: bool = False


class Experiments:
    def __init__(self, workflow: Workflow, runner: Runner, context: Context, tell: Callable[[Input], None]) -> None:
        self._workflow = workflow
        self._runner = runner
        self._context = context
        self._tell = tell
        self._running: dict[str, _Attempt] = {}
        self._finished: list[tuple[str, _Attempt]] = []
        self.history: dict[str, list[str]] = {}

    def replay(self, history: Mapping[str, list[str]]) -> None:
        """Puts an earlier process's results in this one's report."""
        for name in (name for name in history if name in self._workflow.experiments):
            self.history[name] = history[name]
            for at, fact in filter(None, map(from_line, history[name])):
                self._context.recorder.log.append(Event(at, self._subject(name), fact, replayed=True))

    def start(self, command: StartStep, refusal: str | None) -> None:
        name, parent, workflow = command.step, self._context, self._workflow
        attempt = self._running[name] = _Attempt(short_id(parent.run_id, workflow.name, name, command.attempt))
        step = workflow.experiments[name]
        settings = {
            "ticks": 1,
            "parent_run_id": parent.run_id,
            "keep_for": workflow.name if workflow.rolls_back else None,
        }

        def hear(event: Event) -> None:
            if not isinstance(event.fact, Note):
                attempt.events.append(event)
            parent.recorder.log.append(event)

        context = replace(
            parent,
            seed=seed_of_step(parent.seed, name, command.attempt),
            options=parent.options.model_copy(update=settings),
            recorder=Recorder(EventLog([hear]), self._subject(name)),
            cancel=attempt.cancel,
        )

        def run() -> None:
            try:
                if refusal and not command.adopt:
                    raise ChaosError(refusal)
                once = step.once() if isinstance(step, Scenario) else step
                result = self._runner.run(once, context, attempt.id, command.adopt)
            except Exception as error:
                result = Result(Verdict.FAILED, explain(error))
                context.recorder.record(ScenarioEnded(*result))
            untouched = not any(isinstance(event.fact, FaultInjected) for event in attempt.events)
            if attempt.recalled and result.verdict is Verdict.ABORTED:
                if untouched:
                    self._tell(StepReturned(clock.now(), name))
                    return
                result = Result(Verdict.FAILED, "it was cut short when its run detached")
            self._tell(StepEnded(clock.now(), name, result))

        in_background(run)

    def cancel(self, name: str, reason: str) -> None:
        if name in self._running:
            self._running[name].cancel.request(reason)

    def recall_those_in_process(self) -> bool:
        """They cannot outlive this process. True while there are any."""
        steps = self._workflow.experiments
        local = [attempt for name, attempt in self._running.items() if not self._runner.in_container(steps[name])]
        for attempt in local:
            attempt.recalled = True
            attempt.cancel.request("the detaching of its run")
        return bool(local)

    def note_end(self, event: StepEnded | StepReturned) -> None:
        attempt = self._running.pop(event.step)
        if isinstance(event, StepEnded):
            self.history[event.step] = [*self.history.get(event.step, ()), *map(to_line, attempt.events)]
            self._finished.append((event.step, attempt))

    def discard_finished(self) -> None:
        """Only once their results are stored: until then a container is the only record of its step."""
        finished, self._finished = self._finished, []
        for name, attempt in finished:
            self._runner.discard(self._workflow.experiments[name], self._context.recorder, attempt.id)

    def _subject(self, name: str) -> Subject:
        return replace(self._workflow.experiments[name].subject, workflow=self._workflow.subject, step=name)
