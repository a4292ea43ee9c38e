"""The suspicions of every rule, and what became of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from krkn_plugins.audit.app import App
from krkn_plugins.audit.component import Component
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.rule import Fix, NotTried, Rule, Suspicion, all_rules
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.report import shape
from krkn_plugins.trials.trials import Stopped

_ORDER = ("proved", "suspected", "not-tried", "not-reproduced")


@dataclass
class Finding:
    rule: Rule
    suspicion: Suspicion
    status: shape.FindingStatus = "suspected"
    evidence: str = ""
    reason: str = ""
    trial: Trial | None = None
    outcome: Outcome | None = None

    def leave_untried(self, reason: str) -> None:
        self.status, self.reason = "not-tried", reason

    def judge(self, outcome: Outcome) -> None:
        self.outcome, load = outcome, outcome.report["load"]
        try:
            if why := self.rule.why_void(outcome):
                raise NotTried(why)
            if outcome.stuck_caller and self.suspicion.component.replicas > 1:
                raise NotTried(f"its errors cannot be told from those of {outcome.stuck_caller}, which got stuck")
            is_removal = self.trial and not self.trial.hold
            if outcome.stayed_broken and is_removal and self.rule.needs_load and self.suspicion.component.replicas > 1:
                raise NotTried("its errors cannot be told from those that went on after the trial")
            if evidence := self.rule.judge(self.suspicion, outcome):
                self.status, self.evidence = "proved", evidence
            elif self.rule.needs_load and not (load and load["keptRate"] and load["during"]["requests"]):
                raise NotTried("the load did not cover the fault at its rate; try a lower `rate`")
            else:
                self.status, self.evidence = (
                    "not-reproduced",
                    f"it did not show in the trial: {self.trial and self.trial.title}",
                )
        except NotTried as why:
            self.leave_untried(str(why))
        except (Cancelled, ChaosError, Stopped):
            raise
        except Exception as error:  # One rule must not cost the findings of all others.
            self.leave_untried(f"the rule could not judge its trial: {explain(error)}")

    def as_json(self) -> shape.Finding:
        suspicion, fix = self.suspicion, self.rule.fix(self.suspicion)
        if fix.command and (owner := suspicion.component.owner):
            fix = Fix(f"{fix.advice} Make the change in {owner}, which owns it.")
        not_tried = self.reason and f"not tried: {self.reason}"
        found = shape.Finding(
            rule=self.rule.name,
            workload=suspicion.component.name,
            status=self.status,
            severity=self.rule.severity,
            evidence=self.evidence or "; ".join(filter(None, (suspicion.sign, not_tried))),
            advice=fix.advice,
            fix=fix.command or fix.advice,
        )
        if suspicion.dependency:
            found["dependency"] = suspicion.dependency.callee
        if self.reason:
            found["reason"] = self.reason
        if self.outcome:
            found["scenario"] = self.outcome.report["name"]
        return found


def suspect(app: App, settings: AuditSettings, run: Callable[[Trial], Outcome]) -> list[Finding]:
    def suspicions(rule: Rule, component: Component) -> list[Suspicion]:
        return list(rule.suspect(component)) or [Suspicion(component)] * (settings.retest and rule.retests > 0)

    rules, workloads = settings.rules, settings.workloads
    chosen = (each(app, run) for each in all_rules() if not rules or each.name in rules)
    components = [each for each in app.components.values() if not workloads or each.name in workloads]
    return [Finding(rule, each) for rule in chosen for component in components for each in suspicions(rule, component)]


def suspicions_of(app: App, settings: AuditSettings) -> list[Finding]:
    def never(trial: Trial) -> Outcome:
        raise NotTried("this audit only reads")

    return suspect(app, settings, never)


def worst_first(findings: Sequence[Finding]) -> list[Finding]:
    shown = (each for each in findings if each.suspicion.sign or each.status != "suspected")
    return sorted(shown, key=lambda each: (_ORDER.index(each.status), -each.rule.severity))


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
