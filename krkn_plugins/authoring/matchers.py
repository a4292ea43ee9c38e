"""Which pods and workloads a scenario is about."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins.authoring.pod_filter import PodFilter
from krkn_plugins.cluster.resources import PODS, WORKLOADS, Permission, may
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Owner, Pod, Workload
from krkn_plugins.model.roles import Role
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.spec import AsInput, NeverBlank, Spec, refuse
from krkn_plugins.model.values import CommaSeparated, ObjectName


class _Matchers(Spec):
    deployment_name: ObjectName | None = Field(None, title="Deployment", description="A Deployment, by name.")
    daemonset_name: ObjectName | None = Field(None, title="DaemonSet", description="A DaemonSet, by name.")
    statefulset_name: ObjectName | None = Field(None, title="StatefulSet", description="A StatefulSet, by name.")

    @property
    def owners(self) -> list[Owner]:
        names = {
            "Deployment": self.deployment_name,
            "DaemonSet": self.daemonset_name,
            "StatefulSet": self.statefulset_name,
        }
        return [Owner(kind, name) for kind, name in names.items() if name]

    def on_workloads(self, *verbs: str) -> set[Permission]:
        return {each for owner in self.owners for each in may(WORKLOADS[owner.kind], *verbs, name=owner.name)}


class PodMatchers(_Matchers):
    """The pods that any of the fields selects, and that meet all of `where`."""

    labels: Selector | None = Field(None, description="Pods by label, such as app=web,!canary.")
    pod_name: ObjectName | None = Field(None, title="Pod", description="One pod, by name.")
    pod_names: Annotated[tuple[ObjectName, ...], CommaSeparated] = Field(
        (), title="Pods", description="Several pods, by name."
    )

    where: Annotated[PodFilter | None, AsInput(name="where"), NeverBlank] = Field(
        None, description="Conditions that each must meet too."
    )

    @property
    def names(self) -> set[str]:
        return {*self.pod_names, *filter(None, [self.pod_name])}

    @property
    def role(self) -> Role | None:
        return self.where.role if self.where else None

    def with_any_role(self) -> Self:
        return self.model_copy(update={"where": self.where and self.where.model_copy(update={"role": None})})

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if self.labels is None and not self.names and not self.owners:
            refuse((), "give at least one of labels, podName, deploymentName, daemonsetName, statefulsetName")
        return self

    def permissions(self) -> set[Permission]:
        return may(PODS, "list") | self.on_workloads("get") | (self.where.permissions() if self.where else set())

    def select(self, view: ClusterView) -> list[Pod]:
        """In name order. A named pod or workload that is not there is an error."""
        selectors = {owner: view.workload(owner).selector for owner in self.owners}
        names = self.names
        if names and (missing := names - {pod.name for pod in view.pods()}):
            raise ChaosError(f"there is no pod {min(missing)} in namespace {view.namespace}")
        # chaos_zookoo reads `labels: {}` beside a name as unset, so there it must not mean every pod.
        named = bool(names or selectors)
        labels = None if named and self.labels == Selector() else self.labels

        def matches(pod: Pod) -> bool:
            owned = pod.owner in selectors and selectors[pod.owner].matches(pod.labels)
            return owned or pod.name in names or (labels is not None and labels.matches(pod.labels))

        found = sorted((pod for pod in view.pods() if matches(pod) and view.may_target(pod)), key=lambda p: p.name)
        return self.where.keep(found, view) if self.where else found


class WorkloadMatchers(_Matchers):
    """Workloads by name. chaos_zookoo lets the two pod fields stand here unused, so they only warn."""

    labels: Annotated[Selector | None, AsInput(hidden=True)] = None
    pod_name: Annotated[str | None, AsInput(hidden=True)] = None

    @model_validator(mode="after")
    def _names_a_workload(self) -> Self:
        if not self.owners:
            refuse((), "give at least one of deploymentName, daemonsetName, statefulsetName")
        return self

    def permissions(self) -> set[Permission]:
        return self.on_workloads("get", "patch", "watch")

    def warnings(self) -> list[str]:
        unused = self.labels is not None or self.pod_name
        return ["labels and podName are ignored: this kind acts on whole workloads, by name"] if unused else []

    def select(self, view: ClusterView) -> list[Workload]:
        return [view.workload(owner) for owner in self.owners]
