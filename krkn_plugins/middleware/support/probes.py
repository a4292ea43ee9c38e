"""The probes: ChaosPlane's `http`, `prometheus` and `k8s`, and `tcp`, `exec` and `object`."""

import math
import socket
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import within
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.exec import Commands, load_stream_library
from krkn_plugins.cluster.resources import DEPLOYMENTS, NODES, PODS, Permission, Resource, may
from krkn_plugins.load.agent_pod import agent_permissions
from krkn_plugins.load.method import Method
from krkn_plugins.load.pod_command import PodCommand, end_of, without_steps
from krkn_plugins.load.redirects import MOST_REDIRECTS, REDIRECTS, Request, is_a_usual_login_page
from krkn_plugins.load.spec import Origin, Tls, revealed_headers
from krkn_plugins.load.statuses import Statuses, statuses_in
from krkn_plugins.middleware.support.fetch import Reply, cause_of, fetch
from krkn_plugins.middleware.support.object_probe import ObjectProbe
from krkn_plugins.middleware.support.prometheus import Login, OnNoData, Prometheus, Series, judge
from krkn_plugins.model.errors import ChaosError, Unreachable
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.patterns import Pattern, found_in
from krkn_plugins.model.secret import Secret, Url, refuse_secrets_in_the_cluster, secrets_in_the_cluster, shown_url
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.spec import Choice, Spec, refuse
from krkn_plugins.model.values import Duration, Name, Namespace, PositiveDuration
from krkn_plugins.runtime.secret_values import reveal, reveal_url


class Reading(NamedTuple):
    holds: bool
    message: str
    status: int | None = None
    """Of an HTTP answer."""
    is_a_login_page: bool = False
    """Whether a redirect within its origin has led to one."""


def as_health(read: Callable[[], Reading]) -> Reading:
    """No answer is not passing."""
    try:
        return read()
    except ChaosError as error:
        return Reading(False, str(error))


class HttpProbe(Tls):
    url: Url
    method: Method = Method.GET
    headers: dict[str, Secret] = Field(default_factory=dict)
    expected_status: int = Field(200, ge=100, le=599)
    statuses: Statuses | None = Field(None, description="In place of expectedStatus, such as 200-299,304.")
    body: Secret | None = None
    expected_body: Pattern | None = Field(None, description="An RE2 pattern.")
    follow_redirects: bool | Literal["sameOrigin"] = True

    def read(self, timeout: float) -> Reading:
        url = reveal_url(self.url)
        wanted = self.statuses or str(self.expected_status)
        follow = self.follow_redirects and not all(300 <= each < 400 for each in statuses_in(wanted))
        body = reveal(self.body).encode(errors="replace") if self.body else None
        request = Request(self.method, url, revealed_headers(self.headers), body)
        if follow and self.follow_redirects == "sameOrigin":
            reply, last_url = self._fetch_within_origin(request, clock.Deadline(timeout))
        else:
            reply, last_url = fetch(request, self, timeout, follow), url
        said = f"{shown_url(url)} answered {reply.status}"
        if reply.status not in statuses_in(wanted):
            return Reading(False, f"{said}, not {wanted}", reply.status)
        if self.expected_body and not found_in(reply.text, self.expected_body):
            return Reading(False, f"{said}, without the expected body", reply.status)
        return Reading(True, said, reply.status, is_a_usual_login_page(last_url) and not is_a_usual_login_page(url))

    def _fetch_within_origin(self, request: Request, deadline: clock.Deadline) -> tuple[Reply, str]:
        for _ in range(MOST_REDIRECTS + 1):
            reply = fetch(request, self, deadline.remaining, False)
            if reply.status not in REDIRECTS or not (following := request.redirected(reply.status, reply.location)):
                break
            request = following
        return reply, request.url


class Threshold(Spec):
    operator: Literal["==", "!=", "<", "<=", ">", ">="]
    threshold: float


class PrometheusProbe(Login):
    url: Url
    query: str = Field(min_length=1)
    condition: Threshold
    on_no_data: OnNoData = OnNoData.FAIL

    def server(self, timeout: float) -> Prometheus:
        return Prometheus(reveal_url(self.url), self.authorization({}), self, timeout)

    def series(self, timeout: float) -> list[Series]:
        return self.server(timeout).instant(self.query)

    def read(self, timeout: float) -> Reading:
        return Reading(*judge(self.series(timeout), self.condition.operator, self.condition.threshold, self.on_no_data))

    def read_for_any(self, timeout: float) -> Reading | None:
        """For trouble, one series is enough. None if there is no number to judge."""
        comparison, threshold, series = self.condition.operator, self.condition.threshold, self.series(timeout)
        if all(math.isnan(each.value) for each in series):
            return None
        found = next((each for each in series if each.meets(comparison, threshold)), None)
        return Reading(found is not None, f"{found or 'no series is'}{',' * bool(found)} {comparison} {threshold:g}")


class Counted(Choice):
    PODS = "pods"
    DEPLOYMENTS = "deployments"
    NODES = "nodes"


class MinReady(Spec):
    min_ready: int = Field(ge=0)
    all_ready: bool = Field(False, description="Every one that matches must be Ready too.")


class KubernetesProbe(Spec):
    resource: Annotated[Counted, BeforeValidator(lambda given: str(given).lower().removesuffix("s") + "s")]
    namespace: Namespace | None = Field(None, description="Default: the scenario's.")
    label_selector: Selector | None = None
    field_selector: str = ""
    condition: MinReady

    @property
    def api_resource(self) -> Resource:
        return {Counted.PODS: PODS, Counted.DEPLOYMENTS: DEPLOYMENTS, Counted.NODES: NODES}[self.resource]

    def read(self, api: Api, namespace: str) -> Reading:
        query = {"labelSelector": without_steps(self.label_selector), "fieldSelector": self.field_selector}
        found = api.list(self.api_resource, self.namespace or namespace, self._counts, **query).items
        ready, wanted = sum(each for each, _ in found), sum(each for _, each in found)
        needed = max(self.condition.min_ready, wanted if self.condition.all_ready else 0)
        things = "replicas" if self.resource is Counted.DEPLOYMENTS else self.resource
        return Reading(ready >= needed, f"{ready} {things} are Ready, of {needed} needed")

    def _counts(self, found: Json) -> tuple[int, int]:
        """How many are Ready, and how many should be."""
        if self.resource is Counted.PODS:
            return self._ready(found), Pod.from_json(found).live
        return self._ready(found), found.get("spec", {}).get("replicas", 1)

    def _ready(self, found: Json) -> int:
        status = found.get("status", {})
        if self.resource is Counted.PODS:
            return Pod.from_json(found).available
        if self.resource is Counted.DEPLOYMENTS:
            return int(status.get("readyReplicas", 0))
        return any((each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", ()))


class TcpProbe(Spec):
    host: Name
    port: int = Field(ge=1, le=65535)

    def read(self, timeout: float) -> Reading:
        try:
            within(timeout, lambda: socket.create_connection((self.host, self.port), timeout).close())
        except (OSError, UnicodeError) as error:
            raise Unreachable(f"{self.host}:{self.port} did not accept: {cause_of(error)}") from None
        return Reading(True, f"{self.host}:{self.port} accepted a connection")


class ExecProbe(PodCommand):
    def read(self, api: Api, namespace: str, commands: Commands, timeout: float) -> Reading:
        if not (place := self.place(api, namespace)):
            return Reading(False, "no running pod matches")
        status, output = commands.run(place, list(self.command), timeout)
        said, end = f"its command in Pod {place.pod} exited with {status}", end_of(output)
        return Reading(not status, f"{said}: {end}" if status and end else said)


class ProbeType(Choice):
    HTTP = "http"
    PROMETHEUS = "prometheus"
    K8S = "k8s"
    TCP = "tcp"
    EXEC = "exec"
    OBJECT = "object"


class Probe(Spec):
    name: Name
    type: ProbeType
    http: HttpProbe | None = None
    prometheus: PrometheusProbe | None = None
    k8s: KubernetesProbe | None = Field(None, alias="k8s")
    tcp: TcpProbe | None = None
    exec: ExecProbe | None = None
    object: ObjectProbe | None = None
    origin: Origin = Field(Origin.HERE, alias="from")
    timeout: PositiveDuration = Duration(5)
    interval: PositiveDuration = Field(Duration(1), description="Between two readings.")
    failure_threshold: int = Field(1, ge=1, le=1000, description="It fails only after this many in a row.")
    success_threshold: int = Field(1, ge=1, le=1000, description="It passes only after this many in a row.")

    aborts: ClassVar[bool] = False

    @model_validator(mode="after")
    def _has_its_block(self) -> Self:
        for each in ProbeType:
            if (getattr(self, each) is None) == (each is self.type):
                refuse(str(each), "is required" if each is self.type else f"does not belong in a {self.type} probe")
        if self.origin is Origin.CLUSTER and self.uses_the_api:
            refuse("from", f"a {self.type} probe goes through the API server, so it needs no pod; leave this out")
        if self.origin is Origin.HERE:
            refuse_secrets_in_the_cluster(self)
        return self

    @property
    def uses_the_api(self) -> bool:
        return bool(self.k8s or self.exec or self.object)

    def interval_among(self, usual: float | None) -> float | None:
        """How often a pod reads it, where the others of its block are read at the `usual` one. None is once."""
        has_own = self.aborts or self.model_fields_set & {"interval", "failure_threshold", "success_threshold"}
        return self.interval if has_own else usual

    def read(self, api: Api, namespace: str, commands: Commands) -> Reading:
        """Raises ChaosError if there was no answer."""
        if self.k8s:
            return self.k8s.read(api, namespace)
        if self.object:
            return Reading(*self.object.judge(api))
        if self.exec:
            return self.exec.read(api, namespace, commands, self.timeout)
        return self.read_over_network()

    def read_over_network(self) -> Reading:
        block = self.http or self.prometheus or self.tcp
        assert block
        return block.read(self.timeout)

    def check_access(self) -> None:
        if self.exec:
            load_stream_library()
        if self.prometheus and self.origin is Origin.HERE:
            self.prometheus.series(self.timeout)
        if self.http and not secrets_in_the_cluster(self.http):
            reveal_url(self.http.url)
            revealed_headers(self.http.headers)


def permissions_of(probes: Iterable[Probe], namespace: str) -> dict[str, set[Permission]]:
    needed: defaultdict[str, set[Permission]] = defaultdict(set)
    for probe in probes:
        if probe.k8s:
            needed[probe.k8s.namespace or namespace] |= may(probe.k8s.api_resource, "list")
        if watched := probe.object:
            needed[watched.namespace or namespace] |= may(watched.api_resource, "get", name=watched.name)
        if probe.exec:
            needed[probe.exec.namespace or namespace] |= probe.exec.permissions()
        if probe.origin is Origin.CLUSTER:
            needed[namespace] |= agent_permissions(probe.as_data())
    return dict(needed)
