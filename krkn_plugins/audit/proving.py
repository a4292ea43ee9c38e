"""Tries the suspicions that the plan lists, in turn."""

from collections.abc import Sequence
from statistics import median

from krkn_plugins.audit.allowed import why_refused, why_unfit
from krkn_plugins.audit.app import App
from krkn_plugins.audit.discovery import discover
from krkn_plugins.audit.findings import Finding, suspect, suspicions_of
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.plan import OVERHEAD_SECONDS
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.rule import BudgetRule, NotTried
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.audit.trial_runner import TrialRunner
from krkn_plugins.base import clock
from krkn_plugins.model.values import Duration
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.model.words import counted
from krkn_plugins.trials.trials import Stopped


class Proving:
    def __init__(self, app: App, settings: AuditSettings, actions: PlannedActions) -> None:
        self._app, self._settings, self._actions = app, settings, actions
        self._recorder = actions.context.recorder
        self.runner = TrialRunner(app, settings, actions)
        self.findings = suspicions_of(app, settings)

    def run(self) -> None:
        app, settings, note = self._app, self._settings, self._recorder.note
        note("looks for entry points and dependencies")
        discover(app, self._actions)
        seen = counted(sum(bool(each.seen_on) for each in app.dependencies), "dependency", "dependencies")
        note(f"saw {seen}; the entry points are: {', '.join(each.shown for each in app.entries) or 'none'}")
        self.findings = suspect(app, settings, self.runner.outcome_of)
        for finding in (each for each in self.findings if not isinstance(each.rule, BudgetRule)):
            try:
                finding.trial = self._trial_for(finding)
            except NotTried as why:
                finding.leave_untried(str(why))
        trials = sorted(dict.fromkeys(each.trial for each in self.findings if each.trial), key=_order)
        for entry in (each for each in app.entries if each.is_health_check):
            self._recorder.warn(f"{entry.shown} may be only a health check; --url names a real request")
        self._require_clean_control(trials)
        # Before any fault, since a budget also refuses while a pod is away.
        for finding in self.findings:
            if isinstance(finding.rule, BudgetRule):
                self._settle(finding, finding.rule)
        overheads: list[float] = []
        for done, trial in enumerate(trials):
            overhead = median(overheads or [OVERHEAD_SECONDS])
            left = Duration(round(sum(each.hold + overhead for each in trials[done:]), -1))
            note(f"trial {done + 1} of {len(trials)}, about {left} left: {trial.title}")
            began = clock.monotonic()
            self._try(trial)
            overheads.append(clock.monotonic() - began - trial.hold)
            if self.runner.unhealthy:
                raise Stopped(Verdict.INCONCLUSIVE, self.runner.unhealthy)

    def _trial_for(self, finding: Finding) -> Trial:
        component, dependency = finding.suspicion.component, finding.suspicion.dependency
        if why := why_unfit(component, self._settings):
            raise NotTried(why)
        if dependency and not dependency.seen_on:
            raise NotTried(f"no connection to {dependency.callee} was seen")
        trial = finding.rule.trial(finding.suspicion)
        if why := why_refused(trial, self._settings):
            raise NotTried(why)
        if finding.rule.needs_load and not self._app.entry_for(component.name):
            between = ", and the workloads on its way with --workloads" * bool(self._settings.workloads)
            raise NotTried(f"no entry point was seen to lead to {component.name}; name one with --url{between}")
        self._actions.require(trial)
        return trial

    def _require_clean_control(self, trials: Sequence[Trial]) -> None:
        app, settings = self._app, self._settings
        # With no trial to run, an audit must still not pass on an app that is down.
        names = [each.component.name for each in trials] or settings.workloads or app.components
        for entry in dict.fromkeys(filter(None, (*map(app.entry_for, names), *(app.entries if settings.url else ())))):
            if problem := self._actions.control(entry):
                why = problem.removeprefix("no fault was injected, since ")
                raise Stopped(Verdict.INCONCLUSIVE, f"no fault was injected, since the control was not clean: {why}")

    def _settle(self, finding: Finding, rule: BudgetRule) -> None:
        component = finding.suspicion.component
        try:
            if why := why_unfit(component, self._settings):
                raise NotTried(why)
            refusal = self._actions.ask_to_evict(component, rule.pod_to_ask(component))
        except NotTried as why:
            finding.leave_untried(str(why))
            return
        if evidence := rule.settle(finding.suspicion, refusal):
            finding.status, finding.evidence = "proved", evidence
            self._note_proof(finding)
        else:
            answer = f"refused: {refusal}" if refusal else "accepted"
            finding.status, finding.evidence = "not-reproduced", f"the dry run of an eviction was {answer}"

    def _try(self, trial: Trial) -> None:
        own = [each for each in self.findings if each.trial == trial]
        for _ in range(max([1, *(each.rule.retests * self._settings.retest for each in own)])):
            self.runner.forget(trial)
            self._judge(trial, self.runner.outcome_of(trial), own)
            if self.runner.unhealthy or any(each.status != "not-reproduced" for each in own):
                return

    def _judge(self, trial: Trial, outcome: Outcome, own: Sequence[Finding]) -> None:
        if outcome.stuck_caller:
            self._blame_the_caller(trial, outcome)
        if trial.dependency and trial.kind == "ConnectionReset" and outcome.requests and not outcome.why_void:
            trial.dependency.need = "hard" if outcome.failures(until=outcome.end) else "soft"
        for finding in own:
            finding.judge(outcome)
            if finding.status == "proved":
                self._note_proof(finding)

    def _note_proof(self, finding: Finding) -> None:
        self._recorder.note(f"proved {finding.rule.name} in {finding.suspicion.component.name}: {finding.evidence}")

    def _blame_the_caller(self, trial: Trial, outcome: Outcome) -> None:
        caller, callee = outcome.stuck_caller, trial.component.name
        failed = f"{outcome.broken_for:.0f}s after the trial to {trial.title}, requests still failed"
        evidence = f"{failed}, until the pods of {caller} were replaced"
        # A fault that holds costs requests anyway, so only an eviction makes a proof that a fix can pass.
        for finding in (each for each in self.findings if each.rule.name == "no-reconnect" and not trial.hold):
            if (called := finding.suspicion.dependency) and (called.caller, called.callee) == (caller, callee):
                finding.status, finding.evidence, finding.reason = "proved", evidence, ""
                finding.trial, finding.outcome = trial, outcome
                self._note_proof(finding)
                return
        self._recorder.warn(f"{caller} has the weakness no-reconnect: {evidence}")


def _order(trial: Trial) -> tuple[int, bool, str, str, bool]:
    """A reset comes first, since it tells whether the caller gets over losing its connections."""
    callee = trial.dependency.callee if trial.dependency else ""
    return trial.stage, trial.takes_it_down, trial.component.name, callee, trial.kind != "ConnectionReset"
