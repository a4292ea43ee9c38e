"""What every action has."""

from abc import ABC, abstractmethod

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Pod, Target
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.recovery.monitor import Monitor


class HeldBack(Exception):
    """The cluster's own protection refused the action. It is a no-op, not a failure."""


class TargetGone(Exception):
    """Someone else removed the target first."""


class Action(ABC):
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
    def apply(self, api: Api, namespace: str) -> None: ...

    @classmethod
    @abstractmethod
    def monitor(cls, view: ClusterView, context: Context) -> Monitor:
        """What sees the targets of such actions recover."""
