"""The engine's state. Its collections are persistent, so an event costs the same in a graph of any size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from pyrsistent import pdeque, pmap, pset
from pyrsistent.typing import PDeque, PMap, PSet

from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.workflow.graph import Graph
from krkn_plugins.workflow.spec import TemplateType

TAKES_A_SLOT = (TemplateType.EXPERIMENT, TemplateType.DELAY)


@dataclass(frozen=True, slots=True)
class StepState(Status):
    attempt: int = 0
    attempt_at: float = 0
    retry_at: float | None = None
    """Set between a failed attempt and the next."""
    timed_out: bool = False
    chose: str | None = None
    verdict: Verdict | None = None
    """Of an experiment that has ended."""


@dataclass(frozen=True)
class StopCause:
    """How a workflow that is stopping will end, once its running steps have."""

    phase: Phase
    message: str
    reason: str


@dataclass(frozen=True)
class Checkpoint:
    """All that another process needs to go on. The rest of the state follows from it."""

    overall: Status = field(default_factory=Status)
    steps: Mapping[str, StepState] = field(default_factory=dict)
    ending: StopCause | None = None


@dataclass
class State:
    """`step` changes only a copy."""

    graph: Graph
    overall: Status
    steps: PMap[str, StepState]
    ending: StopCause | None
    first_failure: str | None
    unmet: PMap[str, int]
    """Dependencies and conditions that have not ended, and groups that have not started."""
    open_members: PMap[str, int]
    arrived: PDeque[str]
    """Pending, with nothing unmet."""
    active: PSet[str]
    """Started and not ended, groups aside."""
    slots: PSet[str]
    gates: PSet[str]
    held: PDeque[str] = field(default_factory=pdeque)
    """Waiting for the gates to open."""
    queued: PDeque[str] = field(default_factory=pdeque)
    """Waiting for a slot."""
    changed: PSet[str] = field(default_factory=pset)
    """Since whoever stores the state last emptied this."""
    halted: bool = False
    closing: bool = False
    dry_run: bool = False

    def checkpoint_of(self, names: Iterable[str]) -> Checkpoint:
        return Checkpoint(self.overall, {name: self.steps[name] for name in names}, self.ending)


def restore(graph: Graph, checkpoint: Checkpoint, dry_run: bool = False) -> State:
    """From an empty checkpoint, the state before the start."""
    steps = {name: checkpoint.steps.get(name) or StepState() for name in graph.nodes}
    unmet = {
        name: sum(not steps[each].phase.ended for each in (*node.dependencies, *node.choosers))
        + sum(steps[group].phase is Phase.PENDING for group in node.groups)
        for name, node in graph.nodes.items()
    }
    groups = {name: node for name, node in graph.nodes.items() if node.members}
    started = {name: step for name, step in steps.items() if step.phase in (Phase.RUNNING, Phase.PAUSED)}
    active = started.keys() - groups.keys()
    gates = {name for name in active if steps[name].phase is Phase.PAUSED}
    failures = sorted((step.ended_at, name) for name, step in steps.items() if step.phase is Phase.FAILED)
    return State(
        graph=graph,
        overall=checkpoint.overall,
        steps=pmap(steps),
        ending=checkpoint.ending,
        first_failure=next((name for _, name in failures if name not in groups), None),
        unmet=pmap(unmet),
        open_members=pmap({name: sum(not steps[m].phase.ended for m in node.members) for name, node in groups.items()}),
        arrived=pdeque(name for name, step in steps.items() if step.phase is Phase.PENDING and not unmet[name]),
        active=pset(active),
        slots=pset(name for name in active - gates if steps[name].retry_at is None),
        gates=pset(gates),
        dry_run=dry_run,
    )
