from ipaddress import ip_network
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from krkn_plugins import (
    SERVICES,
    AlsoSpelt,
    ChaosError,
    Choice,
    ClusterView,
    CommaSeparated,
    Json,
    NetworkKind,
    NeverBlank,
    Permission,
    PodDetails,
    Selector,
    may,
    refuse,
)

Cidr = Annotated[str, AfterValidator(lambda text: str(ip_network(text.strip(), strict=False)))]
Port = Annotated[int, Field(ge=1, le=65535)]


class Direction(Choice):
    INGRESS = "ingress"
    EGRESS = "egress"
    BOTH = "both"


class NetworkPartition(NetworkKind):
    """Cuts pods off from addresses, other pods or ports."""

    cidrs: Annotated[tuple[Cidr, ...], CommaSeparated, AlsoSpelt("targetCidr")] = Field(
        (), title="CIDRs", description="Peers by address."
    )
    pod_selector: Selector | None = Field(None, description="Peers by label, in the same namespace.")
    ports: Annotated[tuple[Port, ...], CommaSeparated, AlsoSpelt("port"), NeverBlank] = Field(
        (), description="Only packets addressed to these."
    )
    direction: Annotated[Direction, NeverBlank] = Field(
        Direction.BOTH, description="Packets from the peers, to them, or both."
    )

    action = "network-partition"
    tools = ("nft",)

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.cidrs or self.ports) and self.pod_selector is None:
            refuse("cidrs", "give at least one of cidrs, podSelector and ports; for everything, 0.0.0.0/0,::/0")
        return self

    def settings(self, view: ClusterView) -> Json:
        peers = [] if self.pod_selector is None else _addresses(self.pod_selector, view)
        return {"cidrs": [*self.cidrs, *peers], "ports": self.ports, "direction": self.direction}

    def caution(self, pod: PodDetails) -> str | None:
        whole = {network.version for network in map(ip_network, self.cidrs) if not network.prefixlen}
        if whole and (missed := {ip_network(each).version for each in pod.pod.addresses} - whole):
            return f"{pod.pod.target} stays reachable over IPv{missed.pop()}; for everything, write 0.0.0.0/0,::/0"
        return None

    def permissions(self) -> set[Permission]:
        return super().permissions() | (set() if self.pod_selector is None else may(SERVICES, "list"))


def _addresses(selector: Selector, view: ClusterView) -> list[str]:
    """With those of the Services that lead only to these pods, since that is how they are usually reached."""
    pods = [pod for pod in view.pods() if pod.live and pod.addresses]
    peers = {pod.uid: pod for pod in pods if selector.matches(pod.labels)}
    if not peers:
        raise ChaosError(f"podSelector: no running pod matches {selector}")
    if shared := next((pod for pod in peers.values() if pod.host_network), None):
        raise ChaosError(f"podSelector: {shared.target} has hostNetwork, so its address is its whole node's")
    addresses = [address for pod in peers.values() for address in pod.addresses]
    for service in (each for each in view.services() if each.get("selector")):
        behind = {pod.uid for pod in pods if service["selector"].items() <= pod.labels.items()}
        if behind and behind <= peers.keys():
            addresses += (each for each in service.get("clusterIPs", ()) if each != "None")
    return addresses
