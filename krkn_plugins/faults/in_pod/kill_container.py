"""Has an injector signal the main process of one container."""

from dataclasses import dataclass

from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.in_pod.containers import EphemeralContainer, named
from krkn_plugins.faults.in_pod.inject import Inject, security_context, unless_failed
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Json

_DYING_SECONDS = 75


@dataclass(frozen=True)
class KillContainer(Inject):
    """It has a record although it has no undo, so that whoever finds its run dead can stop its injector."""

    container: str | None = None

    lifetime = Lifetime.INSTANT
    unit = "container signalled"

    def await_start(self, fault: AppliedFault) -> None:
        super().await_start(fault)

        def has_died(injector: EphemeralContainer) -> bool:
            settings = injector.request.settings
            now = named(injector.pod["status"].get("containerStatuses"), settings["name"])
            unless_failed(injector)
            return not now.get("containerID", "").endswith(settings["container"]) or "running" not in now["state"]

        # The injector dies with the container, and the kubelet may tell of that first.
        self._poll(fault, has_died, "end the container", _DYING_SECONDS, may_die=True)

    def _set_up(self, pod: Json) -> tuple[Json, Json]:
        name, status = self._victim(pod)
        settings = self.settings | {"name": name, "container": status["containerID"].rpartition("/")[2]}
        return settings, {"securityContext": _as_its_user(pod, name), "targetContainerName": name}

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
