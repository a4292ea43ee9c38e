"""What a trial says of a suspicion, and what all of them say of the app. No I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from krkn_plugins.audit.app import App
from krkn_plugins.audit.outcome import Outcome, Stopped
from krkn_plugins.audit.rule import NotTried, Rule, Suspicion
from krkn_plugins.audit.trial import Trial
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import Stage
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import some
from krkn_plugins.report.shape import FindingStatus

_STATUS_WORDS = {"proved": "proved", "not-reproduced": "not reproduced", "not-tried": "not tried"}


@dataclass
class Finding:
    rule: Rule
    suspicion: Suspicion
    status: FindingStatus = "suspected"
    evidence: str = ""
    reason: str = ""
    trial: Trial | None = None
    further_trials: Sequence[Trial] = ()
    outcome: Outcome | None = None

    def leave_untried(self, reason: str) -> None:
        self.status, self.reason = "not-tried", reason

    def judge(self, outcome: Outcome, further: Sequence[Outcome] = ()) -> None:
        """It stays suspected while its evidence waits for the outcomes of the further trials."""
        self.outcome = outcome
        try:
            self.status, self.evidence = self._judged(outcome, further)
        except NotTried as why:
            self.leave_untried(str(why))
        except (Cancelled, ChaosError, Stopped):
            raise
        except Exception as error:  # One rule must not cost the findings of all others.
            self.leave_untried(f"the rule could not judge its trial: {explain(error)}")

    def _judged(self, outcome: Outcome, further: Sequence[Outcome]) -> tuple[FindingStatus, str]:
        assert self.trial
        rule, suspicion, has_others = self.rule, self.suspicion, self.suspicion.component.replicas > 1
        if why := rule.why_void(outcome):
            raise NotTried(why)
        if outcome.stuck_caller and has_others:
            raise NotTried(f"its errors cannot be told from those of {outcome.stuck_caller}, which got stuck")
        if outcome.stayed_broken and not self.trial.hold and rule.needs_load and has_others:
            raise NotTried("its errors cannot be told from those that went on after the trial")
        if evidence := rule.confirm(suspicion, outcome, further) if further else rule.judge(suspicion, outcome):
            return ("suspected", "") if self.further_trials and not further else ("proved", evidence)
        if rule.needs_load:
            for each in (outcome, *further):
                _require_load(each)
        return "not-reproduced", f"it did not show in the trial: {self.trial.title}"


def _require_load(outcome: Outcome) -> None:
    load = outcome.record.load
    if not outcome.is_complete:
        raise NotTried("a part of the load's results was lost; run the audit again")
    if not (load and load.kept_rate and load.stages[Stage.DURING].requests):
        raise NotTried("the load did not cover the fault at its rate; try a lower `rate`")
    if outcome.is_doubted:
        raise NotTried(outcome.record.message)


def judge_audit(findings: Sequence[Finding], stopped: Result | None, app: App, names_rules: bool) -> Result:
    counts = Counter[str](each.status for each in findings)
    said = ", ".join(f"{counts[status]} {words}" for status, words in _STATUS_WORDS.items())
    if stopped:
        is_outranked = counts["proved"] and stopped.verdict is not Verdict.DIRTY
        return Result(Verdict.FAILED if is_outranked else stopped.verdict, f"{said}; {stopped.message}")
    if counts["proved"]:
        return Result(Verdict.FAILED, said)
    untried = [each.reason for each in findings if each.status == "not-tried"]
    # A dry run says nothing of how the app takes a fault.
    tried = any(each.outcome and each.status == "not-reproduced" for each in findings)
    # Whoever names rules wants an answer to each.
    if untried and (names_rules or not tried or not app.entries):
        return Result(Verdict.INCONCLUSIVE, f"{said}: {some(dict.fromkeys(untried), 3)}")
    if app.why_unwatched:
        return Result(Verdict.INCONCLUSIVE, f"{said}; not looked at: {app.why_unwatched}")
    if app.entries and all(each.is_health_check for each in app.entries):
        only = f"only health checks answered, such as {app.entries[0].shown}"
        return Result(Verdict.INCONCLUSIVE, f"{said}; {only}, so name a real request with --url")
    return Result(Verdict.PASSED, said if findings else "no weakness is suspected, so no fault was made")
