"""The record of an in-pod fault, and the steps that end its injector."""

from contextlib import suppress
from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import EPHEMERAL_CONTAINERS, PODS, Resource
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.change import Change, InjectorExit, NotYet, Stamp
from krkn_plugins.faults.base.writes import Remote
from krkn_plugins.faults.in_pod.containers import EphemeralContainer, adding
from krkn_plugins.injector.protocol import (
    ACTION_NAME,
    CONTAINER_ENDED,
    EXIT_FAILED_BUT_CLEAN,
    InjectorRequest,
    InjectorStatus,
    State,
)
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import MeasuredEffect
from krkn_plugins.model.measurements import RESEND_SECONDS, Callers, EarlyEnd
from krkn_plugins.model.objects import Json, Pod, container_statuses

_STOPPERS = 3
_SLACK_SECONDS = 3


class ByInjector(Change):
    """Its patch is the stamp alone, since an injector makes the fault."""

    effect: str = Field(pattern=f"^{ACTION_NAME}$")

    @property
    def action(self) -> str:
        return self.effect

    def forward(self, current: Json) -> Json:
        return {}


class InPod(ByInjector):
    """The injector starts only while the pod bears the stamp."""

    type: Literal["in-pod"] = "in-pod"

    resources: ClassVar[dict[str, Resource]] = {PODS.kind: PODS}
    # Only their injectors' requests tell whether two of a kind clash.
    exclusive = False

    def backward(self, current: Json) -> Json:
        return {}

    def shows_on(self, current: Json, stamp: Stamp) -> bool:
        return any(each["name"] == stamp.container for each in current["spec"].get("ephemeralContainers", ()))

    def is_over(self, current: Json) -> bool:
        return not Pod.from_json(current).live

    def stop(self, remote: Remote, stamp: Stamp, current: Json) -> InjectorExit:
        return stop_injector(remote, EphemeralContainer(remote.api, current, stamp.container))


def stop_injector(remote: Remote, injector: EphemeralContainer) -> InjectorExit:
    """One step towards the fault's end, from the pod's state alone. Raises NotYet until it is seen to be gone."""
    if not injector.spec:
        return InjectorExit()
    request = injector.request
    if request.version > 1 and not injector.companion("go").spec:
        # It can do nothing, and gives up by itself in the end. A stopper only spares it the wait.
        if not (injector.obstacle or injector.death()):
            with suppress(ApiError):
                _stopper(remote, injector, 1)
        return InjectorExit()
    if not injector.started:
        # Once the stamp is gone, a later try of the kubelet's starts an injector that does nothing.
        # But no status at all may mean a pod that is too large to take one, and an injector at work.
        last_moment = request.start_by + (0 if injector.status else request.seconds) + _SLACK_SECONDS
        if injector.obstacle or injector.api.now() > last_moment:
            return InjectorExit()
        raise NotYet("its injector has not started yet" if injector.status else "its injector has no status")
    statuses, ended = injector.statuses(), injector.state("terminated")
    placed, gone, failed = (statuses.get(each) for each in (State.IN_PLACE, State.GONE, State.FAILED))
    result = InjectorExit(placed.at, placed.detail) if placed else InjectorExit()
    if gone:
        if measure := gone.measure:
            effect = MeasuredEffect(
                round(measure.amount, 2),
                measure.unit,
                measure.detail,
                oom_kills=measure.oom_kills,
                missed=measure.missed,
                earlier_oom_kills=measure.earlier_oom_kills,
            )
            result = result._replace(effect=effect, flaw=measure.flaw)
        if gone.spared is not None:
            settings = request.settings
            delay = settings.get("delay", settings.get("latency", RESEND_SECONDS))
            result = result._replace(callers=Callers(gone.spared, delay, settings.get("percent", 100) / 100))
        early_end = EarlyEnd.RESTARTED if gone.detail == CONTAINER_ENDED else None
        return result._replace(held_for=placed and gone.at - placed.at, early_end=early_end)
    if not request.seconds and (ended or placed):  # It is over once it has happened.
        return result
    if placed and ended and _has_lost_its_container(injector):
        seconds = max(datetime.fromisoformat(ended["finishedAt"]).timestamp() - placed.at, 0) + 0.5
        return result._replace(held_for=seconds, early_end=EarlyEnd.RESTARTED)
    if ended and ended["exitCode"] in (0, EXIT_FAILED_BUT_CLEAN):
        return result._replace(flaw=f"its injector failed: {failed.detail}" if failed else "")
    if not ended and not _is_due_a_stopper(injector, placed, request):
        raise NotYet("its injector has not ended")
    _await_stopper(remote, injector)
    if not ended and State.GONE in injector.statuses():
        raise NotYet("its last report has only just come")
    return result._replace(flaw=injector.death() or "")


def _has_lost_its_container(injector: EphemeralContainer) -> bool:
    if not (container_id := injector.request.settings.get("container")):
        return False
    running = (each for each in container_statuses(injector.pod) if "running" in each["state"])
    return not any(each.get("containerID", "").endswith(container_id) for each in running)


def _is_due_a_stopper(injector: EphemeralContainer, placed: InjectorStatus | None, request: InjectorRequest) -> bool:
    if placed:
        return abs(placed.at + request.seconds - clock.now()) > _SLACK_SECONDS / 2
    # A stopper that came before the injector listened would find nothing to end. One that said "ready" listens.
    since = datetime.fromisoformat((injector.state("running") or {})["startedAt"]).timestamp()
    return request.version > 1 or injector.api.now() - since > 5 * _SLACK_SECONDS


def _stopper(remote: Remote, injector: EphemeralContainer, number: int) -> EphemeralContainer:
    stopper = injector.companion(f"lift{number}")
    if not stopper.spec:
        patch = adding(injector.pod, injector.copy_as(stopper, "lift", injector.spec["args"][-1]))
        remote.patch(injector.pod, patch, through=EPHEMERAL_CONTAINERS)
    return stopper


def _await_stopper(remote: Remote, injector: EphemeralContainer) -> None:
    problem = None
    for number in range(1, _STOPPERS + 1):
        try:
            stopper = _stopper(remote, injector, number)
        except ApiError as error:
            if error.status in (404, 409) or injector.death():
                raise
            raise NotYet(f"it ends only at its deadline, since it cannot be stopped: {error}") from None
        statuses, ended = stopper.statuses(), stopper.state("terminated")
        if State.GONE in statuses or (ended and ended["exitCode"] == 0):
            return
        if not ended:
            raise NotYet(
                f"the container that should stop it has not ended{f': {stopper.obstacle}' if stopper.obstacle else ''}"
            )
        problem = statuses[State.FAILED].detail if State.FAILED in statuses else stopper.death()
    raise ChaosError(f"the container that should stop it failed: {problem}; deleting the pod ends it for certain")
