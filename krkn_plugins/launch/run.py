"""Runs a bundle from start to report."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from hashlib import sha256

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.launch.checks import check_options, needs_of
from krkn_plugins.launch.outputs import print_event, write_outputs
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import ScenarioEnded, WorkflowChanged, WorkflowStarted
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.model.words import some
from krkn_plugins.report.log_lines import log_event
from krkn_plugins.report.summary import Summary
from krkn_plugins.runtime.cancel import Cancel, in_background
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.coordination.run_key import RunKey
from krkn_plugins.runtime.event_log import EventLog, Recorder
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.workflow.driver import Driver
from krkn_plugins.workflow.runners.runner import LocalRunner, Runner
from krkn_plugins.workflow.spec import Workflow


def launch(bundle: Bundle, options: RunOptions, connection: Connection, cancel: Cancel) -> Summary:
    api = Api(connection)
    check_options(bundle, options)
    summary = _Run(bundle, options, api, cancel).run()
    write_outputs(summary, options, cancel)
    return summary


class _Run:
    def __init__(self, bundle: Bundle, options: RunOptions, api: Api, cancel: Cancel) -> None:
        self._bundle = bundle
        self._options = options
        self._api = api
        self._cancel = cancel
        run_id = options.step_run_id or secrets.token_hex(6)
        seed = secrets.randbits(32) if options.seed is None else options.seed
        self._summary = Summary(run_id, seed, options.strict)
        log = EventLog([self._summary.hear, print_event if options.step_run_id else log_event])
        self._parts = [
            (each, Context(run_id, seed, options, api, Recorder(log, each.subject), cancel))
            for each in bundle.runnables
        ]
        self._recorder = self._parts[0][1].recorder
        self._needs = needs_of(bundle, options)
        self._presence = Presence(api, run_id, self._needs, bundle.policies, cancel)

    def run(self) -> Summary:
        summary = self._summary
        if not self._options.step_run_id:
            self._recorder.note(f"run {summary.run_id} on {self._api.connection.server}, seed {summary.seed}")
        try:
            self._enter_and_run()
        finally:
            self._presence.leave()
        return summary

    def _enter_and_run(self) -> None:
        runner = self._runner()
        try:
            warnings = self._cancel.interruptible(lambda: runner.prepare(self._bundle.scenarios))
            for warning in (*self._bundle.warnings, *warnings):
                self._recorder.warn(warning)
            self._presence.enter(some(f"{each.subject.kind} {each.name}" for each in self._bundle.runnables))
            key = self._key()
            earlier = key.claim(self._cancel) if key else None
        except (ChaosError, Cancelled) as error:
            self._end_unstarted(_refusal(error))
            return
        with self._recording(None if earlier else key):
            try:
                self._presence.lift_faults_of_dead_runs(self._recorder)
            except ChaosError as error:
                earlier = _refusal(error)
            if earlier:
                self._end_unstarted(earlier)
                return
            for future in [in_background(partial(_run, each, runner, context)) for each, context in self._parts]:
                future.result()

    def _runner(self) -> Runner:
        if self._options.runner is RunnerName.DOCKER:
            from krkn_plugins.workflow.runners.containers import DockerRunner

            return DockerRunner(str(self._options.repository), self._presence)
        return LocalRunner(self._presence)

    def _key(self) -> RunKey | None:
        if not self._needs.keyed or self._needs.dry:
            return None
        documents = json.dumps([each.as_document() for each in self._bundle.runnables], sort_keys=True)
        inputs = sha256(documents.encode()).hexdigest()
        return RunKey(self._api, self._needs.homes[0], self._summary.run_id, inputs, self._options.run_key)

    @contextmanager
    def _recording(self, key: RunKey | None) -> Iterator[None]:
        yield
        try:
            if key:
                key.record(self._summary.result, succeeded=self._summary.exit_status == 0)
        except ChaosError as error:
            self._recorder.warn(f"a second start will take this run for a dead one: {error}")

    def _end_unstarted(self, result: Result) -> None:
        for runnable, context in self._parts:
            if isinstance(runnable, Scenario):
                context.recorder.record(ScenarioEnded(*result))
                continue
            steps = tuple(template.name for template in runnable.spec.templates)
            context.recorder.record(WorkflowStarted(steps, context.options.dry_run))
            context.recorder.record(WorkflowChanged(Phase.of(result.verdict), result.message, result.verdict))


def _run(runnable: Scenario | Workflow, runner: Runner, context: Context) -> None:
    if isinstance(runnable, Workflow):
        Driver(runnable, runner, context).run()
    else:
        runner.run(runnable, context)


def _refusal(error: ChaosError | Cancelled) -> Result:
    if isinstance(error, Cancelled):
        return Result(Verdict.ABORTED, f"kept from starting by {error}")
    return Result(Verdict.FAILED, explain(error))
