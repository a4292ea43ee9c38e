"""A run's targets in Krkn's telemetry model."""

from krkn_lib.models.k8s import AffectedPod, PodsStatus

from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report.summary import Summary


def affected_pods(summary: Summary) -> PodsStatus:
    """Krkn's model has only pods, so any other target is named as kubectl would: `deployment/web`."""
    status = PodsStatus()
    for record in summary.scenarios:
        for hit in record.hits:
            target, recovery = hit.target, hit.recovery
            name = target.name if target.kind == "Pod" else f"{target.kind.lower()}/{target.name}"
            if recovery:
                affected = AffectedPod(
                    name,
                    record.subject.namespace,
                    total_recovery_time=recovery.seconds,
                    pod_readiness_time=recovery.seconds - recovery.scheduled_after_seconds,
                    pod_rescheduling_time=recovery.scheduled_after_seconds,
                )
                status.recovered.append(affected)
            elif not hit.dry_run and target.kind != "Node":
                status.unrecovered.append(AffectedPod(name, record.subject.namespace))
        if record.verdict not in (Verdict.PASSED, Verdict.SKIPPED) and not record.retried:
            status.error = status.error or "inconclusive: " * (record.verdict is Verdict.INCONCLUSIVE) + record.message
    return status
