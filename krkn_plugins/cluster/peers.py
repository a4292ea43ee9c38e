"""Works out every address at which a set of Services and pods is reached."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from krkn_plugins.cluster.resources import ENDPOINT_SLICES, SERVICES
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.values import Amount
from krkn_plugins.model.words import some, suggestion

_PodsByLabel = Mapping[tuple[str, str], Sequence[Pod]]


class Endpoint(NamedTuple):
    address: str
    port: int


class Route(NamedTuple):
    """One port of a Service, and where it leads."""

    service: Json
    port: Json
    backends: frozenset[Endpoint]

    @property
    def name(self) -> str:
        return str(self.service["metadata"]["name"])

    @property
    def fronts(self) -> set[Endpoint]:
        spec, balancers = self.service["spec"], self.service.get("status", {}).get("loadBalancer", {})
        outside = (*spec.get("externalIPs", ()), *(each.get("ip") for each in balancers.get("ingress", ())))
        return {
            Endpoint(each, self.port["port"])
            for each in (*spec.get("clusterIPs", ()), *outside)
            if each not in (None, "None")
        }

    def is_among(self, ports: Sequence[int]) -> bool:
        """By the Service's number or by its pods'."""
        own = {self.port["port"], self.port.get("targetPort"), *(each.port for each in self.backends)}
        return not ports or not own.isdisjoint(ports)


@dataclass
class Peers:
    addresses: set[str] = field(default_factory=set)
    """Peers on any port."""
    endpoints: set[Endpoint] = field(default_factory=set)
    hosts: dict[str, list[int]] = field(default_factory=dict)
    """The names behind ExternalName Services, with their ports."""
    missing: list[str] = field(default_factory=list)
    open_ways: list[str] = field(default_factory=list)

    def as_groups(self) -> list[Json]:
        ports_of, groups = defaultdict[str, set[int]](set), defaultdict[tuple[int, ...], list[str]](list)
        for address, port in self.endpoints:
            ports_of[address].add(port)
        for address in sorted(ports_of):
            groups[tuple(sorted(ports_of[address]))].append(address)
        whole = [{"cidrs": sorted(self.addresses)}] if self.addresses else []
        return [*whole, *({"cidrs": addresses, "ports": list(ports)} for ports, addresses in groups.items())]

    def add_pods(
        self, views: Sequence[ClusterView], selector: Selector, count: Amount | None, names: Sequence[str]
    ) -> None:
        matches = {view.namespace: [pod for pod in _serving(view) if selector.matches(pod.labels)] for view in views}
        if wanted := set(names):
            matches = {
                namespace: [pod for pod in pods if pod.name in wanted or f"{namespace}/{pod.name}" in wanted]
                for namespace, pods in matches.items()
            }
        chosen = [pod for pods in matches.values() for pod in pods]
        if not (selector.requirements or names) and not all(pod.host_network for pod in chosen):
            # A whole namespace often has a node's agent in it.
            if shared := sorted(str(pod.target) for pod in chosen if pod.host_network):
                self.open_ways.append(f"peers with hostNetwork stay reachable: {some(shared, 3)}")
            chosen = [pod for pod in chosen if not pod.host_network]
        if count:
            # Uids are random, and the same each time that the peers are looked at.
            chosen = sorted(chosen, key=lambda pod: pod.uid)[: count.to_keep(len(chosen))]
        if empty := [namespace for namespace, pods in matches.items() if not (pods and chosen)]:
            sought = some(names, 3) or str(selector) or "{}"
            lack = f"podSelector: no running pod matches {sought} in namespace {some(empty, 3)}"
            (self.open_ways if chosen else self.missing).append(lack)
        for pod in chosen:
            if pod.host_network:
                self.missing.append(f"podSelector: {pod.target} has hostNetwork, so its address is its whole node's")
            else:
                self.addresses.update(pod.addresses)

    def add_services(self, view: ClusterView, services: Mapping[str, Sequence[int]], ports: Sequence[int]) -> None:
        """Those of one namespace that are named, or lead to the added pods. A name with no ports means all."""
        pods, selected = _by_label(_serving(view)), self.addresses
        found = {each["metadata"]["name"]: each for each in view.objects(SERVICES)}
        routes = [route for service in found.values() for route in _routes(service, pods, view, services)]
        for name, wanted in services.items():
            self._add_service(name, found, [each for each in routes if each.name == name], wanted, view.namespace)
        self.endpoints |= {
            each
            for route in routes
            if route.is_among(ports)
            for each in route.backends
            if each.address in selected and ports
        }
        for route in routes:
            hit = {
                each for each in route.backends if each in self.endpoints or (each.address in selected and not ports)
            }
            if hit and hit == route.backends:
                self.endpoints |= route.fronts
            elif hit and route.fronts:
                self.open_ways.append(
                    f"Service {route.name} also leads to other pods, so the peers stay reachable through it"
                )
            if hit and route.port.get("nodePort"):
                self.open_ways.append(f"the peers stay reachable through the node port of Service {route.name}")

    def _add_service(
        self, name: str, found: Mapping[str, Json], routes: Sequence[Route], wanted: Sequence[int], namespace: str
    ) -> None:
        # A number stands for a port of its pods only if the Service itself has no such port.
        of_pods = set(wanted) - {each.port["port"] for each in routes}
        chosen = [
            each
            for each in routes
            if not wanted or each.port["port"] in wanted or (of_pods and each.is_among([*of_pods]))
        ]
        if name not in found:
            self.missing.append(f"services: namespace {namespace} has no Service {name}; {suggestion(name, found)}")
        elif external := found[name]["spec"].get("externalName"):
            self.hosts[external] = list(wanted)
        elif not chosen:
            self.missing.append(
                f"services: {name} has no port {', '.join(map(str, wanted))}".strip()
                + "; name its pods with podSelector" * (not routes)
            )
        self.endpoints |= {each for route in chosen for each in route.fronts | route.backends}


def _serving(view: ClusterView) -> list[Pod]:
    """A pod that is being deleted still serves its connections."""
    return [pod for pod in view.pods() if pod.addresses and pod.phase not in ("Succeeded", "Failed")]


def _by_label(pods: Sequence[Pod]) -> _PodsByLabel:
    """So that a large namespace's pods are not all compared with each of its Services."""
    found = defaultdict[tuple[str, str], list[Pod]](list)
    for pod in pods:
        for label in pod.labels.items():
            found[label].append(pod)
    return found


def _routes(service: Json, pods: _PodsByLabel, view: ClusterView, named: Mapping[str, object]) -> Iterator[Route]:
    """From the pods where it can, since their addresses show before any EndpointSlice has them."""
    name, spec = service["metadata"]["name"], service["spec"]
    selector = spec.get("selector") or {}
    fewest = min((pods.get(label, ()) for label in selector.items()), key=len, default=())
    behind = [pod for pod in fewest if selector.items() <= pod.labels.items()]
    slices = (
        view.objects(ENDPOINT_SLICES, Selector.parse(f"kubernetes.io/service-name={name}"))
        if name in named and not selector
        else []
    )
    for port in spec.get("ports", ()):
        target = port.get("targetPort", port["port"])
        numbers = ((pod, dict(pod.named_ports).get(target) if isinstance(target, str) else target) for pod in behind)
        backends = {Endpoint(address, number) for pod, number in numbers if number for address in pod.addresses}
        for each in slices:
            listed = (own["port"] for own in each.get("ports") or () if own.get("name", "") == port.get("name", ""))
            addresses = [address for endpoint in each.get("endpoints") or () for address in endpoint["addresses"]]
            backends |= {
                Endpoint(address, number) for number in listed for address in addresses if each["addressType"] != "FQDN"
            }
        yield Route(service, port, frozenset(backends))
