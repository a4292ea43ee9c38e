"""What each input means."""

from copy import copy
from dataclasses import replace

from krkn_plugins.model.events import WorkflowChanged
from krkn_plugins.model.judge import judge_workflow
from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.model.words import some
from krkn_plugins.workflow.engine import messages
from krkn_plugins.workflow.engine.flow import Flow
from krkn_plugins.workflow.engine.messages import CancelStep, Close, Command, Input, Purpose, StartStep, Timer
from krkn_plugins.workflow.engine.state import State, StopCause
from krkn_plugins.workflow.spec import ErrorStrategy, OnTimeout, TemplateType


def step(state: State, event: Input) -> tuple[State, list[Command]]:
    if state.overall.phase.ended or (state.closing and not isinstance(event, messages.Closed)):
        return state, []
    flow = Flow(copy(state), event.at)
    match event:
        case messages.Began():
            _begin(flow)
        case messages.StepEnded(_, name, result):
            _end_experiment(flow, name, result)
        case messages.StepReturned(_, name):
            _take_back(flow, name)
        case messages.Approved(_, gate, message) if gate in state.gates:
            flow.end(gate, Phase.COMPLETED, message)
        case messages.AbortRequested(_, reason):
            flow.stop(StopCause(Phase.ABORTED, f"ended early by {reason}", reason))
        case messages.Failed(_, message):
            flow.stop(StopCause(Phase.FAILED, message, "the failure of its workflow"))
        case messages.Halted():
            flow.state.halted = True
        case messages.Closed(_, problem):
            _finish(flow, problem)
            return flow.state, flow.commands
        case Timer():
            _wake(flow, event)
    flow.advance()
    _settle(flow)
    return flow.state, flow.commands


def _begin(flow: Flow) -> None:
    state = flow.state
    started_at = flow.at if state.overall.started_at is None else state.overall.started_at
    state.overall = replace(state.overall, phase=Phase.RUNNING, started_at=started_at)
    flow.commands.append(WorkflowChanged(state.overall))
    for name in sorted(state.slots):
        if flow.nodes[name].template.type is TemplateType.EXPERIMENT:
            flow.commands.append(StartStep(name, state.steps[name].attempt, adopt=True))
            if state.ending or state.steps[name].timed_out:
                flow.commands.append(CancelStep(name, state.ending.reason if state.ending else "its timeout"))
    for name in sorted(state.active):
        flow.set_timers(name)
    if timeout := state.graph.spec.timeout:
        deadline = Timer(started_at + timeout, Purpose.WORKFLOW_TIMEOUT)
        if deadline.at <= flow.at:
            _wake(flow, deadline)
        else:
            flow.commands.append(deadline)


def _end_experiment(flow: Flow, name: str, result: Result) -> None:
    verdict, message = result
    if verdict in (Verdict.SKIPPED, Verdict.INCONCLUSIVE) and flow.state.steps[name].attempt > 1:
        # The damage of the failed attempt may be just what held this one back.
        did = "injected" if verdict is Verdict.SKIPPED else "proved"
        flow.fail(name, f"an attempt failed, and the next {did} nothing: {message}")
    elif verdict.acceptable:
        flow.end(name, Phase.COMPLETED, message, verdict=verdict)
    elif verdict is not Verdict.ABORTED:
        flow.fail(name, message, dirty=verdict is Verdict.DIRTY)
    elif flow.state.steps[name].timed_out:
        flow.fail(name, f"timed out after {flow.nodes[name].template.timeout}")
    else:
        flow.end(name, Phase.ABORTED, message, verdict=verdict)
        flow.stop(StopCause(Phase.ABORTED, f"step {name} {message}", f"the abort of step {name}"))


def _take_back(flow: Flow, name: str) -> None:
    state = flow.state
    state.active, state.slots = state.active.discard(name), state.slots.discard(name)
    flow.update(name, phase=Phase.PENDING, message="", attempt=state.steps[name].attempt - 1)


def _wake(flow: Flow, timer: Timer) -> None:
    state, name = flow.state, timer.step
    if timer.purpose is Purpose.WORKFLOW_TIMEOUT:
        message = f"timed out after {state.graph.spec.timeout}"
        flow.stop(StopCause(Phase.FAILED, message, "the workflow's timeout"))
        return
    if name not in state.active or state.steps[name].attempt != timer.attempt:
        return
    template = flow.nodes[name].template
    match timer.purpose:
        case Purpose.NEXT_ATTEMPT:
            state.queued = state.queued.appendleft(name)
        case Purpose.STEP_TIMEOUT if template.delay:
            flow.fail(name, f"timed out after {template.timeout}")
        case Purpose.STEP_TIMEOUT if name in state.slots and not state.ending:
            flow.update(name, timed_out=True)
            flow.commands.append(CancelStep(name, "its timeout"))
        case Purpose.WAIT_IS_OVER if template.delay:
            flow.end(name, Phase.COMPLETED, f"waited {template.delay.duration}")
        case Purpose.WAIT_IS_OVER if gate := template.suspend:
            aborts = gate.on_timeout is OnTimeout.ABORT
            flow.end(name, Phase.ABORTED if aborts else Phase.COMPLETED, f"timed out after {gate.timeout}")
            if aborts:
                flow.stop(StopCause(Phase.ABORTED, f"nobody approved {name} in time", f"the timeout of {name}"))


def _settle(flow: Flow) -> None:
    state = flow.state
    if not state.active and not state.halted:
        state.closing = True
        strategy = state.graph.spec.error_handling.strategy
        failed = state.ending is not None and state.ending.phase is Phase.FAILED
        flow.commands.append(Close(revert=failed and strategy is ErrorStrategy.ROLLBACK))
        return
    phase = Phase.PAUSED if state.gates else Phase.RUNNING
    message = f"waits for approval of {', '.join(sorted(state.gates)[:5])}" if state.gates else ""
    if (phase, message) != (state.overall.phase, state.overall.message):
        state.overall = replace(state.overall, phase=phase, message=message)
        flow.commands.append(WorkflowChanged(state.overall))


def _finish(flow: Flow, problem: Result | None) -> None:
    state = flow.state
    # Only groups can still be running: those with members that will now never start.
    for name in flow.nodes if state.ending else ():
        if state.steps[name].phase is Phase.RUNNING:
            flow.end(name, *flow.outcome_of_group(name))
    phase, message = (state.ending.phase, state.ending.message) if state.ending else (Phase.COMPLETED, "all done")
    if untried := [name for name, each in state.steps.items() if each.verdict is Verdict.INCONCLUSIVE]:
        message = f"{message}; inconclusive: {some(untried)}"
    if state.first_failure and phase is not Phase.FAILED:
        failure = f"step {state.first_failure} failed: {state.steps[state.first_failure].message}"
        phase, message = Phase.FAILED, f"{failure}; {message}" if state.ending else failure
    if problem:
        phase, message = phase if problem.verdict.acceptable else Phase.FAILED, f"{message}; {problem.message}"
    state.overall = replace(state.overall, phase=phase, message=message, ended_at=flow.at)
    parts = [*(each.verdict for each in state.steps.values()), problem.verdict if problem else None]
    flow.commands.append(WorkflowChanged(state.overall, judge_workflow(phase, parts, state.dry_run)))
