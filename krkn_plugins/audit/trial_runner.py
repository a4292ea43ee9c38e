"""Runs one trial at a time on a healthy app, and gathers what was seen around it."""

from krkn_plugins.audit.allowed import kind_of
from krkn_plugins.audit.app import App
from krkn_plugins.audit.health import Health
from krkn_plugins.audit.outcome import Outcome, PodLife, Stopped
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.pod_lives import watching
from krkn_plugins.audit.trial import LONGEST_HOLD, Trial
from krkn_plugins.authoring.kind import PodKind
from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import EVENTS
from krkn_plugins.model.causes import WarningEvent
from krkn_plugins.model.objects import Pod

_POLL_SECONDS = 0.2


class TrialRunner:
    def __init__(self, app: App, actions: PlannedActions, health: Health) -> None:
        self._app, self._actions, self._health, self._context = app, actions, health, actions.context
        self._outcomes: dict[Trial, Outcome] = {}

    def outcome_of(self, trial: Trial) -> Outcome:
        if trial not in self._outcomes:
            with watching(self._context, trial.component) as lives:
                try:
                    outcome = Outcome(self._actions.run_trial(trial, self._pod_for(trial)))
                except Stopped as stopped:
                    if stopped.record:
                        self._health.note_fault(trial, Outcome(stopped.record))
                    raise
                self._health.note_fault(trial, outcome)
                if not trial.hold:
                    self._await_exits(trial, [lives[uid] for uid in outcome.hit if uid in lives])
            outcome.lives, outcome.events = list(lives.values()), self._warnings()
            self._outcomes[trial] = outcome
            if outcome.hit:
                self._health.restore(trial, outcome)
        return self._outcomes[trial]

    def forget(self, trial: Trial) -> None:
        self._outcomes.pop(trial, None)

    def _pod_for(self, trial: Trial) -> Pod | None:
        """One that is known to get the traffic. Connections that are kept alive may all lead to the same."""
        if trial.pods > 1 or not issubclass(kind_of(trial), PodKind):
            return None
        pods = self._actions.live_pods(trial.component)
        usable = {pod.name: pod for pod in pods if pod.available and not pod.opts_out}
        known = (*(trial.dependency.seen_on if trial.dependency else ()), *self._app.busy_pods)
        return next((usable[each] for each in known if each in usable), None)

    def _await_exits(self, trial: Trial, victims: list[PodLife]) -> None:
        deadline = clock.Deadline(min(trial.component.grace_seconds, LONGEST_HOLD) + 5)
        while not all(each.gone_at for each in victims) and not deadline.passed:
            self._context.cancel.sleep(_POLL_SECONDS)

    def _warnings(self) -> list[WarningEvent]:
        api = self._context.api
        return api.list(EVENTS, self._app.namespace, WarningEvent.from_json, fieldSelector="type=Warning").items
