"""How far a workflow and its templates are, and that as Kubernetes would show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from krkn_plugins.model.objects import Json
from krkn_plugins.model.verdicts import Phase


@dataclass(frozen=True, slots=True)
class Status:
    phase: Phase = Phase.PENDING
    message: str = ""
    started_at: float | None = None
    ended_at: float | None = None


def timestamp(at: float | None) -> str | None:
    if at is None:
        return None
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def moment(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def progress_of(steps: Mapping[str, Status]) -> str:
    return f"{sum(step.phase.ended for step in steps.values())}/{len(steps)}"


def workflow_status(overall: Status, steps: Mapping[str, Status], generation: int) -> Json:
    failed_at = [step.ended_at for step in steps.values() if step.phase is Phase.FAILED and step.ended_at]
    ended, degraded = overall.phase.ended, bool(failed_at) or overall.phase is Phase.FAILED

    def condition(name: str, holds: bool, since: float | None) -> Json:
        return {
            "type": name,
            "status": str(holds),
            "reason": "StepFailed" if name == "Degraded" and failed_at else overall.phase,
            "message": overall.message,
            "lastTransitionTime": timestamp(since or overall.started_at or overall.ended_at),
            "observedGeneration": generation,
        }

    completed = overall.phase is Phase.COMPLETED
    return {
        **_fields(overall),
        "progress": progress_of(steps),
        "observedGeneration": generation,
        "conditions": [
            condition("Progressing", not ended and overall.phase is not Phase.PENDING, overall.ended_at),
            condition("Available", completed, overall.ended_at if completed else None),
            condition("Degraded", degraded, min(failed_at, default=overall.ended_at) if degraded else None),
        ],
        "templateStatuses": [{"name": name, **_fields(step)} for name, step in steps.items()],
    }


def _fields(status: Status) -> Json:
    return {
        "phase": status.phase,
        "startTime": timestamp(status.started_at),
        "endTime": timestamp(status.ended_at),
        "message": status.message,
    }
