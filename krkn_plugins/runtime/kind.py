"""What a chaos kind is: a model of its inputs, and a plan."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from random import Random
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from krkn_plugins.cluster.resources import NODES, WORKLOADS, Permission, may
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.events import Subject
from krkn_plugins.model.objects import Json, Node
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.spec import AlsoSpelt, AsInput, NeverBlank, refuse
from krkn_plugins.model.values import Amount, CommaSeparated, Duration, ObjectName
from krkn_plugins.runtime.actions.action import Action
from krkn_plugins.runtime.matchers import PodMatchers
from krkn_plugins.runtime.middleware import Middleware
from krkn_plugins.runtime.schedule import Schedule

_READS = ("get", "list", "watch")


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
    observation: str | None = None
    """What a kind that only reads has seen. Without one, a plan of no actions found no target."""


class Undo(Enum):
    """When a kind's changes are undone."""

    NEVER = auto()
    AT_END = auto()
    ON_ROLLBACK = auto()


class Kind(Schedule):
    """The `scenario` block of a document. A subclass's name is the `kind`, and its docstring the summary."""

    dry_run: Annotated[bool, NeverBlank, AsInput(hidden=True)] = Field(
        False, description="Read and log as usual, but change nothing."
    )
    recovery_timeout: Duration = Field(
        Duration(120), description="Fail unless the targets are back within this time; 0 does not wait."
    )

    undo: ClassVar[Undo] = Undo.NEVER
    read_only: ClassVar[bool] = False

    @property
    def floor(self) -> Amount:
        return Amount(0)

    @abstractmethod
    def plan(self, view: ClusterView, rng: Random) -> Plan:
        """Reads the cluster and says what to do. It changes nothing itself."""

    @abstractmethod
    def permissions(self) -> set[Permission]:
        """What its plan and its actions need."""

    def reaches_beyond_namespace(self) -> bool:
        return any(not each.resource.namespaced and each.verb not in _READS for each in self.permissions())

    def warnings(self) -> list[str]:
        return []


class PodKind(Kind):
    """A kind that acts on pods. The executor keeps its floor."""

    matchers: PodMatchers = Field(description="The pods to choose from.")
    min_available: Annotated[Amount, NeverBlank] = Field(
        Amount(0), description="Ready pods that must remain in each workload: a number or a percentage."
    )

    @property
    def floor(self) -> Amount:
        return self.min_available

    def permissions(self) -> set[Permission]:
        # A percentage is of the workload's size, and the owner of a matched pod can be of any kind.
        sized = WORKLOADS.values() if self.min_available.percent else ()
        return self.matchers.permissions().union(*(may(resource, "get") for resource in sized))


class NodeKind(Kind):
    """A kind that changes nodes. It runs only with `--allow-node-faults`."""

    node_selector: Selector | None = Field(None, description="Nodes by label, such as pool=spot.")
    node_names: Annotated[tuple[ObjectName, ...], CommaSeparated, AlsoSpelt("names")] = Field(
        (), description="Nodes by name, in place of a selector."
    )

    @model_validator(mode="after")
    def _selects_one_way(self) -> Self:
        if (self.node_selector is None) == (not self.node_names):
            refuse("nodeSelector", "give exactly one of nodeSelector and nodeNames")
        return self

    def select(self, view: ClusterView) -> list[Node]:
        if self.node_selector is not None:
            return [node for node in view.nodes if self.node_selector.matches(node.touched.labels)]
        if missing := set(self.node_names) - {node.target.name for node in view.nodes}:
            raise ChaosError(f"there is no node {', '.join(sorted(missing))}")
        return [node for node in view.nodes if node.target.name in self.node_names]

    def permissions(self) -> set[Permission]:
        return may(NODES, "list").union(*(may(NODES, "get", "patch", name=name) for name in self.node_names or [""]))


@dataclass(frozen=True)
class Scenario:
    """A document that is ready to run."""

    name: str
    namespace: str
    spec: Kind
    labels: dict[str, str] = field(default_factory=dict)
    middlewares: tuple[Middleware, ...] = ()
    """Outermost first."""

    @property
    def kind(self) -> str:
        return type(self.spec).__name__

    @property
    def subject(self) -> Subject:
        return Subject(self.kind, self.name, self.namespace)

    def once(self) -> Self:
        return replace(self, spec=self.spec.once())

    def as_document(self) -> Json:
        """It holds secrets: pass it through `without_secrets` before it leaves this process."""
        metadata = {"name": self.name, "namespace": self.namespace, "labels": self.labels}
        blocks = {each.key(): each.as_block() for each in self.middlewares}
        return {"kind": self.kind, "metadata": metadata, "scenario": self.spec.as_data(), **blocks}
