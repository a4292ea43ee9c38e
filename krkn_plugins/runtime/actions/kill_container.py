"""Has an injector signal the main process of one container."""

from contextlib import suppress
from dataclasses import dataclass

from krkn_plugins.base import clock
from krkn_plugins.injector.protocol import State
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.runtime.actions.in_pod import Inject, security_context, unless_failed
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.journal.injectors import Sidecar, named
from krkn_plugins.runtime.journal.record import Record


@dataclass(frozen=True)
class KillContainer(Inject):
    """It is journaled so that an injector which starts late, with its run gone, does nothing."""

    container: str | None

    irreversible = True

    def begin(self, record: Record, context: Context) -> tuple[float, str]:
        sent_at, pod = clock.now(), self._read(context)
        try:
            name, before = self._victim(pod)
            settings = self.settings | {"container": before["containerID"].rpartition("/")[2]}
            self._add(record, context, settings, _as_its_user(pod, name), targetContainerName=name)
            word = self._poll(record, context, lambda injector: unless_failed(injector).get(State.IN_PLACE))

            def has_died(injector: Sidecar) -> bool:
                now = named(injector.pod["status"].get("containerStatuses"), name)
                unless_failed(injector)
                return now.get("containerID") != before["containerID"] or "running" not in now["state"]

            with suppress(Cancelled):  # The signal is sent, and belongs in the report.
                # The injector dies with the container, and the kubelet may tell of that first.
                self._poll(record, context, has_died, may_die=True)
        except ChaosError as error:
            raise self._refusal(error) from None
        return min(max(word.at, sent_at), clock.now()), f"{word.detail} to {name}"

    def _victim(self, pod: Json) -> tuple[str, Json]:
        spec, statuses = pod["spec"], pod["status"].get("containerStatuses", [])
        names = [each["name"] for each in spec["containers"]]
        if not (name := self.container or (names[0] if len(names) == 1 else None)) or name not in names:
            raise ChaosError(f"containerName should be one of {', '.join(names)}")
        if spec.get("hostPID"):
            raise ChaosError("it has hostPID")
        # Under OnFailure a clean exit ends the pod for good, and a Job takes that for work done.
        if spec["restartPolicy"] != "Always":
            raise ChaosError(f"its restartPolicy is {spec['restartPolicy']}")
        if "running" not in (status := named(statuses, name)).get("state", ()):
            raise ChaosError(f"its container {name} is not running")
        return name, status


def _as_its_user(pod: Json, container: str) -> Json:
    """Where the pod names its user, no capability is needed, and the restricted standard is met."""
    contexts = (named(pod["spec"]["containers"], container), pod["spec"])
    user = next(
        (found["runAsUser"] for each in contexts if "runAsUser" in (found := each.get("securityContext", {}))), 0
    )
    return security_context((), user) if user else security_context(["KILL"])
