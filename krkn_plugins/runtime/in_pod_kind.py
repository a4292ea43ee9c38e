"""The base of the kinds whose image goes into a target pod as its injector."""

from abc import abstractmethod
from random import Random
from typing import Annotated, ClassVar

from pydantic import Field

from krkn_plugins.cluster.resources import Permission
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.values import Amount, PositiveAmount, PositiveDuration
from krkn_plugins.runtime.actions.in_pod import Inject
from krkn_plugins.runtime.journal.changes import InPodAction
from krkn_plugins.runtime.kind import Plan, PodKind, Undo


class InPodKind(PodKind):
    count: PositiveAmount = Field(Amount(1), description="Pods a tick: a number, or a percentage of the matches.")

    action: ClassVar[InPodAction]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "action" in vars(cls):
            cls.serves = {cls.action: {}}

    @property
    def keeps_records(self) -> bool:
        return True

    def candidates(self, view: ClusterView, rng: Random) -> list[Pod]:
        pods = [pod for pod in self.matchers.select(view) if pod.phase == "Running"]
        rng.shuffle(pods)
        return pods

    def permissions(self) -> set[Permission]:
        return super().permissions() | Inject.permissions()


class TimedKind(InPodKind):
    """Its fault carries its own deadline."""

    duration: PositiveDuration = Field(description="How long the fault lasts, such as 2m.")

    undo = Undo.AT_END
    capabilities: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def settings(self, view: ClusterView) -> Json:
        """For the injector."""

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        pods, settings = self.candidates(view, rng), self.settings(view)
        if "NET_ADMIN" in self.capabilities and (shared := next((pod for pod in pods if pod.host_network), None)):
            raise ChaosError(f"{shared.target} has hostNetwork, so a network fault would hit its whole node")
        actions = [Inject(pod, self.action, self.duration, settings, self.capabilities) for pod in pods]
        return Plan(actions, take=self.count.to_take(len(pods)), hold=self.duration)


class NetworkKind(TimedKind):
    capabilities: ClassVar[tuple[str, ...]] = ("NET_ADMIN",)


class StressKind(TimedKind):
    workers: Annotated[int, Field(ge=1, le=256)] = Field(1, description="How many processes.")

    tools = ("stress-ng",)
