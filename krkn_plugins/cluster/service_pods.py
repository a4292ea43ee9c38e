"""The pods behind one Service, and the port on which they serve it."""

from collections.abc import Sequence

from krkn_plugins.cluster.resources import SERVICES
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.pod_details import PodDetails


def behind(service: str, pods: Sequence[Pod], view: ClusterView) -> list[Pod]:
    if not (spec := _specs(view).get(service)):
        raise ChaosError(f"there is no Service {service} in namespace {view.namespace}")
    return [pod for pod in pods if selects(spec, pod)]


def own_port(service: str, port: int | str, pods: Sequence[PodDetails], view: ClusterView) -> int:
    """The number of a port of those pods. It is an error unless that Service, and no other, leads to it."""
    specs, numbers = _specs(view), set()
    for each in pods:
        number = _number(port, each)
        leading = {name for name, spec in specs.items() if _leads_to(spec, each, number)}
        if not number or service not in leading:
            raise ChaosError(f"Service {service} does not lead to a port {port} of {each.pod.target}")
        if others := leading - {service}:
            raise ChaosError(
                f"Service {min(others)} also leads to port {port} of {each.pod.target}, so its calls would be hit "
                f"with those of {service}; to accept that, choose the pods by their labels"
            )
        numbers.add(number)
    if len(numbers) != 1:
        raise ChaosError(f"Service {service} has no running pod, or its pods differ in their port {port}")
    return numbers.pop()


def _specs(view: ClusterView) -> dict[str, Json]:
    return {each["metadata"]["name"]: each["spec"] for each in view.objects(SERVICES)}


def selects(spec: Json, pod: Pod) -> bool:
    return bool(spec.get("selector")) and spec["selector"].items() <= pod.labels.items()


def _leads_to(spec: Json, pod: PodDetails, number: int | None) -> bool:
    ports = (each.get("targetPort", each["port"]) for each in spec.get("ports", ()))
    return selects(spec, pod.pod) and any(_number(each, pod) == number for each in ports)


def _number(port: int | str, pod: PodDetails) -> int | None:
    if isinstance(port, int):
        return port
    return next((number for name, number in pod.pod.named_ports if name == port), None)
