"""When each scenario of a run first has its fault, as far as the documents say."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.workflow.graph import starts_and_ends
from krkn_plugins.workflow.resolved import Workflow

# A fault with no duration takes a moment too.
_SHORTEST_SECONDS = 1


@dataclass(frozen=True)
class Moment:
    earliest: float
    waits: int = 0
    """What it comes after that may take longer than planned, as one bit for each of its timeline's `_slacks`."""


@dataclass(frozen=True)
class Span:
    scenario: Scenario
    step: str | None
    start: Moment

    @property
    def end(self) -> float:
        held_to_the_end = self.scenario.spec.lifetime is Lifetime.WORKFLOW
        return math.inf if held_to_the_end else self.start.earliest + _length(self.scenario)


class Timeline:
    def __init__(self) -> None:
        self._bits: dict[str, int] = {}
        self._slacks: list[float] = []

    def surely_meet(self, one: Span, other: Span) -> bool:
        return self._latest(one.start, other.start) < other.end and self._latest(other.start, one.start) < one.end

    def spans_of(self, runnable: Scenario | Workflow) -> Iterator[Span]:
        if isinstance(runnable, Scenario):
            waits = self._wait(f"cron {runnable.spec.cron}", math.inf if runnable.spec.cron else 0)
            yield Span(runnable, None, Moment(runnable.spec.start_delay, waits))
            return
        nodes, moments = runnable.graph.nodes, dict[tuple[str, bool], Moment]()
        before = starts_and_ends(nodes)
        takes_turns = 0 < runnable.spec.execution.max_parallelism < _busy_templates(runnable)
        for name, is_end in TopologicalSorter(before).static_order():
            earlier = [moments[each] for each in before[name, is_end]]
            if is_end:
                least, more = _takes(runnable, name)
            else:
                least, more = 0, math.inf if nodes[name].choosers or takes_turns else 0
            waits = self._wait(f"{runnable.namespace} {runnable.name} {name} {is_end}", more)
            for each in earlier:
                waits |= each.waits
            earliest = max((each.earliest for each in earlier), default=0) + least
            moments[name, is_end] = Moment(earliest, waits)
            if not is_end and isinstance(step := runnable.experiments.get(name), Scenario):
                yield Span(step, name, Moment(earliest + step.spec.start_delay, waits))

    def _wait(self, name: str, slack: float) -> int:
        if slack and name not in self._bits:
            self._bits[name] = 1 << len(self._slacks)
            self._slacks.append(slack)
        return self._bits.get(name, 0)

    def _latest(self, moment: Moment, other: Moment) -> float:
        """What both wait for delays them alike, and is left out."""
        latest, own = moment.earliest, moment.waits & ~other.waits
        while own:
            position = own.bit_length() - 1
            latest, own = latest + self._slacks[position], own ^ (1 << position)
        return latest


def _busy_templates(workflow: Workflow) -> int:
    return len(workflow.experiments) + sum(bool(each.delay) for each in workflow.spec.templates)


def _takes(workflow: Workflow, name: str) -> tuple[float, float]:
    """The least time that a template takes by itself, and how much more it may."""
    template, step = workflow.graph.nodes[name].template, workflow.experiments.get(name)
    if template.delay:
        return template.delay.duration, 0
    if template.parallel or template.condition:
        return 0, 0
    if not isinstance(step, Scenario):
        return 0, math.inf
    spec = step.spec
    is_open = step.middlewares or spec.repeat_for or getattr(spec, "one_at_a_time", False) or step.conduct
    return spec.start_delay + _length(step), math.inf if is_open else spec.effective_recovery_timeout


def _length(scenario: Scenario) -> float:
    duration = getattr(scenario.spec, "duration", None)
    return max(duration if isinstance(duration, int | float) else 0, _SHORTEST_SECONDS)
