from dataclasses import replace
from random import Random
from typing import Annotated

from pydantic import Field

from krkn_plugins import (
    ALL,
    NODES,
    AsInput,
    ChaosError,
    ClusterView,
    Direction,
    Json,
    LabelValue,
    NetworkKind,
    NeverBlank,
    Permission,
    Plan,
    Pod,
    PodDetails,
    PodMatchers,
    PositiveAmount,
    Selector,
    may,
    some,
)

_ZONE_LABEL = "topology.kubernetes.io/zone"


class ZoneOutage(NetworkKind):
    """Cuts off the namespace's pods in one zone, all at once."""

    zone: Annotated[LabelValue | None, NeverBlank] = Field(
        None, description="By default, one of the zones that have such pods is chosen at random."
    )
    matchers: Annotated[PodMatchers, NeverBlank] = Field(
        default_factory=lambda: PodMatchers(labels=Selector()), description="Default: every pod."
    )
    count: Annotated[PositiveAmount, NeverBlank, AsInput(hidden=True)] = ALL
    allow_restarts: bool = Field(True, description="Pass even if a liveness probe, which is cut off too, restarts one.")

    action = "zone-outage"
    tools = ("nft",)

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        zones = _zones(view)
        used = sorted({zones[pod.node] for pod in super().candidates(view, Random(0)) if pod.node in zones})
        if self.zone is not None and self.zone not in zones.values():
            raise ChaosError(
                f"no node is in the zone {self.zone}; the zones are: {some(sorted({*zones.values()})) or 'none'}"
            )
        if not zones:
            raise ChaosError(f"no node has the label {_ZONE_LABEL}")
        if self.zone is None and used:
            return self.model_copy(update={"zone": rng.choice(used)}).plan(view, rng)
        return replace(super().plan(view, rng), remarks=[f"the zone is {self.zone}"] if self.zone else [])

    def candidates(self, view: ClusterView, rng: Random) -> list[Pod]:
        zones = _zones(view)
        return [pod for pod in super().candidates(view, rng) if pod.node in zones and zones[pod.node] == self.zone]

    def why_one_namespace(self) -> str | None:
        return super().why_one_namespace() if self.zone else "with no `zone`, each namespace would lose another one"

    def why_unfit(self, pod: PodDetails) -> str | None:
        return "it has hostNetwork, so its whole node would be cut off" if pod.pod.host_network else None

    def settings(self, view: ClusterView) -> Json:
        return {"direction": Direction.BOTH}

    def permissions(self) -> set[Permission]:
        return super().permissions() | may(NODES, "list")


def _zones(view: ClusterView) -> dict[str, str]:
    return {node.target.name: zone for node in view.nodes if (zone := node.touched.labels.get(_ZONE_LABEL))}
