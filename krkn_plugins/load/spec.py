"""The fields of a `load` block."""

import math
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated

from pydantic import BeforeValidator, Field

from krkn_plugins.base.trust import trust_context
from krkn_plugins.load.checks import Limits
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.secret import AnyUrl, Secret
from krkn_plugins.model.spec import Choice, Spec
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.runtime.secret_values import reveal

MOST_OPEN_OPERATIONS = 20_000
HIGHEST_RATE = 100_000


class Origin(Choice):
    HERE = "here"
    CLUSTER = "cluster"


class Method(Choice):
    GET = "GET"
    HEAD = "HEAD"
    POST = "POST"
    PUT = "PUT"
    PATCH = "PATCH"
    DELETE = "DELETE"
    OPTIONS = "OPTIONS"


class Connections(Choice):
    MIXED = "mixed"
    REUSE = "reuse"
    FRESH = "fresh"


class Tls(Spec):
    ca: Secret | None = Field(None, description="The CA's certificate in PEM, usually as {file: PATH}.")
    skip_tls_verify: bool = False

    def tls_context(self) -> ssl.SSLContext:
        return _tls_context(reveal(self.ca) if self.ca else None, not self.skip_tls_verify)


@cache
def _tls_context(authority: str | None, verify: bool) -> ssl.SSLContext:
    try:
        return trust_context(authority, verify)
    except (ssl.SSLError, ValueError, TypeError):
        raise InputError("ca: should be a certificate in PEM; for a file, write {file: PATH}") from None


def revealed_headers(headers: Mapping[str, Secret]) -> dict[str, str]:
    revealed = {name: reveal(value).strip() for name, value in headers.items()}
    for number, (name, value) in enumerate(revealed.items(), 1):
        if not (name + value).isprintable() or not (name + value).isascii() or not name or set(name) & set(" :"):
            raise InputError(
                f"header {number} has characters that a header cannot carry; is a space after a colon missing?"
            )
    return revealed


class Requests(Spec):
    method: Method = Method.GET
    url: AnyUrl | None = None
    interval: PositiveDuration = Field(Duration(0.1), description="Between the requests of each virtual user.")
    body: Secret | None = None
    content_type: str | None = None
    headers: dict[str, Secret] = Field(default_factory=dict)
    timeout: PositiveDuration | None = Field(None, description="Default: 5s, or 30s if the load has a duration.")


def _as_fraction(given: object) -> object:
    with suppress(ValueError):
        if isinstance(given, str) and given.strip().endswith("%"):
            return float(given.strip().removesuffix("%")) / 100
    return given


class LoadSpec(Tls):
    url: AnyUrl | None = Field(None, description="In place of requests.url. Its scheme chooses the client.")
    vus: int = Field(10, gt=0, description="Virtual users.")
    rate: float | None = Field(
        None, ge=0.001, le=HIGHEST_RATE, description="Operations a second. Default: vus / requests.interval."
    )
    duration: PositiveDuration | None = Field(
        None, description="Default: from before the fault until after the recovery."
    )
    requests: Requests = Field(default_factory=Requests)
    origin: Origin = Field(Origin.HERE, alias="from")
    pods: int = Field(1, ge=1, le=20, description="With from: cluster, how many pods share the rate.")
    connections: Connections = Connections.MIXED
    max_error_rate: Annotated[
        Annotated[float, Field(ge=0, le=1)] | None,
        BeforeValidator(_as_fraction, json_schema_input_type=float | str | None),
    ] = Field(None, description="A percentage such as 1%, or a fraction such as 0.01.")
    max_p99: PositiveDuration | None = Field(None, alias="maxP99")
    max_outage: Duration | None = None

    @property
    def given_url(self) -> AnyUrl:
        url = self.url or self.requests.url
        assert url
        return url

    @property
    def total_rate(self) -> float:
        return self.rate or self.vus / self.requests.interval

    @property
    def rate_of_a_sender(self) -> float:
        return self.total_rate / self.pods

    @property
    def users_of_a_sender(self) -> int:
        return math.ceil(self.vus / self.pods)

    @property
    def timeout(self) -> float:
        return self.requests.timeout or (30 if self.duration else self._patience)

    @property
    def mebibytes_of_a_sender(self) -> int:
        """If every operation hangs. Most of what one with TLS takes is asyncio's buffer of 256 KiB."""
        kibibytes = 24 if self.given_url.content.startswith(("http://", "tcp://")) else 340
        return math.ceil(min(self.rate_of_a_sender * self.timeout, MOST_OPEN_OPERATIONS) * kibibytes / 1024)

    @property
    def limits(self) -> Limits:
        # With a duration, the default timeout is too long to show a request that hangs.
        hung_after = self._patience if self.duration and not self.requests.timeout else math.inf
        return Limits(self.max_error_rate, self.max_p99, self.max_outage, hung_after, 1 / self.total_rate)

    @property
    def _patience(self) -> float:
        return max(5, 2 * (self.max_p99 or 0))
