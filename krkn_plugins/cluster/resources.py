"""The API resources in use, and their addresses."""

from dataclasses import dataclass, field, replace
from urllib.parse import quote


@dataclass(frozen=True, order=True)
class Resource:
    group: str
    plural: str
    kind: str
    version: str = "v1"
    namespaced: bool = True
    """Whether a Role can grant it, and requests for it name a namespace."""

    @property
    def root(self) -> str:
        return f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}".removeprefix("/")

    def path(self, namespace: str | None, name: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and self.namespaced else ""
        plural, _, subresource = self.plural.partition("/")
        return "/".join(filter(None, (self.root + scope, plural, quote(name, safe=""), subresource)))


@dataclass(frozen=True, order=True)
class Permission:
    resource: Resource
    verb: str
    name: str = ""
    """The one object that it is for, if it is not for all."""
    checked_first: bool = field(default=True, compare=False)
    """Otherwise a run starts without it, and fails only if it turns out to need it."""

    def described(self, namespace: str) -> str:
        scope = f"in namespace {namespace}" if self.resource.namespaced else "at cluster scope"
        return " ".join(filter(None, (self.verb, self.resource.plural, self.name, scope)))


def may(resource: Resource, *verbs: str, name: str = "") -> set[Permission]:
    return {Permission(resource, verb, name) for verb in verbs}


def may_need(resource: Resource, *verbs: str, name: str = "") -> set[Permission]:
    return {Permission(resource, verb, name, checked_first=False) for verb in verbs}


def everywhere(resource: Resource) -> Resource:
    return replace(resource, namespaced=False)


PODS = Resource("", "pods", "Pod")
POD_LOGS = Resource("", "pods/log", "Pod")
POD_EXEC = Resource("", "pods/exec", "Pod")
POD_ATTACH = Resource("", "pods/attach", "Pod")
SECRETS = Resource("", "secrets", "Secret")
SERVICE_ACCOUNTS = Resource("", "serviceaccounts", "ServiceAccount")
EVENTS = Resource("", "events", "Event")
EPHEMERAL_CONTAINERS = Resource("", "pods/ephemeralcontainers", "Pod")
SERVICES = Resource("", "services", "Service")
ENDPOINT_SLICES = Resource("discovery.k8s.io", "endpointslices", "EndpointSlice")
BUDGETS = Resource("policy", "poddisruptionbudgets", "PodDisruptionBudget")
AUTOSCALERS = Resource("autoscaling", "horizontalpodautoscalers", "HorizontalPodAutoscaler", "v2")
EVICTIONS = Resource("", "pods/eviction", "Eviction")
DEPLOYMENTS = Resource("apps", "deployments", "Deployment")
DAEMON_SETS = Resource("apps", "daemonsets", "DaemonSet")
STATEFUL_SETS = Resource("apps", "statefulsets", "StatefulSet")
REPLICA_SETS = Resource("apps", "replicasets", "ReplicaSet")
JOBS = Resource("batch", "jobs", "Job")
REPLICATION_CONTROLLERS = Resource("", "replicationcontrollers", "ReplicationController")
NODES = Resource("", "nodes", "Node", namespaced=False)
# A Role can grant the reading of its own namespace.
NAMESPACES = Resource("", "namespaces", "Namespace")
CLAIMS = Resource("", "persistentvolumeclaims", "PersistentVolumeClaim")
CONFIG_MAPS = Resource("", "configmaps", "ConfigMap")
LEASES = Resource("coordination.k8s.io", "leases", "Lease")
ACCESS_REVIEWS = Resource("authorization.k8s.io", "selfsubjectaccessreviews", "SelfSubjectAccessReview")
SELF_REVIEWS = Resource("authentication.k8s.io", "selfsubjectreviews", "SelfSubjectReview", namespaced=False)
_CHAOSPLANE_GROUPS = ("chaos.chaosplane.io", "chaos.chaosplane.dev")
# A policy applies wherever it is stored, so they are read across namespaces.
POLICIES = tuple(
    Resource(group, "blastradiuspolicies", "BlastRadiusPolicy", "v1alpha1", namespaced=False)
    for group in _CHAOSPLANE_GROUPS
)
EXPERIMENTS = tuple(Resource(group, "chaosexperiments", "ChaosExperiment", "v1alpha1") for group in _CHAOSPLANE_GROUPS)
WORKFLOWS = Resource(_CHAOSPLANE_GROUPS[0], "chaosworkflows", "ChaosWorkflow", "v1alpha1")
WORKFLOW_STATUSES = replace(WORKFLOWS, plural="chaosworkflows/status")

WORKLOADS = {each.kind: each for each in (DEPLOYMENTS, DAEMON_SETS, STATEFUL_SETS, REPLICA_SETS)}
SELECTING_PODS = (SERVICES, BUDGETS, *WORKLOADS.values(), JOBS, REPLICATION_CONTROLLERS)
_OTHER_OWNERS = (
    JOBS,
    Resource("batch", "cronjobs", "CronJob"),
    Resource("argoproj.io", "rollouts", "Rollout", "v1alpha1"),
)
OWNERS = WORKLOADS | {each.kind: each for each in _OTHER_OWNERS}
"""Those whose opt-out spares their pods."""
