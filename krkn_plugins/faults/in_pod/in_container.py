"""An injector that works on the processes of one container."""

from dataclasses import dataclass

from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.in_pod.inject import Inject
from krkn_plugins.faults.in_pod.privileges import security_context
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_details import PodDetails


@dataclass(frozen=True)
class InjectIntoContainer(Inject):
    """Without capabilities, it runs as that container's user."""

    container: str = ""

    @staticmethod
    def why_unfit(pod: PodDetails, wanted: str | None) -> str | None:
        if not (name := pod.container_for(wanted)):
            return f"containerName should be one of {', '.join(pod.containers)}"
        if pod.spec.get("hostPID"):
            return "it has hostPID"
        # Under OnFailure a clean exit ends the pod for good, and a Job takes that for work done.
        if (policy := pod.containers[name].get("restartPolicy") or pod.spec["restartPolicy"]) != "Always":
            return f"its restartPolicy is {policy}"
        return None if "running" in pod.status_of(name).get("state", ()) else f"its container {name} is not running"

    def _settings(self, pod: PodDetails) -> Json:
        if why := self.why_unfit(pod, self.container):
            raise ChaosError(why)
        container_id = pod.status_of(self.container)["containerID"].rpartition("/")[2]
        return self.settings | {"name": self.container, "container": container_id}

    def _privileges(self, pod: PodDetails, context: Context) -> Json:
        user, _ = pod.identity_of(self.container)
        return {
            "securityContext": security_context(self.capabilities, user or 0),
            "targetContainerName": self.container,
        }
