"""The base of the network kinds that can be narrowed to the traffic with certain peers."""

from collections import defaultdict
from dataclasses import replace
from ipaddress import ip_network
from random import Random
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from krkn_plugins.authoring.in_pod_kind import NetworkKind
from krkn_plugins.authoring.kind import Plan
from krkn_plugins.cluster.peers import Peers
from krkn_plugins.cluster.resources import ENDPOINT_SLICES, PODS, SERVICES, Permission, may
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.in_pod.inject import Inject
from krkn_plugins.faults.in_pod.traffic import kubelet_probes
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_details import PodDetails
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.spec import AlsoSpelt, AsInput, Choice, NeverBlank, refuse
from krkn_plugins.model.values import DNS_LABEL, CommaSeparated, Name, PositiveAmount, shaped
from krkn_plugins.model.words import some

_PORT = r"[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]"
Cidr = Annotated[str, AfterValidator(lambda text: str(ip_network(text.strip(), strict=False)))]
Port = Annotated[int, Field(ge=1, le=65535)]
_Service = Annotated[
    str,
    shaped(
        rf"({DNS_LABEL}/{DNS_LABEL}|{DNS_LABEL}(\.{DNS_LABEL}(\.svc(\.{DNS_LABEL})*\.?)?)?)(:({_PORT}))?",
        253,
        "a Service: write db, db.other-namespace or db:5432",
    ),
]
_Host = Annotated[
    str, shaped(r"(?a)[-\w]{1,63}(\.[-\w]{1,63})*\.?", 253, "a host's name: write one such as api.example.com")
]
# Linux allows more characters, but these need no quoting in a rule.
_Device = Annotated[str, shaped(r"(?a)\w[-.\w]*", 15, "a network device's name: write one such as eth0")]


def _with_commas(given: object) -> object:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else given


_Namespaces = Annotated[
    str,
    BeforeValidator(_with_commas, json_schema_input_type=str | list[str]),
    shaped(rf"{DNS_LABEL}( *, *{DNS_LABEL})*", 4096, "a namespace's name or several: use a-z, 0-9 and inner hyphens"),
]


class Direction(Choice):
    INGRESS = "ingress"
    EGRESS = "egress"
    BOTH = "both"


class PeerKind(NetworkKind):
    """Its effect is a `PeerEffect`. Peers are the union of what the fields name; with none, everyone is one."""

    services: Annotated[tuple[_Service, ...], CommaSeparated, AlsoSpelt("service"), NeverBlank] = Field(
        (), description="Peers by Service, such as db, db.other-namespace or db:5432."
    )
    pod_selector: Annotated[Selector | None, NeverBlank] = Field(None, description="Peers by label.")
    peer_namespace: Annotated[_Namespaces | None, NeverBlank] = Field(
        None,
        description="Where services and podSelector look, if not in the targets' namespace. podSelector takes several.",
    )
    peer_count: Annotated[PositiveAmount | None, NeverBlank, AsInput(hidden=True)] = None
    peer_names: Annotated[tuple[Name, ...], CommaSeparated, NeverBlank, AsInput(hidden=True)] = ()
    hosts: Annotated[tuple[_Host, ...], CommaSeparated, NeverBlank] = Field(
        (), max_length=50, description="Peers by name, as the target resolves it."
    )
    cidrs: Annotated[tuple[Cidr, ...], CommaSeparated, AlsoSpelt("targetCidr"), NeverBlank] = Field(
        (), title="CIDRs", description="Peers by address."
    )
    ports: Annotated[tuple[Port, ...], CommaSeparated, AlsoSpelt("port"), NeverBlank] = Field(
        (), description="Only traffic that is addressed to these."
    )
    direction: Annotated[Direction | None, NeverBlank] = Field(
        None, description="Packets from the peers, to them, or both. Default: all that the pod sends them."
    )
    device: Annotated[_Device | None, NeverBlank, AsInput(variable="NETWORK_DEVICE")] = Field(
        None, description="Only traffic over this network device of the pod, such as eth0. Default: all."
    )

    keeps_processes = True
    combines: ClassVar[bool] = False
    """Whether its effect works beside another of its kind, on one pod and for other traffic."""

    @model_validator(mode="after")
    def _narrows_as_it_seems_to(self) -> Self:
        if self.peer_namespace and not self._looks_in_the_cluster:
            refuse("peerNamespace", "give services or podSelector too; `podSelector: {}` is all of its pods")
        if self.peer_names and self.pod_selector is None:
            refuse("peerNames", "narrows podSelector, so give that too; `podSelector: {}` is any pod")
        if len(self._peer_namespaces) > 1 and (bare := [each for each in self.services if not _parts(each)[1]]):
            refuse("services", f"peerNamespace names several, so say in which {bare[0]} is, as in db.other-namespace")
        if (
            not self.has_peers
            and (emptied := self.model_fields_set & {"services", "hosts", "cidrs"})
            and not self.ports
        ):
            refuse(min(emptied), "is empty, which would mean every peer; name one or remove the key")
        return self

    @property
    def has_peers(self) -> bool:
        return bool(self._looks_in_the_cluster or self.hosts or self.cidrs)

    @property
    def _looks_in_the_cluster(self) -> bool:
        return bool(self.services) or self.pod_selector is not None

    @property
    def _peer_namespaces(self) -> list[str | None]:
        """None is the targets' own."""
        return [*dict.fromkeys(map(str.strip, self.peer_namespace.split(",")))] if self.peer_namespace else [None]

    @property
    def traffic(self) -> str:
        """What it acts on, in one line."""
        peers = [*(f"Service {each}" for each in self.services), *self.hosts, *self.cidrs]
        if self.pod_selector is not None:
            chosen = " ".join(filter(None, (str(self.pod_selector), some(self.peer_names, 3))))
            pods = f"pods {chosen}" if chosen else "all pods"
            peers.insert(0, f"{self.peer_count} of {pods}" if self.peer_count else pods)
        where = f" (namespace {self.peer_namespace})" * bool(self.peer_namespace)
        direction, ports = self._side
        parts = {"peers": (some(peers, 5) or "any") + where, "ports": some([*map(str, ports)], 5)}
        parts |= {"direction": direction or "outgoing", "device": self.device or "", "for": str(self.duration)}
        return "; ".join(f"{name} {value}" for name, value in parts.items() if value)

    @property
    def _side(self) -> tuple[Direction | None, tuple[int, ...]]:
        return self.direction, self.ports

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        if (peers := self._find_peers(view)).missing:
            raise ChaosError(some(peers.missing, 3))
        keeps_current = self.all_settings if self._looks_in_the_cluster else None
        return replace(super().plan(view, rng), remarks=sorted(set(peers.open_ways)), current_settings=keeps_current)

    def all_settings(self, view: ClusterView) -> Json:
        peers = self._find_peers(view)
        groups = [*([{"cidrs": list(self.cidrs)}] if self.cidrs else []), *peers.as_groups()]
        ports_by_host = {name: list[int]() for name in self.hosts} | peers.hosts
        hosts = [{"name": name, "ports": ports} for name, ports in ports_by_host.items()]
        own: Json = {
            "peers": groups if self.has_peers else None,
            "hosts": hosts,
            "ports": self.ports,
            "direction": self.direction,
            "device": self.device,
        }
        # The kubelet is no pod, Service or host, so there are no probes to leave out of the count.
        return own | ({"probes": {}} if self.has_peers and not self.cidrs else {}) | self.settings(view)

    def inject(self, pod: PodDetails, settings: Json, view: ClusterView) -> Inject:
        return replace(super().inject(pod, settings, view), combines=self.combines)

    def caution(self, pod: PodDetails) -> str | None:
        whole = {network.version for network in map(ip_network, self.cidrs) if not network.prefixlen}
        if whole and (missed := {ip_network(each).version for each in pod.pod.addresses} - whole):
            return f"{pod.pod.target} stays reachable over IPv{missed.pop()}; for everything, write 0.0.0.0/0,::/0"
        probed = set(self.ports).intersection(kubelet_probes(pod.json)["ports"])
        if probed and not self.has_peers and self.direction is not Direction.EGRESS:
            hit = f"the kubelet's probes of port {min(probed)} of {pod.pod.target} are hit too"
            return f"{hit}; `direction: egress` spares them"
        return None

    def permissions(self) -> set[Permission]:
        return super().permissions() | self._rights().get(None, set())

    def permissions_elsewhere(self) -> dict[str, set[Permission]]:
        return {namespace: rights for namespace, rights in self._rights().items() if namespace}

    def _rights(self) -> dict[str | None, set[Permission]]:
        reading = may(PODS, "list") | may(SERVICES, "list")
        return {
            where: reading | (may(ENDPOINT_SLICES, "list") if named else set())
            for where, named in self._places().items()
        }

    def _places(self) -> dict[str | None, dict[str, list[int]]]:
        """The namespaces to look in, each with its Services and their wanted ports."""
        places = defaultdict[str | None, dict[str, list[int]]](dict)
        if self.pod_selector is not None:
            places.update({each: {} for each in self._peer_namespaces})
        for service in self.services:
            name, namespace, port = _parts(service)
            wanted, named = [int(port)] if port else list(self.ports), places[namespace or self._peer_namespaces[0]]
            earlier = named.get(name, wanted)
            named[name] = earlier and wanted and earlier + wanted
        return places

    def _find_peers(self, view: ClusterView) -> Peers:
        peers = Peers()
        if self.pod_selector is not None:
            views = [view.elsewhere(each) for each in self._peer_namespaces]
            peers.add_pods(views, self.pod_selector, self.peer_count, self.peer_names)
        for where, services in self._places().items():
            peers.add_services(view.elsewhere(where), services, self.ports)
        return peers


def _parts(service: str) -> tuple[str, str, str]:
    """Its name, namespace and port. The last two may be empty."""
    text, _, port = service.partition(":")
    name, namespace, *_ = text.split("/")[::-1] if "/" in text else [*text.split("."), ""]
    return name, namespace, port
