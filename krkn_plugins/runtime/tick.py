"""One tick of any kind. Entering it starts the faults; leaving it undoes them and awaits recovery."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Self

from krkn_plugins.authoring.kind import Kind, Plan, PodKind, Scenario
from krkn_plugins.authoring.middleware import TickScope
from krkn_plugins.base import clock
from krkn_plugins.base.event_log import EventLog
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.coordination.coordinator import RunCoordinator
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.pod_action import PodAction
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import Event, FaultInjected, ReadyChanged
from krkn_plugins.model.measurements import Measurements, WaveMeasurement
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import counted, some
from krkn_plugins.runtime.baseline import ReadyBaseline
from krkn_plugins.runtime.diagnosis import restarts_of_others
from krkn_plugins.runtime.exits import await_exits
from krkn_plugins.runtime.guards.decision import Decision, Guards, ScenarioState, waves_of
from krkn_plugins.runtime.guards.rules import Rules, read_rules
from krkn_plugins.runtime.guards.together import decide_together
from krkn_plugins.runtime.hold import Observer
from krkn_plugins.runtime.kube_events import post_events
from krkn_plugins.runtime.succession import Succession
from krkn_plugins.runtime.wave import SHORTEST_SECONDS, Wave

_RULES_FRESH_FOR_SECONDS = 10
_EVICT_AGAIN_SECONDS = 2
# For a drain that awaits no recovery, and so has no timeout of its own.
_DRAIN_SECONDS = 300


class Tick:
    """What goes wrong in it is not raised: it is in `measured`, for the judge."""

    def __init__(self, scenario: Scenario, scope: TickScope, coordinator: RunCoordinator, state: ScenarioState) -> None:
        self._scenario = scenario
        log = EventLog([self._note_readiness, scope.context.recorder.log.append])
        self._context = context = replace(scope.context, recorder=replace(scope.context.recorder, log=log))
        self._gates, self._repeated_gates = scope.gates, scope.repeated_gates
        self._coordinator = coordinator
        self._guards = Guards(scenario, context.options, state)
        self._fail_closed = coordinator.is_guarded(scenario.namespace)
        self._timeout = scenario.spec.effective_recovery_timeout
        self._plan, self._first_view = Plan(), self._fresh_view()
        self._later: list[Sequence[Action]] = []
        self._wave: Wave | None = None
        self._observer = Observer(context.cancel, 0)
        self._floor = ExitStack()
        self._floor_holds: Callable[[], bool] = lambda: True
        self._warned: set[str] = set()
        self._baseline: ReadyBaseline | None = None
        self._succession: Succession | None = None
        self._posting: list[Task[None]] = []
        self.measured: Measurements = scope.measured
        self.measured.ended_at, self.measured.only_reads = None, scenario.spec.read_only
        self.measured.dry_run = scenario.spec.dry_run or context.options.dry_run
        self.measured.is_checked = scenario.has_limits or scenario.block is not None

    def __enter__(self) -> Self:
        with self._measuring():
            spec = self._scenario.spec
            if (spec.start_delay or self._gates) and not (self.measured.dry_run or spec.read_only):
                self._baseline = ReadyBaseline(self._fresh_view())
            self._context.cancel.sleep(self._scenario.spec.start_delay)
            for gate in self._gates:
                gate()
            decision, view = self._decide(lambda view: self._scenario.spec.plan(view, self._guards.state.rng))
            self._plan, self._first_view = decision.plan, view
            self.measured.remarks = list(decision.plan.remarks)
            self.measured.count = 0 if decision.kept_by_floor else _count_of(self._scenario.spec)
            self.measured.no_target = f"no target: nothing live matches in {self._scenario.namespace}"
            if self.measured.dry_run or not decision.allowed:
                self._without_fault(decision)
            else:
                self._note_miss(decision)
                first, *self._later = waves_of(decision.plan, decision.allowed)
                self._start(replace(decision, allowed=first), view)
        return self

    def hold(self) -> None:
        """For the plan's duration. A plan that goes node by node is taken through its further nodes too."""
        with self._measuring():
            self._hold_wave()
            block = self._scenario.block
            while self._later and self._goes_on and not (block and block.is_over):
                self._end_wave()
                if self._goes_on:
                    self._start(*self._decide(partial(self._still_there, self._later.pop(0))))
                    self._hold_wave()
            is_waiting = block and block.has_begun and not (block.is_over or block.only_shortens)
            if is_waiting and self._scenario.spec.lifetime.is_held:
                self.measured.doubts.append("the fault ended before the `with` block did; give a longer duration")

    def __exit__(self, *raised: object) -> None:
        with self._measuring():
            self._end_wave()
        if self._succession:
            self._succession.close()
        self.measured.ended_at = clock.now()
        if self._scenario.only_connects and (frozen := self.measured.frozen):
            said = f"a tcp probe cannot see the {frozen[0]}, since the kernel accepts connections for it"
            self.measured.doubts.append(doubt := f"{said}; add a probe that needs an answer, such as http")
            self.measured.unless_load_suffers.append(doubt)
        if self._goes_on:
            self.measured.remarks += restarts_of_others(self.measured, self._context)
        with suppress(Cancelled):
            for task in self._posting:
                self._context.cancel.interruptible(task.wait)

    @property
    def _goes_on(self) -> bool:
        measured = self.measured
        failed = measured.errors or any(each.leftover or each.not_recovered for each in measured.faults)
        return not (failed or measured.stopped_by)

    @contextmanager
    def _measuring(self) -> Iterator[None]:
        try:
            yield
        except Cancelled as cancelled:
            self.measured.stopped_by = self.measured.stopped_by or str(cancelled)
        except Exception as error:
            self.measured.errors.append(explain(error))

    def _note_miss(self, decision: Decision) -> None:
        misses = decision.plan.misses
        if not (miss := misses and self._context.cancel.interruptible(partial(misses, decision.allowed))):
            return
        if miss.only_the_load:
            self.measured.spares_load = miss.why
            return
        self.measured.unless_load_suffers.append(miss.why)
        if self._scenario.has_limits:
            self.measured.doubts.append(miss.why)
        else:
            self.measured.remarks.append(miss.why)

    def _note_readiness(self, event: Event) -> None:
        if isinstance(event.fact, ReadyChanged):
            self.measured.ready.append((event.at, event.fact.workload, event.fact.ready))

    def _decide(self, plan_from: Callable[[ClusterView], Plan]) -> tuple[Decision, ClusterView]:
        """Returns with the floor locked wherever it will take pods down. Only the plan can tell where that is."""
        cancel, rng, namespaces = self._context.cancel, self._guards.state.rng, {self._scenario.namespace}
        needs_lock, drawn_from = self._scenario.spec.floor and not self.measured.dry_run, rng.getstate()
        # Before the lock, which other runs wait for.
        rules, stale_at = self._read_rules(), clock.Deadline(_RULES_FRESH_FOR_SECONDS)
        while True:
            if needs_lock:
                self._floor_holds = self._floor.enter_context(self._coordinator.floor_lock(namespaces, cancel))
            view = self._fresh_view()
            decision = self._guard(partial(plan_from, view), view, self._read_rules() if stale_at.passed else rules)
            if not needs_lock or decision.namespaces <= namespaces:
                break
            self._floor.close()
            namespaces |= decision.namespaces
            rng.setstate(drawn_from)
        for reason in (each for each in decision.held_back if each not in self._warned):
            self._warned.add(reason)
            self.measured.held_back.append(reason)
            self._context.recorder.warn(reason)
        return decision, view

    def _read_rules(self) -> Rules:
        read = partial(read_rules, self._context.api, self._scenario, self._coordinator.policies, self._fail_closed)
        return self._context.cancel.interruptible(read)

    def _guard(self, plan: Callable[[], Plan], view: ClusterView, rules: Rules) -> Decision:
        now = self._context.api.now()
        decision = self._context.cancel.interruptible(lambda: decide_together(self._guards, plan(), view, rules, now))
        for warning in (each for each in decision.warnings if each not in self._warned):
            self._warned.add(warning)
            self._context.recorder.warn(warning)
        if decision.denials:
            raise ChaosError(f"refused: {some(decision.denials, 3)}")
        return decision

    def _fresh_view(self) -> ClusterView:
        context = self._context
        return ClusterView(context.api, context.namespace, self._fail_closed, context.options.allow_system_namespaces)

    def _still_there(self, wave: Sequence[Action], view: ClusterView) -> Plan:
        """A later wave, with its pods and their nodes as they are now."""
        from krkn_plugins.authoring.node_kind import NodeKind

        nodes = view.nodes if isinstance(self._scenario.spec, NodeKind) else ()
        unwilling = {node.target.name for node in nodes if node.touched.opts_out}
        views = map(view.elsewhere, dict.fromkeys(each.namespace for each in wave))
        pods = {pod.target: pod for each in views for pod in each.pods() if pod.live}
        fresh = [
            replace(each, pod=pods[each.target]) for each in wave if isinstance(each, PodAction) and each.target in pods
        ]
        spared = {f"Node {each.pod.node} opts out" for each in fresh if each.pod.node in unwilling}
        changed = self._guards.with_another_role(fresh, view)
        actions = [each for each in fresh if each.pod.node not in unwilling and id(each) not in changed]
        return replace(self._plan, actions=actions, spared=sorted({*spared, *changed.values()}), take=None)

    def _start(self, decision: Decision, view: ClusterView) -> None:
        context, plan = self._context, decision.plan
        context.cancel.interruptible(partial(self._coordinator.reach_into, sorted(decision.namespaces)))
        self._wave = wave = Wave(self._scenario, decision, context, self.measured, self._check)
        self.measured.waves.append(
            WaveMeasurement(
                list(wave.actions), plan.hold, decision.max_duration, self._timeout, self._scenario.spec.allows_restarts
            )
        )
        if baseline := self._baseline:
            self._baseline = None
            baseline.record(context.recorder, decision.allowed)
        self._observer = Observer(context.cancel, self._timeout, self._check)
        wave.add_monitors(self._observer, view, awaits_recovery=bool(self._timeout))
        try:
            wave.claim(plan.in_order)
            if plan.until_done:
                self._retry_refused(wave, decision)
            if not wave.unanswered:  # Until that is settled, nobody can count the pods.
                self._unlock_floor()
            # Pulling an image can take minutes, in which a window may close.
            wave.start(plan.in_order, partial(self._check_rules_again, replace(plan, actions=decision.allowed), view))
        finally:
            self._observer.begin()
            self._post_events(wave)
        if plan.leadership and wave.started:
            self._succession = Succession(plan.leadership, context, self.measured)

    def _retry_refused(self, wave: Wave, decision: Decision) -> None:
        """Each try goes through the guards anew, and the floor is free in between."""
        limits = (self._timeout or _DRAIN_SECONDS, (decision.max_duration or math.inf) - decision.plan.hold)
        deadline = clock.Deadline(min(limits))
        while wave.refused and self._goes_on:
            self._unlock_floor()
            if deadline.passed:
                within = Duration(min(limits))
                self.measured.errors += (
                    f"{each.target} was not evicted within {within}: {each.refusal}" for each in wave.refused
                )
                return
            self._context.cancel.sleep(min(_EVICT_AGAIN_SECONDS, deadline.remaining))
            wave.try_again(self._decide(partial(self._still_there, [wave.actions[each] for each in wave.refused]))[0])

    def _check_rules_again(self, plan: Plan, view: ClusterView, waiting: Sequence[Action]) -> dict[int, str]:
        if not self.measured.started:
            for gate in self._repeated_gates:
                gate()
        self._guard(lambda: plan, view, self._read_rules())
        return self._context.cancel.interruptible(partial(self._guards.no_longer_allowed, waiting, self._fresh_view()))

    def _check(self) -> None:
        self._context.cancel.check()
        self._coordinator.check_lease(self._context.namespace)
        if not self._floor_holds():
            raise ChaosError("this run lost the Lease that guards minAvailable, so it leaves the other targets alone")

    def _unlock_floor(self) -> None:
        self._floor_holds = lambda: True
        self._floor.close()

    def _hold_wave(self) -> None:
        if self._goes_on and self._wave and (started := self._wave.started):
            plan, block = self._plan, self._scenario.block or (self._succession.block if self._succession else None)
            deadline = clock.Deadline(plan.hold, max(fault.confirmed_at for fault in started))
            if plan.again or plan.current_settings:
                from krkn_plugins.runtime.upkeep import Upkeep

                upkeep = Upkeep(plan, self._wave, self._first_view, self._context, self.measured, deadline)
                join = partial(self._join, self._wave, deadline)
                self._observer.hold(deadline, lambda: upkeep.step(self._fresh_view(), join), bool(plan.again), block)
            else:
                self._observer.hold(deadline, block=block)
            if block and block.is_over and not plan.can_end_early:
                self._observer.hold(deadline)
            elif block and block.is_over:
                self.measured.waves[-1].hold = round(plan.hold - max(0, deadline.remaining), 2)
            self._coordinator.check_lease(self._context.namespace)
        elif self._goes_on and self._plan.observation:
            self._context.cancel.sleep(self._plan.hold)

    def _join(self, wave: Wave, deadline: clock.Deadline, plan_from: Callable[[ClusterView], Plan]) -> None:
        """Gives the fault to pods that were born during the hold."""

        def check_again(waiting: Sequence[Action]) -> dict[int, str]:
            if deadline.remaining < SHORTEST_SECONDS / 2:
                return dict.fromkeys(map(id, waiting), "the fault was over before its injector was ready")
            return self._check_rules_again(replace(decision.plan, actions=decision.allowed), view, waiting)

        try:
            decision, view = self._decide(plan_from)
            late = Wave(self._scenario, decision, self._context, self.measured, self._check)
            wave.take_in(late)
            self.measured.waves[-1].faults += late.actions
            late.add_monitors(self._observer, view, awaits_recovery=bool(self._timeout))
            late.claim(in_order=False)
            self._unlock_floor()
            late.start(False, check_again)
        finally:
            self._unlock_floor()
            self._observer.begin()
        self._post_events(late)

    def _post_events(self, wave: Wave) -> None:
        if wave.started and not self._context.options.uncoordinated:
            actions = [wave.actions[each] for each in wave.started]
            self._posting.append(Task(partial(post_events, actions, self._context)))

    def _end_wave(self) -> None:
        wave, self._wave = self._wave, None
        with closing(self._observer) as observer:
            try:
                with self._measuring():
                    observer.catch_up()
                if wave:
                    wave.undo(keep_for_workflow=self._goes_on)
            finally:
                self._unlock_floor()
            if not (wave and wave.started) or self.measured.stopped_by:
                return
            deadline = clock.Deadline(self._timeout)
            self.measured.doubts += observer.doubts()
            observer.await_recovery()
        self.measured.remarks += observer.remarks()
        self._await_ready(self._plan.min_ready, deadline)
        if self._succession:
            self._succession.finish(deadline, awaits=bool(self._timeout) and self._goes_on)
        # Without a load or a check, nothing would notice what an exit does.
        if self._scenario.middlewares and self._timeout and self._goes_on:
            await_exits((wave.actions[each] for each in wave.started), self._context, self.measured, deadline)

    def _await_ready(self, wanted: int, deadline: clock.Deadline) -> None:
        while wanted and (ready := sum(pod.available for pod in self._fresh_view().pods())) < wanted:
            if deadline.passed:
                raise ChaosError(f"the namespace has {ready} Ready pods, and minReady is {wanted}")
            self._context.cancel.sleep(1)

    def _without_fault(self, decision: Decision) -> None:
        self._unlock_floor()
        for action in decision.allowed:
            self._context.recorder.record(FaultInjected(action.target, action.verb, dry_run=True))
        if observation := decision.plan.observation:
            self._context.recorder.note(observation)
        would_hit = f"dry run: would hit {counted(len(decision.allowed), 'target')}" if decision.allowed else ""
        self.measured.observation = observation or would_hit


def _count_of(spec: Kind) -> int:
    """How many pods it asks for by number, if it does."""
    if not isinstance(spec, PodKind) or not spec.pod_count or spec.count_from is not None:
        return 0
    return 0 if spec.pod_count.percent else spec.pod_count.number
