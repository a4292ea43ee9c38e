"""Runs one trial at a time on a healthy app, and gathers what was seen around it."""

import math
from collections.abc import Callable

from krkn_plugins.audit.allowed import kind_of
from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.health import Health
from krkn_plugins.audit.outcome import NO_REQUESTS, Failures, Outcome, PodLife, Stopped, total_of
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.pod_lives import new_events, watching
from krkn_plugins.audit.trial import LONGEST_HOLD, Trial
from krkn_plugins.authoring.kind import PodKind
from krkn_plugins.base import clock
from krkn_plugins.model.events import Stage
from krkn_plugins.model.objects import Pod
from krkn_plugins.report.scenario_record import ScenarioRecord

_POLL_SECONDS = 0.2
_RESTART_SECONDS = 15


class TrialRunner:
    def __init__(self, app: App, actions: PlannedActions, health: Health, usual: dict[Entry, Failures]) -> None:
        """`usual` is kept up with the clean time before each fault, since any one of those is short."""
        self._app, self._actions, self._health, self._context = app, actions, health, actions.context
        self._usual = usual
        self._outcomes: dict[Trial, Outcome] = {}

    def outcome_of(self, trial: Trial, is_certain: Callable[[Outcome], bool] = lambda outcome: False) -> Outcome:
        if trial not in self._outcomes:
            first = self._pod_for(trial)
            self._try_on(first, trial, is_certain)
            # The callers' connections may have moved to another pod, as after an earlier trial's errors.
            if first and self._was_idle(trial) and (other := self._pod_for(trial, but=first)):
                self._try_on(other, trial, is_certain)
        return self._outcomes[trial]

    def _was_idle(self, trial: Trial) -> bool:
        outcome = self._outcomes[trial]
        was_felt = any(not each.effect or each.effect.observed for each in outcome.record.hits)
        was_sent = outcome.is_complete and trial.dependency in self._app.exercised_calls
        return bool(outcome.hit) and was_sent and not was_felt

    def _try_on(self, pod: Pod | None, trial: Trial, is_certain: Callable[[Outcome], bool]) -> None:
        self._outcomes[trial] = outcome = self._run(pod, trial, is_certain)
        if outcome.hit:
            before = outcome.traffic(Stage.BEFORE)
            for entry in trial.entries_in(self._app)[:1]:
                self._usual[entry] = total_of([self._usual_at(entry), Failures(before.errors, before.requests)])
            self._health.restore(trial, outcome)

    def _run(self, pod: Pod | None, trial: Trial, is_certain: Callable[[Outcome], bool]) -> Outcome:
        victims, usual = set[str](), total_of(map(self._usual_at, trial.entries_in(self._app)))
        first_asked_at, due_seconds = math.inf, trial.hold - 1.0

        def is_enough(record: ScenarioRecord) -> bool:
            nonlocal first_asked_at, due_seconds
            victims.update(each.target.name for each in record.hits)
            so_far = Outcome(record, list(lives.values()), list(events), clock.now(), usual)
            first_asked_at = min(first_asked_at, clock.now()) if so_far.victims else math.inf
            if is_over := bool(so_far.victims) and is_certain(so_far):
                due_seconds = min(due_seconds, clock.now() - first_asked_at - _POLL_SECONDS)
            return is_over

        with watching(self._context, trial.component) as lives, new_events(self._context, victims) as events:
            try:
                record = self._actions.run_trial(trial, pod, is_enough if trial.hold else None)
            except Stopped as stopped:
                if stopped.record:
                    self._health.note_fault(trial, Outcome(stopped.record))
                raise
            outcome = Outcome(record, events=events, usual=usual)
            victims.update(each.target.name for each in record.hits)
            self._health.note_fault(trial, outcome)
            self._await_ends(trial, outcome, [lives[uid] for uid in outcome.hit if uid in lives])
        outcome.lives = list(lives.values())
        outcome.has_missed = trial.is_a_kill and not outcome.was_restarted
        outcome.was_cut_short = outcome.end - outcome.start < due_seconds and not outcome.was_restarted
        return outcome

    def _usual_at(self, entry: Entry) -> Failures:
        return self._usual.get(entry, NO_REQUESTS)

    def forget(self, trial: Trial) -> None:
        self._outcomes.pop(trial, None)

    def _pod_for(self, trial: Trial, but: Pod | None = None) -> Pod | None:
        """One that is known to get the traffic. Connections that are kept alive may all lead to the same."""
        if trial.pods > 1 or trial.on_primary or not issubclass(kind_of(trial), PodKind):
            return None
        pods = self._actions.live_pods(trial.component)
        usable = {pod.name: pod for pod in pods if pod.available and not pod.opts_out}
        known = [*(trial.dependency.seen_on if trial.dependency else ()), *self._app.busy_pods]
        if but:
            known = [each for each in (*known, *usable) if each != but.name]
        return next((usable[each] for each in known if each in usable), None)

    def _await_ends(self, trial: Trial, outcome: Outcome, victims: list[PodLife]) -> None:
        """A container that is being stopped may stay Ready for its grace period, and then restart in a later trial."""
        grace = trial.component.grace_seconds
        if trial.is_an_eviction:
            deadline = clock.Deadline(min(grace, LONGEST_HOLD) + 5, since=outcome.start)
        else:
            deadline = clock.Deadline(grace + _RESTART_SECONDS if outcome.killed_at else 0)
        while not all(each.gone_at or (trial.hold and each.restarted_at) for each in victims) and not deadline.passed:
            self._context.cancel.sleep(_POLL_SECONDS)
