"""The suspicions of every rule, and the sections of an audit's report."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from krkn_plugins.audit.app import App
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.rule import Fix, NotTried, Suspicion
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.audit.verdict import Finding
from krkn_plugins.model.words import some
from krkn_plugins.report import shape

_ORDER = ("proved", "suspected", "not-tried", "not-reproduced", "ignored")


def _never(trial: Trial) -> Outcome:
    raise NotTried("this audit only reads")


def suspicions_of(app: App, settings: AuditSettings, run: Callable[[Trial], Outcome] = _never) -> list[Finding]:
    rules = [each(app, run) for each in settings.chosen_rules]
    components = [each for each in app.components.values() if not settings.workloads or each.name in settings.workloads]
    findings = []
    for rule, component in product(rules, components):
        suspicions = list(rule.suspect(component))
        if settings.retest and rule.retests and (settings.container_name or not suspicions):
            suspicions = [Suspicion(component, container=settings.container_name)]
        if why := settings.why_ignored(rule.name, component):
            findings += [Finding(rule, each, "ignored", reason=why) for each in suspicions]
        else:
            findings += [Finding(rule, each) for each in suspicions]
    return findings


def weaknesses_in(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Each is the findings of one rule in one workload. The worst come first, in both lists."""

    def rank(finding: Finding) -> tuple[int, int]:
        return _ORDER.index(finding.status), -finding.rule.severity

    groups = defaultdict[tuple[str, str], list[Finding]](list)
    shown = (each for each in findings if each.suspicion.sign or each.outcome or each.status != "suspected")
    for finding in sorted(shown, key=rank):
        groups[finding.rule.name, finding.suspicion.component.name].append(finding)
    for group in groups.values():
        # One that allows a pass must not hide one that does not.
        group.sort(key=lambda each: each.status not in ("proved", "not-tried"))
    return sorted(groups.values(), key=lambda group: rank(group[0]))


def weakness_as_json(findings: Sequence[Finding]) -> shape.Finding:
    finding = findings[0]
    suspicion, fix = finding.suspicion, finding.rule.fix(finding.suspicion)
    if fix.command and (owner := suspicion.component.owner):
        fix = Fix(f"{fix.advice} Make the change in {owner}, which owns it.")
    why = finding.reason and f"{'ignored' if finding.status == 'ignored' else 'not tried'}: {finding.reason}"
    found = shape.Finding(
        rule=finding.rule.name,
        title=finding.rule.title or finding.rule.name,
        workload=suspicion.component.name,
        status=finding.status,
        severity=finding.rule.severity,
        evidence=finding.evidence or "; ".join(filter(None, (suspicion.sign, why))),
        advice=fix.advice,
        fix=fix.command or fix.advice,
    )
    if suspicion.dependency:
        # A callee with several ports has the worst of their statuses.
        statuses = {each.suspicion.callee: each.status for each in reversed(findings)}
        alike = [
            name
            for name in dict.fromkeys(each.suspicion.callee for each in findings)
            if statuses[name] == finding.status
        ]
        found["dependency"], found["dependencies"] = suspicion.callee, alike
        found["otherDependencies"] = {
            name: status for name, status in sorted(statuses.items()) if status != finding.status
        }
        if finding.status == "proved" and alike[1:]:
            found["evidence"] += f"; the same was proved with {some(alike[1:])}"
    if finding.reason:
        found["reason"] = finding.reason
    if finding.outcome:
        found["scenario"] = finding.outcome.record.subject.name
    return found


def dependencies_of(app: App) -> list[shape.Dependency]:
    exercised = app.exercised_calls
    return [
        {
            "from": each.caller,
            "to": each.callee,
            "port": each.port,
            "seen": bool(each.seen_on),
            "declared": each.declared,
            "exercised": each in exercised,
            "need": each.need,
        }
        for each in sorted(app.dependencies, key=lambda each: (each.caller, each.callee, each.port))
    ]


def workloads_of(app: App) -> list[shape.Workload]:
    def names(objects: Sequence[dict[str, Any] | None]) -> list[str]:
        return [each["metadata"]["name"] for each in objects if each]

    exercised = app.exercised
    return [
        shape.Workload(
            name=each.name,
            kind=each.kind,
            replicas=each.replicas,
            services=names(each.services),
            budgets=names(each.budgets),
            autoscalers=names([each.autoscaler]),
            exercised=each.name in exercised,
        )
        for each in app.components.values()
    ]
