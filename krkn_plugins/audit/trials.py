"""Ordinary scenarios that are run on behalf of another one, which then judges them."""

from dataclasses import replace

from krkn_plugins.audit.outcome import Stopped
from krkn_plugins.authoring.kind import RunScenario, Scenario
from krkn_plugins.base import clock
from krkn_plugins.base.event_log import EventLog, Recorder
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model import events
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report.json_report import scenario_as_json
from krkn_plugins.report.log_lines import sentence
from krkn_plugins.report.scenario_record import ScenarioRecord


class Trials:
    """They share the run's Lease, guards and image. Their verdicts are not the run's."""

    def __init__(self, owner: Scenario, context: Context, run: RunScenario) -> None:
        self._owner = owner
        self._run = run
        self._count = 0
        options = context.options.model_copy(update={"ticks": 1, "run_for": None, "keep_for": None})
        self.context = replace(context, options=options, image_kind=owner.kind)

    def run(self, scenario: Scenario) -> ScenarioRecord:
        context = self.context
        context.cancel.check()
        self._count += 1
        scenario = replace(scenario, name=f"{self._count}-{scenario.name}"[:60].rstrip("-."), labels=self._owner.labels)
        record = ScenarioRecord(scenario.subject, clock.now())
        recorder = Recorder(EventLog([record.on_event, self._pass_on]), scenario.subject)
        verdict, message = self._run(scenario, replace(context, recorder=recorder))
        context.recorder.record(events.Reported("trials", {**scenario_as_json(record), "trialOf": self._owner.name}))
        if verdict in (Verdict.DIRTY, Verdict.ABORTED):
            raise Stopped(verdict, message, record)
        return record

    def _pass_on(self, event: events.Event) -> None:
        """What is done to the cluster belongs in the log, and a breach ends the whole run."""
        match event.fact:
            case events.FaultLifted(effect=effect) as lifted if effect:
                self.context.recorder.note(sentence(replace(lifted, effect=replace(effect, detail=""))))
            case events.FaultInjected() | events.FaultLifted():
                self.context.recorder.note(sentence(event.fact))
            case events.CheckMade(_, check_type, passed=False) if check_type == events.ABORT_CHECK:
                self.context.recorder.record(event.fact)
