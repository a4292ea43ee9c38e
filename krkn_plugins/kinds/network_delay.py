from typing import Self

from pydantic import Field, model_validator

from krkn_plugins import ClusterView, Duration, Json, PeerKind, Percent, PositiveDuration, refuse


class NetworkDelay(PeerKind):
    """Delays the packets that pods send."""

    latency: PositiveDuration = Field(description="What is added to each packet, such as 100ms.")
    jitter: Duration = Field(Duration(0), description="It varies by up to this, either way.")
    correlation: Percent = Field(0, description="How far, in percent, one packet's jitter follows the last one's.")

    action = "network-delay"
    combines = True
    tools = ("nft", "ip", "tc")
    # The last two are for the delay line: its raw socket, and its device file.
    capabilities = ("NET_ADMIN", "NET_RAW", "MKNOD")

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.latency + self.jitter > 240:
            refuse("latency", "with its jitter, it passes the limit of 4m")
        return self

    def settings(self, view: ClusterView) -> Json:
        return {"latency": self.latency, "jitter": self.jitter, "correlation": self.correlation}
