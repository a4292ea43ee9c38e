"""Runs one tick of any kind: decide, apply, hold, await recovery."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from random import Random

from krkn_plugins.cluster.connection import CONNECTIONS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import Cancelled, explain
from krkn_plugins.model.events import FaultInjected, Level, Note
from krkn_plugins.model.words import counted, some
from krkn_plugins.runtime.actions.action import Action, HeldBack, TargetGone
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.guards import Decision, decide
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.runtime.recovery.monitor import Monitor
from krkn_plugins.runtime.tally import Outcome, TickResult


class Tick:
    def __init__(self, scenario: Scenario, context: Context, rng: Random) -> None:
        self._scenario = scenario
        self._context = context
        self._rng = rng
        self._view = ClusterView(context.api, scenario.namespace)
        self._dry_run = scenario.spec.dry_run or context.options.dry_run
        self._applied: list[tuple[Action, float]] = []
        self._held_back: list[str] = []
        self._errors: list[str] = []

    def run(self) -> TickResult:
        try:
            result = self._run()
        except Cancelled as cancelled:
            outcome = Outcome.CUT_SHORT if self._applied else Outcome.NOT_STARTED
            result = TickResult(outcome, f"ended by {cancelled}")
        except Exception as error:
            self._errors.append(explain(error))
        return TickResult(Outcome.FAILED, some(self._errors, 3)) if self._errors else result

    def _run(self) -> TickResult:
        cancel, recorder = self._context.cancel, self._context.recorder
        cancel.sleep(self._scenario.spec.head_start)
        decision = cancel.interruptible(lambda: decide(self._scenario, self._view, self._rng))
        for reason in decision.held_back:
            self._hold_back(reason)
        if observation := decision.plan.observation:
            recorder.note(observation)
            cancel.sleep(decision.plan.hold)
            return TickResult(Outcome.DRY_RUN if self._dry_run else Outcome.PASSED, observation)
        if self._dry_run and decision.allowed:
            for action in decision.allowed:
                recorder.record(FaultInjected(action.target, action.verb, dry_run=True))
            return TickResult(
                Outcome.DRY_RUN, f"dry run: would hit {counted(len(decision.allowed), 'target')}"
            )
        return self._inject(decision)

    def _inject(self, decision: Decision) -> TickResult:
        timeout = self._scenario.spec.recovery_timeout
        with ExitStack() as stack:
            monitors = {
                action_type: stack.enter_context(closing(action_type.monitor(self._view, self._context)))
                for action_type in {type(action) for action in decision.allowed if timeout}
            }
            self._apply_all(decision)
            self._context.cancel.check()
            if not self._applied:
                return self._nothing_injected()
            self._context.cancel.sleep(decision.plan.hold)
            if timeout:
                self._await_recovery(monitors)
        hit = f"hit {counted(len(self._applied), 'target')}"
        return TickResult(Outcome.PASSED, hit if timeout else f"{hit}; recovery was not awaited")

    def _apply_all(self, decision: Decision) -> None:
        if decision.plan.in_order or len(decision.allowed) < 2:
            for action in decision.allowed:
                if not self._errors:
                    self._apply(action)
        else:
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                list(pool.map(self._apply, decision.allowed))

    def _apply(self, action: Action) -> None:
        if self._context.cancel.reason:
            return
        recorder, at = self._context.recorder, time.time()
        try:
            action.apply(self._context.api, self._scenario.namespace)
        except HeldBack as reason:
            self._hold_back(f"{action.target} stays: {reason}")
        except TargetGone:
            recorder.warn(f"{action.target} was already gone")
        except Exception as error:
            unsure = isinstance(error, ApiError) and error.maybe_applied
            self._errors.append(message := explain(error) + (" (it may have taken effect)" if unsure else ""))
            recorder.record(Note(message, Level.ERROR))
        else:
            self._applied.append((action, at))
            recorder.record(FaultInjected(action.target, action.verb), at)

    def _await_recovery(self, monitors: dict[type[Action], Monitor]) -> None:
        timeout = self._scenario.spec.recovery_timeout
        deadline = time.monotonic() + timeout
        for action, at in sorted(self._applied, key=lambda applied: applied[1]):
            monitors[type(action)].expect(action.target, at)
        for monitor in monitors.values():
            for target, why in monitor.wait(deadline).items():
                self._errors.append(f"{target} did not recover within {timeout}: {why}")

    def _hold_back(self, reason: str) -> None:
        self._held_back.append(reason)
        self._context.recorder.warn(reason)

    def _nothing_injected(self) -> TickResult:
        if self._held_back:
            return TickResult(Outcome.HELD_BACK, some(self._held_back, 3))
        return TickResult(Outcome.NO_TARGET, f"no target: nothing live matches in {self._scenario.namespace}")
