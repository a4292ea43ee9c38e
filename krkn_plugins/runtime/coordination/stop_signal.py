"""The ConfigMap that ends and blocks every run in its namespace."""

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.image import RECORD_LABEL

STOP_NAME = "krkn-plugins-stop"


def read_stop(api: Api, namespace: str) -> str | None:
    """Its reason. That the ConfigMap exists is the signal, whatever it holds."""
    found = api.find(CONFIG_MAPS, namespace, STOP_NAME)
    return None if found is None else str(found.get("data", {}).get("reason") or "no reason given")


def stop_reason(api: Api, namespace: str, fail_closed: bool) -> str | None:
    """As a run words it."""
    try:
        reason = read_stop(api, namespace)
    except ApiError as error:
        if fail_closed or error.status != 403:
            raise
        return None
    return reason and f"the stop on namespace {namespace} ({reason})"


def set_stop(api: Api, namespace: str, reason: str) -> None:
    body = {"metadata": {"name": STOP_NAME, "labels": {RECORD_LABEL: "stop"}}, "data": {"reason": reason}}
    try:
        api.create(CONFIG_MAPS, namespace, body)
    except ApiError as error:
        if error.status != 409:
            raise
        api.patch(CONFIG_MAPS, namespace, STOP_NAME, body)


def clear_stop(api: Api, namespace: str) -> bool:
    """False if there was none."""
    try:
        api.delete(CONFIG_MAPS, namespace, STOP_NAME, {})
    except ApiError as error:
        if error.status != 404:
            raise
        return error.maybe_applied
    return True
