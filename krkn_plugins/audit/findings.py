"""The suspicions of every rule, and the sections of an audit's report."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from krkn_plugins.audit.app import App
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.rule import Fix, NotTried, Suspicion, all_rules
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.audit.verdict import Finding
from krkn_plugins.report import shape

_ORDER = ("proved", "suspected", "not-tried", "not-reproduced")


def _never(trial: Trial) -> Outcome:
    raise NotTried("this audit only reads")


def suspicions_of(app: App, settings: AuditSettings, run: Callable[[Trial], Outcome] = _never) -> list[Finding]:
    rules = [each(app, run) for each in all_rules() if not settings.rules or each.name in settings.rules]
    components = [each for each in app.components.values() if not settings.workloads or each.name in settings.workloads]
    findings = []
    for rule, component in product(rules, components):
        suspicions = list(rule.suspect(component))
        if not suspicions and settings.retest and rule.retests:
            suspicions = [Suspicion(component)]
        findings += [Finding(rule, each) for each in suspicions]
    return findings


def worst_first(findings: Sequence[Finding]) -> list[Finding]:
    shown = (each for each in findings if each.suspicion.sign or each.status != "suspected")
    return sorted(shown, key=lambda each: (_ORDER.index(each.status), -each.rule.severity))


def finding_as_json(finding: Finding) -> shape.Finding:
    suspicion, fix = finding.suspicion, finding.rule.fix(finding.suspicion)
    if fix.command and (owner := suspicion.component.owner):
        fix = Fix(f"{fix.advice} Make the change in {owner}, which owns it.")
    not_tried = finding.reason and f"not tried: {finding.reason}"
    found = shape.Finding(
        rule=finding.rule.name,
        workload=suspicion.component.name,
        status=finding.status,
        severity=finding.rule.severity,
        evidence=finding.evidence or "; ".join(filter(None, (suspicion.sign, not_tried))),
        advice=fix.advice,
        fix=fix.command or fix.advice,
    )
    if suspicion.dependency:
        found["dependency"] = suspicion.dependency.callee
    if finding.reason:
        found["reason"] = finding.reason
    if finding.outcome:
        found["scenario"] = finding.outcome.record.subject.name
    return found


def dependencies_of(app: App) -> list[shape.Dependency]:
    return [
        {
            "from": each.caller,
            "to": each.callee,
            "port": each.port,
            "seen": bool(each.seen_on),
            "declared": each.declared,
            "need": each.need,
        }
        for each in sorted(app.dependencies, key=lambda each: (each.caller, each.callee, each.port))
    ]


def workloads_of(app: App) -> list[shape.Workload]:
    def names(objects: Sequence[dict[str, Any] | None]) -> list[str]:
        return [each["metadata"]["name"] for each in objects if each]

    return [
        shape.Workload(
            name=each.name,
            kind=each.kind,
            replicas=each.replicas,
            services=names(each.services),
            budgets=names(each.budgets),
            autoscalers=names([each.autoscaler]),
        )
        for each in app.components.values()
    ]
