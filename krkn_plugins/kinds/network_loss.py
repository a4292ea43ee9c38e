from pydantic import Field

from krkn_plugins import ClusterView, Json, PeerKind, Percent


class NetworkLoss(PeerKind):
    """Drops a share of the packets that pods send."""

    percent: Percent = Field(gt=0, description="Such as 30 or 0.5%.")

    action = "network-loss"
    combines = True
    tools = ("nft", "ip")

    def settings(self, view: ClusterView) -> Json:
        return {"percent": self.percent}
