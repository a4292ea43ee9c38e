"""Gives the pure engine its clock, threads and runner."""

import heapq
import time
from dataclasses import replace
from queue import Empty, SimpleQueue

from krkn_plugins.model.errors import explain
from krkn_plugins.model.events import WorkflowStarted
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.cancel import Cancel, in_background
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.workflow import engine
from krkn_plugins.workflow.runners.runner import Runner
from krkn_plugins.workflow.spec import Workflow, seed_of_step


class Driver:
    def __init__(self, workflow: Workflow, runner: Runner, context: Context) -> None:
        self._workflow = workflow
        self._templates = {template.name: template for template in workflow.spec.templates}
        self._runner = runner
        self._context = context
        self._inbox: SimpleQueue[engine.Input] = SimpleQueue()
        self._delays: list[tuple[float, str]] = []
        self._delaying: set[str] = set()
        self._experiments: dict[str, Cancel] = {}

    def run(self) -> None:
        cancel = self._context.cancel
        self._context.recorder.record(WorkflowStarted(tuple(self._templates), self._context.options.dry_run))
        dependencies = {name: frozenset(each.dependencies) for name, each in self._templates.items()}
        state = engine.initial_state(dependencies, self._workflow.spec.execution.max_parallelism)
        with cancel.calling(lambda: self._inbox.put(engine.AbortRequested(str(cancel.reason)))):
            self._inbox.put(engine.Began())
            while not state.phase.ended:
                state, commands = engine.step(state, self._next_event())
                for command in commands:
                    self._obey(command)

    def _next_event(self) -> engine.Input:
        while True:
            try:
                return self._inbox.get(timeout=max(0, self._delays[0][0] - time.monotonic()) if self._delays else None)
            except Empty:
                _, name = heapq.heappop(self._delays)
                if name in self._delaying:
                    self._delaying.remove(name)
                    return engine.StepEnded(name, Result(Verdict.PASSED, "waited"))

    def _obey(self, command: engine.Command) -> None:
        match command:
            case engine.StartStep(name) if delay := self._templates[name].delay:
                self._delaying.add(name)
                heapq.heappush(self._delays, (time.monotonic() + delay.duration, name))
            case engine.StartStep(name):
                self._start_experiment(name, self._workflow.experiments[name])
            case engine.CancelStep(name, reason) if name in self._delaying:
                self._delaying.remove(name)
                self._inbox.put(engine.StepEnded(name, Result(Verdict.ABORTED, f"ended early by {reason}")))
            case engine.CancelStep(name, reason):
                self._experiments[name].request(reason)
            case _:
                self._context.recorder.record(command)

    def _start_experiment(self, name: str, scenario: Scenario) -> None:
        parent = self._context
        subject = replace(scenario.subject, workflow=self._workflow.subject, step=name)
        context = replace(
            parent,
            seed=seed_of_step(parent.seed, name),
            options=parent.options.model_copy(update={"ticks": 1, "run_for": None}),
            recorder=replace(parent.recorder, subject=subject),
            cancel=self._experiments.setdefault(name, Cancel()),
        )

        def run() -> None:
            try:
                result = self._runner.run(scenario.once(), context)
            except Exception as error:
                result = Result(Verdict.FAILED, explain(error))
            self._inbox.put(engine.StepEnded(name, result))

        in_background(run)
