"""Ordinary scenarios that are run on behalf of another one, which then judges them."""

import json
from dataclasses import replace

from krkn_plugins.authoring.kind import RunScenario, Scenario
from krkn_plugins.base.event_log import EventLog, Recorder
from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model import events
from krkn_plugins.model.objects import Json
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.report import shape
from krkn_plugins.report.json_report import as_json
from krkn_plugins.report.log_lines import sentence
from krkn_plugins.report.summary import Summary


class Stopped(Exception):
    """No further trial may start."""

    def __init__(self, verdict: Verdict, message: str, report: shape.Scenario | None = None) -> None:
        self.result = Result(verdict, message)
        self.report = report
        """Of the trial that was cut short."""


def scenario_of(document: Json) -> Scenario:
    [scenario] = assemble(read_bytes(json.dumps(document).encode(), str(document["kind"]))).scenarios
    return scenario


class Trials:
    """They share the run's Lease, guards and image. Their verdicts are not the run's."""

    def __init__(self, owner: Scenario, context: Context, run: RunScenario) -> None:
        self._owner = owner
        self._run = run
        self._count = 0
        options = context.options.model_copy(update={"ticks": 1, "run_for": None, "keep_for": None})
        self.context = replace(context, options=options, image_kind=owner.kind)

    def run(self, scenario: Scenario) -> shape.Scenario:
        context = self.context
        context.cancel.check()
        self._count += 1
        scenario = replace(scenario, name=f"{self._count}-{scenario.name}"[:60].rstrip("-."), labels=self._owner.labels)
        summary = Summary(context.run_id, context.seed, strict=False)
        recorder = Recorder(EventLog([summary.on_event, self._pass_on]), scenario.subject)
        verdict, message = self._run(scenario, replace(context, recorder=recorder))
        [report] = as_json(summary)["scenarios"]
        report["trialOf"] = self._owner.name
        context.recorder.record(events.Reported("trials", dict(report)))
        if verdict in (Verdict.DIRTY, Verdict.ABORTED):
            raise Stopped(verdict, message, report)
        return report

    def _pass_on(self, event: events.Event) -> None:
        """What is done to the cluster belongs in the log, and a breach ends the whole run."""
        match event.fact:
            case events.FaultLifted(effect=effect) as lifted if effect:
                self.context.recorder.note(sentence(replace(lifted, effect=replace(effect, detail=""))))
            case events.FaultInjected() | events.FaultLifted():
                self.context.recorder.note(sentence(event.fact))
            case events.CheckMade(_, check_type, passed=False) if check_type == events.ABORT_CHECK:
                self.context.recorder.record(event.fact)
