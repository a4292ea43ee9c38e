"""Version 1 of the undo record. Nothing here may change: a live fault's stamp holds the digest of this text."""

import json

from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Json

_ON_OBJECTS = ("scale", "restart", "taint", "cordon")
_IN_POD = (
    *("container-kill", "network-bandwidth", "network-delay", "network-loss", "network-partition"),
    *("pod-cpu-stress", "pod-dns-error", "pod-io-stress", "pod-memory-stress"),
)


def stamped_text(record: Json) -> str:
    def without_nulls(part: Json) -> Json:
        return {key: value for key, value in part.items() if value is not None}

    return json.dumps(without_nulls(record) | {"change": without_nulls(record["change"])}, sort_keys=True)


def as_version_2(record: Json) -> Json:
    """It does not say whether a fault is held until its workflow ends, so that is for the workflow to tell."""
    rest, change = dict(record), dict(record["change"])
    action, kept_for = change.pop("action"), rest.pop("keptFor", None)
    if action not in (*_ON_OBJECTS, *_IN_POD):
        raise ValueError(f"version 1 has no action {action}")
    change |= {"type": action} if action in _ON_OBJECTS else {"type": "in-pod", "effect": action}
    lifetime = (
        Lifetime.UNTIL_ROLLBACK if kept_for else Lifetime.INSTANT if action == "container-kill" else Lifetime.TICK
    )
    return rest | {"version": 2, "change": change, "lifetime": lifetime, "workflow": kept_for}
