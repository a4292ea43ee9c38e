"""From annotations to requests on a run's Lease.

A user's annotation is swapped for one of the controller's in one write, and that stays until the run has acted.
So a request is used once, whenever the controller or the pod restarts.
"""

import logging
import math

from krkn_plugins.cluster.api import Api
from krkn_plugins.controller.resource import WorkflowResource
from krkn_plugins.coordination.owner import DELETION
from krkn_plugins.coordination.runs import read_runs, send_request
from krkn_plugins.model.verdicts import Phase
from krkn_plugins.workflow.progress import Progress
from krkn_plugins.workflow.requests import abort_request, resume_request

_PREFIXES = ("chaosplane.io", "chaosplane.dev")
_ABORTING = "krkn-plugins/aborting"
_RESUMING = "krkn-plugins/resuming"
_CLOCK_SLACK_SECONDS = 2

logger = logging.getLogger(__name__)


def abort_reason(workflow: WorkflowResource) -> str | None:
    if asked := _asked(workflow, "abort"):
        workflow.annotate({**asked, _ABORTING: f"the annotation {min(asked)}"})
    return workflow.annotations.get(_ABORTING) or (DELETION if "deletionTimestamp" in workflow.metadata else None)


def send_abort(api: Api, workflow: WorkflowResource, reason: str) -> bool:
    """False if no process is there to read it."""
    return _send(api, workflow, abort_request(workflow.name), reason)


def pass_on_resume(api: Api, workflow: WorkflowResource, progress: Progress | None) -> None:
    steps = progress.checkpoint.steps if progress else {}
    waiting = sorted(
        (name for name in steps if steps[name].phase is Phase.PAUSED), key=lambda n: steps[n].started_at or 0
    )
    if workflow.annotations.get(_RESUMING) not in waiting:
        asked = _asked(workflow, "resume")
        # One that came while the controller was down must not open a gate that its author never saw.
        asked_at = max(map(workflow.annotated_at, asked), default=-math.inf) + _CLOCK_SLACK_SECONDS
        chosen = next((name for name in waiting if (steps[name].started_at or 0) <= asked_at), None)
        workflow.annotate({**asked, _RESUMING: chosen})
        if asked and not chosen:
            logger.warning("%s/%s: a resume was dropped: no gate was waiting", workflow.namespace, workflow.name)
    if gate := workflow.annotations.get(_RESUMING):
        _send(api, workflow, resume_request(workflow.name, gate), "approved")


def clear_requests(workflow: WorkflowResource) -> None:
    workflow.annotate({**_asked(workflow, "abort"), **_asked(workflow, "resume"), _ABORTING: None, _RESUMING: None})


def _asked(workflow: WorkflowResource, verb: str) -> dict[str, None]:
    keys = (f"{prefix}/{verb}" for prefix in _PREFIXES)
    return dict.fromkeys(
        key for key in keys if workflow.annotations.get(key, "").strip().lower() in ("true", "yes", "1")
    )


def _send(api: Api, workflow: WorkflowResource, request: str, text: str) -> bool:
    lease = read_runs(api, workflow.namespace).get(workflow.run_id)
    if not (lease and lease.live):
        return False
    if request not in lease.requests:
        send_request(api, workflow.namespace, workflow.run_id, request, text)
    return True
