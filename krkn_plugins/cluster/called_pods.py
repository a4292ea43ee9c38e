"""The pods that the calls to a host may need."""

from collections.abc import Iterator, Sequence
from functools import cache
from ipaddress import ip_address

from krkn_plugins.cluster.resources import CONFIG_MAPS, SERVICES, everywhere
from krkn_plugins.cluster.service_pods import selects
from krkn_plugins.cluster.transport import ignoring
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.addresses import Address, mentions_in
from krkn_plugins.model.configuration import Configuration
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.service_hosts import IN_THE_CLUSTER, ServiceHosts


def namespace_of(host: str, view: ClusterView) -> str:
    """That of the Service which it may name. It is the view's own unless the host points to another."""
    try:
        address = ip_address(host)
    except ValueError:
        labels = IN_THE_CLUSTER.sub("", host).split(".")
        # Only the pods tell `cart.shop` from `example.com`.
        could_name_one = len(labels) == 2 or (len(labels) > 2 and IN_THE_CLUSTER.search(host))
        return labels[-1] if could_name_one and view.elsewhere(labels[-1]).pods() else view.namespace
    if not address.is_loopback:
        with ignoring(403):
            for service in view.objects(everywhere(SERVICES)):
                if host in service["spec"].get("clusterIPs", ()):
                    return str(service["metadata"]["namespace"])
    return view.namespace


def needed_by(front: Json, services: Sequence[Json], view: ClusterView) -> Iterator[Pod]:
    """The Ready pods of that Service, then those of the Services that their settings name, and so on."""

    @cache
    def config_map(name: str) -> Json:
        with ignoring(403, 404):
            return dict(view.get(CONFIG_MAPS, name).get("data", {}))
        return {}

    hosts, configuration = ServiceHosts(view.namespace, services), Configuration(view.namespace, services, config_map)
    reached, seen = [front], [front]
    while reached:
        pods = [pod for pod in view.pods() if pod.ready and any(selects(each["spec"], pod) for each in reached)]
        yield from pods
        one_of_each = {pod.owner or pod.uid: pod for pod in pods}
        reached = []
        for details in view.details(list(one_of_each.values())):
            for host in _hosts_in(details.json["spec"], configuration):
                if (service := hosts.service_at(host)) and service not in seen:
                    seen.append(service)
                    reached.append(service)


def _hosts_in(pod_spec: Json, configuration: Configuration) -> Iterator[str]:
    for settings in configuration.of(pod_spec):
        mentions = (each for setting in settings for each in mentions_in(*setting))
        yield from (each.host for each in mentions if isinstance(each, Address))
