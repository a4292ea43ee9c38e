"""The dependencies and the outside hosts that a workload's settings name."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from ipaddress import ip_address

from krkn_plugins.audit.app import App, Dependency
from krkn_plugins.audit.component import Component
from krkn_plugins.audit.state import STORE_PORTS
from krkn_plugins.model.addresses import Address, Mention, mentions_in, with_ports
from krkn_plugins.model.configuration import Configuration
from krkn_plugins.model.objects import Json
from krkn_plugins.model.service_hosts import IN_THE_CLUSTER, ServiceHosts

_DOMAIN_NAME = re.compile(r"([a-z0-9][-a-z0-9]*\.)+[a-z][-a-z0-9]*")


def add_declared(app: App, config_map: Callable[[str], Json]) -> None:
    configuration = Configuration(app.namespace, app.services, config_map)
    service_of = cache(ServiceHosts(app.namespace, app.services).service_at)

    # Many workloads may share one ConfigMap.
    @cache
    def mentions(key: str, text: str) -> list[Mention]:
        return list(mentions_in(key, text))

    for component in app.components.values():
        named: list[tuple[Address, Json]] = []
        for settings in configuration.of(component.pod_spec):
            for address in with_ports([each for setting in settings for each in mentions(*setting)]):
                if service := service_of(address.host):
                    named.append((address, service))
                elif address.is_clear and _is_outside(address.host, app.namespace):
                    component.hosts.add(address.host)
                    _add_store(app, component, address)
        _add_calls(app, component, named)


def service_at(app: App, host: str) -> Json | None:
    return ServiceHosts(app.namespace, app.services).service_at(host)


def _is_outside(host: str, namespace: str) -> bool:
    """A name with no dot is looked up in the namespace."""
    if _DOMAIN_NAME.fullmatch(host):
        return not IN_THE_CLUSTER.sub("", host).endswith((f".{namespace}", ".localhost"))
    try:
        address = ip_address(host)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified)


def _add_store(app: App, component: Component, address: Address) -> None:
    """Any other outside address counts only once it is seen, since many are just links."""
    for port in sorted(STORE_PORTS.intersection((address.port,) if address.port else address.likely_ports))[:1]:
        peers = {"hosts" if _DOMAIN_NAME.fullmatch(address.host) else "cidrs": [address.host], "ports": [port]}
        app.add(Dependency(component.name, address.host, port, peers, may_be_http=False, declared=True))


def _add_calls(app: App, component: Component, named: Iterable[tuple[Address, Json]]) -> None:
    calls: list[tuple[Json, Json]] = []
    without_a_port: list[Json] = []
    for address, service in named:
        ports = _ports_called(address, service)
        calls += ((service, each) for each in ports)
        if not (ports or address.port):
            without_a_port.append(service)
        if "externalName" in service["spec"] and (address.is_clear or ports or not address.port):
            component.hosts.add(service["spec"]["externalName"].removesuffix("."))
    # The first port is only a guess, and a name is often set apart just to be used in a URL.
    called = {service["metadata"]["name"] for service, _ in calls}
    for service in without_a_port:
        if service["metadata"]["name"] not in called:
            ports = sorted(service["spec"].get("ports", ()), key=lambda each: each.get("protocol", "TCP") != "TCP")
            calls += ((service, each) for each in ports[:1])
    for service, port in calls:
        for dependency in app.through(component.name, service, port):
            dependency.declared = True


def _ports_called(address: Address, service: Json) -> list[Json]:
    """A pod behind a headless Service is called on its own port."""
    ports: list[Json] = service["spec"].get("ports", [])
    numbers = (address.port,) if address.port else address.likely_ports
    if not ports and address.is_clear and "externalName" in service["spec"]:
        return [{"port": each} for each in numbers]
    own = [each for each in ports if each["port"] in numbers]
    return own or [each for each in ports if each.get("targetPort") in numbers]
