"""Runs one tick of any kind: decide, apply, hold, undo, await recovery."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from functools import partial
from itertools import takewhile

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task, in_background
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import FaultInjected
from krkn_plugins.model.objects import Target
from krkn_plugins.model.words import counted, some
from krkn_plugins.runtime.actions.action import Action
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.guards.decision import Decision, Memory, decide, waves_of, within_floor
from krkn_plugins.runtime.guards.rules import Rules, read_rules
from krkn_plugins.runtime.injection import Injection
from krkn_plugins.runtime.kind import Plan, Scenario
from krkn_plugins.runtime.kube_events import post_events
from krkn_plugins.runtime.middleware import TickScope
from krkn_plugins.runtime.recovery.monitor import Monitor
from krkn_plugins.runtime.tally import Outcome, TickResult


class Tick:
    def __init__(self, scenario: Scenario, scope: TickScope, presence: Presence, memory: Memory) -> None:
        self._scenario = scenario
        self._context = context = scope.context
        self._gates = scope.gates
        self._presence = presence
        self._memory = memory
        self._fail_closed = presence.is_guarded(scenario.namespace)
        self._view = self._fresh_view()
        self._dry_run = scenario.spec.dry_run or context.options.dry_run
        self._injection = Injection(context, presence, scenario.spec.outlasts_step)
        self._monitors: dict[Target, Monitor] = {}

    def run(self) -> TickResult:
        injection = self._injection
        try:
            with ExitStack() as cleanup:
                try:
                    result = self._run(cleanup)
                finally:
                    injection.lift()
        except Cancelled as cancelled:
            result = TickResult(
                Outcome.CUT_SHORT if injection.applied else Outcome.NOT_STARTED, f"ended by {cancelled}"
            )
        except Exception as error:
            injection.errors.append(explain(error))
        if injection.leftovers:
            return TickResult(Outcome.DIRTY, "; ".join(injection.leftovers))
        return TickResult(Outcome.FAILED, some(injection.errors, 3)) if injection.errors else result

    def _run(self, cleanup: ExitStack) -> TickResult:
        spec, cancel, injection = self._scenario.spec, self._context.cancel, self._injection
        cancel.sleep(spec.head_start)
        for gate in self._gates:
            gate()
        rules = cancel.interruptible(self._read_rules)
        with self._turn() as floor_holds:
            decision = self._decide(rules)
            first, *later = waves_of(decision.plan, () if self._dry_run else decision.allowed)
            self._strike(first, decision.plan, floor_holds, cleanup)
        self._see_through(decision.plan)
        for wave in takewhile(lambda _: not injection.errors, later):
            self._view = self._fresh_view()
            with self._turn() as floor_holds:
                self._strike(self._still_allowed(wave), decision.plan, floor_holds, cleanup)
            self._see_through(decision.plan)
        if not injection.applied:
            return self._without_fault(decision)
        unawaited = [] if spec.patience else ["recovery was not awaited"]
        said = (f"hit {counted(len(injection.applied), 'target')}", *unawaited, some(injection.remarks, 3))
        return TickResult(Outcome.PASSED, "; ".join(filter(None, said)))

    def _fresh_view(self) -> ClusterView:
        context = self._context
        return ClusterView(context.api, context.namespace, self._fail_closed, context.options.allow_system_namespaces)

    def _turn(self) -> AbstractContextManager[Callable[[], bool]]:
        if self._dry_run or not self._scenario.spec.floor:
            return nullcontext(lambda: True)
        return self._presence.floor_turn(self._scenario.namespace, self._context.cancel)

    def _still_allowed(self, wave: Sequence[Action]) -> list[Action]:
        live = {pod.target for pod in self._view.pods() if pod.live and not pod.opts_out}
        wave = [each for each in wave if each.target in live]
        allowed, breaches = within_floor(self._scenario, self._view, self._memory, wave, len(wave))
        for reason in dict.fromkeys(breaches):
            self._injection.hold_back(reason)
        return allowed

    def _strike(self, wave: Sequence[Action], plan: Plan, floor_holds: Callable[[], bool], cleanup: ExitStack) -> None:
        self._start_monitors(wave, cleanup)
        earlier = len(self._injection.applied)
        self._injection.apply_all(wave, plan.in_order, floor_holds)
        if (applied := self._injection.applied[earlier:]) and not self._context.options.uncoordinated:
            cleanup.callback(self._finish_posting, in_background(partial(post_events, applied, self._context)))

    def _see_through(self, plan: Plan) -> None:
        injection, cancel = self._injection, self._context.cancel
        cancel.check()
        if injection.recovering_since:
            cancel.sleep(0 if injection.errors else plan.hold)
            injection.lift()
            deadline = clock.monotonic() + self._scenario.spec.patience
            self._await_recovery(deadline)
            self._await_ready(plan.min_ready, deadline)

    def _finish_posting(self, posted: Task[None]) -> None:
        with suppress(Cancelled):
            self._context.cancel.interruptible(posted.result)

    def _read_rules(self) -> Rules:
        return read_rules(self._context.api, self._scenario, self._presence.policies, self._fail_closed)

    def _decide(self, rules: Rules) -> Decision:
        now = self._context.api.now()
        decision = self._context.cancel.interruptible(
            lambda: decide(self._scenario, self._view, rules, self._memory, now)
        )
        for audit in decision.audits:
            self._context.recorder.warn(f"audit: {audit}")
        if decision.denials:
            raise ChaosError(f"refused: {some(decision.denials, 3)}")
        for reason in decision.held_back:
            self._injection.hold_back(reason)
        return decision

    def _start_monitors(self, wave: Sequence[Action], cleanup: ExitStack) -> None:
        groups = {(type(action), action.namespace) for action in wave if self._scenario.spec.patience}
        for action_type, namespace in groups:
            actions = [action for action in wave if (type(action), action.namespace) == (action_type, namespace)]
            if monitor := action_type.monitor(actions, self._view.elsewhere(namespace), self._context):
                cleanup.enter_context(closing(monitor))
                self._monitors |= {action.target: monitor for action in actions}

    def _await_recovery(self, deadline: float) -> None:
        injection, timeout = self._injection, self._scenario.spec.patience
        monitors, self._monitors = self._monitors, {}
        recovering, injection.recovering_since = injection.recovering_since, {}
        for target, since in sorted(recovering.items(), key=lambda each: each[1]):
            if target in monitors:
                monitors[target].expect(target, since)
        for monitor in dict.fromkeys(monitors.values()):
            for target, why in monitor.wait(deadline).items():
                injection.errors.append(f"{target} did not recover within {timeout}: {why}")
            monitor.close()

    def _await_ready(self, wanted: int, deadline: float) -> None:
        while wanted and (ready := sum(pod.available for pod in self._fresh_view().pods())) < wanted:
            if clock.monotonic() > deadline:
                raise ChaosError(f"the namespace has {ready} Ready pods, and minReady is {wanted}")
            self._context.cancel.sleep(1)

    def _without_fault(self, decision: Decision) -> TickResult:
        recorder = self._context.recorder
        if observation := decision.plan.observation:
            recorder.note(observation)
            self._context.cancel.sleep(decision.plan.hold)
            return TickResult(Outcome.DRY_RUN if self._dry_run else Outcome.PASSED, observation)
        if self._dry_run and decision.allowed:
            for action in decision.allowed:
                recorder.record(FaultInjected(action.target, action.verb, dry_run=True))
            return TickResult(Outcome.DRY_RUN, f"dry run: would hit {counted(len(decision.allowed), 'target')}")
        if self._injection.held_back:
            return TickResult(Outcome.HELD_BACK, some(self._injection.held_back, 3))
        return TickResult(Outcome.NO_TARGET, f"no target: nothing live matches in {self._scenario.namespace}")
