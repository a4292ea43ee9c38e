"""Brings the app back to health after a trial, as far as the plan allows."""

from collections import Counter
from collections.abc import Collection, Sequence

from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.component import Component
from krkn_plugins.audit.left_failing import Unrecovered
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.plan import REPLACE, Step
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.audit.writes import has_a_new_primary
from krkn_plugins.base import clock
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Pod

# Circuit breakers commonly stay open for up to this long.
_HEALS_WITHIN_SECONDS = 30
_SETTLE_SECONDS = 10
# A former primary may be Ready for a while, and only then stop to discard the writes that its successor lacks.
_REJOIN_SECONDS = 30


class Health:
    def __init__(self, app: App, workloads: Collection[str], settings: AuditSettings, actions: PlannedActions) -> None:
        self._app, self._settings, self._actions, self._context = app, settings, actions, actions.context
        self._ready_at_first = {
            name: sum(pod.available for pod in app.components[name].pods) for name in sorted(workloads)
        }
        self._stuck: set[tuple[str, str]] = set()
        """The callers that were seen not to get over the loss of a callee."""
        self.problem: str | None = None
        self.unrecovered: Unrecovered | None = None
        """Set from a fault until the app is seen to be healthy again."""

    def note_fault(self, trial: Trial, outcome: Outcome) -> None:
        if outcome.hit:
            self.unrecovered = Unrecovered(trial, outcome.hit, failing=outcome.still_fails)

    def restore(self, trial: Trial, outcome: Outcome) -> None:
        entries = list(dict.fromkeys([*trial.entries_in(self._app), *self._app.entries_for(trial.component.name)]))
        problem = self._await_ready()
        if not problem and (outcome.ends_with_errors or not outcome.is_complete or not trial.has_load):
            is_known = self._pair_of(trial) in self._stuck if trial.dependency else self._stuck_callers(trial.component)
            healed_by = outcome.end + (0 if is_known else _HEALS_WITHIN_SECONDS)
            if is_known and outcome.fails_altogether:
                problem = "its requests went on failing"
            else:
                problem = self._await_answers(entries, clock.Deadline(healed_by - clock.now()))
        if problem:
            outcome.broken_for = clock.now() - outcome.end
            problem = self._heal(trial, outcome, entries, problem)
            outcome.stayed_broken = bool(problem)
            if not trial.dependency and (problem or outcome.stuck_caller or self._stuck_callers(trial.component)):
                trial.component.loss_breaks_the_app = True
        if not problem and has_a_new_primary(trial.component, outcome):
            trial.component.primary_was_replaced = True
            problem = self._await_rejoin(entries)
        if not problem:
            self.unrecovered = None
            return
        self.problem = f"the app did not become healthy again after the trial to {trial.title}: {problem}"
        if callers := self._app.callers_of(trial.component):
            self.problem += f"; a restart of its callers may help: {', '.join(each.name for each in callers)}"

    def _heal(self, trial: Trial, outcome: Outcome, entries: Sequence[Entry], problem: str | None) -> str | None:
        """Replaces the pods that the trial is likely to have broken. Returns what is still wrong."""
        self._note_failing()
        own = [each.last for each in outcome.victims if trial.hold and not each.gone_at]
        replaced = [self._replace(trial.component, pod) for pod in own]
        for caller in self._stuck_callers(trial.component):
            replaced += [self._replace(caller, pod) for pod in self._actions.live_pods(caller)]
        outcome.was_replaced = any(replaced)
        if outcome.was_replaced:
            problem = self._await_ready() or self._await_answers(entries, clock.Deadline(_HEALS_WITHIN_SECONDS))
            outcome.cured_by_replacement = not problem
            if not problem and (pair := self._pair_of(trial)):
                self._stuck.add(pair)
        if problem and not trial.dependency and (stuck := self._find_stuck_caller(trial.component, entries)):
            outcome.stuck_caller = stuck
            self._stuck.add((stuck, trial.component.name))
            return None
        if problem and not outcome.was_replaced:
            deadline = clock.Deadline(self._settings.recovery_timeout)
            return self._await_ready() or self._await_answers(entries, deadline)
        return problem

    @staticmethod
    def _pair_of(trial: Trial) -> tuple[str, str] | None:
        return (trial.component.name, trial.dependency.callee) if trial.dependency else None

    def _stuck_callers(self, callee: Component) -> list[Component]:
        return [self._app.components[caller] for caller, called in sorted(self._stuck) if called == callee.name]

    def _find_stuck_caller(self, callee: Component, entries: Sequence[Entry]) -> str | None:
        """Replaces the pods of one caller after another, since one may have kept a dead connection or address."""
        if self._await_ready():
            return None
        for caller in self._app.callers_of(callee):
            replaced = all(self._replace(caller, pod) for pod in self._actions.live_pods(caller))
            if replaced and not (self._await_ready() or self._await_answers(entries, clock.Deadline(_SETTLE_SECONDS))):
                return caller.name
        return None

    def _replace(self, component: Component, pod: Pod) -> bool:
        return Step(component.name, REPLACE) in self._actions.plan.steps and self._actions.replace_pod(component, pod)

    def _note_failing(self) -> None:
        assert self.unrecovered
        self.unrecovered.failing = True

    def _await_rejoin(self, entries: Sequence[Entry]) -> str | None:
        deadline = clock.Deadline(self._settings.recovery_timeout + _REJOIN_SECONDS)
        steady = clock.Deadline(_REJOIN_SECONDS)
        while True:
            if shortage := self._shortage():
                steady = clock.Deadline(_REJOIN_SECONDS)
            elif steady.passed:
                return self._await_answers(entries, clock.Deadline(_HEALS_WITHIN_SECONDS))
            if shortage and deadline.passed:
                self._note_failing()
                return f"its pods did not stay Ready for {_REJOIN_SECONDS}s: {shortage}"
            self._context.cancel.sleep(0.5)

    def _await_ready(self) -> str | None:
        deadline = clock.Deadline(self._settings.recovery_timeout)
        while (shortage := self._shortage()) and not deadline.passed:
            self._context.cancel.sleep(0.5)
        return shortage

    def _shortage(self) -> str | None:
        pods, short = ClusterView(self._context.api, self._app.namespace).pods(), []
        ready = Counter(pod.owner for pod in pods if pod.available)
        for name, had in self._ready_at_first.items():
            each = self._app.components[name]
            has = ready[each.workload.as_owner]
            # An autoscaler may have its reasons.
            if has < min(had, 1 if each.autoscaler else each.replicas):
                short.append(f"{name} has {has} Ready pods, and had {had}")
        return "; ".join(short) or None

    def _await_answers(self, entries: Sequence[Entry], deadline: clock.Deadline) -> str | None:
        for entry in entries:
            while problem := self._actions.control(entry).problem:
                self._note_failing()
                if deadline.passed:
                    return problem
        return None
