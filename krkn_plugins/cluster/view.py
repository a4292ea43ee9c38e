"""What a kind may see when it plans: one namespace, read-only."""

import os
import re
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from krkn_plugins.cluster.api import Api, Listing
from krkn_plugins.cluster.resources import PODS, WORKLOADS
from krkn_plugins.model.objects import Owner, Pod, Workload


class ClusterView:
    """Pods are read once, so that matchers, floors and recovery all reason about the same moment."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api = api
        self.namespace = namespace

    @cached_property
    def pod_listing(self) -> Listing[Pod]:
        return self._api.list(PODS, self.namespace, Pod.from_json)

    def pods(self) -> list[Pod]:
        """Every pod of the namespace, in any state."""
        return self.pod_listing.items

    def workload(self, owner: Owner) -> Workload:
        return Workload(owner.kind, self._api.get(WORKLOADS[owner.kind], self.namespace, owner.name))

    def may_target(self, pod: Pod) -> bool:
        # Deleting the mirror of a static pod stops nothing, so it would pass for a fault that never was.
        static = pod.owner is not None and pod.owner.kind == "Node"
        return pod.live and not static and _own_identities().isdisjoint((pod.uid, pod.name))


@cache
def _own_identities() -> frozenset[str]:
    """The UID and name of the pod that this process runs in, if any."""
    identities = {os.environ.get("POD_NAME", ""), os.environ.get("HOSTNAME", "")}
    with suppress(OSError):
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
        identities.update(re.findall(r"/([0-9a-f-]{36})/etc-hosts /etc/hosts ", mounts))
    return frozenset(identities)
