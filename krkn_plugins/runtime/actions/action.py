"""What every action has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Pod, Target, Touched
from krkn_plugins.model.policy import Share
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.journal.changes import Change
from krkn_plugins.runtime.journal.record import Record
from krkn_plugins.runtime.recovery.monitor import Monitor


class HeldBack(Exception):
    """The cluster's own protection refused the action. It is a no-op, not a failure."""


class TargetGone(Exception):
    """Someone else removed the target first."""


class Action(ABC):
    @property
    def policy_name(self) -> str:
        """Its name in a policy's `allowedActions`."""
        return self.verb

    @property
    def irreversible(self) -> bool:
        return isinstance(self, Irreversible)

    @property
    def namespace(self) -> str | None:
        """Its target's, if that is not the scenario's."""
        return None

    @property
    @abstractmethod
    def verb(self) -> str:
        """Its name in logs and reports."""

    @property
    @abstractmethod
    def target(self) -> Target: ...

    @property
    def takes_down(self) -> Pod | None:
        """The pod that it counts against `minAvailable`."""
        return None

    @abstractmethod
    def touches(self, view: ClusterView) -> list[Touched]:
        """Everything whose protection or opt-out should stop it."""

    @abstractmethod
    def share(self, view: ClusterView) -> Share:
        """What it counts against a policy's limits."""

    @classmethod
    def monitor(cls, actions: Sequence[Self], view: ClusterView, context: Context) -> Monitor | None:
        """What sees the targets of such actions recover."""
        return None


class Irreversible(Action):
    @abstractmethod
    def apply(self, api: Api, namespace: str) -> None: ...


class Reversible(Action):
    """Only the journal applies it, so that it cannot happen without its undo record."""

    lasting: ClassVar[bool] = False
    """It is not a fault to lift when the tick ends: only a workflow's rollback undoes it."""

    @abstractmethod
    def change(self) -> Change: ...

    def begin(self, record: Record, context: Context) -> tuple[float, str] | None:
        """For a fault that takes more than the stamping patch. Returns since when it is in place, and how."""
        return None
