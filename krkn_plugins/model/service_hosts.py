"""The names and addresses by which a namespace's Services are called."""

import re
from collections.abc import Iterable

from krkn_plugins.model.objects import Json

IN_THE_CLUSTER = re.compile(r"\.svc(\..*)?$")
_POD_OR_PORT = re.compile(r"[^.]+-[0-9]+\.|_[^.]+\._tcp\.")


class ServiceHosts:
    def __init__(self, namespace: str, services: Iterable[Json]) -> None:
        self._by_host: dict[str, Json] = {}
        for service in services:
            name = service["metadata"]["name"]
            for host in (name, f"{name}.{namespace}", *service["spec"].get("clusterIPs", ())):
                self._by_host[host] = service

    def service_at(self, host: str) -> Json | None:
        """By any of its names or addresses, or the name of one of its pods or ports."""
        short = IN_THE_CLUSTER.sub("", host)
        if short not in self._by_host and (prefix := _POD_OR_PORT.match(short)):
            short = short[prefix.end() :]
        return self._by_host.get(short)
