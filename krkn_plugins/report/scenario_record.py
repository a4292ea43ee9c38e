"""One scenario's results, in memory that stops growing."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from krkn_plugins.model import events
from krkn_plugins.model.events import Event, Stage, Subject, TargetRecovered
from krkn_plugins.model.latency import StepTraffic, Traffic
from krkn_plugins.model.objects import Json, Target
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report import shape
from krkn_plugins.report.writes import added

KEPT_WHEN_BOUNDED = 100_000
KEPT_WHEN_ENDLESS = 1000


@dataclass
class Hit:
    target: Target
    action: str
    at: float
    dry_run: bool
    detail: str
    effect: events.MeasuredEffect | None = None
    lifted_at: float | None = None
    recovery: TargetRecovered | None = None
    node: events.NodeObserved | None = None


class Slice(NamedTuple):
    at: float
    seconds: float
    requests: int
    errors: int
    p99: float | None
    slowest_request: float = 0
    """Of the single requests of its journeys."""
    steps: tuple[str, ...] = ()
    """Those that its journeys got to."""

    def as_json(self) -> shape.RequestSlice:
        return shape.RequestSlice(
            at=self.at, seconds=self.seconds, requests=self.requests, errors=self.errors, p99=self.p99
        )


def _by_stage() -> dict[Stage, StepTraffic]:
    return {stage: StepTraffic() for stage in Stage}


@dataclass
class LoadRecord:
    method: str
    url: str
    noun: str = "requests"
    durability: events.Durability | None = None
    kept_rate: bool = True
    complete: bool = True
    shows_no_fault: bool | None = None
    longest_outage: float = 0
    unended_outage: float = 0
    timed_out: Counter[Stage] = field(default_factory=Counter)
    worst_tick: events.LoadEnded | None = None
    total: Traffic = field(default_factory=Traffic)
    stages: dict[Stage, Traffic] = field(default_factory=lambda: {stage: Traffic() for stage in Stage})
    steps: defaultdict[str, dict[Stage, StepTraffic]] = field(default_factory=lambda: defaultdict(_by_stage))


@dataclass
class ScenarioRecord:
    subject: Subject
    started_at: float
    ended_at: float | None = None
    dry_run: bool = False
    verdict: Verdict = Verdict.FAILED
    message: str = "it never reported an end"
    ticks: int = 0
    targets: int = 0
    short: bool = False
    retried: bool = False
    """A later attempt of its step decides in its place."""
    image: str | None = None
    diagnosis: events.Diagnosis | None = None
    load: LoadRecord | None = None
    command: events.CommandRan | None = None
    writes: events.WritesChecked | None = None
    failover: tuple[float, events.PrimaryChanged] | None = None
    """The slowest, with its time."""
    hits: deque[Hit] = field(default_factory=deque)
    checks: deque[tuple[float, events.CheckMade]] = field(default_factory=deque)
    checks_passed: int = 0
    checks_made: int = 0
    ready: deque[tuple[float, events.ReadyChanged]] = field(default_factory=deque)
    slices: deque[Slice] = field(default_factory=deque)
    outages: deque[tuple[float, float]] = field(default_factory=deque)
    omitted: int = 0
    sections: dict[str, list[Json]] = field(default_factory=dict)
    _kept: int = KEPT_WHEN_BOUNDED
    _awaited: dict[Target, list[Hit]] = field(default_factory=dict)

    def on_event(self, event: Event) -> None:
        match event.fact:
            case events.ScenarioStarted(dry_run=dry_run, endless=endless):
                self.dry_run, self._kept = dry_run, KEPT_WHEN_ENDLESS if endless else KEPT_WHEN_BOUNDED
            case events.FaultInjected(target, action, dry_run, detail, effect):
                self._awaited.setdefault(target, []).append(
                    hit := Hit(target, action, event.at, dry_run, detail, effect)
                )
                self._keep(self.hits, hit)
                self.targets += 1
            case events.FaultLifted(target, action, effect):
                # A workflow lifts what a step was holding after that step's tick has ended.
                hits = (each for each in self._awaited.get(target) or reversed(self.hits) if each.target == target)
                if lifted := next((each for each in hits if each.action == action and not each.lifted_at), None):
                    lifted.lifted_at, lifted.effect = event.at, effect
            case TargetRecovered(target) as recovery:
                if recovered := next((each for each in self._awaited.get(target, ()) if not each.recovery), None):
                    recovered.recovery = recovery
            case events.NodeObserved(target) as observed:
                for hit in self._awaited.get(target, ()):
                    hit.node = observed
            case events.Reported(section, entry):
                self.sections.setdefault(section, []).append(entry)
            case events.ImageUsed(image):
                self.image = image
            case events.ReadyChanged() as change:
                self._keep(self.ready, (event.at, change))
            case events.CheckMade() as check:
                self.checks_made, self.checks_passed = self.checks_made + 1, self.checks_passed + check.passed
                self._keep(self.checks, (event.at, check))
            case events.TickEnded(short=short):
                self.ticks += 1
                self.short |= short
                self._awaited.clear()
            case events.ScenarioEnded(verdict, message, diagnosis=diagnosis):
                self.diagnosis = diagnosis
                self.verdict, self.message, self.ended_at = verdict, message, event.at
            case events.LoadStarted(method, url, noun=noun, durability=durability):
                self.load = self.load or LoadRecord(method, url, noun, durability)
            case events.WritesChecked() as checked:
                self.writes = added(self.writes, checked) if self.writes else checked
            case events.PrimaryChanged(seconds=seconds) as change:
                if not self.failover or (seconds or math.inf) > (self.failover[1].seconds or math.inf):
                    self.failover = event.at, change
            case events.CommandRan() as ran:
                earlier = self.command or replace(ran, runs=0, failures=0)
                shown = earlier if earlier.failures else ran
                self.command = replace(shown, runs=earlier.runs + ran.runs, failures=earlier.failures + ran.failures)
            case _ if self.load:
                self._on_load_event(self.load, event)

    def _on_load_event(self, load: LoadRecord, event: Event) -> None:
        match event.fact:
            case events.LoadSliced(stage, seconds, traffic=part, steps=steps, slowest_request=slowest) as sliced:
                load.timed_out[stage] += sliced.timed_out
                load.total.add(part)
                load.stages[stage].add(part)
                for name, step in (steps or {}).items():
                    load.steps[name][stage].add(step.traffic)
                p99 = part.percentile(0.99)
                self._keep(
                    self.slices, Slice(event.at, seconds, part.requests, part.errors, p99, slowest, tuple(steps or ()))
                )
            case events.Outage(seconds, is_over):
                self._keep(self.outages, (event.at, seconds))
                load.longest_outage = max(load.longest_outage, seconds)
                if not is_over:
                    load.unended_outage = max(load.unended_outage, seconds)
            case events.LoadEnded(kept_rate=kept_rate, complete=complete, suffered=suffered) as tick:
                load.worst_tick = max(load.worst_tick or tick, tick, key=lambda it: it.errors / max(it.requests, 1))
                load.kept_rate &= kept_rate
                load.complete &= complete
                load.shows_no_fault = tick.shows_no_fault and load.shows_no_fault is not False
                for hit in chain(*self._awaited.values()):
                    if suffered and hit.effect:
                        hit.effect = replace(hit.effect, suffered=suffered)

    def _keep(self, entries: deque[Any], entry: object) -> None:
        entries.append(entry)
        if len(entries) > self._kept:
            entries.popleft()
            self.omitted += 1
