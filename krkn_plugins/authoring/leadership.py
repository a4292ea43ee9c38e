"""The primary of a store that a fault is to replace, and all from which it can be cut off."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from krkn_plugins.authoring.matchers import PodMatchers
from krkn_plugins.cluster.resources import ENDPOINT_SLICES, SERVICES, Permission, may_need
from krkn_plugins.cluster.roles import Source, find_roles, no_roles, with_siblings
from krkn_plugins.cluster.transport import ignoring
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.pod_details import PodDetails
from krkn_plugins.model.roles import Role, questions_for
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.words import some

_SENTINEL_PORT = 26379
# Of ZooKeeper, etcd, the API server, Consul and Sentinel.
_ELECTORS_PORTS = [2181, 2379, 6443, 8500, 8501, _SENTINEL_PORT]
_ELECTORS_NAME = re.compile(r"(^|-)(sentinel|etcd|zookeeper)(-|$)|^rfs-")
_API_NAMESPACE = "default"


@dataclass(frozen=True)
class Leadership:
    primary: Pod
    members: Sequence[Pod]
    """With the primary."""
    replicas: Sequence[Pod]
    source: Source
    ends_early: bool = False
    """Whether the hold ends soon after a replica has taken over."""

    @classmethod
    def among(cls, matchers: PodMatchers, view: ClusterView) -> Self | None:
        """None if nothing matches. A pod that is alone counts as a primary, unless it says otherwise."""
        if not (matches := matchers.with_any_role().select(view)):
            return None
        members = with_siblings(matches, view)
        source, roles = find_roles(members, view)
        if not roles and len(members) > 1:
            raise no_roles(members)
        primaries = [pod for pod in matches if not roles or roles.get(pod.name) is Role.PRIMARY]
        names = [name for name, role in roles.items() if role is Role.PRIMARY]
        if len(names) > 1:
            raise ChaosError(f"each of {some(names)} is a primary; match the pods of one store that has only one")
        if not primaries:
            other = f", but {names[0]} is" if names else ""
            raise ChaosError(f"none of {some(pod.name for pod in matches)} is the primary{other}")
        replicas = [pod for pod in members if roles.get(pod.name) is Role.REPLICA and pod.phase == "Running"]
        return cls(primaries[0], members, replicas, source)

    @staticmethod
    def permissions_to_isolate() -> dict[str, set[Permission]]:
        return {_API_NAMESPACE: may_need(ENDPOINT_SLICES, "list")}

    def container_of(self, pod: PodDetails) -> str:
        """The one that runs the store, as far as its spec tells."""
        return next((each.container for each in questions_for(pod.spec)), pod.spec["containers"][0]["name"])

    def isolation(self, electors: Selector | None, view: ClusterView) -> Json:
        """The settings that cut the primary off from the other members and from whatever may elect one."""
        sentinels = [
            each["spec"].get("selector")
            for each in view.objects(SERVICES)
            if {port.get("targetPort") for port in each["spec"].get("ports", ())} == {_SENTINEL_PORT}
        ]

        def elects(pod: Pod) -> bool:
            is_a_sentinel = any(each and each.items() <= pod.labels.items() for each in sentinels)
            return is_a_sentinel or bool(_ELECTORS_NAME.search(pod.name) or (electors and electors.matches(pod.labels)))

        peers = [*with_siblings(self.members, view), *filter(elects, view.pods())]
        # The address of a pod with hostNetwork is also that of its node's callers.
        others = (pod for pod in peers if pod.live and pod.uid != self.primary.uid and not pod.host_network)
        groups = [
            {"cidrs": sorted({address for pod in others for address in pod.addresses})},
            {"cidrs": ["0.0.0.0/0", "::/0"], "ports": _ELECTORS_PORTS},
            *_api_servers(view),
        ]
        return {"peers": groups, "direction": "both", "probes": {}}


def _api_servers(view: ClusterView) -> Iterator[Json]:
    """Some networks put these in place of the Service's address before a packet leaves the pod."""
    with ignoring(403):
        wanted = Selector.parse("kubernetes.io/service-name=kubernetes")
        for found in view.elsewhere(_API_NAMESPACE).objects(ENDPOINT_SLICES, wanted):
            addresses = sorted(address for each in found.get("endpoints") or () for address in each["addresses"])
            if ports := [each["port"] for each in found.get("ports") or ()]:
                yield {"cidrs": addresses, "ports": ports}
