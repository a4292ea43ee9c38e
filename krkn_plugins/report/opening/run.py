"""A report's scenarios, sorted by what they can say of the app."""

from collections.abc import Iterable

from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report import shape

WATCH = "ConnectionWatch"
"""The kind of trial in which an audit only looks."""


def name_of(scenario: shape.Scenario) -> str:
    return scenario.get("step") or scenario["name"]


def failed_checks(scenarios: Iterable[shape.Scenario]) -> list[shape.Check]:
    return [check for each in scenarios for check in each["checks"] if not check["passed"]]


def faults_of(scenario: shape.Scenario) -> list[shape.Target]:
    return [] if scenario["dryRun"] or scenario["kind"] == WATCH else scenario["targets"]


def is_unaccounted(scenario: shape.Scenario) -> bool:
    """It may have injected faults that it did not report, as a third-party image or a step that died."""
    was_handed_over = bool(scenario.get("image")) or "step" in scenario
    is_silent = not (scenario["dryRun"] or scenario["ticks"] or scenario["targets"])
    return was_handed_over and is_silent and scenario["verdict"] != Verdict.SKIPPED


class RunFacts:
    def __init__(self, report: shape.Report) -> None:
        self.report, self.verdict = report, report["verdict"]
        self.workflows = [each for each in (report.get("workflow"), *report.get("otherWorkflows", ())) if each]
        self.own = [each for each in report["scenarios"] if "trialOf" not in each]
        self.trials = [each for each in report["scenarios"] if "trialOf" in each and faults_of(each)]
        self.is_audit, self.search = "findings" in report, report.get("search")
        self.plain = [each for each in self.own if not (self.search or (self.is_audit and each["kind"] == "Audit"))]
        """Those that are neither an audit nor a search."""
        self.measured = [each for each in (*self.plain, *self.trials) if not each["dryRun"]]
        self.loaded = [each for each in self.measured if each["load"] and each["load"]["total"]["requests"]]
        self.writes = [each["writes"] for each in self.measured if "writes" in each]
        self.is_dry = bool(self.own) and all(each["dryRun"] for each in self.own)
        self.unaccounted = [each for each in self.plain if is_unaccounted(each)]
        self.may_have_faults = bool(self.unaccounted) or any(map(faults_of, self.measured))
        self.retried = [each for each in self.own if each["retried"]]
        self.deciding = [each for each in self.plain if not each["retried"]]
        skipped = (each for each in self.deciding if each["verdict"] == Verdict.SKIPPED and not faults_of(each))
        self.held_back = [] if self.is_dry else list(skipped)
        """Those that started, but were kept from injecting their fault."""

    def findings(self, status: shape.FindingStatus) -> list[shape.Finding]:
        """The worst come first."""
        found = (each for each in self.report.get("findings", ()) if each["status"] == status)
        return sorted(found, key=lambda each: -each["severity"])

    @property
    def lost(self) -> int:
        return sum(each["lost"] or 0 for each in self.writes)
