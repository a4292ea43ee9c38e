"""What `resume` and `abort` ask of a workflow: annotations on its run's Lease, which go when the run does."""

from krkn_plugins.coordination.runs import ABORT_REQUEST
from krkn_plugins.workflow.resolved import short_id


def abort_request(workflow: str) -> str:
    return f"{ABORT_REQUEST}-{short_id(workflow)}"


def resume_request(workflow: str, gate: str) -> str:
    return f"krkn-plugins/resume-{short_id(workflow, gate)}"
