"""The ConfigMap that ends and blocks every run in its namespace. Where none can be created, a Lease stands in."""

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS, LEASES, Resource
from krkn_plugins.cluster.transport import ApiError, ignoring
from krkn_plugins.model.image import RECORD_LABEL, STOP_NAME
from krkn_plugins.model.objects import Json

_REASON_ANNOTATION = "krkn-plugins/reason"
_AUTHOR_ANNOTATION = "krkn-plugins/stopped-by"


def read_stop(api: Api, namespace: str) -> str | None:
    """Its reason. That the object exists is the signal, whatever it holds."""
    if (found := api.find(CONFIG_MAPS, namespace, STOP_NAME) or _stand_in(api, namespace)) is None:
        return None
    reason = found.get("data", {}).get("reason") or found["metadata"].get("annotations", {}).get(_REASON_ANNOTATION)
    return str(reason or "no reason given")


def read_stop_author(api: Api, namespace: str) -> str | None:
    found = api.find(CONFIG_MAPS, namespace, STOP_NAME) or _stand_in(api, namespace)
    return found["metadata"].get("annotations", {}).get(_AUTHOR_ANNOTATION) if found else None


def stop_reason(api: Api, namespace: str, fail_closed: bool) -> str | None:
    """As a run words it."""
    with ignoring(403, unless=fail_closed):
        reason = read_stop(api, namespace)
        return reason and worded(namespace, reason)
    return None


def worded(namespace: str, reason: str) -> str:
    return f"the stop on namespace {namespace} ({reason or 'no reason given'})"


def set_stop(api: Api, namespace: str, reason: str, author: str) -> None:
    annotations = {_REASON_ANNOTATION: reason, _AUTHOR_ANNOTATION: author}
    metadata = {"name": STOP_NAME, "labels": {RECORD_LABEL: "stop"}, "annotations": annotations}
    try:
        _store(api, CONFIG_MAPS, namespace, {"metadata": metadata, "data": {"reason": reason}})
    except ApiError as error:
        if not error.refused_by_quota:
            raise
        _store(api, LEASES, namespace, {"metadata": metadata})


def clear_stop(api: Api, namespace: str) -> bool:
    """False if there was none."""
    if stood_in := _stand_in(api, namespace) is not None:
        api.remove(LEASES, namespace, STOP_NAME)
    try:
        api.delete(CONFIG_MAPS, namespace, STOP_NAME, {})
    except ApiError as error:
        if error.status != 404:
            raise
        return stood_in or error.maybe_applied
    return True


def _store(api: Api, resource: Resource, namespace: str, body: Json) -> None:
    try:
        api.create(resource, namespace, body)
    except ApiError as error:
        # A full quota is reported before the API server sees that the object exists.
        if error.status != 409 and not (error.refused_by_quota and api.find(resource, namespace, STOP_NAME)):
            raise
        api.patch(resource, namespace, STOP_NAME, body)


def _stand_in(api: Api, namespace: str) -> Json | None:
    with ignoring(403):  # Every run that holds a Lease may read this one.
        return api.find(LEASES, namespace, STOP_NAME)
    return None
