from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins import ClusterView, Direction, Duration, Json, NeverBlank, PeerKind, Percent, PositiveDuration, refuse

# A connection takes several answers to open, and a retry must be able to get through.
_SHARE_OF_ANSWERS = 20


class ConnectionReset(PeerKind):
    """Resets the TCP connections of pods, once or for a time."""

    only_once: bool = Field(
        False, alias="once", description="Destroy the open connections, idle ones too, and block nothing."
    )
    close_open: bool = Field(
        False, description="Also destroy the connections that are open at its start, where the kernel can."
    )
    drop_answer: bool = Field(
        False, description="Let the pod's calls take effect, and reset the connection in place of an answer."
    )
    percent: Annotated[Percent, NeverBlank] = Field(
        _SHARE_OF_ANSWERS, gt=0, description="With dropAnswer, the share of the answers."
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

    @model_validator(mode="after")
    def _is_one_fault(self) -> Self:
        if self.drop_answer and (self.only_once or self.close_open or self.direction is Direction.EGRESS):
            refuse("dropAnswer", "cannot stand beside once, closeOpen or `direction: egress`")
        if not self.drop_answer and self.percent != _SHARE_OF_ANSWERS:
            refuse("percent", "needs dropAnswer")
        return self

    def settings(self, view: ClusterView) -> Json:
        if self.drop_answer:
            return {"once": False, "dropAnswer": True, "percent": self.percent}
        return {"once": self.only_once, "closeOpen": self.close_open}
