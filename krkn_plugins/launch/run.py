"""Runs a bundle from start to report."""

import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import EventLog, Listener, Recorder
from krkn_plugins.cluster.api import Api
from krkn_plugins.coordination.coordinator import RunCoordinator
from krkn_plugins.coordination.run_key import RunKey
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.record import Record
from krkn_plugins.launch.checks import check_options, home_of_pull_secret, needs_of, refuse_left_out
from krkn_plugins.launch.clashes import find_clashes
from krkn_plugins.launch.metrics_endpoint import serve_metrics
from krkn_plugins.launch.named_cluster import refuse_other_cluster
from krkn_plugins.launch.outputs import print_event, print_summary, write_reports
from krkn_plugins.launch.spreading import spread
from krkn_plugins.launch.turns import run_in_turn
from krkn_plugins.model.errors import Cancelled, ChaosError, InputError, explain
from krkn_plugins.model.events import ABORT_CHECK, CheckMade, Event, ScenarioEnded, WorkflowChanged, WorkflowStarted
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.model.words import some
from krkn_plugins.report.log_lines import log_event
from krkn_plugins.report.output_queue import OutputQueue
from krkn_plugins.report.summary import Summary
from krkn_plugins.workflow.held import is_held
from krkn_plugins.workflow.resolved import Step, Workflow, short_id
from krkn_plugins.workflow.runners.images import Images
from krkn_plugins.workflow.runners.runner import Runner

if TYPE_CHECKING:  # Only a workflow has progress, and a lone scenario starts sooner without it.
    from krkn_plugins.workflow.progress import Progress


def launch(bundle: Bundle, options: RunOptions, api: Api, cancel: Cancel, *, prints: bool = True) -> Summary:
    """Unless it `prints`, it writes only to the log and to the report files."""
    refuse_other_cluster(bundle, api.connection)
    earlier = None
    if options.run_id or options.continue_run:
        from krkn_plugins.launch.continuation import earlier_run

        earlier, options = earlier_run(api, bundle, options)
    seed = secrets.randbits(32) if options.seed is None else options.seed
    if any(each.reach for each in bundle.scenarios):
        bundle = spread(bundle, options, api, seed).checked_by(bundle.check)
    check_options(bundle, options)
    output = OutputQueue()
    with ExitStack() as running:
        running.enter_context(output.taking_the_log())
        shown = partial(print_event, output) if options.step_run_id else log_event
        try:
            run = _Run(bundle, options, seed, api, cancel, earlier, [shown, *serve_metrics(bundle, options, running)])
            if prints:
                running.enter_context(_live_steps(bundle, run.summary, output))
            run.run()
            failures = write_reports(run.summary, options, cancel)
        finally:
            running.close()
            output.close(may_give_up=lambda: cancel.by_signal or not options.step_run_id)
    if prints and not options.step_run_id:
        print_summary(run.summary, options, cancel)
    if failures:
        raise ChaosError("; ".join(failures))
    return run.summary


@contextmanager
def _live_steps(bundle: Bundle, summary: Summary, output: OutputQueue) -> Iterator[None]:
    if not (bundle.workflows and sys.stderr and sys.stderr.isatty()):
        yield
        return
    from krkn_plugins.report.live import live_steps

    live = live_steps(summary)
    output.put(live.start, may_drop=False)
    try:
        yield
    finally:
        output.put(live.stop, may_drop=False)


class _Run:
    def __init__(
        self,
        bundle: Bundle,
        options: RunOptions,
        seed: int,
        api: Api,
        cancel: Cancel,
        earlier: "Progress | None",
        listeners: list[Listener],
    ) -> None:
        self._bundle = bundle
        self._options = options
        self._api = api
        self._cancel = cancel
        self._earlier = earlier
        self._may_have_begun = bool(earlier or options.run_id)
        self._id = earlier.run if earlier else options.step_run_id or options.run_id or secrets.token_hex(6)
        self.summary = Summary(self._id, seed, options.strict, _with_limits(bundle))
        self.summary.cluster = api.connection.server
        log = EventLog([self.summary.on_event, self._end_on_breach, *listeners])
        self._parts = [
            (each, Context(self._id, seed, options, api, Recorder(log, each.subject), cancel))
            for each in bundle.runnables
        ]
        self._recorder = self._parts[0][1].recorder
        self._needs = needs_of(bundle, options)
        self._coordinator = RunCoordinator(api, self._id, self._needs.places, options, bundle.policies, cancel)
        self._images = Images(api, options, home_of_pull_secret(bundle, options), earlier.digests if earlier else {})
        self._runner = Runner(api, self._id, options, self._coordinator, self._images, self._needs.dry)

    def run(self) -> None:
        if not self._options.step_run_id:
            self._recorder.note(f"run {self._id} on {self._api.connection.server}, seed {self.summary.seed}")
        try:
            self._enter_and_run()
        finally:
            self._coordinator.leave()

    def _end_on_breach(self, event: Event) -> None:
        """Whatever verdict its step comes to, and wherever that runs."""
        match event.fact:
            case CheckMade(name, check_type, passed=False) if check_type == ABORT_CHECK and not event.replayed:
                self._cancel.request(f"the abort condition {name}")

    def _is_leftover(self, record: Record) -> bool:
        return not any(is_held(record, each) for each in self._bundle.workflows)

    def _enter_and_run(self) -> None:
        try:
            self._enter()
            key = self._key()
            repeated = key.claim(self._cancel) if key else None
        except InputError:
            raise
        except (ChaosError, Cancelled) as error:
            self._end_unstarted(_refusal(error))
            return
        if repeated:
            key = None  # It keeps the result of the run that claimed it.
        try:
            is_own_leftover = self._is_leftover if self._may_have_begun else None
            self._coordinator.lift_faults_of_dead_runs(self._recorder, is_own_leftover)
            parts = [partial(self._run_part, each, context, self._start_of(each)) for each, context in self._parts]
            repeated = repeated or self._check_pulls()
        except (ChaosError, Cancelled) as error:
            repeated = _refusal(error)
        if repeated:
            self._end_unstarted(repeated)
        else:
            run_in_turn([each for each, _ in self._parts], parts)
        self._record_result(key)

    def _enter(self) -> None:
        bundle, prepare = self._bundle, partial(self._runner.prepare, self._bundle.steps)
        if not self._earlier:  # It may have faults to lift.
            refuse_left_out(bundle, self._options)
        for warning in (*bundle.warnings, *bundle.left_out, *self._cancel.interruptible(prepare)):
            self._recorder.warn(warning)
        if self._earlier:
            self._recorder.note("continues as soon as the run's last process is dead or has detached")
        about = some(f"{each.subject.kind} {each.name}" for each in bundle.runnables)
        self._cancel.interruptible(partial(self._needs.check, self._api, self._coordinator))
        look = partial(find_clashes, bundle, self._options, self._api, self.summary.seed)
        if not self._earlier and (clashes := self._cancel.interruptible(look)):
            raise ChaosError(some(clashes, 3))
        self._coordinator.enter(about, continuing=self._may_have_begun)

    def _check_pulls(self) -> Result | None:
        """Its pods are recorded, so they need the Leases. A continued run is past its first fault."""
        if self._earlier or self._options.step_run_id or not self._images.has_unpinned:
            return None
        from krkn_plugins.workflow.runners.pull_check import pull_checks, run_pull_checks

        bundle, places = self._bundle, self._needs.places
        look = partial(pull_checks, bundle.runnables, bundle.policies, places, self._images, self._options, self._api)
        checks, warnings = self._cancel.interruptible(look)
        for warning in warnings:
            self._recorder.warn(warning)
        return run_pull_checks(checks, self._parts[0][1])

    def _start_of(self, runnable: Scenario | Workflow) -> "Progress | None":
        if not isinstance(runnable, Workflow):
            return None
        from krkn_plugins.launch.continuation import fresh_progress, stored_progress
        from krkn_plugins.workflow.progress import sweep_progress

        # Read again now that the Lease is held: the last process may have got further.
        if self._may_have_begun and (stored := stored_progress(self._api, runnable, self._bundle.policies, self._id)):
            return stored
        if self._coordinator.writes_in(runnable.namespace):
            sweep_progress(self._api, runnable.namespace)
        fresh = fresh_progress(
            runnable, self._bundle.policies, self._id, self.summary.seed, self._options.runner or RunnerName.LOCAL
        )
        return replace(fresh, digests=self._images.digests)

    def _run_part(self, runnable: Scenario | Workflow, context: Context, start: "Progress | None") -> None:
        if isinstance(runnable, Scenario):
            step_id = short_id(self._id, runnable.namespace, runnable.name)
            try:
                self._runner.run(runnable, context, step_id)
            except Exception as error:
                context.recorder.record(ScenarioEnded(Verdict.FAILED, explain(error)))
            self._runner.discard(runnable, context.recorder, step_id)
        elif start:
            from krkn_plugins.workflow.driver import Driver

            Driver(runnable, self._runner, context, self._coordinator, start).run()

    def _key(self) -> RunKey | None:
        if not self._needs.keyed or self._needs.dry:
            return None
        from krkn_plugins.launch.continuation import digest_of

        inputs = digest_of(*self._bundle.runnables)
        return RunKey(self._api, self._needs.homes[0], self._id, inputs, self._options.run_key)

    def _record_result(self, key: RunKey | None) -> None:
        try:
            if key and all(each.overall.phase.ended for each in self.summary.workflows.values()):
                key.record(self.summary.result, succeeded=self.summary.exit_status == 0)
        except ChaosError as error:
            self._recorder.warn(f"a second start will take this run for a dead one: {error}")

    def _end_unstarted(self, result: Result) -> None:
        for runnable, context in self._parts:
            if isinstance(runnable, Scenario):
                context.recorder.record(ScenarioEnded(*result))
                continue
            context.recorder.record(WorkflowStarted(runnable.outline, context.options.dry_run, runnable.generation))
            status = Status(Phase.of(result.verdict), result.message, ended_at=self._api.now())
            context.recorder.record(WorkflowChanged(status, result.verdict))


def _with_limits(bundle: Bundle) -> set[tuple[str, str]]:
    def any_has_limits(steps: Iterable[Step]) -> bool:
        return any(isinstance(each, Scenario) and each.has_limits for each in steps)

    workflows = [each for each in bundle.workflows if any_has_limits(each.experiments.values())]
    # A fault that is held is there for the limits of the other steps.
    held = filter(None, (each.held_by(step) for each in workflows for step in each.experiments))
    parts: list[Scenario | Workflow] = [*workflows, *held, *(each for each in bundle.scenarios if each.has_limits)]
    return {(each.namespace, each.name) for each in parts}


def _refusal(error: ChaosError | Cancelled) -> Result:
    if isinstance(error, Cancelled):
        return Result(Verdict.ABORTED, f"kept from starting by {error}")
    return Result(Verdict.FAILED, explain(error))
