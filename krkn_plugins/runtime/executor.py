"""Runs one tick of any kind: decide, apply, hold, undo, await recovery."""

import time
from concurrent.futures import Future
from contextlib import ExitStack, closing, nullcontext, suppress
from functools import partial

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import FaultInjected
from krkn_plugins.model.words import counted, some
from krkn_plugins.runtime.actions.action import Action
from krkn_plugins.runtime.cancel import in_background
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.guards.decision import Decision, Memory, decide
from krkn_plugins.runtime.guards.rules import Rules, read_rules
from krkn_plugins.runtime.injection import Injection
from krkn_plugins.runtime.kind import Scenario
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
        self._view = ClusterView(context.api, scenario.namespace, self._fail_closed)
        self._dry_run = scenario.spec.dry_run or context.options.dry_run
        self._injection = Injection(context, presence)
        self._monitors: dict[type[Action], Monitor] = {}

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
        takes_turn = spec.floor and not self._dry_run
        turn = self._presence.floor_turn(self._scenario.namespace, cancel) if takes_turn else nullcontext(lambda: True)
        with turn as floor_holds:
            decision = self._decide(rules)
            if not self._dry_run:
                self._start_monitors(decision, cleanup)
                injection.apply_all(decision.allowed, decision.plan.in_order, floor_holds)
        if injection.applied and not self._context.options.uncoordinated:
            posted = in_background(partial(post_events, injection.applied, self._context))
            cleanup.callback(self._finish_posting, posted)
        cancel.check()
        if not injection.applied:
            return self._without_fault(decision)
        if not injection.errors and decision.plan.hold:
            cancel.sleep(decision.plan.hold)
        injection.lift()
        self._await_recovery()
        hit = f"hit {counted(len(injection.applied), 'target')}"
        return TickResult(Outcome.PASSED, hit if spec.recovery_timeout else f"{hit}; recovery was not awaited")

    def _finish_posting(self, posted: Future[None]) -> None:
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

    def _start_monitors(self, decision: Decision, cleanup: ExitStack) -> None:
        for action_type in {type(action) for action in decision.allowed if self._scenario.spec.recovery_timeout}:
            actions = [action for action in decision.allowed if type(action) is action_type]
            if monitor := action_type.monitor(actions, self._view, self._context):
                self._monitors[action_type] = cleanup.enter_context(closing(monitor))

    def _await_recovery(self) -> None:
        injection, timeout = self._injection, self._scenario.spec.recovery_timeout
        deadline = time.monotonic() + timeout
        monitors = {action.target: self._monitors.get(type(action)) for action in injection.applied}
        for target, since in sorted(injection.recovering_since.items(), key=lambda each: each[1]):
            if monitor := monitors[target]:
                monitor.expect(target, since)
        for monitor in self._monitors.values():
            for target, why in monitor.wait(deadline).items():
                injection.errors.append(f"{target} did not recover within {timeout}: {why}")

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
