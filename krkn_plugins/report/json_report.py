"""The report of `--report`."""

from krkn_plugins.model.objects import Json
from krkn_plugins.model.status import timestamp, workflow_status
from krkn_plugins.report.summary import Hit, ScenarioRecord, Summary, WorkflowRecord

SCHEMA_VERSION = 1


def as_json(summary: Summary) -> Json:
    report = {
        "schemaVersion": SCHEMA_VERSION,
        "runId": summary.run_id,
        "seed": summary.seed,
        "verdict": summary.verdict,
        "scenarios": [_scenario(each) for each in summary.scenarios],
    }
    if workflows := [_workflow(each) for each in summary.workflows.values()]:
        report |= {"workflow": workflows[0], "otherWorkflows": workflows[1:]}
    return report


def _scenario(record: ScenarioRecord) -> Json:
    subject = record.subject
    return {
        "name": subject.name,
        "kind": subject.kind,
        "namespace": subject.namespace,
        **({"workflow": subject.workflow.name, "step": subject.step} if subject.workflow else {}),
        "verdict": record.verdict,
        "message": record.message,
        "dryRun": record.dry_run,
        "startTime": timestamp(record.started_at),
        "endTime": timestamp(record.ended_at),
        "retried": record.retried,
        "ticks": record.ticks,
        "targets": [_target(hit) for hit in record.hits],
    }


def _target(hit: Hit) -> Json:
    return {
        "kind": hit.target.kind,
        "name": hit.target.name,
        "uid": hit.target.uid,
        "action": hit.action,
        "at": timestamp(hit.at),
        "liftedAt": timestamp(hit.lifted_at),
        "recoveredAfterSeconds": round(hit.recovery.seconds, 3) if hit.recovery else None,
    }


def _workflow(record: WorkflowRecord) -> Json:
    status = workflow_status(record.overall, record.steps, record.generation)
    return {"name": record.subject.name, "namespace": record.subject.namespace, **status}
