"""ChaosPlane's probes: `http`, `prometheus` and `k8s`."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import DEPLOYMENTS, NODES, PODS, Permission, Resource, may
from krkn_plugins.middleware.support.fetch import Tls, fetch, revealed_headers
from krkn_plugins.middleware.support.prometheus import Login, OnNoData, Prometheus, Series, judge
from krkn_plugins.model.image import STEP_LABEL
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.patterns import found_in
from krkn_plugins.model.secret import Secret, Url, shown_url
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.spec import Choice, Spec, refuse
from krkn_plugins.model.values import Duration, Name, Namespace, PositiveDuration
from krkn_plugins.runtime.secret_values import reveal_url


class Method(Choice):
    GET = "GET"
    HEAD = "HEAD"
    POST = "POST"
    PUT = "PUT"
    PATCH = "PATCH"
    DELETE = "DELETE"
    OPTIONS = "OPTIONS"


class Reading(NamedTuple):
    holds: bool
    message: str


def _a_pattern(text: str) -> str:
    found_in("", text)
    return text


class HttpProbe(Tls):
    url: Url
    method: Method = Method.GET
    headers: dict[str, Secret] = Field(default_factory=dict)
    expected_status: int = Field(200, ge=100, le=599)
    expected_body: Annotated[str, AfterValidator(_a_pattern)] | None = Field(None, description="An RE2 pattern.")

    def read(self, timeout: float) -> Reading:
        url = reveal_url(self.url)
        reply = fetch(
            self.method, url, revealed_headers(self.headers), self, timeout, follow=self.expected_status // 100 != 3
        )
        said = f"{shown_url(url)} answered {reply.status}"
        if reply.status != self.expected_status:
            return Reading(False, f"{said}, not {self.expected_status}")
        if self.expected_body and not found_in(reply.text, self.expected_body):
            return Reading(False, f"{said}, without the expected body")
        return Reading(True, said)


class Threshold(Spec):
    operator: Literal["==", "!=", "<", "<=", ">", ">="]
    threshold: float


class PrometheusProbe(Login):
    url: Url
    query: str = Field(min_length=1)
    condition: Threshold
    on_no_data: OnNoData = OnNoData.FAIL

    def series(self, timeout: float) -> list[Series]:
        return Prometheus(reveal_url(self.url), self.authorization({}), self, timeout).instant(self.query)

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
        labels = ",".join(filter(None, (str(self.label_selector or ""), f"!{STEP_LABEL}")))
        query = {"labelSelector": labels, "fieldSelector": self.field_selector}
        ready = sum(api.list(self.api_resource, self.namespace or namespace, self._ready, **query).items)
        things = "replicas" if self.resource is Counted.DEPLOYMENTS else self.resource
        return Reading(
            ready >= self.condition.min_ready, f"{ready} {things} are Ready, of {self.condition.min_ready} needed"
        )

    def _ready(self, found: Json) -> int:
        status = found.get("status", {})
        if self.resource is Counted.PODS:
            return Pod.from_json(found).available
        if self.resource is Counted.DEPLOYMENTS:
            return int(status.get("readyReplicas", 0))
        return any((each["type"], each["status"]) == ("Ready", "True") for each in status.get("conditions", ()))


class ProbeType(Choice):
    HTTP = "http"
    PROMETHEUS = "prometheus"
    K8S = "k8s"


class Probe(Spec):
    name: Name
    type: ProbeType
    http: HttpProbe | None = None
    prometheus: PrometheusProbe | None = None
    k8s: KubernetesProbe | None = Field(None, alias="k8s")
    timeout: PositiveDuration = Duration(5)

    @model_validator(mode="after")
    def _has_its_block(self) -> Self:
        for each in ProbeType:
            if (getattr(self, each) is None) == (each is self.type):
                refuse(str(each), "is required" if each is self.type else f"does not belong in a {self.type} probe")
        return self

    def read(self, api: Api, namespace: str) -> Reading:
        """Raises ChaosError if there was no answer."""
        if self.k8s:
            return self.k8s.read(api, namespace)
        block = self.http or self.prometheus
        assert block
        return block.read(self.timeout)

    def check_access(self) -> None:
        if self.prometheus:
            self.prometheus.series(self.timeout)
        if self.http:
            reveal_url(self.http.url)
            revealed_headers(self.http.headers)


def permissions_of(probes: Iterable[Probe], namespace: str) -> dict[str, set[Permission]]:
    needed: dict[str, set[Permission]] = {}
    for block in (probe.k8s for probe in probes if probe.k8s):
        needed.setdefault(block.namespace or namespace, set()).update(may(block.api_resource, "list"))
    return needed
