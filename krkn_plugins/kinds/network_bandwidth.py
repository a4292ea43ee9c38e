from typing import Annotated

from pydantic import BeforeValidator, Field

from krkn_plugins import ClusterView, Duration, Json, PeerKind, PositiveDuration, Size, at_least, shaped

Rate = Annotated[
    str,
    BeforeValidator(lambda given: str(given).lower()),
    shaped(r"(?=.*[1-9])[0-9]+(\.[0-9]+)?([kmgt]i?)?(bit|bps)", 20, "a rate: write one such as 500kbit or 10mbit"),
]


class NetworkBandwidth(PeerKind):
    """Limits the rate at which pods send."""

    rate: Rate = Field(description="As tc reads it: 1mbit is a megabit a second, and 1mbps a megabyte.")
    burst: Annotated[Size, at_least(Size(1514))] = Field(
        Size(16 * 1024), description="What may be sent at once; at least a packet."
    )
    latency: PositiveDuration = Field(Duration(0.2), description="How long a packet may queue before it is dropped.")

    action = "network-bandwidth"
    combines = True
    tools = ("nft", "ip", "tc")

    def settings(self, view: ClusterView) -> Json:
        return {"rate": self.rate, "burst": int(self.burst), "latency": self.latency}
