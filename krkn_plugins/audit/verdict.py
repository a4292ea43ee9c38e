"""What a trial says of a suspicion, and what all of them say of the app. No I/O."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from krkn_plugins.audit.coverage import why_unexercised
from krkn_plugins.audit.outcome import LOST_RESULTS, Outcome, Stopped
from krkn_plugins.audit.rule import NotTried, Rule, Suspicion, Unprovable
from krkn_plugins.audit.trial import Trial
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import Stage
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import counted
from krkn_plugins.report.shape import FindingStatus

_STATUS_WORDS = {"proved": "proved", "not-reproduced": "not reproduced", "not-tried": "not tried"}
_REASONS = 2
_FEWEST_OPERATIONS = 6
_ACCEPT = "To accept a finding untried, give --ignore RULE:WORKLOAD"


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
    shown_by: Sequence["Finding"] = ()
    """The others whose trial proved it."""

    @property
    def title(self) -> str:
        return f"{self.rule.name} in {self.suspicion.component.name}"

    @property
    def tries(self) -> int:
        return max(1, self.rule.retests)

    @property
    def is_open(self) -> bool:
        return self.status == "suspected" and not self.reason

    def leave_untried(self, why: NotTried) -> None:
        self.status = "suspected" if isinstance(why, Unprovable) else "not-tried"
        self.evidence, self.reason = "", str(why)

    def judge(self, outcome: Outcome, further: Sequence[Outcome] = ()) -> None:
        """It stays open while its evidence waits for the outcomes of the further trials."""
        self.outcome = outcome
        try:
            self.status, self.evidence = self._judged(outcome, further)
        except NotTried as why:
            self.leave_untried(why)
        except (Cancelled, ChaosError, Stopped):
            raise
        except Exception as error:  # One rule must not cost the findings of all others.
            self.leave_untried(NotTried(f"the rule could not judge its trial: {explain(error)}"))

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
            waits = self.further_trials and not further and rule.needs_confirmation(suspicion, outcome)
            step = next(filter(None, (each.failed_step for each in (outcome, *further))), None)
            return ("suspected", "") if waits else ("proved", evidence + f" (at the step {step})" * bool(step))
        for each in (outcome, *further):
            if each.was_cut_short:
                raise NotTried(f"its fault ended after only {each.end - each.start:.0f}s; run the audit again")
        if rule.needs_load:
            for each in (outcome, *further):
                _require_load(each)
                if any(entry.load for entry in self.trial.entries_in(rule.app)):
                    _require_enough(each)
            if why := why_unexercised(rule.app, suspicion.component, suspicion.dependency):
                raise NotTried(why)
        if suspicion.dependency and suspicion.dependency.may_have_other_addresses:
            known = f"{suspicion.callee} is known only by its address, and its calls may have gone to another"
            raise NotTried(f"{known}; name its host in a variable or a ConfigMap of {suspicion.component.name}")
        trials = (self.trial, *self.further_trials[: len(further)])
        return "not-reproduced", f"it did not show in the trial: {'; then '.join(each.title for each in trials)}"


def _require_load(outcome: Outcome) -> None:
    load = outcome.record.load
    if not outcome.is_complete:
        raise NotTried(LOST_RESULTS)
    if not (load and load.kept_rate and load.stages[Stage.DURING].requests):
        raise NotTried("the load did not cover the fault at its rate; try a lower --rate")
    if outcome.is_doubted:
        raise NotTried(outcome.record.message)


def _require_enough(outcome: Outcome) -> None:
    """The user's own load may have any rate."""
    errors, sent, noun = outcome.count(outcome.start, math.inf)
    if noun != "runs" and (sent < _FEWEST_OPERATIONS or (errors == 1 and sent < 3 * _FEWEST_OPERATIONS)):
        raise NotTried(f"only {sent} {noun} met its fault, which is too few to tell; raise the load's `rate`")


def judge_audit(findings: Sequence[Finding], stopped: Result | None, gaps: Sequence[str]) -> Result:
    """`findings` has one for each weakness. `gaps` is what else keeps it from passing."""
    counts = Counter[str](each.status for each in findings)
    said = ", ".join(f"{counts[status]} {words}" for status, words in _STATUS_WORDS.items())
    said += "".join(f", {counts[status]} {status}" for status in ("suspected", "ignored") if counts[status])
    if stopped:
        is_outranked = counts["proved"] and stopped.verdict is not Verdict.DIRTY
        return Result(Verdict.FAILED if is_outranked else stopped.verdict, f"{said}; {stopped.message}")
    if counts["proved"]:
        return Result(Verdict.FAILED, said)
    untried = {each.reason: each for each in reversed(findings) if each.status == "not-tried"}
    reasons = [*gaps, *(f"{each.title}: {why}" for why, each in reversed(untried.items()))]
    if reasons:
        more = f". The summary has {counted(len(reasons) - _REASONS, 'more reason')}" * (len(reasons) > _REASONS)
        accept = f". {_ACCEPT}" * bool(untried)
        return Result(Verdict.INCONCLUSIVE, f"{said}: {'. Also, '.join(reasons[:_REASONS])}{more}{accept}")
    return Result(Verdict.PASSED, said if findings else "no weakness is suspected, so no fault was made")
