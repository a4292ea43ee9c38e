"""The ChaosWorkflow resource that a run is for. Its deletion ends the run, even with no controller to pass that on."""

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import WORKFLOWS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.objects import Json

DELETION = "its deletion"


def owner_references(owner: str | None) -> list[Json]:
    name, _, uid = (owner or "").partition("/")
    api_version = f"{WORKFLOWS.group}/{WORKFLOWS.version}"
    return [{"apiVersion": api_version, "kind": WORKFLOWS.kind, "name": name, "uid": uid}] if owner else []


def is_deleted(api: Api, namespace: str, owner: str) -> bool:
    name, _, uid = owner.partition("/")
    try:
        found = api.find(WORKFLOWS, namespace, name)
    except ApiError as error:
        if error.status != 403:
            raise
        return False
    return not found or found["metadata"]["uid"] != uid or "deletionTimestamp" in found["metadata"]
