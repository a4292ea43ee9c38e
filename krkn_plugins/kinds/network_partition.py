from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins import ClusterView, Direction, Json, NeverBlank, PeerKind, refuse


class NetworkPartition(PeerKind):
    """Cuts pods off from Services, other pods, hosts, addresses or ports."""

    direction: Annotated[Direction, NeverBlank] = Field(
        Direction.BOTH, description="Packets from the peers, to them, or both."
    )

    action = "network-partition"
    tools = ("nft",)

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.has_peers or self.ports):
            refuse("cidrs", "give one of services, podSelector, hosts, cidrs and ports; for everything, 0.0.0.0/0,::/0")
        return self

    def settings(self, view: ClusterView) -> Json:
        return {}
