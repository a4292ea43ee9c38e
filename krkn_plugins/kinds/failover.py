from dataclasses import replace
from functools import partial
from random import Random
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from krkn_plugins import (
    Amount,
    AsInput,
    ChaosError,
    Choice,
    ClusterView,
    Duration,
    Inject,
    InjectIntoContainer,
    InPodKind,
    Json,
    Leadership,
    Lifetime,
    NeverBlank,
    ObjectName,
    Permission,
    Plan,
    PodKind,
    PositiveAmount,
    PositiveDuration,
    RemovePod,
    Role,
    Selector,
    Strategy,
    Undo,
    refuse,
    role_permissions,
)

_LONGEST_WAIT = Duration(60)


class How(Choice):
    KILL = "kill"
    FREEZE = "freeze"
    ISOLATE = "isolate"


class _Kill(RemovePod):
    policy_name = "failover"


class _Freeze(InjectIntoContainer):
    unit = "seconds frozen"


class Failover(InPodKind):
    """Takes a store's primary away, and sees a replica take over."""

    how: Annotated[How, NeverBlank] = Field(
        How.KILL, description="Delete its pod, freeze it, or cut it off from all but its callers."
    )
    duration: Annotated[PositiveDuration | None, NeverBlank] = Field(
        None, description="How long the fault lasts. Default: until 5s after a replica has taken over, and at most 1m."
    )
    container_name: ObjectName | None = Field(
        None, title="Container", description="With freeze: the one that runs the store."
    )
    electors: Annotated[Selector | None, NeverBlank] = Field(
        None, description="With isolate: further pods to cut it off from, by label."
    )
    allow_restarts: bool = Field(True, description="Pass even if a container of the primary restarts meanwhile.")
    count: Annotated[PositiveAmount, AsInput(hidden=True)] = Amount(1)

    action = "failover"
    serves: ClassVar[dict[str, Json]] = {}
    tools = ("nft",)
    undo = Undo.AT_END
    side_effect = "Where no label or Service shows a store's primary, run that store's own client in its pods to ask."

    @model_validator(mode="after")
    def _is_one_failover(self) -> Self:
        if self.count != Amount(1):
            refuse("count", "a store has one primary, so leave this out")
        if self.matchers.role is Role.REPLICA:
            refuse(("matchers", "where", "role"), "a failover is of the primary; for a replica, use another kind")
        if self.container_name and self.how is not How.FREEZE:
            refuse("containerName", "needs `how: freeze`")
        if self.electors is not None and not (self.how is How.ISOLATE and self.electors.requirements):
            refuse("electors", "needs `how: isolate`, and at least one label")
        return self

    @property
    def role(self) -> Role:
        return Role.PRIMARY

    @property
    def has_limits(self) -> bool:
        return True

    @property
    def has_injector(self) -> bool:
        return self.how is not How.KILL

    @property
    def lifetime(self) -> Lifetime:
        return Lifetime.TICK if self.has_injector else Lifetime.INSTANT

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        if not (found := Leadership.among(self.matchers, view)):
            return Plan()
        if len(found.members) > 1 and not found.replicas:
            raise ChaosError(f"{found.primary.target} is left alone, since no replica is running that could take over")
        plan = Plan(hold=self.duration or _LONGEST_WAIT, leadership=replace(found, ends_early=not self.duration))
        if self.how is How.KILL:
            # With no grace at all, its replacement could open the same volume while it still runs.
            return replace(plan, actions=[_Kill(found.primary, Strategy.DELETE, grace_seconds=1)])
        if self.how is How.FREEZE:
            return replace(plan, actions=self._freezes(found, plan.hold, view))
        if found.primary.host_network:
            raise ChaosError(f"{found.primary.target} has hostNetwork, so a network fault would hit its whole node")
        settings = partial(found.isolation, self.electors)
        isolate = Inject(found.primary, self.action, plan.hold, settings(view), ("NET_ADMIN",))
        return replace(plan, actions=[isolate], current_settings=settings)

    def permissions(self) -> set[Permission]:
        own = Inject.permissions() if self.has_injector else RemovePod.permissions(Strategy.DELETE)
        return PodKind.permissions(self) | role_permissions() | own

    def permissions_elsewhere(self) -> dict[str, set[Permission]]:
        return Leadership.permissions_to_isolate() if self.how is How.ISOLATE else {}

    def _freezes(self, found: Leadership, seconds: float, view: ClusterView) -> list[Inject]:
        actions: list[Inject] = []
        for pod in view.details([found.primary]):
            name = self.container_name or found.container_of(pod)
            if why := _Freeze.why_unfit(pod, name):
                raise ChaosError(f"{pod.pod.target} cannot be frozen: {why}")
            rights = _Freeze.to_trace(view.admission)
            actions.append(_Freeze(pod.pod, "pod-freeze", seconds, {}, rights, known_as=self.action, container=name))
        return actions
