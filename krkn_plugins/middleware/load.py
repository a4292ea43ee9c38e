import math
from typing import TYPE_CHECKING, Annotated, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from krkn_plugins.authoring.middleware import Middleware, Wrapper
from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.faults.base.context import Context
from krkn_plugins.middleware.support.agent_pod import Origin, agent_permissions
from krkn_plugins.middleware.support.fetch import Tls, revealed_headers
from krkn_plugins.middleware.support.load_results import Limits
from krkn_plugins.middleware.support.probes import Method
from krkn_plugins.middleware.support.tick_load import AroundEachTick
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.secret import Secret, Url
from krkn_plugins.model.spec import Choice, FieldPath, Spec, refuse
from krkn_plugins.model.values import Duration, PositiveDuration
from krkn_plugins.runtime.secret_values import reveal, reveal_url

if TYPE_CHECKING:
    from krkn_plugins.middleware.support.burst import Burst

HIGHEST_RATE = 100_000


class Connections(Choice):
    MIXED = "mixed"
    REUSE = "reuse"
    FRESH = "fresh"


class Requests(Spec):
    method: Method = Method.GET
    url: Url | None = None
    interval: PositiveDuration = Field(Duration(0.1), description="Between the requests of each virtual user.")
    body: Secret | None = None
    content_type: str | None = None
    headers: dict[str, Secret] = Field(default_factory=dict)
    timeout: PositiveDuration | None = Field(None, description="Default: 5s, or 30s if the load has a duration.")


def _as_fraction(given: object) -> object:
    is_percentage = isinstance(given, str) and given.strip().endswith("%")
    return float(str(given).strip().removesuffix("%")) / 100 if is_percentage else given


class Load(Middleware, Tls):
    """HTTP requests around each fault, and limits on what they may suffer."""

    url: Url | None = Field(None, description="In place of requests.url.")
    vus: int = Field(10, gt=0, description="Virtual users.")
    duration: PositiveDuration | None = Field(
        None, description="Default: from before the fault until after the recovery."
    )
    requests: Requests = Field(default_factory=Requests)
    origin: Origin = Field(Origin.HERE, alias="from")
    connections: Connections = Connections.MIXED
    max_error_rate: Annotated[
        Annotated[float, Field(ge=0, le=1)] | None,
        BeforeValidator(_as_fraction, json_schema_input_type=float | str | None),
    ] = Field(None, description="A percentage such as 1%, or a fraction such as 0.01.")
    max_p99: PositiveDuration | None = Field(None, alias="maxP99")
    max_outage: Duration | None = None

    depth = 20
    text_field = "url"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.url is None) == (self.requests.url is None):
            refuse("url", "give exactly one of url and requests.url")
        if self.rate > HIGHEST_RATE:
            refuse("vus", f"with this interval, they pass the limit of {HIGHEST_RATE:,} requests a second")
        return self

    @property
    def rate(self) -> float:
        return self.vus / self.requests.interval

    @property
    def limits(self) -> Limits:
        return Limits(self.max_error_rate, self.max_p99, self.max_outage)

    @property
    def hung_after(self) -> float:
        """With a duration, the default timeout is too long to show a request that hangs."""
        return self._patience if self.duration and not self.requests.timeout else math.inf

    @property
    def _patience(self) -> float:
        return max(5, 2 * (self.max_p99 or 0))

    @property
    def has_limits(self) -> bool:
        return self.limits != Limits(None, None, None)

    @property
    def starts_pods(self) -> bool:
        return self.origin is Origin.CLUSTER

    def warnings(self) -> list[str]:
        return ["load.maxErrorRate is 100%, which nothing can breach; one percent is 1%"] * (self.max_error_rate == 1)

    def permissions(self, namespace: str) -> dict[str, set[Permission]]:
        return {namespace: agent_permissions(self.as_data())} if self.starts_pods else {}

    def misfit(self, schedule: Schedule) -> tuple[FieldPath, str] | None:
        if self.duration and schedule.interval and self.duration >= schedule.interval:
            return ("duration",), f"{self.duration} should be less than the interval of {schedule.interval}"
        if self.duration and self.has_limits and self.duration <= schedule.start_delay:
            return ("duration",), f"{self.duration} ends before the fault, so its limits could not fail"
        return None

    def check_access(self) -> None:
        self.burst()

    def burst(self) -> "Burst":
        from krkn_plugins.middleware.support.burst import Burst

        requests, given = self.requests, self.url or self.requests.url
        assert given
        url = reveal_url(given)
        if urlsplit(url).username and "authorization" in map(str.lower, requests.headers):
            raise InputError("load: there is a login in the URL and an Authorization header; keep one")
        body = reveal(requests.body).encode(errors="replace") if requests.body else b""
        headers = dict(requests.headers)
        if (body or requests.content_type) and "content-type" not in map(str.lower, headers):
            headers["Content-Type"] = Secret("text", requests.content_type or "application/json")
        return Burst(
            requests.method,
            url,
            revealed_headers(headers),
            body or None,
            tls=self.tls_context() if url.startswith("https") else True,
            rate=self.rate,
            users=self.vus,
            fresh_share={Connections.REUSE: 0, Connections.FRESH: 1}.get(self.connections),
            seconds=self.duration,
            timeout=requests.timeout or (30 if self.duration else self._patience),
        )

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return AroundEachTick(self, dry_run)
