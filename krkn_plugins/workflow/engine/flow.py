"""How templates start and end, and what that sets off. Nothing recurses, so depth costs nothing."""

from dataclasses import replace
from typing import Any

from pyrsistent import pdeque

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import StepChanged
from krkn_plugins.model.values import Duration
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.model.words import some
from krkn_plugins.workflow.engine.messages import CancelStep, Command, Purpose, StartStep, Timer
from krkn_plugins.workflow.engine.state import TAKES_A_SLOT, State, StopCause
from krkn_plugins.workflow.graph import Node
from krkn_plugins.workflow.spec import ErrorStrategy, TemplateType

_LONGEST_BACKOFF_SECONDS = 3600


class Flow:
    """Works one input through a state that is its own to change."""

    def __init__(self, state: State, at: float) -> None:
        self.state = state
        self.at = at
        self.nodes = state.graph.nodes
        self.commands: list[Command] = []

    def advance(self) -> None:
        state = self.state
        limit = state.graph.spec.execution.max_parallelism or len(self.nodes)
        while not state.ending and not state.halted:
            if state.held and not state.gates:
                state.arrived, state.held = state.held.extend(state.arrived), pdeque()
            if state.arrived:
                name, state.arrived = state.arrived.left, state.arrived.popleft()
                self._admit(name, slot_is_free=not state.queued and len(state.slots) < limit)
            elif state.queued and not state.gates and len(state.slots) < limit:
                name, state.queued = state.queued.left, state.queued.popleft()
                self._start(name)
            else:
                return

    def end(self, name: str, phase: Phase, message: str, **changes: Any) -> None:
        state = self.state
        ending = [(name, phase, message, changes)]
        while ending:
            name, phase, message, changes = ending.pop()
            node, never_started = self.nodes[name], state.steps[name].phase is Phase.PENDING
            self.update(name, phase=phase, message=message, ended_at=self.at, retry_at=None, **changes)
            state.active, state.slots = state.active.discard(name), state.slots.discard(name)
            state.gates = state.gates.discard(name)
            if phase is Phase.FAILED:
                state.first_failure = state.first_failure or name
            self._release([*node.dependents, *(node.members if never_started else ())])
            for group in node.groups:
                state.open_members = state.open_members.set(group, state.open_members[group] - 1)
                if not state.open_members[group] and state.steps[group].phase is Phase.RUNNING:
                    ending.append((group, *self.outcome_of_group(group), {}))

    def outcome_of_group(self, group: str) -> tuple[Phase, str]:
        members = {name: self.state.steps[name].phase for name in self.nodes[group].members}
        if failed := [name for name, phase in members.items() if phase is Phase.FAILED]:
            return Phase.FAILED, f"failed: {some(failed)}"
        if all(phase in (Phase.COMPLETED, Phase.SKIPPED) for phase in members.values()):
            return Phase.COMPLETED, "every member has ended"
        return Phase.ABORTED, "the workflow ended first"

    def fail(self, name: str, message: str, dirty: bool = False) -> None:
        state, node, handling = self.state, self.nodes[name], self.state.graph.spec.error_handling
        attempt = state.steps[name].attempt
        strategy = ErrorStrategy.CONTINUE if node.failure_is_read else handling.strategy
        may_retry = node.template.type is TemplateType.EXPERIMENT and attempt <= handling.retries
        if strategy is ErrorStrategy.RETRY and may_retry and not dirty and not state.ending:
            pause = Duration(min(handling.backoff * 2 ** (attempt - 1), _LONGEST_BACKOFF_SECONDS))
            state.slots = state.slots.discard(name)
            self.update(name, message=f"attempt {attempt} failed, next in {pause}: {message}", retry_at=self.at + pause)
            self.set_timers(name)
            return
        self.end(name, Phase.FAILED, message, verdict=Verdict.DIRTY if dirty else Verdict.FAILED)
        if dirty or strategy is not ErrorStrategy.CONTINUE:
            self.stop(StopCause(Phase.FAILED, f"step {name} failed: {message}", f"the failure of step {name}"))

    def stop(self, ending: StopCause) -> None:
        state = self.state
        if state.ending:
            return
        state.ending = ending
        for name in sorted(state.active):
            step = state.steps[name]
            if step.retry_at is not None:
                self.end(name, Phase.FAILED, f"{step.message} (no next attempt, because of {ending.reason})")
            elif self.nodes[name].template.type is TemplateType.EXPERIMENT:
                self.commands.append(CancelStep(name, ending.reason))
            else:
                self.end(name, Phase.ABORTED, f"ended early by {ending.reason}")

    def set_timers(self, name: str) -> None:
        step, template = self.state.steps[name], self.nodes[name].template
        wait = template.delay.duration if template.delay else template.suspend.timeout if template.suspend else None
        if step.retry_at is not None:
            self.commands.append(Timer(step.retry_at, Purpose.NEXT_ATTEMPT, name, step.attempt))
            return
        for seconds, purpose in ((wait, Purpose.WAIT_IS_OVER), (template.timeout, Purpose.STEP_TIMEOUT)):
            if seconds is not None:
                self.commands.append(Timer(step.attempt_at + seconds, purpose, name, step.attempt))

    def update(self, name: str, **changes: Any) -> None:
        before = self.state.steps[name]
        after = replace(before, **changes)
        self.state.steps = self.state.steps.set(name, after)
        self.state.changed = self.state.changed.add(name)
        if (before.phase, before.message) != (after.phase, after.message):
            self.commands.append(StepChanged(name, after))

    def _release(self, names: list[str]) -> None:
        state = self.state
        for name in names:
            state.unmet = state.unmet.set(name, state.unmet[name] - 1)
            if not state.unmet[name]:
                state.arrived = state.arrived.append(name)

    def _admit(self, name: str, slot_is_free: bool) -> None:
        state, node = self.state, self.nodes[name]
        if reason := self._why_skipped(name, node):
            self.end(name, Phase.SKIPPED, reason)
        elif state.gates and node.template.type is not TemplateType.SUSPEND:
            state.held = state.held.append(name)
        elif node.template.type in TAKES_A_SLOT and not slot_is_free:
            state.queued = state.queued.append(name)
        else:
            self._start(name)

    def _why_skipped(self, name: str, node: Node) -> str | None:
        steps = self.state.steps

        def all_skipped(names: list[str]) -> bool:
            return bool(names) and all(steps[each].phase is Phase.SKIPPED for each in names)

        if node.choosers and all(steps[each].chose != name for each in node.choosers):
            return f"not chosen by {some(node.choosers)}"
        if all_skipped(node.groups):
            return "its group was skipped"
        # A group that had something to wait for counts as a dependency of its members.
        waiting_groups = [each for each in node.groups if self.nodes[each].dependencies or self.nodes[each].choosers]
        if all_skipped([*node.dependencies, *node.choosers, *waiting_groups]):
            return "all of its dependencies were skipped"
        return None

    def _start(self, name: str) -> None:
        state, node, step = self.state, self.nodes[name], self.state.steps[name]
        kind, attempt = node.template.type, step.attempt + 1
        self.update(
            name,
            phase=Phase.PAUSED if kind is TemplateType.SUSPEND else Phase.RUNNING,
            message=f"attempt {attempt}" if attempt > 1 else "",
            started_at=self.at if step.started_at is None else step.started_at,
            attempt=attempt,
            attempt_at=self.at,
            retry_at=None,
            timed_out=False,
        )
        if kind is TemplateType.PARALLEL:
            self._release(list(node.members))
            return
        if kind is TemplateType.CONDITION:
            self._choose(name, node)
            return
        state.active = state.active.add(name)
        if kind is TemplateType.SUSPEND:
            state.gates = state.gates.add(name)
        else:
            state.slots = state.slots.add(name)
        if kind is TemplateType.EXPERIMENT:
            self.commands.append(StartStep(name, attempt))
        self.set_timers(name)

    def _choose(self, name: str, node: Node) -> None:
        assert node.condition and node.template.condition
        try:
            holds = node.condition.holds(self.state.steps)
        except ChaosError as error:
            self.fail(name, str(error))
            return
        chosen = node.template.condition.if_true if holds else node.template.condition.if_false
        self.end(name, Phase.COMPLETED, str(holds).lower() + (f": {chosen} runs" if chosen else ""), chose=chosen)
