from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins import Choice, ClusterView, CommaSeparated, Direction, Json, NeverBlank, PeerKind, refuse


class Protocol(Choice):
    TCP = "tcp"
    UDP = "udp"


class NetworkPartition(PeerKind):
    """Cuts pods off from Services, other pods, hosts, addresses or ports."""

    direction: Annotated[Direction, NeverBlank] = Field(
        Direction.BOTH, description="Packets from the peers, to them, or both."
    )
    protocols: Annotated[tuple[Protocol, ...], CommaSeparated, NeverBlank] = Field(
        (), description="Only tcp, udp or both."
    )
    calls_only: Annotated[bool, NeverBlank] = Field(
        False,
        description="Like a NetworkPolicy: block the calls in that direction, and spare answers and the probes.",
    )

    action = "network-partition"
    combines = True
    tools = ("nft",)

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.has_peers or self.ports):
            refuse("cidrs", "give one of services, podSelector, hosts, cidrs and ports; for everything, 0.0.0.0/0,::/0")
        return self

    def settings(self, view: ClusterView) -> Json:
        return {"protocols": self.protocols, "callsOnly": self.calls_only}
