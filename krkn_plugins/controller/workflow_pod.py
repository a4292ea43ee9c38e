"""The pod that runs a workflow: what is let into it, and how it ended."""

import json
from base64 import b64encode

from krkn_plugins.cluster.api import Api
from krkn_plugins.controller.resource import WorkflowResource
from krkn_plugins.controller.settings import Settings
from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.stored import as_document, without_cluster
from krkn_plugins.model.admission import Admission
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.exit_result import from_text
from krkn_plugins.model.image import STEP_LABEL, WORKFLOW_ACCOUNT, WORKFLOW_KIND, tag_of
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunnerName
from krkn_plugins.model.release import STARTER_VARIABLE, VERSION
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.packaging.inputs import run_inputs
from krkn_plugins.workflow.resolved import ImageStep
from krkn_plugins.workflow.runners.backend import Image, Payload, Place
from krkn_plugins.workflow.runners.images import Images
from krkn_plugins.workflow.runners.pod_manifest import pod_of
from krkn_plugins.workflow.runners.pods import exit_status_of, termination_message_of

# It travels in base64 in one variable, for which Linux allows 128 KiB. A ConfigMap would be open to more people.
LARGEST_DOCUMENT = 95 * 1024


def place_of(workflow: WorkflowResource) -> Place:
    return Place(workflow.namespace, workflow.run_id, workflow.run_id, workflow.name)


def admit(workflow: WorkflowResource, settings: Settings) -> list[str]:
    """The names of its templates. ChaosExperiments are left for the pod to read, with its own rights."""
    if len(_content(workflow)) > LARGEST_DOCUMENT:
        raise InputError(f"it is larger than the limit of {LARGEST_DOCUMENT // 1024} KiB; use `krkn-plugins run`")
    [resolved] = assemble([as_document(_document(workflow))], stored=without_cluster).workflows
    for step in resolved.experiments.values():
        if isinstance(step, ImageStep) and not settings.allows(step.image):
            allowed = ", ".join(settings.allowlist)
            raise InputError(f"step {step.name}: {step.image} is not on the controller's allowlist: {allowed}")
    return list(resolved.graph.nodes)


def image_for(api: Api, settings: Settings) -> Image:
    """Of the controller's own version. The controller may not read the pull secret."""
    return Images(api, settings.options, None, {}).for_a_pod(tag_of(WORKFLOW_KIND))


def manifest(
    workflow: WorkflowResource,
    settings: Settings,
    image: Image,
    has_begun: bool,
    aborted_by: str | None,
    admission: Admission,
) -> Json:
    admit(workflow, settings)
    options = settings.options.model_copy(update={"owner": f"{workflow.name}/{workflow.metadata['uid']}"})
    runner = options.runner or RunnerName.POD
    own = {"runner": runner, "detachOnTerm": True, "runId": workflow.run_id, "abortedBy": aborted_by}
    # If its progress is lost, it must fail and not start again.
    own |= {"continue": workflow.run_id if has_begun else None}
    own |= {"serviceAccount": WORKFLOW_ACCOUNT} if runner is RunnerName.POD else {"pullSecret": None}
    values = options.as_data() | own
    values |= {key: json.dumps(value) for key, value in values.items() if isinstance(value, dict)}
    variables = {each.variable: str(values[each.path[1]]) for each in run_inputs() if values.get(each.path[1])}
    variables |= {"DOCUMENT": b64encode(_content(workflow)).decode(), "IN_CLUSTER": "true", STARTER_VARIABLE: VERSION}
    as_account = options.model_copy(update={"service_account": WORKFLOW_ACCOUNT})
    pod = pod_of(place_of(workflow), image, Payload(variables), as_account, admission)
    # As a step it is never a victim. Without a run's label, `recover` leaves it alone.
    pod["metadata"]["labels"] = {STEP_LABEL: "workflow"}
    return pod


def exit_result(pod: Json) -> Result | None:
    """How a pod that stored no end has ended. None if it died or detached, so that another may go on."""
    if (status := exit_status_of(pod)) not in (0, 1, 2):
        return None
    if not (result := from_text(termination_message_of(pod))):
        return (
            None
            if status == 1
            else Result(Verdict.FAILED, f"its pod exited with {status}, and its result is not known")
        )
    unrecorded = f"{result.message}; it stored no progress, as in a dry run"
    return result._replace(message=unrecorded) if result.verdict.acceptable else result


def _document(workflow: WorkflowResource) -> Json:
    metadata = {"name": workflow.name, "namespace": workflow.namespace}
    return {"kind": WORKFLOW_KIND, "metadata": metadata, "spec": workflow.stored.get("spec")}


def _content(workflow: WorkflowResource) -> bytes:
    return json.dumps(_document(workflow), ensure_ascii=False, separators=(",", ":")).encode()
