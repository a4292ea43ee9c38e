"""How a pod that a run has created is doing. A mesh may have added containers to it, so its own goes by name."""

import re

from krkn_plugins.model.objects import Json
from krkn_plugins.model.release import VERSION, with_version

PULL_SECRET_ADVICE = (
    "an injector is pulled with its target's login, so the pod or its ServiceAccount needs imagePullSecrets, "
    "and the pod must then be replaced"
)


def state_of(pod: Json, container: str) -> Json:
    statuses = pod.get("status", {}).get("containerStatuses", ())
    return next((dict(each["state"]) for each in statuses if each["name"] == container), {})


def start_obstacle(pod: Json, container: str) -> str | None:
    """None once it has started. Empty while Kubernetes gives no reason."""
    state, status = state_of(pod, container), pod.get("status", {})
    if state.keys() & {"running", "terminated"} or status.get("phase") == "Failed":
        return None
    scheduled = [each for each in status.get("conditions", ()) if each["type"] == "PodScheduled"]
    cause: Json = state.get("waiting") or next((each for each in scheduled if each["status"] == "False"), {})
    return with_advice(": ".join(filter(None, (cause.get("reason"), cause.get("message")))))


def with_advice(said: str) -> str:
    """What a node or a container said, and the way out where that is known."""
    if "exec format error" in said or "no match for platform" in said:
        return f"{said}; the image is for another CPU than the node's, so build it with `images build --platform`"
    if re.search(rf"{re.escape(with_version(''))}\b.*(not found|manifest unknown)", said):
        return (
            f"{said}; the repository has no image of version {VERSION}, so push it with this release's `images build`"
        )
    return said
