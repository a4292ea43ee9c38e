"""What a step in a container has left, when it did not end cleanly."""

from krkn_plugins.base import clock
from krkn_plugins.coordination.runs import take_over
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.journal.undo import UndoResult, UndoStatus
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import FaultInjected, FaultLifted
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.workflow.runners.backend import STOP_GRACE_SECONDS
from krkn_plugins.workflow.runners.step_image import Relay

_POLL_SECONDS = 0.5


def lift_after_step(step_id: str, context: Context, result: Result, relay: Relay, has_exited: bool) -> Result:
    """The step's result, in the light of what stays."""
    try:
        undone = _take_over(step_id, context, has_exited)
    except ChaosError as error:
        return Result(Verdict.DIRTY, f"{result.message}; what the step left is not known: {error}")
    for each in (each for each in undone if each.status is not UndoStatus.ABSENT):
        change, injector = each.record.change, each.injector
        if (change.target, change.action) not in relay.injected and (injector is None or injector.started_at):
            at = injector.started_at if injector else each.record.at - context.api.now() + clock.now()
            context.recorder.record(FaultInjected(change.target, change.action), at)
        if not each.leftover and each.record.lifetime.is_held:
            context.recorder.record(
                FaultLifted(change.target, change.action, injector.effect if injector else None), each.answered_at
            )
    if leftovers := [each.leftover for each in undone if each.leftover]:
        return Result(Verdict.DIRTY, "; ".join(leftovers))
    if result.verdict is Verdict.DIRTY and relay.recoverable and undone:
        return Result(Verdict.FAILED, f"its run had to lift what the step could not ({result.message})")
    return result


def _take_over(step_id: str, context: Context, has_exited: bool) -> list[UndoResult]:
    """One that was not seen to exit may be lifting its fault just now, so its Lease must go or run out first."""
    deadline = clock.Deadline(STOP_GRACE_SECONDS)
    while True:
        try:
            if (undone := take_over(context.api, context.namespace, step_id, has_exited)) is not None:
                return undone
            problem = ChaosError("it is still running")
        except ChaosError as error:
            problem = error
        if deadline.passed:
            raise problem
        clock.sleep(_POLL_SECONDS)
