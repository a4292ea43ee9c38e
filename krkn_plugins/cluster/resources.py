"""The API resources in use, and their addresses."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True, order=True)
class Resource:
    group: str
    plural: str
    kind: str
    version: str = "v1"

    def path(self, namespace: str | None, name: str = "") -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        plural, _, subresource = self.plural.partition("/")
        return "/".join(filter(None, (root + scope, plural, quote(name, safe=""), subresource)))


@dataclass(frozen=True, order=True)
class Permission:
    resource: Resource
    verb: str


def may(resource: Resource, *verbs: str) -> set[Permission]:
    return {Permission(resource, verb) for verb in verbs}


PODS = Resource("", "pods", "Pod")
EVICTIONS = Resource("", "pods/eviction", "Eviction")
DEPLOYMENTS = Resource("apps", "deployments", "Deployment")
DAEMON_SETS = Resource("apps", "daemonsets", "DaemonSet")
STATEFUL_SETS = Resource("apps", "statefulsets", "StatefulSet")
REPLICA_SETS = Resource("apps", "replicasets", "ReplicaSet")

WORKLOADS = {each.kind: each for each in (DEPLOYMENTS, DAEMON_SETS, STATEFUL_SETS, REPLICA_SETS)}
