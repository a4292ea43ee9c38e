"""Ephemeral containers as the API shows them.

One cannot be stopped, removed or spoken to. So a second one, a copy of the injector, passes on "go" or "stop" from
inside the pod.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.record import STAMP_PREFIX
from krkn_plugins.injector.protocol import COMMAND, GoRequest, InjectorRequest, InjectorStatus, State
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_state import PULL_SECRET_ADVICE, with_advice

_LONGEST_ARGUMENT = 128 * 1024


@dataclass(frozen=True)
class EphemeralContainer:
    """In one reading of its pod."""

    api: Api
    pod: Json
    name: str

    @property
    def spec(self) -> Json:
        return named(self.pod["spec"].get("ephemeralContainers"), self.name)

    @property
    def status(self) -> Json:
        return named(self.pod["status"].get("ephemeralContainerStatuses"), self.name)

    @property
    def request(self) -> InjectorRequest:
        return InjectorRequest(**json.loads(self.spec["args"][-1])).unpacked()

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
        said = with_advice(f"{what}: {reason}: {waiting.get('message', '')}")
        return f"{said}; {PULL_SECRET_ADVICE}" if re.search(r"\b40[13]\b|authoriz|denied", said) else said

    def statuses(self) -> dict[State, InjectorStatus]:
        """The first of each, with the times by this machine's clock if the node's agrees with the API server's."""
        offset, found = self.api.now() - clock.now(), filter(None, map(InjectorStatus.read, reversed(self._log())))
        return {each.state: each._replace(at=each.at - offset) for each in found}

    def _log(self) -> Sequence[str]:
        metadata = self.pod["metadata"]
        try:
            return self.api.log_so_far(metadata["namespace"], metadata["name"], self.name) if self.started else []
        except ApiError as error:
            if error.status not in (400, 404):
                raise
            return []

    def death(self) -> str | None:
        if not (ended := self.state("terminated")):
            return None
        if ended.get("reason") == "OOMKilled":
            return "its injector was killed for lack of memory; for a stress, size is more than the pod has free"
        # A runtime that cannot start the program says so in the log alone.
        said = ended.get("message") or next((each for each in self._log() if "exec format" in each), "")
        return with_advice(
            f"its injector ended with status {ended['exitCode']} ({ended.get('reason')})" + f": {said}" * bool(said)
        )

    def companion(self, suffix: str) -> "EphemeralContainer":
        return EphemeralContainer(self.api, self.pod, f"{self.name}-{suffix}")

    def others_of(self, action: str) -> dict[str, "EphemeralContainer"]:
        """The pod's other injectors of this action whose faults are not undone yet, by their fault labels."""
        labels = self.pod["metadata"].get("labels", {})
        stamps = (
            key for key, value in labels.items() if key.startswith(STAMP_PREFIX) and value.startswith(f"{action}.")
        )
        found = {key: replace(self, name=key.replace(STAMP_PREFIX, "krkn-plugins-")) for key in stamps}
        return {key: each for key, each in found.items() if each.spec and each.name != self.name}

    def copy_as(self, companion: "EphemeralContainer", command: str, argument: str) -> Json:
        """The patch that adds it. As it is a copy, a forged record can start nothing that is new to the pod."""
        copied: Json = {key: self.spec[key] for key in ("image", "securityContext", "env") if key in self.spec}
        own = {"name": companion.name, "command": [COMMAND], "args": [command, argument]}
        return adding(self.pod, {**copied, **own, "imagePullPolicy": "IfNotPresent"})


def named(containers: list[Json] | None, name: str) -> Json:
    return next((each for each in containers or () if each["name"] == name), {})


def adding(pod: Json, container: Json) -> Json:
    return {"spec": {"ephemeralContainers": [*pod["spec"].get("ephemeralContainers", ()), container]}}


def as_argument(request: InjectorRequest | GoRequest) -> str:
    fields = (request.packed() if isinstance(request, InjectorRequest) else request)._asdict()
    # Kubernetes would expand $(NAME).
    text = json.dumps({key: value for key, value in fields.items() if value is not None}).replace("$", "\\u0024")
    if len(text) >= _LONGEST_ARGUMENT:
        raise ChaosError("its settings pass the 128 KiB that Linux allows an argument; name fewer peers, or use cidrs")
    return text
