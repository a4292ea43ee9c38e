from typing import Annotated

from pydantic import Field

from krkn_plugins import ClusterView, Direction, Duration, Json, NeverBlank, PeerKind, PositiveDuration


class ConnectionReset(PeerKind):
    """Resets the TCP connections of pods, once or for a time."""

    only_once: bool = Field(
        False, alias="once", description="Destroy the open connections, idle ones too, and block nothing."
    )
    close_open: bool = Field(
        False, description="Also destroy the connections that are open at its start, where the kernel can."
    )
    duration: Annotated[PositiveDuration, NeverBlank] = Field(
        Duration(5), description="How long the fault lasts or, with once, how long the pods are watched."
    )
    direction: Annotated[Direction, NeverBlank] = Field(
        Direction.BOTH, description="Packets from the peers, to them, or both."
    )

    action = "connection-reset"
    combines = True
    tools = ("nft", "ss")

    def settings(self, view: ClusterView) -> Json:
        return {"once": self.only_once, "closeOpen": self.close_open}
