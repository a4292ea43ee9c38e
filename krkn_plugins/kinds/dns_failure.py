from typing import Annotated

from pydantic import Field

from krkn_plugins import ClusterView, CommaSeparated, Json, NetworkKind, NeverBlank, shaped

Domain = Annotated[
    str, shaped(r"(?a)(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?", 200, "a domain: write one such as db or *.example.com")
]


class DnsFailure(NetworkKind):
    """Makes the DNS lookups of pods fail."""

    domains: Annotated[tuple[Domain, ...], CommaSeparated, NeverBlank] = Field(
        (), max_length=50, description="Only these names; *.example.com is those below it. Default: all."
    )

    action = "pod-dns-error"
    tools = ("nft",)

    def settings(self, view: ClusterView) -> Json:
        return {"domains": self.domains}
