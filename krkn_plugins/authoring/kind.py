"""What a chaos kind is: a model of its inputs, and a plan."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from random import Random
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from krkn_plugins.authoring.leadership import Leadership
from krkn_plugins.authoring.matchers import PodMatchers
from krkn_plugins.authoring.middleware import Middleware
from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.base.block import Block
from krkn_plugins.cluster.resources import WORKLOADS, Permission, may
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import Subject
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.reach import Reach
from krkn_plugins.model.roles import Role
from krkn_plugins.model.spec import AsInput, Choice, NeverBlank, refuse
from krkn_plugins.model.values import Amount, Duration, Name, Namespace, PositiveDuration
from krkn_plugins.model.verdicts import Result
from krkn_plugins.registry.reference import Reference

_READS = ("get", "list", "watch")
_ONLY_IN_FILES = AsInput(hidden=True)


@dataclass(frozen=True)
class Miss:
    """Why the app is not in a fault's way. Limits that hold then prove nothing, unless a load has suffered."""

    why: str
    only_the_load: bool = False
    """The app is, but its load may not be. Only the limits of the load are then in doubt."""


@dataclass(frozen=True)
class Plan:
    """One tick, as data."""

    actions: Sequence[Action] = ()
    spared: Sequence[str] = ()
    """Why a match has no action."""
    take: int | None = None
    """Apply only this many: the first that the guards allow."""
    in_order: bool = False
    """One at a time, stopping at the first error. Otherwise all at once, whatever fails."""
    hold: float = 0
    """Seconds to wait once the actions are applied."""
    node_by_node: bool = False
    """Its pods, which come sorted by node, are hit one node at a time, with a recovery after each."""
    pod_by_pod: bool = field(default=False, kw_only=True)
    """The same for each pod by itself."""
    min_ready: int = 0
    """A recovery also needs this many Ready pods in the namespace."""
    observation: str | None = None
    """What a kind that only reads has seen. Without one, a plan of no actions found no target."""
    until_done: bool = False
    """An eviction that a budget refuses is tried again, and fails the tick once the recovery timeout is over."""
    remarks: Sequence[str] = ()
    """What the fault leaves untouched, against what its user may expect. The verdict's message repeats them."""
    current_settings: Callable[[ClusterView], Json] | None = None
    """Asked again and again during the hold. Its injectors are given the answer whenever that changes."""
    again: Callable[[ClusterView], "Plan"] | None = None
    """The plan for a later moment of the hold. Pods that were born meanwhile get their part of it."""
    beside: Sequence[Action] = ()
    """Those that are in place already, and count towards a policy's limits."""
    leadership: Leadership | None = None
    """Its actions are meant to make a replica take over from this primary."""
    misses: Callable[[Sequence[Action]], Miss | None] | None = None
    """Is given those of its actions that the guards allow."""
    can_end_early: bool = True


class Undo(Enum):
    """When a kind's changes are undone."""

    NEVER = auto()
    AT_END = auto()
    ON_ROLLBACK = auto()


_LIFETIMES = {Undo.NEVER: Lifetime.INSTANT, Undo.AT_END: Lifetime.TICK, Undo.ON_ROLLBACK: Lifetime.UNTIL_ROLLBACK}


class Kind(Schedule):
    """The `scenario` block of a document. A subclass's name is the `kind`, and its docstring the summary."""

    dry_run: Annotated[bool, NeverBlank, AsInput(hidden=True)] = Field(
        False, description="Read and log as usual, but change nothing."
    )
    recovery_timeout: Duration = Field(
        Duration(120), description="Fail unless the targets are back within this time; 0 does not wait."
    )

    paused: Annotated[bool, NeverBlank, _ONLY_IN_FILES] = False
    repeat_every: Annotated[PositiveDuration | None, _ONLY_IN_FILES] = None
    repeat_for: Annotated[PositiveDuration | None, _ONLY_IN_FILES] = None
    repeat_until_failure: Annotated[bool, NeverBlank, _ONLY_IN_FILES] = False
    namespace_shares: Annotated[dict[Namespace, Amount] | None, _ONLY_IN_FILES] = None
    """Set by a run that has split the scenario: the count in each of its namespaces."""

    @model_validator(mode="after")
    def _repeats_to_an_end(self) -> Self:
        if (self.repeat_every is None) != (self.repeat_for is None):
            refuse("repeatFor", "give both repeatEvery and repeatFor")
        return self

    undo: ClassVar[Undo] = Undo.NEVER
    read_only: ClassVar[bool] = False
    serves: ClassVar[Mapping[str, Json]] = {}
    """The actions of a ChaosExperiment that are this kind, and the settings that each implies."""
    tools: ClassVar[tuple[str, ...] | None] = None
    """For a kind whose image is its injector too: the programs that it needs there."""
    keeps_processes: ClassVar[bool] = False
    """Whether its fault leaves the app's processes and files as they are, unless a liveness probe fails."""
    side_effect: ClassVar[str] = ""
    """What it does beside its fault, as a sentence for an audit's plan."""
    block_defaults: ClassVar[Mapping[str, Json]] = {}
    """By a middleware's key, the fields whose default differs beside this kind."""

    def beside(self, middlewares: tuple[Middleware, ...]) -> tuple[Self, tuple[Middleware, ...]]:
        """For a kind that uses its document's blocks itself."""
        return self, middlewares

    @property
    def needs_clients(self) -> bool | None:
        return False

    @property
    def only_reads(self) -> bool:
        return self.read_only

    @property
    def has_injector(self) -> bool:
        return self.tools is not None

    @property
    def has_limits(self) -> bool:
        """Whether it would pass untried if its faults were not felt."""
        return False

    @property
    def lifetime(self) -> Lifetime:
        """The longest that any of its faults has."""
        return _LIFETIMES[self.undo]

    @property
    def keeps_records(self) -> bool:
        return self.lifetime.is_held or self.has_injector

    @property
    def effective_recovery_timeout(self) -> Duration:
        return self.recovery_timeout

    @property
    def allows_restarts(self) -> bool:
        return False

    @property
    def floor(self) -> Amount:
        return Amount(0)

    @property
    def role(self) -> Role | None:
        """That which its pods must still have right before their fault."""
        return None

    @property
    def safe_nodes(self) -> Sequence[Json]:
        """Node selector terms. A node that meets any of them is out of its fault's reach."""
        return ()

    @abstractmethod
    def plan(self, view: ClusterView, rng: Random) -> Plan:
        """Reads the cluster and says what to do. It changes nothing itself."""

    @abstractmethod
    def permissions(self) -> set[Permission]:
        """What its plan and its actions need."""

    def permissions_elsewhere(self) -> dict[str, set[Permission]]:
        """What it reads in other namespaces."""
        return {}

    def reaches_beyond_namespace(self) -> bool:
        return any(not each.resource.namespaced and each.verb not in _READS for each in self.permissions())

    def why_one_namespace(self) -> str | None:
        """What would be multiplied if it ran in several side by side."""
        return None

    def warnings(self) -> list[str]:
        return []


class Rounding(Choice):
    DOWN = "down"
    UP = "up"


class PodKind(Kind):
    """A kind that acts on pods. The guards keep its floor."""

    matchers: PodMatchers = Field(description="The pods to choose from.")
    min_available: Annotated[Amount, NeverBlank] = Field(
        Amount(0), description="Ready pods that must remain in each workload: a number or a percentage."
    )
    rounding: Annotated[Rounding, _ONLY_IN_FILES] = Rounding.DOWN
    count_from: Annotated[Amount | None, _ONLY_IN_FILES] = None
    min_matches: Annotated[int, Field(ge=0), NeverBlank, _ONLY_IN_FILES] = 0
    one_at_a_time: Annotated[bool, NeverBlank, _ONLY_IN_FILES] = False
    draw_key: Annotated[Name | None, _ONLY_IN_FILES] = None
    same_pods_each_round: Annotated[bool, NeverBlank, _ONLY_IN_FILES] = False

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        count, least = self.pod_count, self.count_from
        if least is not None and not (count and count.percent == least.percent and least.number <= count.number):
            refuse("countFrom", "should be at most count, and a percentage if that is one")
        return self

    def how_many(self, count: Amount, matches: int, rng: Random) -> int:
        """Of the matches, by its rounding and its range."""
        if 0 < matches < self.min_matches:
            raise ChaosError(f"only {matches} of the {self.min_matches} pods that it needs match, so none is hit")
        if self.count_from is not None:
            count = replace(count, number=rng.randint(self.count_from.number, count.number))
        if not count or self.rounding is Rounding.UP:
            return min(matches, count.to_keep(matches))
        return count.to_take(matches)

    @property
    def floor(self) -> Amount:
        return self.min_available

    @property
    def role(self) -> Role | None:
        return self.matchers.role

    def why_one_namespace(self) -> str | None:
        elsewhere = "in Krkn's and Litmus's files, a serial `execution` or `SEQUENCE`"
        return f"oneAtATime holds within one namespace ({elsewhere})" if self.one_at_a_time else None

    @property
    def pod_count(self) -> Amount | None:
        """Its `count`, if it has one. Each kind declares that field itself, with a default of its own."""
        count = getattr(self, "count", None)
        return count if isinstance(count, Amount) else None

    def permissions(self) -> set[Permission]:
        # A percentage is of the workload's size, and the owner of a matched pod can be of any kind.
        sized = WORKLOADS.values() if self.min_available.percent else ()
        return self.matchers.permissions().union(*(may(resource, "get") for resource in sized))


@dataclass(frozen=True)
class Scenario:
    """A document that is ready to run."""

    name: str
    namespace: str
    spec: Kind
    labels: dict[str, str] = field(default_factory=dict)
    middlewares: tuple[Middleware, ...] = ()
    """Outermost first."""
    reach: Reach | None = None
    """Its namespaces, until a run has made one scenario for each."""
    conduct: "Conduct | None" = None
    """Runs other scenarios in place of its own ticks, as an audit or a search does."""
    block: Block | None = None
    """Its fault is lifted as soon as this is over."""
    why_one_namespace: str | None = None

    @property
    def kind(self) -> str:
        return type(self.spec).__name__

    @property
    def subject(self) -> Subject:
        return Subject(self.kind, self.name, self.namespace)

    @property
    def has_limits(self) -> bool:
        return self.spec.has_limits or any(each.has_limits for each in self.middlewares)

    @property
    def only_connects(self) -> bool:
        """Whether nothing judges the app but probes that open a connection."""
        judges = [each for each in self.middlewares if each.has_limits]
        return bool(judges) and self.block is None and all(each.only_connects for each in judges)

    @property
    def starts_pods(self) -> bool:
        return any(each.starts_pods for each in self.middlewares)

    @property
    def writes(self) -> bool:
        return not self.spec.paused and (not self.spec.only_reads or self.keeps_records)

    @property
    def keeps_records(self) -> bool:
        return self.spec.keeps_records or any(each.keeps_records for each in self.middlewares)

    @property
    def runs_its_image(self) -> bool:
        """In the target namespace: as an injector, or to send from."""
        sends = any(each.starts_pods and not each.foreign_image for each in self.middlewares)
        return not self.spec.paused and (self.spec.has_injector or sends)

    @property
    def foreign_images(self) -> list[Reference]:
        return [] if self.spec.paused else [each.foreign_image for each in self.middlewares if each.foreign_image]

    @property
    def needs_clients(self) -> bool | None:
        """Whether it runs the image `clients`. None if that will show only when it runs."""
        answers = [self.spec.needs_clients, *(each.needs_clients for each in self.middlewares)]
        if self.spec.paused:
            return False
        return any(answers) or (None if None in answers else False)

    def with_middlewares(self, middlewares: Iterable[Middleware]) -> Self:
        spec, kept = self.spec.beside(tuple(sorted(middlewares, key=lambda each: each.depth)))
        return replace(self, spec=spec, middlewares=kept)

    @property
    def draw_key(self) -> str | None:
        """Scenarios that share one draw the same pods from the same matches."""
        return self.spec.draw_key if isinstance(self.spec, PodKind) else None

    def lifetime_of(self, action: Action, options: RunOptions) -> Lifetime:
        if action.lifetime is Lifetime.UNTIL_ROLLBACK and not (options.keep_for and options.parent_run_id):
            return Lifetime.INSTANT
        held_by_workflow = action.lifetime is Lifetime.TICK and self.spec.lifetime is Lifetime.WORKFLOW
        return Lifetime.WORKFLOW if held_by_workflow else action.lifetime

    def once(self) -> Self:
        return replace(self, spec=self.spec.once())

    def part_in(self, namespace: str) -> Self:
        """What it does in one of its namespaces."""
        spec, share = self.spec, (self.spec.namespace_shares or {}).get(namespace)
        if isinstance(spec, PodKind) and spec.pod_count is not None and share:
            spec = spec.model_copy(update={"count": share, "count_from": None, "min_matches": 0})
        return replace(self, namespace=namespace, reach=None, spec=spec)

    def as_document(self) -> Json:
        """It holds secrets: pass it through `without_secrets` before it leaves this process."""
        place = self.reach.as_metadata() if self.reach else {"namespace": self.namespace}
        metadata = {"name": self.name, **place, "labels": self.labels}
        blocks = {each.key(): each.as_block() for each in self.middlewares if each.is_in_documents}
        return {"kind": self.kind, "metadata": metadata, "scenario": self.spec.as_data(), **blocks}


RunScenario = Callable[[Scenario, Context], Result]
Conduct = Callable[[Scenario, Context, RunScenario], Result]
