"""Runs the trials of one lane in turn, and judges their findings."""

from collections.abc import Sequence
from statistics import median

from krkn_plugins.audit.app import App, Dependency, Entry
from krkn_plugins.audit.coverage import unchecked_callers
from krkn_plugins.audit.health import Health
from krkn_plugins.audit.lanes import Lane
from krkn_plugins.audit.outcome import Failures, Outcome, Stopped
from krkn_plugins.audit.plan import OVERHEAD_SECONDS
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.rule import name_of_the_stuck_caller_rule
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.audit.trial_runner import TrialRunner
from krkn_plugins.audit.verdict import Finding
from krkn_plugins.base import clock
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.model.values import Duration
from krkn_plugins.model.verdicts import Verdict


def note_proof(finding: Finding, recorder: Recorder) -> None:
    recorder.note(f"proved {finding.title}: {finding.evidence}")


class LaneRun:
    def __init__(
        self,
        lane: Lane,
        findings: Sequence[Finding],
        app: App,
        settings: AuditSettings,
        actions: PlannedActions,
        usual: dict[Entry, Failures],
    ) -> None:
        self.lane, self._findings, self._app, self._actions = lane, findings, app, actions
        self._recorder = actions.context.recorder
        self.health = Health(app, lane.workloads, settings, actions)
        self.runner = TrialRunner(app, actions, self.health, usual)
        self.unchecked: list[Dependency] = []
        self._overheads: list[float] = []

    def try_one(self, position: int, progress: str) -> None:
        trial, *later = self.lane.trials[position:]
        overhead = median(self._overheads or [OVERHEAD_SECONDS])
        left = Duration(max(10, round(sum(each.hold + overhead for each in (trial, *later)), -1)))
        self._recorder.note(f"{progress}, about {left} left: {trial.title}")
        began, outcomes = clock.monotonic(), list[Outcome]()
        own = [each for each in self._findings if each.trial == trial]
        while own:
            self.runner.forget(trial)
            outcome = self._outcome_of(trial, own)
            outcome.earlier, outcomes = outcomes, [*outcomes, outcome]
            self._judge(trial, outcome, own)
            if self.health.problem:
                raise Stopped(Verdict.INCONCLUSIVE, self.health.problem)
            own = [each for each in own if each.status == "not-reproduced" and each.tries > len(outcomes)]
        self._overheads.append(clock.monotonic() - began - trial.hold)
        # An injector takes memory from its pod.
        if not any(each.hold and each.component is trial.component for each in later):
            self._actions.end_injectors(trial.component)

    def _outcome_of(self, trial: Trial, findings: Sequence[Finding]) -> Outcome:
        def is_certain(outcome: Outcome) -> bool:
            return all(each.rule.is_certain(each.suspicion, trial, outcome) for each in findings)

        return self.runner.outcome_of(trial, is_certain)

    def _judge(self, trial: Trial, outcome: Outcome, own: Sequence[Finding]) -> None:
        if outcome.made_the_load_wait and not outcome.why_void:
            self._app.awaited.add(trial.component.name)
        if outcome.effect:
            self.unchecked += unchecked_callers(self._app, trial.component, trial.dependency)
        if outcome.stuck_caller:
            self._blame(outcome.stuck_caller, trial.component.name, trial, outcome)
        if trial.dependency and trial.shows_need and outcome.requests and not outcome.why_void:
            self._note_need(trial.dependency, outcome)
        for finding in own:
            finding.judge(outcome)
        waiting = [each for each in own if each.is_open]
        for finding in waiting:
            if not self.health.problem:
                further = [
                    self._outcome_of(each, [one for one in waiting if each in one.further_trials])
                    for each in finding.further_trials
                ]
                finding.judge(outcome, further)
        for finding in own:
            if finding.status == "proved":
                note_proof(finding, self._recorder)
        if not any(each.status == "proved" for each in own):
            self._app.wrong_writes += (
                f"in the trial to {trial.title}, {each}" for each in outcome.wrong_writes.values()
            )
        if trial.dependency and outcome.cured_by_replacement and not outcome.was_restarted:
            self._blame(trial.component.name, trial.dependency.callee, trial, outcome)

    def _note_need(self, dependency: Dependency, outcome: Outcome) -> None:
        is_cut_off = self._app.shows(dependency.caller, dependency) and not dependency.may_have_other_addresses
        is_a_workers = not any(each.reach.shows(dependency.caller, None) for each in self._app.entries)
        if outcome.failures(until=outcome.end) or (is_a_workers and outcome.made_the_load_wait):
            dependency.need = "hard"
        elif is_cut_off and outcome.is_complete and not (outcome.is_doubted or outcome.was_cut_short):
            dependency.need = "soft"

    def _blame(self, caller: str, callee: str, trial: Trial, outcome: Outcome) -> None:
        """For a caller that got stuck, whichever rule the trial was for."""
        failed = f"{outcome.broken_for:.0f}s after the trial to {trial.title}, requests still failed"
        evidence = f"{failed}, until the pods of {caller} were replaced"
        for finding in self._findings:
            is_about_them = (finding.suspicion.component.name, finding.suspicion.callee) == (caller, callee)
            if is_about_them and finding.rule.stuck_caller_limits:
                if finding.status not in ("proved", "ignored"):
                    finding.shown_by = [each for each in self._findings if each.trial == trial]
                    finding.status, finding.evidence, finding.reason = "proved", evidence, ""
                    finding.trial, finding.outcome = trial, outcome
                    note_proof(finding, self._recorder)
                return
        weakness = name_of_the_stuck_caller_rule()
        self._recorder.warn(f"{caller} has the weakness {weakness}: {evidence}")
