"""Runs a bundle from start to report."""

import secrets
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import EventLog, Listener, Recorder
from krkn_plugins.base.tasks import in_background
from krkn_plugins.cluster.api import Api
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.launch.checks import check_options, needs_of
from krkn_plugins.launch.continuation import digest_of, find_run, fresh_progress, stored_progress
from krkn_plugins.launch.metrics_endpoint import serve_metrics
from krkn_plugins.launch.outputs import print_event, write_outputs
from krkn_plugins.model.errors import Cancelled, ChaosError, InputError, explain
from krkn_plugins.model.events import ScenarioEnded, WorkflowChanged, WorkflowStarted
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.model.words import some
from krkn_plugins.report.log_lines import log_event
from krkn_plugins.report.summary import Summary
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.coordination.run_key import RunKey
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.workflow.progress import Progress, read_progress, sweep_progress
from krkn_plugins.workflow.resolved import Workflow, short_id
from krkn_plugins.workflow.runners.images import Images
from krkn_plugins.workflow.runners.runner import Runner


def launch(bundle: Bundle, options: RunOptions, api: Api, cancel: Cancel) -> Summary:
    if options.run_id and read_progress(api, bundle.runnables[0].namespace, options.run_id):
        options = options.model_copy(update={"continue_run": options.run_id})
    earlier = find_run(api, bundle, options) if options.continue_run and bundle.workflows else None
    if earlier:
        options = options.model_copy(update={"runner": RunnerName(earlier.runner), "seed": earlier.seed})
    check_options(bundle, options)
    with ExitStack() as serving:
        summary = _Run(bundle, options, api, cancel, earlier, serve_metrics(bundle, options, serving)).run()
    write_outputs(summary, options, cancel)
    return summary


class _Run:
    def __init__(
        self,
        bundle: Bundle,
        options: RunOptions,
        api: Api,
        cancel: Cancel,
        earlier: Progress | None,
        listeners: list[Listener],
    ) -> None:
        self._bundle = bundle
        self._options = options
        self._api = api
        self._cancel = cancel
        self._earlier = earlier
        self._may_have_begun = bool(earlier or options.run_id)
        self._id = earlier.run if earlier else options.step_run_id or options.run_id or secrets.token_hex(6)
        seed = secrets.randbits(32) if options.seed is None else options.seed
        self._summary = Summary(self._id, seed, options.strict)
        log = EventLog([self._summary.hear, print_event if options.step_run_id else log_event, *listeners])
        self._parts = [
            (each, Context(self._id, seed, options, api, Recorder(log, each.subject), cancel))
            for each in bundle.runnables
        ]
        self._recorder = self._parts[0][1].recorder
        self._needs = needs_of(bundle, options)
        self._presence = Presence(api, self._id, self._needs, bundle.policies, cancel)
        self._images = Images(api, options, bundle.runnables[0].namespace, earlier.digests if earlier else {})
        self._runner = Runner(api, self._id, options, self._presence, self._images, self._needs.dry)

    def run(self) -> Summary:
        if not self._options.step_run_id:
            self._recorder.note(f"run {self._id} on {self._api.connection.server}, seed {self._summary.seed}")
        try:
            self._enter_and_run()
        finally:
            self._presence.leave()
        return self._summary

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
        with self._recording(None if repeated else key):
            try:
                self._presence.lift_faults_of_dead_runs(self._recorder, own_too=self._may_have_begun)
                parts = [partial(self._run_part, each, context, self._start_of(each)) for each, context in self._parts]
            except ChaosError as error:
                repeated = _refusal(error)
            if repeated:
                self._end_unstarted(repeated)
                return
            with self._live_steps():
                for future in [in_background(part) for part in parts]:
                    future.result()

    def _enter(self) -> None:
        bundle, prepare = self._bundle, partial(self._runner.prepare, self._bundle.steps)
        for warning in (*bundle.warnings, *self._cancel.interruptible(prepare)):
            self._recorder.warn(warning)
        if self._earlier:
            self._recorder.note("continues as soon as the run's last process is dead or has detached")
        about = some(f"{each.subject.kind} {each.name}" for each in bundle.runnables)
        self._presence.enter(about, continuing=self._may_have_begun)

    def _start_of(self, runnable: Scenario | Workflow) -> Progress | None:
        if not isinstance(runnable, Workflow):
            return None
        # Read again now that the Lease is held: the last process may have got further.
        if self._may_have_begun and (stored := stored_progress(self._api, runnable, self._bundle.policies, self._id)):
            return stored
        if self._presence.writes_in(runnable.namespace):
            sweep_progress(self._api, runnable.namespace)
        fresh = fresh_progress(
            runnable, self._bundle.policies, self._id, self._summary.seed, self._options.runner or RunnerName.LOCAL
        )
        return replace(fresh, digests=self._images.digests)

    def _run_part(self, runnable: Scenario | Workflow, context: Context, start: Progress | None) -> None:
        if isinstance(runnable, Scenario):
            step_id = short_id(self._id, runnable.namespace, runnable.name)
            self._runner.run(runnable, context, step_id)
            self._runner.discard(runnable, context.recorder, step_id)
        elif start:
            from krkn_plugins.workflow.driver import Driver

            Driver(runnable, self._runner, context, self._presence, start).run()

    def _live_steps(self) -> AbstractContextManager[object]:
        if not (self._bundle.workflows and sys.stderr.isatty()):
            return nullcontext()
        from krkn_plugins.report.live import live_steps

        return live_steps(self._summary)

    def _key(self) -> RunKey | None:
        if not self._needs.keyed or self._needs.dry:
            return None
        inputs = digest_of(*self._bundle.runnables)
        return RunKey(self._api, self._needs.homes[0], self._id, inputs, self._options.run_key)

    @contextmanager
    def _recording(self, key: RunKey | None) -> Iterator[None]:
        yield
        try:
            if key and all(each.overall.phase.ended for each in self._summary.workflows.values()):
                key.record(self._summary.result, succeeded=self._summary.exit_status == 0)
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


def _refusal(error: ChaosError | Cancelled) -> Result:
    if isinstance(error, Cancelled):
        return Result(Verdict.ABORTED, f"kept from starting by {error}")
    return Result(Verdict.FAILED, explain(error))
