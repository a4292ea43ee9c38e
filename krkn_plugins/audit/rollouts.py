"""How many of a workload's pods its controller may take away at once, to replace them."""

import math
import re

from krkn_plugins.model.objects import ARGO_ROLLOUT, Json, Workload


def most_away(workload: Workload, replicas: int) -> int:
    """Each controller has its own defaults and rounding."""
    spec = workload.json["spec"]
    strategy = spec.get("strategy", {})
    if strategy.get("type") == "Recreate":
        return replicas
    if workload.kind == "Deployment":
        return _beside_a_surge(strategy.get("rollingUpdate", {}), replicas)
    if workload.kind == ARGO_ROLLOUT:
        # With these two, the stable pods stay until their traffic has moved.
        if "blueGreen" in strategy or "trafficRouting" in strategy.get("canary", {}):
            return 0
        return _beside_a_surge(strategy.get("canary", {}), replicas)
    rolling = spec.get("updateStrategy", {}).get("rollingUpdate", {})
    away = _share(rolling.get("maxUnavailable", 1), replicas)
    if workload.kind == "DaemonSet":
        return math.ceil(away)
    return max(1, min(math.floor(away), replicas - int(rolling.get("partition", 0))))


def _beside_a_surge(limits: Json, replicas: int) -> int:
    away = math.floor(_share(limits.get("maxUnavailable", "25%"), replicas))
    # If it may neither add a pod nor take one, it takes one.
    return away if away or _share(limits.get("maxSurge", "25%"), replicas) else 1


def _share(amount: int | str, replicas: int) -> float:
    """A surge may be over 100%, and nothing has checked the text in a custom resource."""
    if isinstance(amount, int):
        return amount
    percent = re.match("[0-9]{1,9}", amount)
    return replicas * int(percent[0]) / 100 if percent else 0
