"""From the flows that pods were seen to have to dependencies, and to what an entry point reaches. No I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, variance
from typing import NamedTuple

from krkn_plugins.audit.app import App, Dependency, Reach, may_speak_http
from krkn_plugins.audit.component import Component
from krkn_plugins.audit.declared import service_at
from krkn_plugins.injector.effects.watch import ALL_CALLERS, ALL_DATAGRAMS, SLICE_SECONDS, Flow
from krkn_plugins.model.objects import Json, Pod

_DNS_PORT = 53
# Those of Istio's and Linkerd's proxies, and of istiod.
_MESH_PORTS = {4140, 4143, 4191, 15001, 15006, 15008, 15010, 15012, 15014, 15020, 15021, 15090}
_STANDARD_ERRORS = 4
_FEWEST_SLICES = 5
# The first requests fill the pools of connections.
_WARM_UP_SLICES = 2

Series = Counter[int]
"""Traffic by the number of its slice of time."""


class Watched(NamedTuple):
    pod: str
    since: float
    flows: Sequence[Flow]

    @property
    def until(self) -> float:
        return self.since + SLICE_SECONDS * max((len(each.traffic) for each in self.flows), default=0)


class Span(NamedTuple):
    since: float
    until: float

    @property
    def slices(self) -> range:
        return range(math.ceil(self.since / SLICE_SECONDS), math.floor(self.until / SLICE_SECONDS))


class Burst(NamedTuple):
    """Requests to one entry point."""

    span: Span
    """Until the last answer."""
    seconds: float
    """For which they were sent."""


def rises(series: Series, idle: Span, burst: Burst) -> bool:
    """By more than chance. Probes and heartbeats come in a few slices, and what a load causes comes in nearly all."""
    usual, around = ([series[at] for at in each.slices] for each in (idle, burst.span))
    # A slow app makes its calls some time after the request.
    length = min(len(around), int(burst.seconds / SLICE_SECONDS) - 1)
    if min(len(usual), length) < _FEWEST_SLICES:
        return False
    loaded = max((around[at : at + length] for at in range(len(around) - length + 1)), key=sum)
    usual, loaded = _without_the_peak(usual), _without_the_peak(loaded)
    error = math.sqrt(sum(max(variance(each), fmean(each)) / len(each) for each in (usual, loaded)))
    return fmean(loaded) - fmean(usual) > _STANDARD_ERRORS * error


def _without_the_peak(counts: list[int]) -> list[int]:
    second_highest = sorted(counts)[-2]
    return [min(each, second_highest) for each in counts]


@dataclass
class Traffic:
    app: App
    names: Mapping[str, str] = field(default_factory=dict)
    """Of addresses outside the namespace."""
    _asked: dict[str, Series] = field(default_factory=lambda: defaultdict(Counter))
    """By the pod that was called."""
    _calls: dict[Dependency, dict[str, Series]] = field(default_factory=dict)
    """By the pod that made them."""
    _lookups: dict[str, Series] = field(default_factory=lambda: defaultdict(Counter))
    """By pod. Any datagram may be one."""
    _counted: set[str] = field(default_factory=set)
    """The pods whose kernel counts datagrams."""
    _connections: Counter[tuple[Dependency, str]] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        components = self.app.components.values()
        self._pods = {pod.name: pod for each in components for pod in each.pods if not pod.host_network}
        self._by_address = {address: pod for pod in self._pods.values() for address in pod.addresses}
        self._workload_of = {pod.name: each.name for each in components for pod in each.pods}

    def outside_addresses(self, watched: Iterable[Watched]) -> list[str]:
        peers = {flow.peer for each in watched for flow in each.flows if flow.way == "out" and _is_the_apps(flow)}
        return sorted(each for each in peers if each not in self._by_address and not service_at(self.app, each))

    def add(self, watched: Sequence[Watched]) -> None:
        """The app gets the dependencies."""
        every = [(self._pods[each.pod], each.since, flow) for each in watched for flow in each.flows]
        for pod, since, flow in sorted(every, key=lambda each: each[2].way == "in"):
            series = Counter(dict(enumerate(flow.traffic, round(since / SLICE_SECONDS))))
            other = self._by_address.get(flow.peer)
            if flow[:3] == ALL_CALLERS:
                self._asked[pod.name] += series
            elif flow.way == "out" and flow.port == _DNS_PORT:
                self._lookups[pod.name] += series
                self._counted |= {pod.name} if flow[:3] == ALL_DATAGRAMS else set()
            elif flow.way == "out" and _is_the_apps(flow):
                self._note(self._called(pod, flow, other), pod, flow, series)
            elif other and _is_the_apps(flow):
                # A brief connection may leave a trace only at the end that closed it.
                self._note(self._called_pod(other, pod, flow.port), other, flow, series)
        for dependency, by_pod in self._calls.items():
            weights = {pod: (series.total(), self._connections[dependency, pod]) for pod, series in by_pod.items()}
            dependency.seen_on = sorted(weights, key=weights.__getitem__, reverse=True)
        self.app.busy_pods = sorted(self._asked, key=lambda pod: -self._asked[pod].total())

    def reach_of(self, workloads: Iterable[str], idle: Span, burst: Burst) -> Reach:
        """For an entry point that these are known to answer."""

        def any_rises(parts: Sequence[Series]) -> bool:
            return any(rises(each, idle, burst) for each in (sum(parts, Series()), *parts))

        components = self.app.components
        calls = {each for each, by_pod in self._calls.items() if any_rises(list(by_pod.values()))}
        asked = {name for name, each in components.items() if any_rises(self._asked_of(each))}
        answering = {*workloads, *asked, *(each.callee for each in calls if each.callee in components)}
        # Nothing is known of what an unwatched one was asked, but its calls have a cause.
        callers = (components[each.caller] for each in calls)
        answering |= {each.name for each in callers if each.services and not each.watched}
        without_lookups = (name for name in answering if self._looks_nothing_up(name, burst))
        return Reach(frozenset(answering), frozenset(calls), frozenset(without_lookups))

    def _looks_nothing_up(self, workload: str, burst: Burst) -> bool:
        pods = [each.name for each in self.app.components[workload].pods if each.name in self._asked]
        slices = burst.span.slices[_WARM_UP_SLICES:]
        is_known = self.app.components[workload].watched and pods and self._counted.issuperset(pods)
        return bool(is_known) and not any(self._lookups[pod][at] for pod in pods for at in slices)

    def _asked_of(self, component: Component) -> list[Series]:
        return [self._asked[pod.name] for pod in component.pods if pod.name in self._asked]

    def _note(self, dependencies: Iterable[Dependency], caller: Pod, flow: Flow, series: Series) -> None:
        for each in dependencies:
            self._calls.setdefault(each, {}).setdefault(caller.name, Series()).update(series)
            self._connections[each, caller.name] += flow.connections

    def _called(self, pod: Pod, flow: Flow, callee: Pod | None) -> list[Dependency]:
        app, caller, address, port = self.app, self._workload_of[pod.name], flow.peer, flow.port
        if callee:
            return self._called_pod(pod, callee, port)
        if service := service_at(app, address):
            ports = [each for each in service["spec"].get("ports", ()) if each["port"] == port]
            return [found for each in ports for found in app.through(caller, service, each)]
        host = self.names.get(address)
        found = Dependency(
            caller, host or address, port, {"hosts": [host]} if host else {"cidrs": [address]}, port == 80
        )
        found.peers["ports"] = [port]
        found.declared = found.callee in app.components[caller].hosts
        found.may_have_other_addresses = not (host or found.declared)
        return [app.add(found)]

    def _called_pod(self, pod: Pod, callee: Pod, port: int) -> list[Dependency]:
        app, caller = self.app, self._workload_of[pod.name]
        component, numbers = app.components[self._workload_of[callee.name]], dict(callee.named_ports)
        if caller == component.name:
            return []
        routes = [
            (service, each)
            for service in component.services
            for each in service["spec"].get("ports", ())
            if numbers.get(target := each.get("targetPort", each["port"]), target) == port
        ]
        known = {each.service for each in app.dependencies_of(app.components[caller])}
        if routes:
            service, own = min(routes, key=lambda each: each[0]["metadata"]["name"] not in known)
            return [each for each in app.through(caller, service, own) if each.callee == component.name]
        peers: Json = {"podSelector": str(component.selector), "ports": [port]}
        if not component.has_own_matcher:  # Its selector may match other pods too.
            peers |= {"podSelector": component.selector.as_data(), "peerNames": [each.name for each in component.pods]}
        return [app.add(Dependency(caller, component.name, port, peers, may_speak_http({"port": port})))]


def _is_the_apps(flow: Flow) -> bool:
    return flow.port != _DNS_PORT and flow.port not in _MESH_PORTS
