"""Gives the pure engine its clock, its threads, its runner and its place in the cluster."""

import heapq
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from pyrsistent import pset

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.coordination.coordinator import RunCoordinator
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError, explain
from krkn_plugins.model.events import StepChanged, WorkflowChanged, WorkflowStarted
from krkn_plugins.model.judge import judge_run, judge_workflow
from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.workflow.engine import messages
from krkn_plugins.workflow.engine.messages import Command, Input, Timer
from krkn_plugins.workflow.engine.state import restore
from krkn_plugins.workflow.engine.step import step
from krkn_plugins.workflow.experiments import Experiments
from krkn_plugins.workflow.progress import Progress, ProgressWriter
from krkn_plugins.workflow.requests import abort_request, resume_request
from krkn_plugins.workflow.resolved import Workflow
from krkn_plugins.workflow.rollback import close_records
from krkn_plugins.workflow.runners.runner import Runner
from krkn_plugins.workflow.spec import TemplateType

# What could be done twice at no cost, such as a short delay, is stored in batches this far apart.
_SAVE_SECONDS = 0.5
_LAST_SAVE_SECONDS = 60
_SMALL_WORKFLOW = 100
# So that a wait follows the calendar when the machine sleeps or its clock is set.
_LONGEST_WAIT_SECONDS = 5


class Driver:
    def __init__(
        self, workflow: Workflow, runner: Runner, context: Context, coordinator: RunCoordinator, progress: Progress
    ) -> None:
        self._workflow = workflow
        self._context = context
        self._coordinator = coordinator
        self._progress = progress
        self._stored = coordinator.writes_in(workflow.namespace)
        self._state = restore(workflow.graph, progress.checkpoint, context.options.dry_run)
        self._writer = ProgressWriter(context.api, workflow.namespace, self._holds_lease)
        self._inbox: clock.Queue[Input] = clock.new_queue()
        self._timers: list[Timer] = []
        self._experiments = Experiments(workflow, runner, context, self._inbox.put, self._may_undo)
        self._saved_at = 0.0
        self._unsaved = False
        self._has_whole = False

    def run(self) -> None:
        try:
            self._replay()
            if not self._progress.ended:
                self._drive()
        except Exception as error:
            self._abandon(explain(error))
        finally:
            self._experiments.held.stop_watching()

    def _drive(self) -> None:
        self._resume_held_faults()
        self._coordinator.subscribe(self._workflow.namespace, self._on_requests)
        with self._context.cancel.calling(self._on_cancel):
            self._inbox.put(messages.Began(clock.now()))
            while not self._state.overall.phase.ended:
                if self._state.halted and not self._experiments.cancel_those_in_process():
                    self._detach()
                    return
                self._turn(self._next_events())

    def _resume_held_faults(self) -> None:
        steps = self._progress.checkpoint.steps
        injected = [name for name, step in steps.items() if step.verdict in (Verdict.PASSED, Verdict.INCONCLUSIVE)]
        try:
            self._experiments.held.resume(injected, self._progress.held)
        except ChaosError as error:
            self._inbox.put(messages.Failed(clock.now(), str(error)))

    def _abandon(self, why: str) -> None:
        """The engine cannot be asked any more, and yet no fault may stay."""
        self._experiments.end_all("an error in its workflow")
        problem = self._close(revert=False)
        late = [each.result.verdict for each in clock.take_all(self._inbox, 0) if isinstance(each, messages.StepEnded)]
        message = f"{why}; {problem.message}" if problem else why
        self._state.overall = replace(self._state.overall, phase=Phase.FAILED, message=message, ended_at=clock.now())
        change = WorkflowChanged(self._state.overall, self._verdict(*late, problem and problem.verdict))
        with suppress(Exception):
            self._save([change])
        self._context.recorder.record(change)

    def _holds_lease(self) -> bool:
        return self._coordinator.holds_lease(self._workflow.namespace)

    def _is_taken_over(self) -> bool:
        return not self._holds_lease() and self._coordinator.was_taken_over(self._workflow.namespace)

    def _may_undo(self) -> bool:
        """What the run holds belongs to whoever has taken it over."""
        return self._stored and not self._is_taken_over()

    def _verdict(self, *more: Verdict | None) -> Verdict:
        return judge_workflow(
            self._state.overall.phase, [*(each.verdict for each in self._state.steps.values()), *more]
        )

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
        leaves = detaches or self._coordinator.was_taken_over(self._workflow.namespace)
        self._inbox.put(messages.Halted(now) if leaves else messages.AbortRequested(now, reason))

    def _on_requests(self, requests: Mapping[str, str]) -> None:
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
        # The heartbeat cannot notice a takeover while the process is suspended.
        for event in [messages.Halted(clock.now()), *events] if self._is_taken_over() else events:
            if isinstance(event, messages.StepEnded | messages.StepReturned):
                self._experiments.note_end(event)
            self._state, more = step(self._state, event)
            commands += more
        for cancel in (each for each in commands if isinstance(each, messages.CancelStep)):
            self._obey(cancel, None)  # An undo does not wait for a save.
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
        return not isinstance(command, messages.Close) or command.revert

    def _save(self, commands: list[Command]) -> str | None:
        """Why it failed, if it did. No experiment starts unrecorded, or `--continue` would start it again."""
        if self._is_taken_over():
            return "another process has taken the run over"
        verdict = next((each.verdict for each in reversed(commands) if isinstance(each, WorkflowChanged)), None)
        state, history, size = self._state, self._experiments.history, len(self._state.steps)
        # All of it is written so seldom that the two costs even out. A small workflow is always written whole.
        only_changes = self._has_whole and not verdict and size > _SMALL_WORKFLOW and len(state.changed) ** 2 < 4 * size
        names = state.changed if only_changes else state.graph.nodes
        progress = replace(
            self._progress,
            checkpoint=state.checkpoint_of(names),
            verdict=verdict,
            history={name: history[name] for name in (names if only_changes else history) if name in history},
            held=self._experiments.held.records,
        )
        self._has_whole = False
        # No later save would make up for the last one.
        deadline = clock.Deadline(_LAST_SAVE_SECONDS if verdict else 0)
        while self._stored:
            try:
                self._writer.save(progress, only_changes)
                break
            except ChaosError as error:
                if deadline.passed or not (isinstance(error, ApiError) and error.transient):
                    self._context.recorder.warn(failure := f"its progress cannot be stored: {error}")
                    return failure
                clock.sleep(_SAVE_SECONDS)
        self._saved_at, self._unsaved, self._has_whole = clock.monotonic(), False, True
        state.changed = state.changed if only_changes else pset()
        return None

    def _obey(self, command: Command, save_failure: str | None) -> None:
        match command:
            case Timer():
                heapq.heappush(self._timers, command)
            case messages.StartStep():
                lapsed = None if self._holds_lease() else "the run's Lease has lapsed"
                self._experiments.start(command, save_failure or lapsed)
            case messages.CancelStep(name, reason):
                self._experiments.cancel(name, reason)
            case messages.Close(revert):
                Task(lambda: self._report_closed(self._close(revert)))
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

    def _close(self, revert: bool) -> Result | None:
        held = self._experiments.held
        try:
            if not self._may_undo():
                return None
            tried = [name for names in held.records.values() for name in names]
            problems = [held.lift(), close_records(self._workflow, self._context, revert, tried)]
        except Exception as error:
            return Result(Verdict.DIRTY, f"its undo records are not closed: {explain(error)}")
        return judge_run(found) if (found := list(filter(None, problems))) else None

    def _report_closed(self, problem: Result | None) -> None:
        self._inbox.put(messages.Closed(clock.now(), problem))

    def _detach(self) -> None:
        if not self._save([]):
            self._experiments.discard_finished()
        advice = f"detached; go on with `run --continue {self._context.run_id}` and the same files"
        taken_over = self._coordinator.was_taken_over(self._workflow.namespace)
        overall = replace(self._state.overall, message="another process has taken it over" if taken_over else advice)
        self._context.recorder.record(WorkflowChanged(overall, self._verdict()))
