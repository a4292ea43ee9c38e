"""The workflow's logic as a pure function: `step(state, event) -> (state, commands)`.

The state is made of persistent collections, so an event costs the same in a large graph as in a small one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyrsistent import pdeque, pmap, pset
from pyrsistent.typing import PDeque, PMap, PSet

from krkn_plugins.model.events import StepChanged, WorkflowChanged
from krkn_plugins.model.verdicts import Phase, Result, Verdict


@dataclass(frozen=True)
class Began:
    pass


@dataclass(frozen=True)
class StepEnded:
    name: str
    result: Result


@dataclass(frozen=True)
class AbortRequested:
    reason: str


@dataclass(frozen=True)
class StartStep:
    name: str


@dataclass(frozen=True)
class CancelStep:
    name: str
    reason: str


Input = Began | StepEnded | AbortRequested
Command = StartStep | CancelStep | StepChanged | WorkflowChanged


@dataclass(frozen=True)
class State:
    dependents: Mapping[str, tuple[str, ...]]
    max_parallelism: int
    unmet: PMap[str, int]
    ready: PDeque[str]
    running: PSet[str]
    phase: Phase = Phase.PENDING
    ending: WorkflowChanged | None = None
    """Set once the workflow is stopping: how it will end when its running steps have."""


def initial_state(dependencies: Mapping[str, frozenset[str]], max_parallelism: int) -> State:
    dependents: dict[str, list[str]] = {name: [] for name in dependencies}
    for name, needed in dependencies.items():
        for dependency in needed:
            dependents[dependency].append(name)
    return State(
        dependents={name: tuple(each) for name, each in dependents.items()},
        max_parallelism=max_parallelism or len(dependencies),
        unmet=pmap({name: len(needed) for name, needed in dependencies.items()}),
        ready=pdeque([name for name, needed in dependencies.items() if not needed]),
        running=pset(),
    )


def step(state: State, event: Input) -> tuple[State, list[Command]]:
    commands: list[Command] = []
    if state.phase.ended:
        return state, commands
    match event:
        case Began():
            state = replace(state, phase=Phase.RUNNING)
            commands.append(WorkflowChanged(Phase.RUNNING))
        case AbortRequested(reason):
            state = _stop(state, WorkflowChanged(Phase.ABORTED, f"ended early by {reason}"), reason, commands)
        case StepEnded(name, result):
            state = _end_step(state, name, result, commands)
    state = _start_ready(state, commands)
    if not state.running:
        ending = state.ending or WorkflowChanged(Phase.COMPLETED, "every step completed")
        state = replace(state, phase=ending.phase)
        commands.append(ending)
    return state, commands


def _end_step(state: State, name: str, result: Result, commands: list[Command]) -> State:
    state = replace(state, running=state.running.remove(name))
    if result.verdict.acceptable:
        commands.append(StepChanged(name, Phase.COMPLETED, result.message))
        return _release_dependents(state, name)
    phase = Phase.ABORTED if result.verdict is Verdict.ABORTED else Phase.FAILED
    commands.append(StepChanged(name, phase, result.message))
    ending = WorkflowChanged(phase, f"step {name} {result.verdict}: {result.message}")
    return _stop(state, ending, f"the end of step {name}", commands)


def _release_dependents(state: State, name: str) -> State:
    unmet, ready = state.unmet, state.ready
    for dependent in state.dependents[name]:
        unmet = unmet.set(dependent, unmet[dependent] - 1)
        if not unmet[dependent]:
            ready = ready.append(dependent)
    return replace(state, unmet=unmet, ready=ready)


def _stop(state: State, ending: WorkflowChanged, reason: str, commands: list[Command]) -> State:
    if state.ending is None:
        commands.extend(CancelStep(name, reason) for name in sorted(state.running))
    elif state.ending.phase is Phase.FAILED or ending.phase is not Phase.FAILED:
        return state
    return replace(state, ending=ending)


def _start_ready(state: State, commands: list[Command]) -> State:
    ready, running = state.ready, state.running
    while ready and len(running) < state.max_parallelism and state.ending is None:
        name, ready = ready.left, ready.popleft()
        running = running.add(name)
        commands += [StepChanged(name, Phase.RUNNING), StartStep(name)]
    return replace(state, ready=ready, running=running)
