from pydantic import Field

from krkn_plugins import ClusterView, Percent
from krkn_plugins.model.objects import Json
from krkn_plugins.runtime.in_pod_kind import NetworkKind


class NetworkLoss(NetworkKind):
    """Drops a share of the packets that pods send."""

    percent: Percent = Field(gt=0, description="Such as 30 or 0.5%.")

    action = "network-loss"
    tools = ("nft", "ip")

    def settings(self, view: ClusterView) -> Json:
        return {"percent": self.percent}
