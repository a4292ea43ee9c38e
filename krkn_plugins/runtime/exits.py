"""Waits for removed pods to exit. One may serve long after its replacement is Ready, and do harm as it stops."""

from collections.abc import Iterable

from krkn_plugins.base import clock
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.monitor import KILL_SECONDS
from krkn_plugins.model.measurements import Measurements

_POLL_SECONDS = 0.25


def await_exits(actions: Iterable[Action], context: Context, measured: Measurements, deadline: clock.Deadline) -> None:
    began = clock.now()
    try:
        for action in actions:
            while pods := [
                pod
                for pod in action.removed_pods(context)
                if pod.phase == "Running" and clock.now() - began < pod.grace_seconds + KILL_SECONDS
            ]:
                measured.stopping_until = clock.now()
                if deadline.passed:
                    advice = "give a longer recoveryTimeout"
                    measured.doubts.append(f"{pods[0].target} was still running, so its exit was not tried; {advice}")
                    return
                context.cancel.sleep(_POLL_SECONDS)
    except ApiError as error:
        measured.doubts.append(f"the removed pods were not seen to exit: {error}")
