"""Runs one trial at a time on a healthy app, and leaves the app healthy as far as the plan allows."""

from collections import Counter

from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.component import Component
from krkn_plugins.audit.left_failing import Unrecovered
from krkn_plugins.audit.outcome import Outcome, PodLife
from krkn_plugins.audit.plan import HEALS_WITHIN_SECONDS, REPLACE, Step
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.pod_lives import watching
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import LONGEST_HOLD, Trial
from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import EVENTS
from krkn_plugins.cluster.view import ClusterView, pods_of
from krkn_plugins.model.causes import WarningEvent
from krkn_plugins.model.objects import Pod
from krkn_plugins.report import shape
from krkn_plugins.trials.trials import Stopped

_POLL_SECONDS = 0.2
_SETTLE_SECONDS = 10


class TrialRunner:
    def __init__(self, app: App, settings: AuditSettings, actions: PlannedActions) -> None:
        self._app, self._settings, self._actions = app, settings, actions
        self._context = actions.context
        self._outcomes: dict[Trial, Outcome] = {}
        self._ready_at_first = {name: sum(pod.available for pod in each.pods) for name, each in app.components.items()}
        self._stuck: set[tuple[str, str]] = set()
        """The callers that were seen not to get over the loss of a callee."""
        self.unhealthy: str | None = None
        self.unrecovered: Unrecovered | None = None
        """Set from a fault until the app is seen to be healthy again."""

    def outcome_of(self, trial: Trial) -> Outcome:
        if trial not in self._outcomes:
            with watching(self._context, trial.component) as lives:
                try:
                    report = self._actions.run_trial(trial, self._pod_for(trial))
                except Stopped as stopped:
                    self._note_fault(trial, stopped.report)
                    raise
                self._note_fault(trial, report)
                if not trial.hold:
                    self._await_exits(trial, report, lives)
            self._outcomes[trial] = outcome = Outcome(report, list(lives.values()), self._warnings())
            if report["targets"]:
                self._restore_health(trial, outcome)
        return self._outcomes[trial]

    def forget(self, trial: Trial) -> None:
        self._outcomes.pop(trial, None)

    def _note_fault(self, trial: Trial, report: shape.Scenario | None) -> None:
        if report and report["targets"]:
            hit = {each["uid"] for each in report["targets"]}
            self.unrecovered = Unrecovered(trial, hit, failing=Outcome(report, ()).still_fails)

    def _pods_of(self, component: Component) -> list[Pod]:
        return [each for each in pods_of(self._context.api, self._app.namespace, component.workload) if each.live]

    def _pod_for(self, trial: Trial) -> Pod | None:
        """One that is known to get the traffic. Connections that are kept alive may all lead to the same."""
        if trial.pods > 1 or trial.kind == "Rollout":
            return None
        usable = {pod.name: pod for pod in self._pods_of(trial.component) if pod.available and not pod.opts_out}
        known = (*(trial.dependency.seen_on if trial.dependency else ()), *self._app.busy_pods)
        return next((usable[each] for each in known if each in usable), None)

    def _await_exits(self, trial: Trial, report: shape.Scenario, lives: dict[str, PodLife]) -> None:
        hit = {each["uid"] for each in report["targets"]}
        deadline = clock.Deadline(min(trial.component.grace_seconds, LONGEST_HOLD) + 5)
        while any(not lives[uid].gone_at for uid in hit if uid in lives) and not deadline.passed:
            self._context.cancel.sleep(_POLL_SECONDS)

    def _warnings(self) -> list[WarningEvent]:
        return self._context.api.list(
            EVENTS, self._app.namespace, WarningEvent.from_json, fieldSelector="type=Warning"
        ).items

    def _restore_health(self, trial: Trial, outcome: Outcome) -> None:
        entry = self._app.entry_for(trial.component.name)
        problem = self._await_ready()
        if not problem and outcome.ends_with_errors:
            is_known = self._pair_of(trial) in self._stuck or self._stuck_callers(trial.component)
            healed_by = outcome.end + (0 if is_known else HEALS_WITHIN_SECONDS)
            problem = self._await_answers(entry, clock.Deadline(healed_by - clock.now()))
        if problem:
            outcome.broken_for = clock.now() - outcome.end
            problem = self._heal(trial, outcome, entry, problem)
            outcome.stayed_broken = bool(problem)
            if not trial.dependency and (problem or outcome.stuck_caller or self._stuck_callers(trial.component)):
                trial.component.loss_breaks_the_app = True
        if not problem:
            self.unrecovered = None
            return
        self.unhealthy = f"the app did not become healthy again after the trial to {trial.title}: {problem}"
        if callers := self._app.callers_of(trial.component):
            self.unhealthy += f"; a restart of its callers may help: {', '.join(each.name for each in callers)}"

    def _heal(self, trial: Trial, outcome: Outcome, entry: Entry | None, problem: str | None) -> str | None:
        """Replaces the pods of which the trial is the likely ruin. Returns what is still wrong."""
        self._note_failing()
        own = [each.last for each in outcome.victims if trial.hold and not each.gone_at]
        replaced = [self._replace(trial.component, pod) for pod in own]
        for caller in self._stuck_callers(trial.component):
            replaced += (self._replace(caller, pod) for pod in self._pods_of(caller))
        outcome.was_replaced = any(replaced)
        if outcome.was_replaced:
            problem = self._await_ready() or self._await_answers(entry, clock.Deadline(HEALS_WITHIN_SECONDS))
            outcome.cured_by_replacement = not problem
            if not problem and (pair := self._pair_of(trial)):
                self._stuck.add(pair)
        if problem and not trial.dependency and (stuck := self._find_stuck_caller(trial.component, entry)):
            outcome.stuck_caller = stuck
            self._stuck.add((stuck, trial.component.name))
            return None
        if problem and not outcome.was_replaced:
            deadline = clock.Deadline(self._settings.recovery_timeout)
            return self._await_ready() or self._await_answers(entry, deadline)
        return problem

    @staticmethod
    def _pair_of(trial: Trial) -> tuple[str, str] | None:
        return (trial.component.name, trial.dependency.callee) if trial.dependency else None

    def _stuck_callers(self, callee: Component) -> list[Component]:
        return [self._app.components[caller] for caller, called in sorted(self._stuck) if called == callee.name]

    def _find_stuck_caller(self, callee: Component, entry: Entry | None) -> str | None:
        """Replaces the pods of one caller after another, since one may have kept a dead connection or address."""
        for caller in self._app.callers_of(callee) if not self._await_ready() else ():
            replaced = all(self._replace(caller, pod) for pod in self._pods_of(caller))
            if replaced and not (self._await_ready() or self._await_answers(entry, clock.Deadline(_SETTLE_SECONDS))):
                return caller.name
        return None

    def _replace(self, component: Component, pod: Pod) -> bool:
        return Step(component.name, REPLACE) in self._actions.plan.steps and self._actions.replace_pod(component, pod)

    def _note_failing(self) -> None:
        assert self.unrecovered
        self.unrecovered.failing = True

    def _await_ready(self) -> str | None:
        deadline = clock.Deadline(self._settings.recovery_timeout)
        while True:
            ready = Counter(
                pod.owner for pod in ClusterView(self._context.api, self._app.namespace).pods() if pod.available
            )
            short = [
                f"{name} has {now} Ready pods, and had {self._ready_at_first[name]}"
                for name, each in self._app.components.items()
                # An autoscaler may have its reasons.
                if (now := ready[each.workload.as_owner])
                < min(self._ready_at_first[name], 1 if each.autoscaler else each.replicas)
            ]
            if not short or deadline.passed:
                return "; ".join(short) or None
            self._context.cancel.sleep(1)

    def _await_answers(self, entry: Entry | None, deadline: clock.Deadline) -> str | None:
        while entry and (problem := self._actions.control(entry)):
            self._note_failing()
            if deadline.passed:
                return problem
            self._context.cancel.sleep(1)
        return None
