"""Ordinary scenarios that are run on behalf of another one, which then judges them."""

import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from krkn_plugins.audit.outcome import Stopped
from krkn_plugins.authoring.kind import RunScenario, Scenario
from krkn_plugins.base import clock
from krkn_plugins.base.block import Block
from krkn_plugins.base.event_log import EventLog, Recorder
from krkn_plugins.base.tasks import Task
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model import events
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report.json_report import scenario_as_json
from krkn_plugins.report.log_lines import sentence
from krkn_plugins.report.scenario_record import ScenarioRecord

_REVIEW_SECONDS = 0.1


class Trials:
    """They share the run's Lease, guards and image. Their verdicts are not the run's."""

    def __init__(self, owner: Scenario, context: Context, run: RunScenario) -> None:
        self._owner = owner
        self._run = run
        self._numbers = count(1)
        options = context.options.model_copy(update={"ticks": 1, "run_for": None, "keep_for": None})
        self.context = replace(context, options=options, image_kind=owner.kind)

    def run(self, scenario: Scenario, is_enough: Callable[[ScenarioRecord], bool] | None = None) -> ScenarioRecord:
        """`is_enough` is asked while the fault holds, and ends it early. It must not wait for anything."""
        context, name = self.context, f"{next(self._numbers)}-{scenario.name}"[:60].rstrip("-.")
        context.cancel.check()
        block = Block(only_shortens=True) if is_enough else scenario.block
        scenario = replace(scenario, name=name, labels=self._owner.labels, block=block)
        record, changing, ended = ScenarioRecord(scenario.subject, clock.now()), threading.Lock(), clock.new_flag()

        def note(event: events.Event) -> None:
            with changing:
                record.on_event(event)

        def end_in_time() -> None:
            while is_enough and block and not ended.wait(_REVIEW_SECONDS):
                with changing:
                    is_over = block.has_begun and is_enough(record)
                if is_over:
                    block.end.request("its answer is certain")
                    return

        Task(end_in_time)
        try:
            verdict, message = self._run(
                scenario, replace(context, recorder=Recorder(EventLog([note, self._pass_on]), scenario.subject))
            )
        finally:
            ended.set()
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
