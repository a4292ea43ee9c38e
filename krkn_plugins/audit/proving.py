"""Tries the suspicions that the plan lists, in turn."""

from collections.abc import Sequence
from statistics import median

from krkn_plugins.audit.allowed import why_refused, why_unfit
from krkn_plugins.audit.app import App
from krkn_plugins.audit.discovery import discover
from krkn_plugins.audit.findings import suspicions_of
from krkn_plugins.audit.health import Health
from krkn_plugins.audit.left_failing import report_left_failing
from krkn_plugins.audit.outcome import Outcome, Stopped
from krkn_plugins.audit.plan import OVERHEAD_SECONDS
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.rule import BudgetRule, NotTried, all_rules
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.audit.trial_runner import TrialRunner
from krkn_plugins.audit.verdict import Finding
from krkn_plugins.base import clock
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.values import Duration
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import counted


class Proving:
    def __init__(self, app: App, settings: AuditSettings, actions: PlannedActions) -> None:
        self._app, self._settings, self._actions = app, settings, actions
        self._recorder = actions.context.recorder
        self._health = Health(app, settings, actions)
        self._runner = TrialRunner(app, actions, self._health)
        self.findings = suspicions_of(app, settings)

    def run(self) -> tuple[list[Finding], Result | None]:
        """The findings, and what stopped it early."""
        stopped = None
        try:
            self._prove()
        except Stopped as stop:
            stopped = stop.result
        except Cancelled as cancelled:
            stopped = Result(Verdict.ABORTED, f"ended early by {cancelled}")
        except ChaosError as error:
            stopped = Result(Verdict.INCONCLUSIVE, str(error))
        if stopped and self._health.unrecovered:
            pods = report_left_failing(self._health.unrecovered, self._app, self._actions.context)
            stopped = Result(stopped.verdict, f"{stopped.message}; {pods}")
        for finding in self.findings:
            if finding.status == "suspected":
                finding.leave_untried("the audit stopped first")
        return self.findings, stopped

    def _prove(self) -> None:
        app, settings, note = self._app, self._settings, self._recorder.note
        note("looks for entry points and dependencies")
        discover(app, self._actions)
        seen = counted(sum(bool(each.seen_on) for each in app.dependencies), "dependency", "dependencies")
        note(f"saw {seen}; the entry points are: {', '.join(each.shown for each in app.entries) or 'none'}")
        self.findings = suspicions_of(app, settings, self._runner.outcome_of)
        for finding in self.findings:
            try:
                if not isinstance(finding.rule, BudgetRule):
                    finding.trial, *finding.further_trials = self._trials_for(finding)
            except NotTried as why:
                finding.leave_untried(str(why))
        trials = sorted(dict.fromkeys(each.trial for each in self.findings if each.trial), key=_order)
        for entry in app.entries:
            if entry.is_health_check:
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
            if self._health.problem:
                raise Stopped(Verdict.INCONCLUSIVE, self._health.problem)

    def _trials_for(self, finding: Finding) -> list[Trial]:
        component, dependency = finding.suspicion.component, finding.suspicion.dependency
        if why := why_unfit(component, self._settings):
            raise NotTried(why)
        if dependency and not dependency.seen_on:
            raise NotTried(f"no connection to {dependency.callee} was seen")
        trials = [finding.rule.trial(finding.suspicion), *finding.rule.further_trials(finding.suspicion)]
        for trial in trials:
            if why := why_refused(trial, self._settings):
                raise NotTried(why)
        if finding.rule.needs_load and not self._app.entry_for(component.name):
            between = ", and the workloads on its way with --workloads" if self._settings.workloads else ""
            raise NotTried(f"no entry point was seen to lead to {component.name}; name one with --url{between}")
        for trial in trials:
            self._actions.require(trial)
        return trials

    def _require_clean_control(self, trials: Sequence[Trial]) -> None:
        app, settings = self._app, self._settings
        # With no trial to run, an audit must still not pass on an app that is down.
        names = [each.component.name for each in trials] or settings.workloads or app.components
        entries = [entry for name in names if (entry := app.entry_for(name))]
        if settings.url:
            entries += app.entries
        for entry in dict.fromkeys(entries):
            if why := self._actions.control(entry):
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
        runs = max(1, *(each.rule.retests for each in own)) if self._settings.retest else 1
        for _ in range(runs):
            self._runner.forget(trial)
            self._judge(trial, self._runner.outcome_of(trial), own)
            if self._health.problem or any(each.status != "not-reproduced" for each in own):
                return

    def _judge(self, trial: Trial, outcome: Outcome, own: Sequence[Finding]) -> None:
        if outcome.stuck_caller:
            self._blame_the_caller(trial, outcome)
        if trial.dependency and trial.shows_need and outcome.requests and not outcome.why_void:
            if outcome.failures(until=outcome.end):
                trial.dependency.need = "hard"
            elif outcome.is_complete and not outcome.is_doubted:
                trial.dependency.need = "soft"
        for finding in own:
            finding.judge(outcome)
            if finding.status == "suspected" and not self._health.problem:
                finding.judge(outcome, [self._runner.outcome_of(each) for each in finding.further_trials])
            if finding.status == "proved":
                self._note_proof(finding)

    def _note_proof(self, finding: Finding) -> None:
        self._recorder.note(f"proved {finding.rule.name} in {finding.suspicion.component.name}: {finding.evidence}")

    def _blame_the_caller(self, trial: Trial, outcome: Outcome) -> None:
        caller, callee = outcome.stuck_caller, trial.component.name
        failed = f"{outcome.broken_for:.0f}s after the trial to {trial.title}, requests still failed"
        evidence = f"{failed}, until the pods of {caller} were replaced"
        # A fault that holds costs requests anyway, so only an eviction makes a proof that a fix can pass.
        for finding in self.findings:
            is_about_them = (finding.suspicion.component.name, finding.suspicion.callee) == (caller, callee)
            if is_about_them and finding.rule.stuck_caller_limits and not trial.hold:
                finding.status, finding.evidence, finding.reason = "proved", evidence, ""
                finding.trial, finding.outcome = trial, outcome
                self._note_proof(finding)
                return
        weakness = next(each.name for each in all_rules() if each.stuck_caller_limits)
        self._recorder.warn(f"{caller} has the weakness {weakness}: {evidence}")


def _order(trial: Trial) -> tuple[bool | str, ...]:
    """One that shows the need comes first, since it tells whether the caller gets over losing its connections."""
    callee = trial.dependency.callee if trial.dependency else ""
    return *trial.stage, trial.takes_it_down, trial.component.name, callee, not trial.shows_need
