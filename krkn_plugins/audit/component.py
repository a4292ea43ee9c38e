"""What an audit knows of one workload."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from krkn_plugins.audit.budgets import evictions_allowed, selects
from krkn_plugins.audit.rollouts import most_away
from krkn_plugins.audit.spec_signs import needs_an_answer
from krkn_plugins.audit.state import data_mounts, is_on_persistent_volumes, keeps_state
from krkn_plugins.model.node import Node
from krkn_plugins.model.objects import Json, Owner, Pod, Workload, controller_of, lasting_containers
from krkn_plugins.model.pod_details import Mount, mounts_of
from krkn_plugins.model.roles import Role, Roles, by_labels, by_services, questions_for
from krkn_plugins.model.selectors import Selector


def leads_to(service: Json, labels: Mapping[str, str]) -> bool:
    return bool(wanted := service["spec"].get("selector")) and wanted.items() <= labels.items()


class Answer(NamedTuple):
    """A GET that a workload was seen to answer with 200."""

    host: str
    port: int
    """The pod's own."""
    path: str
    is_health_check: bool


@dataclass
class Component:
    """A workload, with what belongs to it."""

    workload: Workload
    pods: list[Pod]
    services: list[Json]
    budgets: list[Json]
    autoscaler: Json | None = None
    hosts: set[str] = field(default_factory=set)
    """The names and addresses outside the namespace that its settings give as something to call."""
    answers: list[Answer] = field(default_factory=list)
    watched: bool = False
    """Whether its connections were seen."""
    loss_breaks_the_app: bool = False
    """Whether the app was seen not to get over the loss of one of its pods."""
    primary_was_replaced: bool = False
    """Whether a trial made another pod its primary."""
    has_own_matcher: bool = True
    """As a Deployment, StatefulSet or DaemonSet has. Any other can be neither restarted nor patched like those."""
    nodes: Sequence[Node] | None = None
    """All of the cluster's, if they may be read."""
    budget_sizes: Mapping[str, int] = field(default_factory=dict)
    """By a budget's name, the pods that it selects, of any workload."""

    @property
    def name(self) -> str:
        return self.workload.name

    @property
    def kind(self) -> str:
        return self.workload.kind

    @property
    def spec(self) -> Json:
        return dict(self.workload.json["spec"])

    @property
    def pod_spec(self) -> Json:
        return dict(self.spec["template"]["spec"])

    @property
    def selector(self) -> Selector:
        return self.workload.selector

    @property
    def matchers(self) -> Json:
        """Those of a scenario that selects its pods and no other."""
        if self.has_own_matcher:
            return {f"{self.kind.lower()}Name": self.name}
        return {"labels": self.selector.as_data(), "where": {"ownerKind": self.kind, "ownerNames": [self.name]}}

    @property
    def annotations(self) -> Mapping[str, str]:
        """Its own, and those that it gives its pods."""
        return {**self.workload.template_annotations, **self.workload.json["metadata"].get("annotations", {})}

    @property
    def probed_paths(self) -> list[str]:
        probes = (self.container.get(each, {}) for each in ("readinessProbe", "livenessProbe", "startupProbe"))
        return ["/" + path.removeprefix("/") for each in probes if (path := each.get("httpGet", {}).get("path"))]

    @property
    def has_secret_settings(self) -> bool:
        mounted = {each["name"] for each in self.container.get("volumeMounts", ())}
        volumes = [each for each in self.pod_spec.get("volumes", ()) if each["name"] in mounted]
        sources = [*volumes, *(part for each in volumes for part in each.get("projected", {}).get("sources", ()))]
        sources += [
            *self.container.get("envFrom", ()),
            *(each.get("valueFrom", {}) for each in self.container.get("env", ())),
        ]
        is_in_a_vault = any("secret" in each.get("csi", {}).get("driver", "") for each in volumes)
        return is_in_a_vault or any(each.keys() & {"secret", "secretRef", "secretKeyRef"} for each in sources)

    @property
    def refuses_evictions(self) -> bool:
        """Whether a budget keeps one of its pods even now that all of them are Ready."""
        return any(self.is_blocked(each) for each in self.pods)

    def is_blocked(self, pod: Pod) -> bool:
        budgets = self.budgets_of(pod)
        return len(budgets) > 1 or any(not self.evictions_under(each) for each in budgets)

    def pods_under(self, budget: Json, replicas: int) -> int:
        """At that size. A budget may select only some, such as a database's primary."""
        selected = sum(selects(budget, each.labels) for each in self.pods)
        if selected == len(self.pods):
            return replicas
        return max(1, selected - (self.replicas - replicas)) if selected else 0

    def evictions_under(self, budget: Json, fewer_pods: int = 0) -> int:
        """How many it allows at once while every pod is Ready."""
        return evictions_allowed(budget, self.budget_sizes[budget["metadata"]["name"]] - fewer_pods)

    @property
    def replicas(self) -> int:
        return int(self.spec.get("replicas", len(self.pods)))

    @property
    def fewest_replicas(self) -> int:
        """That its autoscaler may leave, short of none."""
        least = self.autoscaler["spec"].get("minReplicas", 1) if self.autoscaler else self.replicas
        return int(max(1, min(least, self.replicas)))

    @property
    def fewest_behind_a_service(self) -> int:
        """A Service may lead to only some of its pods, such as a database's primary."""
        counts = (sum(leads_to(each, pod.labels) for pod in self.pods) for each in self.services)
        return min([self.replicas, *(each for each in counts if 0 < each < len(self.pods))])

    @property
    def container(self) -> Json:
        """The one that its Services lead to, or else the first."""
        containers = self.pod_spec["containers"]
        serving = (
            each
            for each in containers
            if any(self.port in (port["containerPort"], port.get("name")) for port in each.get("ports", ()))
        )
        return dict(next(serving, containers[0]))

    @property
    def port(self) -> int | str | None:
        """The first TCP port that a Service leads to."""
        ports = (each for each in self.service_ports if each.get("protocol", "TCP") == "TCP")
        return next((each.get("targetPort", each["port"]) for each in ports), None)

    @property
    def service_ports(self) -> list[Json]:
        return [port for service in self.services for port in service["spec"].get("ports", ())]

    def number_of(self, service_port: Json) -> int | None:
        """The pod's port that it leads to."""
        if isinstance(target := service_port.get("targetPort", service_port["port"]), int):
            return target
        ports = (port for each in lasting_containers({"spec": self.pod_spec}) for port in each.get("ports", ()))
        return next((each["containerPort"] for each in ports if each.get("name") == target), None)

    @property
    def grace_seconds(self) -> int:
        return int(self.pod_spec.get("terminationGracePeriodSeconds", 30))

    @property
    def opts_out(self) -> bool:
        every_pod = bool(self.pods) and all(each.opts_out for each in self.pods)
        return every_pod or any(each.opts_out for each in self.workload.touched)

    @property
    def owner(self) -> Owner | None:
        """The object in which to change it, if no patch of its own would do."""
        metadata = self.workload.json["metadata"]
        if self.has_own_matcher:
            return controller_of(metadata)
        # Strimzi marks no owner of a pod set as its controller.
        owners = (Owner(each["kind"], each["name"]) for each in metadata.get("ownerReferences", ()))
        return next(owners, self.workload.as_owner)

    @cached_property
    def keeps_state(self) -> bool:
        return keeps_state(self.workload, self.services)

    @property
    def loses_state_with_a_pod(self) -> bool:
        return self.keeps_state and not is_on_persistent_volumes(self.pod_spec, self.container, self.mounts)

    @property
    def may_keep_state(self) -> bool:
        """Also if it only writes to a volume, which is enough of a doubt for a fix."""
        return self.keeps_state or bool(data_mounts(self.mounts))

    @property
    def has_a_primary(self) -> bool:
        """As far as can be told with no question to the store."""
        if not self.keeps_state or self.replicas < 2:
            return False
        if roles := self.roles_of(self.pods):
            return Role.PRIMARY in roles.values()
        return any(questions_for({"containers": [self.container]}))

    def roles_of(self, pods: Sequence[Pod]) -> Roles:
        return by_labels(pods) or by_services(pods, self.services)

    @property
    def majority(self) -> int:
        return self.replicas // 2 + 1

    @property
    def mounts(self) -> list[Mount]:
        """A claim that a StatefulSet makes for each pod has the name of its template."""
        names = (each["metadata"]["name"] for each in self.spec.get("volumeClaimTemplates", ()))
        claims = [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in names]
        return mounts_of(self.pod_spec | {"volumes": [*self.pod_spec.get("volumes", ()), *claims]})

    @property
    def recreates(self) -> bool:
        """Its strategy stops every pod before it starts a new one."""
        return bool(self.spec.get("strategy", {}).get("type") == "Recreate")

    @property
    def left_in_a_rollout(self) -> int:
        """The fewest pods that it has while they are replaced."""
        return max(0, self.replicas - most_away(self.workload, self.replicas))

    @property
    def needs_a_node_each(self) -> bool:
        """Then there may be no room for a further pod."""
        spec = self.pod_spec
        ports = (port for each in spec["containers"] for port in each.get("ports", ()))
        apart = (
            spec.get("affinity", {}).get("podAntiAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
        )
        return bool(apart or spec.get("hostNetwork") or any("hostPort" in each for each in ports))

    def budgets_of(self, pod: Pod) -> list[Json]:
        return [each for each in self.budgets if selects(each, pod.labels)]

    def asking_probe(self, name: str) -> Json | None:
        probe: Json | None = self.container.get(name)
        return probe if needs_an_answer(probe) else None


def seconds_to_fail(probe: Json) -> int:
    period, timeout = probe.get("periodSeconds", 10), probe.get("timeoutSeconds", 1)
    return int(max(period, timeout) * probe.get("failureThreshold", 3) + timeout)
