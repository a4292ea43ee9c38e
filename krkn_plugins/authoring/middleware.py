"""What a middleware is: a block of YAML, and a wrapper around each tick. It knows no kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.spec import Spec
from krkn_plugins.model.verdicts import Result, TickResult
from krkn_plugins.registry.reference import Reference


@dataclass(frozen=True)
class TickScope:
    context: Context
    gates: tuple[Callable[[], None], ...] = ()
    """Called after the `wait`, right before the fault. One that raises keeps it from being injected."""
    measured: Measurements = field(default_factory=Measurements)
    """What the tick has seen so far. A middleware adds its own findings, such as to `failed_checks`."""
    repeated_gates: tuple[Callable[[], None], ...] = ()
    """Those of the gates that are called again once a slow fault has been prepared."""

    def gated(self, gate: Callable[[], None], again: bool = False) -> Self:
        repeated = (*self.repeated_gates, gate) if again else self.repeated_gates
        return replace(self, gates=(*self.gates, gate), repeated_gates=repeated)


Inner = Callable[[TickScope], TickResult]


class Wrapper(ABC):
    """Lives as long as its scenario's schedule."""

    @abstractmethod
    def tick(self, inner: Inner, scope: TickScope) -> TickResult: ...

    def drain(self) -> Result | None:
        """Waits for its work in the background, unless the run is cancelled. Returns what went wrong there."""
        return None


class Middleware(Spec):
    """A subclass's name, in lower camel case, is its key in a document."""

    depth: ClassVar[int]
    """Lower is further out."""
    only_field: ClassVar[str | None] = None
    """For a block that is not a map: the field that takes it."""
    text_field: ClassVar[str | None] = None
    """For a block that may be one piece of text in place of a map: the field that takes it."""
    variables: ClassVar[tuple[str, ...]] = ()
    """What it reads from the environment, which a step in a container is given too."""
    is_in_documents: ClassVar[bool] = True

    @classmethod
    def key(cls) -> str:
        return cls.__name__[0].lower() + cls.__name__[1:]

    @property
    def has_limits(self) -> bool:
        """Whether it would pass untried if the fault were not felt."""
        return False

    @property
    def only_connects(self) -> bool:
        """Whether its limits would hold for a process that hangs."""
        return False

    @property
    def starts_pods(self) -> bool:
        """Whether it needs the scenario's image or its `foreign_image`."""
        return False

    @property
    def keeps_records(self) -> bool:
        return self.starts_pods

    @property
    def foreign_image(self) -> Reference | None:
        """Someone else's, which it runs in place of the scenario's. It gets the guards of an `image` step."""
        return None

    @property
    def needs_clients(self) -> bool | None:
        """Whether its pods run the image `clients`. None if that will show only when it runs."""
        return False

    @property
    def called_host(self) -> str | None:
        """For one that sends a load: the host, which is empty if it is not known."""
        return None

    def warnings(self) -> list[str]:
        return []

    def plan_lines(self) -> list[str]:
        """For `plan`: what it changes, beside the pods that it starts."""
        return []

    def misfit(self, schedule: Schedule) -> tuple[tuple[str | int, ...], str] | None:
        """The field that does not suit the schedule, and why."""
        return None

    def permissions(self, namespace: str) -> dict[str, set[Permission]]:
        return {}

    def check_access(self) -> None:
        """Raises ChaosError for what would fail later. It is called before the run's first fault."""

    @abstractmethod
    def wrapper(self, context: Context, dry_run: bool) -> Wrapper: ...

    def watch(self, context: Context) -> AbstractContextManager[object]:
        """For a fault that outlasts its tick: it is entered from the end of the step until that of the workflow."""
        return nullcontext()

    def as_block(self) -> object:
        return self.as_data()[self.only_field] if self.only_field else self.as_data()
