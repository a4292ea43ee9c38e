"""Gives the pure engine its clock, its threads, its runner and its place in the cluster."""

import heapq
from collections.abc import Mapping
from dataclasses import replace

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import in_background
from krkn_plugins.model.errors import ChaosError, explain
from krkn_plugins.model.events import StepChanged, WorkflowChanged, WorkflowStarted
from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.workflow.engine import messages
from krkn_plugins.workflow.engine.messages import Command, Input, Timer
from krkn_plugins.workflow.engine.state import restore
from krkn_plugins.workflow.engine.step import step
from krkn_plugins.workflow.experiments import Experiments
from krkn_plugins.workflow.lasting import close_records
from krkn_plugins.workflow.progress import Progress, save_progress
from krkn_plugins.workflow.requests import abort_request, resume_request
from krkn_plugins.workflow.resolved import Workflow
from krkn_plugins.workflow.runners.runner import Runner
from krkn_plugins.workflow.spec import TemplateType

# What could be done twice at no cost, such as a short delay, is stored in batches this far apart.
_SAVE_SECONDS = 0.5
# So that a wait follows the calendar when the machine sleeps or its clock is set.
_LONGEST_WAIT_SECONDS = 5


class Driver:
    def __init__(
        self, workflow: Workflow, runner: Runner, context: Context, presence: Presence, progress: Progress
    ) -> None:
        self._workflow = workflow
        self._context = context
        self._presence = presence
        self._progress = progress
        self._stored = presence.writes_in(workflow.namespace)
        self._state = restore(workflow.graph, progress.checkpoint)
        self._inbox: clock.Queue[Input] = clock.new_queue()
        self._timers: list[Timer] = []
        self._experiments = Experiments(workflow, runner, context, self._inbox.put)
        self._saved_at = 0.0
        self._unsaved = False

    def run(self) -> None:
        self._replay()
        self._presence.subscribe(self._workflow.namespace, self._hear_requests)
        with self._context.cancel.calling(self._on_cancel):
            self._inbox.put(messages.Began(clock.now()))
            while not self._state.overall.phase.ended:
                if self._state.halted and not self._experiments.recall_those_in_process():
                    self._detach()
                    return
                self._turn(self._next_events())

    def _replay(self) -> None:
        recorder, checkpoint = self._context.recorder, self._progress.checkpoint
        names = tuple(self._workflow.graph.nodes)
        recorder.record(
            WorkflowStarted(self._workflow.outline, self._context.options.dry_run, self._workflow.generation)
        )
        self._experiments.replay(self._progress.history)
        for name in (name for name in names if name in checkpoint.steps):
            recorder.record(StepChanged(name, checkpoint.steps[name]), replayed=True)
        if self._progress.ended:
            recorder.record(WorkflowChanged(checkpoint.overall, self._progress.verdict))

    def _on_cancel(self) -> None:
        reason, now = str(self._context.cancel.reason), clock.now()
        detaches = reason == "SIGTERM" and self._context.options.detach_on_term and self._stored
        leaves = detaches or self._presence.was_taken_over(self._workflow.namespace)
        self._inbox.put(messages.Halted(now) if leaves else messages.AbortRequested(now, reason))

    def _hear_requests(self, requests: Mapping[str, str]) -> None:
        name = self._workflow.name
        if reason := requests.get(abort_request(name)):
            self._inbox.put(messages.AbortRequested(clock.now(), reason))
        for gate in self._state.gates:
            if resume_request(name, gate) in requests:
                self._inbox.put(messages.Approved(clock.now(), gate))

    def _next_events(self) -> list[Input]:
        wait = _SAVE_SECONDS if self._unsaved else _LONGEST_WAIT_SECONDS
        if self._timers:
            wait = min(wait, max(0, self._timers[0].at - clock.now()))
        events = clock.take_all(self._inbox, wait)
        now = clock.now()
        while self._timers and self._timers[0].at <= now:
            events.append(replace(heapq.heappop(self._timers), at=now))
        return events

    def _turn(self, events: list[Input]) -> None:
        commands: list[Command] = []
        for event in events:
            if isinstance(event, messages.StepEnded | messages.StepReturned):
                self._experiments.note_end(event)
            self._state, more = step(self._state, event)
            commands += more
        self._unsaved |= bool(commands)
        due = self._unsaved and clock.monotonic() - self._saved_at >= _SAVE_SECONDS
        failure = self._save(commands) if due or any(map(self._must_be_stored_first, commands)) else None
        for command in commands:
            self._obey(command, failure)
        if not self._unsaved or self._state.overall.phase.ended:
            self._experiments.discard_finished()

    def _must_be_stored_first(self, command: Command) -> bool:
        if isinstance(command, Timer):
            return command.at - clock.now() > _SAVE_SECONDS
        if isinstance(command, StepChanged):
            template = self._workflow.graph.nodes[command.step].template
            return command.step in self._workflow.experiments or template.type is TemplateType.SUSPEND
        return True

    def _save(self, commands: list[Command]) -> str | None:
        """Why it failed, if it did. No experiment starts unrecorded, or `--continue` would start it again."""
        namespace = self._workflow.namespace
        if self._presence.was_taken_over(namespace):
            return "another process has taken the run over"
        if self._stored:
            verdict = next((each.verdict for each in reversed(commands) if isinstance(each, WorkflowChanged)), None)
            history = self._experiments.history
            progress = replace(self._progress, checkpoint=self._state.checkpoint, history=history, verdict=verdict)
            try:
                save_progress(self._context.api, namespace, progress, exists=bool(self._saved_at))
            except ChaosError as error:
                self._context.recorder.warn(failure := f"its progress cannot be stored: {error}")
                return failure
        self._saved_at, self._unsaved = clock.monotonic(), False
        return None

    def _obey(self, command: Command, save_failure: str | None) -> None:
        match command:
            case Timer():
                heapq.heappush(self._timers, command)
            case messages.StartStep():
                self._experiments.start(command, save_failure)
            case messages.CancelStep(name, reason):
                self._experiments.cancel(name, reason)
            case messages.Close(revert):
                in_background(lambda: self._close(revert))
            case _:
                self._context.recorder.record(command)
                if isinstance(command, StepChanged) and command.status.phase is Phase.PAUSED:
                    self._offer(command.step)

    def _offer(self, gate: str) -> None:
        workflow = self._workflow
        if self._stored:
            self._context.recorder.note(f"to go on: krkn-plugins resume {self._context.run_id} -n {workflow.namespace}")
        elif not self._context.options.uncoordinated or self._context.options.dry_run:
            self._inbox.put(messages.Approved(clock.now(), gate, "a dry run does not wait for approval"))

    def _close(self, revert: bool) -> None:
        try:
            problem = close_records(self._workflow, self._context, revert) if self._stored else None
        except Exception as error:
            problem = Result(Verdict.DIRTY, explain(error))
        self._inbox.put(messages.Closed(clock.now(), problem))

    def _detach(self) -> None:
        if not self._save([]):
            self._experiments.discard_finished()
        advice = f"detached; go on with `run --continue {self._context.run_id}` and the same files"
        taken_over = self._presence.was_taken_over(self._workflow.namespace)
        overall = replace(self._state.overall, message="another process has taken it over" if taken_over else advice)
        self._context.recorder.record(WorkflowChanged(overall, Verdict.ABORTED))
