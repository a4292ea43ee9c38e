"""The fields of a `load` block."""

import math
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field

from krkn_plugins.base.trust import trust_context
from krkn_plugins.load.checks import Limits
from krkn_plugins.load.journey.spec import MOST_STEPS, HeaderName, Step, VariableName
from krkn_plugins.load.journey.templates import Template
from krkn_plugins.load.method import Method
from krkn_plugins.load.writes.spec import ReadBack, Writes
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.secret import AnyUrl, Secret, shown_url
from krkn_plugins.model.spec import Choice, NeverBlank, Spec
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.registry.reference import Reference
from krkn_plugins.runtime.secret_values import reveal, reveal_url

MOST_OPEN_OPERATIONS = 20_000
HIGHEST_RATE = 100_000
COMMAND_SECONDS = Duration(60)
# Enough new connections to meet every pod behind a Service, and too few to run out of ports.
_FRESH_SHARE, _MOST_FRESH_A_SECOND = 0.25, 100


class Origin(Choice):
    HERE = "here"
    CLUSTER = "cluster"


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
    interval: PositiveDuration = Field(
        Duration(0.1), description="Between the requests of each virtual user. Between its journeys, 1s unless given."
    )
    body: Secret | None = None
    content_type: str | None = None
    headers: dict[str, Secret] = Field(default_factory=dict)
    timeout: PositiveDuration | None = Field(None, description="Default: 5s, or 30s if the load has a duration.")


def _as_fraction(given: object) -> object:
    with suppress(ValueError):
        if isinstance(given, str) and given.strip().endswith("%"):
            return float(given.strip().removesuffix("%")) / 100
    return given


def _through_a_shell(given: object) -> object:
    return ["sh", "-c", given] if isinstance(given, str) and given.strip() else given


_Command = Annotated[tuple[str, ...], BeforeValidator(_through_a_shell, json_schema_input_type=list[str] | str)]


class LoadSpec(Tls):
    runs_here: ClassVar[bool] = False
    """Whether its command runs on this machine. No field can say so, since a document must never do that."""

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
    values: dict[VariableName, Secret] = Field(default_factory=dict, alias="variables")
    headers: dict[HeaderName, Template] = Field(default_factory=dict, description="Of every request.")
    login: Annotated[tuple[Step, ...], NeverBlank] = Field(
        (), max_length=MOST_STEPS, description="Once for each user, and again after a 401."
    )
    steps: Annotated[tuple[Step, ...], NeverBlank] = Field(
        (), min_length=1, max_length=MOST_STEPS, description="One operation is then all of these in a row."
    )
    writes: Annotated[Writes | None, NeverBlank] = Field(None, description="Fail if an acknowledged write is lost.")
    keep_going: bool = Field(False, description="After a server's error, go on with the steps that do not need it.")
    image: Reference | None = Field(None, description="In place of url: the image in which the command runs.")
    command: _Command = Field((), min_length=1, description="A program and its arguments, or a line for sh.")

    @property
    def is_a_journey(self) -> bool:
        return bool(self.steps or self.login or self.headers)

    @property
    def read_back(self) -> ReadBack | None:
        return self.writes.read_back if self.writes else None

    @property
    def writing_methods(self) -> list[str]:
        """Those that may change the app's data. Nothing says whether a gRPC method does."""
        if self.command:
            return []
        if not self.given_url.is_in_the_cluster and re.match(r"grpcs?://[^/]+/[^/]+/\w", self.shown_url):
            return ["gRPC"]
        methods = [each.method for each in self.steps] or [self.requests.method]
        return sorted({each for each in methods if not each.only_reads})

    @property
    def noun(self) -> str:
        return "runs" if self.command else "journeys" if self.steps else "requests"

    @property
    def http_operation(self) -> str:
        return "journey" if self.steps else self.requests.method

    @property
    def waits(self) -> float:
        """For how long an operation may wait on purpose. Nothing is known of what a command does."""
        return math.inf if self.command else sum(each.within or 0 for each in (*self.login, *self.steps))

    @property
    def fresh_share(self) -> float:
        """Of the requests, those that open a connection of their own."""
        mixed = min(_FRESH_SHARE, _MOST_FRESH_A_SECOND / (self.rate_of_a_sender * (len(self.steps) or 1)))
        return {Connections.REUSE: 0, Connections.FRESH: 1, Connections.MIXED: mixed}[self.connections]

    @property
    def given_url(self) -> AnyUrl:
        url = self.url or self.requests.url
        assert url
        return url

    @property
    def shown_url(self) -> str:
        if self.given_url.is_in_the_cluster:
            return f"the URL in the Secret {self.given_url.content}"
        return shown_url(reveal_url(self.given_url), any_scheme=True)

    @property
    def total_rate(self) -> float:
        is_slower = self.steps and "interval" not in self.requests.model_fields_set
        return self.rate or self.vus / (1 if is_slower else self.requests.interval)

    @property
    def rate_of_a_sender(self) -> float:
        return self.total_rate / self.pods

    @property
    def users_of_a_sender(self) -> int:
        return math.ceil(self.vus / self.pods)

    @property
    def request_timeout(self) -> float:
        return self.requests.timeout or (COMMAND_SECONDS if self.command else 30 if self.duration else self._patience)

    @property
    def timeout(self) -> float:
        """Of a whole operation. Each request of a journey has its own, which comes first."""
        if not self.is_a_journey:
            return self.request_timeout
        return self.request_timeout * (len(self.login) + (len(self.steps) or 1)) + self.waits + 1

    @property
    def mebibytes_of_a_sender(self) -> int:
        """If every operation hangs. Most of what one with TLS takes is asyncio's buffer of 256 KiB."""
        if self.command:
            return 0
        kibibytes = 24 if self.given_url.content.startswith(("http://", "tcp://")) else 340
        return math.ceil(min(self.rate_of_a_sender * self.timeout, MOST_OPEN_OPERATIONS) * kibibytes / 1024)

    @property
    def limits(self) -> Limits:
        # With a duration, the default timeout is too long to show a request that hangs.
        hung_after = self._patience + self.waits if self.duration and not self.requests.timeout else math.inf
        error_rate = 0 if self.allows_no_failure else self.max_error_rate
        interval = 0 if self.command else 1 / self.total_rate
        return Limits(error_rate, self.max_p99, self.max_outage, hung_after, interval, self.waits, self.noun)

    @property
    def allows_no_failure(self) -> bool:
        """Of a command, unless a limit says how many it may have."""
        has_no_limit = self.max_error_rate is None and self.max_outage is None
        return bool(self.command) and (has_no_limit or self.max_error_rate == 0)

    @property
    def _patience(self) -> float:
        return max(5, 2 * (self.max_p99 or 0))
