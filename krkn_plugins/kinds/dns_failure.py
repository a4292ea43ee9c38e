from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins import (
    AlsoSpelt,
    AsInput,
    Choice,
    ClusterView,
    CommaSeparated,
    Json,
    NeverBlank,
    PeerKind,
    refuse,
    shaped,
)

Domain = Annotated[
    str,
    shaped(
        r"(?a)(\*\.)?[-\w]{1,63}(\.[-\w]{1,63})*\.?|([-\w]{1,63}\.)+\*",
        200,
        "a domain: write one such as db, *.example.com or example.*",
    ),
]


class Error(Choice):
    TIMEOUT = "timeout"
    SERVFAIL = "servfail"
    NXDOMAIN = "nxdomain"
    REFUSED = "refused"


class DnsFailure(PeerKind):
    """Makes the DNS lookups of pods fail."""

    domains: Annotated[tuple[Domain, ...], CommaSeparated, NeverBlank] = Field(
        (), max_length=50, description="Only these names; *.example.com is those below it. Default: all."
    )
    error: Annotated[Error, AlsoSpelt("errorType"), AsInput(variable="DNS_ERROR")] = Field(
        Error.TIMEOUT, description="No answer at all, or this error at once."
    )

    action = "pod-dns-error"
    combines = True
    tools = ("nft",)

    @model_validator(mode="after")
    def _peers_are_name_servers(self) -> Self:
        if self.direction or set(self.ports) - {53}:
            refuse("direction" if self.direction else "ports", "does not apply: the fault is on answers from port 53")
        return self

    @property
    def _side(self) -> tuple[None, tuple[int, ...]]:
        return None, (53,)

    def settings(self, view: ClusterView) -> Json:
        return {"domains": self.domains, "error": self.error, "ports": (), "probes": {}}
