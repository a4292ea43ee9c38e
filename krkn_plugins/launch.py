"""Runs a bundle from start to report. The command line and the ScenarioPlugins both come through here."""

import json
import secrets
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.model.errors import Cancelled, ChaosError, InputError
from krkn_plugins.model.event_lines import to_line
from krkn_plugins.model.events import Event, ScenarioEnded, WorkflowChanged, WorkflowStarted
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.report.json_report import as_json
from krkn_plugins.report.log_lines import log_event
from krkn_plugins.report.summary import Summary
from krkn_plugins.report.terminal import as_text
from krkn_plugins.runtime.cancel import Cancel, in_background
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.event_log import EventLog, Recorder
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.workflow.driver import Driver
from krkn_plugins.workflow.runners.runner import LocalRunner, Runner
from krkn_plugins.workflow.spec import Workflow


def check_options(bundle: Bundle, options: RunOptions) -> None:
    if options.runner is RunnerName.DOCKER and not options.repository:
        raise InputError("the docker runner needs a repository: give --repository HOST/PATH, or REPOSITORY")
    if options.run_for and any(isinstance(each, Workflow) for each in bundle.runnables):
        raise InputError("`for` limits a schedule, and a workflow has none: each step is one tick")
    if options.report:
        try:
            # Emptied now, so that an earlier run's report cannot be taken for this one's.
            Path(options.report).write_text("")
        except OSError as error:
            raise InputError(f"cannot write the report {options.report}: {error.strerror}") from None


def launch(bundle: Bundle, options: RunOptions, connection: Connection, cancel: Cancel) -> Summary:
    api = Api(connection)
    check_options(bundle, options)
    seed = secrets.randbits(32) if options.seed is None else options.seed
    summary = Summary(secrets.token_hex(6), seed, options.strict)
    log = EventLog([summary.hear, _print_event if options.emit_events else log_event])
    runs = [
        (each, Context(summary.run_id, seed, options, api, Recorder(log, each.subject), cancel))
        for each in bundle.runnables
    ]
    recorder = runs[0][1].recorder
    if not options.emit_events:
        recorder.note(f"run {summary.run_id} on {connection.server}, seed {seed}")
    runner = _runner(options)
    try:
        for warning in (*bundle.warnings, *cancel.interruptible(lambda: runner.prepare(bundle.scenarios))):
            recorder.warn(warning)
    except (ChaosError, Cancelled) as error:
        aborted = isinstance(error, Cancelled)
        result = (
            Result(Verdict.ABORTED, f"ended early by {error}")
            if aborted
            else Result(Verdict.FAILED, str(error))
        )
        for runnable, context in runs:
            _end_unstarted(runnable, context, result)
    else:
        for future in [in_background(partial(_run, each, runner, context)) for each, context in runs]:
            future.result()
    _write_reports(summary, options)
    return summary


def _runner(options: RunOptions) -> Runner:
    if options.runner is RunnerName.DOCKER:
        from krkn_plugins.workflow.runners.containers import DockerRunner

        return DockerRunner(str(options.repository))
    return LocalRunner()


def _run(runnable: Scenario | Workflow, runner: Runner, context: Context) -> None:
    if isinstance(runnable, Workflow):
        Driver(runnable, runner, context).run()
    else:
        runner.run(runnable, context)


def _end_unstarted(runnable: Scenario | Workflow, context: Context, result: Result) -> None:
    if isinstance(runnable, Scenario):
        context.recorder.record(ScenarioEnded(*result))
        return
    steps = tuple(template.name for template in runnable.spec.templates)
    phase = Phase.ABORTED if result.verdict is Verdict.ABORTED else Phase.FAILED
    context.recorder.record(WorkflowStarted(steps, context.options.dry_run))
    context.recorder.record(WorkflowChanged(phase, result.message))


def _write_reports(summary: Summary, options: RunOptions) -> None:
    if not options.emit_events:
        _print(as_text(summary))
    if options.report:
        try:
            Path(options.report).write_text(json.dumps(as_json(summary), indent=2) + "\n")
        except OSError as error:
            raise ChaosError(f"cannot write the report {options.report}: {error.strerror}") from None


def _print_event(event: Event) -> None:
    _print(to_line(event))


def _print(text: str) -> None:
    # A reader that has gone away must not keep the run from ending properly.
    with suppress(OSError):
        sys.stdout.write(text + "\n")
        sys.stdout.flush()
