"""The ChaosWorkflow resource that a run is for. Its deletion ends the run, even with no controller to pass that on."""

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import WORKFLOWS
from krkn_plugins.cluster.transport import ignoring
from krkn_plugins.model.objects import Json

DELETION = "its deletion"


def owner_references(owner: str | None) -> list[Json]:
    name, _, uid = (owner or "").partition("/")
    return [{"apiVersion": WORKFLOWS.api_version, "kind": WORKFLOWS.kind, "name": name, "uid": uid}] if owner else []


def is_deleted(api: Api, namespace: str, owner: str) -> bool:
    name, _, uid = owner.partition("/")
    with ignoring(403):
        found = api.find(WORKFLOWS, namespace, name)
        return not found or found["metadata"]["uid"] != uid or "deletionTimestamp" in found["metadata"]
    return False
