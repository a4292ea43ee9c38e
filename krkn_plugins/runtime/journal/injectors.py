"""An injector as the API shows it, and the steps that end one.

An ephemeral container cannot be stopped or removed. So a second one, the lifter, ends the first from inside the pod.
"""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import EPHEMERAL_CONTAINERS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.injector.protocol import COMMAND, EXIT_FAILED_BUT_CLEAN, Order, State, Word
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.runtime.journal.journal import update
from krkn_plugins.runtime.journal.record import Record

_LIFTERS = 3
_SLACK_SECONDS = 3


class NotYet(ChaosError):
    """The injector is on its way out. Ask again."""


class Ending(NamedTuple):
    at: float | None = None
    flaw: str = ""
    """Why the fault cannot be said to have held."""


@dataclass(frozen=True)
class Sidecar:
    """One ephemeral container, in one reading of its pod."""

    api: Api
    pod: Json
    name: str

    @property
    def spec(self) -> Json:
        return named(self.pod["spec"].get("ephemeralContainers"), self.name)

    @property
    def status(self) -> Json:
        return named(self.pod["status"].get("ephemeralContainerStatuses"), self.name)

    def state(self, name: str) -> Json | None:
        found: Json | None = self.status.get("state", {}).get(name)
        return found

    @property
    def started(self) -> bool:
        return self.state("running") is not None or self.state("terminated") is not None

    @property
    def obstacle(self) -> str | None:
        """Why the kubelet cannot start it."""
        waiting = self.state("waiting") or {}
        if (reason := waiting.get("reason")) in (None, "ContainerCreating", "PodInitializing"):
            return None
        what = f"its image {self.spec['image']} cannot be pulled" if "Image" in str(reason) else "it cannot be created"
        return f"{what}: {reason}: {waiting.get('message', '')}"

    def words(self) -> dict[State, Word]:
        """With the times by this machine's clock, if the node's agrees with the API server's."""
        metadata = self.pod["metadata"]
        try:
            lines = self.api.log_so_far(metadata["namespace"], metadata["name"], self.name) if self.started else []
        except ApiError as error:
            if error.status not in (400, 404):
                raise
            return {}
        offset = self.api.now() - clock.now()
        return {word.state: word._replace(at=word.at - offset) for word in map(Word.read, lines) if word}

    def death(self) -> str | None:
        ended = self.state("terminated")
        said = f": {ended['message']}" if ended and ended.get("message") else ""
        return f"its injector ended with status {ended['exitCode']} ({ended.get('reason')}){said}" if ended else None


def named(containers: list[Json] | None, name: str) -> Json:
    return next((each for each in containers or () if each["name"] == name), {})


def add_container(api: Api, record: Record, container: Json) -> None:
    def added(pod: Json) -> Json | None:
        present = pod["spec"].get("ephemeralContainers", [])
        if pod["metadata"]["uid"] != record.change.target.uid or named(present, container["name"]):
            return None
        return {"spec": {"ephemeralContainers": [*present, container]}}

    update(api, record, added, through=EPHEMERAL_CONTAINERS)


def wind_down(api: Api, record: Record, pod: Json) -> Ending:
    """One step towards the fault's end, from the pod's state alone. Raises NotYet until it is seen to be gone."""
    injector = Sidecar(api, pod, record.container)
    if not injector.spec:
        return Ending()
    order = Order(**json.loads(injector.spec["args"][-1]))
    if not injector.started:
        # Once the stamp is gone, a later try of the kubelet's starts an injector that does nothing.
        if injector.obstacle or api.now() > order.start_by + _SLACK_SECONDS:
            return Ending()
        raise NotYet("its injector has not started yet")
    words, ended = injector.words(), injector.state("terminated")
    if gone := words.get(State.GONE):
        return Ending(gone.at)
    if order.action == "container-kill" and (ended or words):
        return Ending()
    if ended and ended["exitCode"] in (0, EXIT_FAILED_BUT_CLEAN):
        return Ending(flaw=f"its injector failed: {words[State.FAILED].detail}" if State.FAILED in words else "")
    if not ended and not _is_due_a_lifter(injector, words, order):
        raise NotYet("its injector has not ended")
    _lift(injector, record)
    return Ending(flaw=injector.death() or "")


def _is_due_a_lifter(injector: Sidecar, words: dict[State, Word], order: Order) -> bool:
    if placed := words.get(State.IN_PLACE):
        return abs(placed.at + order.seconds - clock.now()) > _SLACK_SECONDS / 2
    # A lifter that came before the injector listened would find nothing to end.
    since = datetime.fromisoformat((injector.state("running") or {})["startedAt"]).timestamp()
    return injector.api.now() - since > 5 * _SLACK_SECONDS


def _lift(injector: Sidecar, record: Record) -> None:
    """The lifter is a copy of the injector, so a forged record can start nothing that is not in the pod already."""
    problem = None
    for number in range(1, _LIFTERS + 1):
        lifter = Sidecar(injector.api, injector.pod, f"{injector.name}-lift{number}")
        if not lifter.spec:
            copied = {key: injector.spec[key] for key in ("image", "securityContext")}
            arguments = {"command": [COMMAND], "args": ["lift", injector.spec["args"][-1]]}
            add_container(
                injector.api, record, {**copied, **arguments, "name": lifter.name, "imagePullPolicy": "IfNotPresent"}
            )
        words, ended = lifter.words(), lifter.state("terminated")
        if State.GONE in words or (ended and ended["exitCode"] == 0):
            return
        if not ended:
            raise NotYet(f"its lifter has not ended{f': {lifter.obstacle}' if lifter.obstacle else ''}")
        problem = words[State.FAILED].detail if State.FAILED in words else lifter.death()
    raise ChaosError(f"its lifter failed: {problem}; deleting the pod ends it for certain")
