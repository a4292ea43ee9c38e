"""A command, and the pod of the app in which it is to run."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.exec import Place
from krkn_plugins.cluster.resources import POD_EXEC, PODS, Permission, may
from krkn_plugins.cluster.roles import role_permissions, with_role
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.image import STEP_LABEL
from krkn_plugins.model.masking import masked
from krkn_plugins.model.objects import Pod
from krkn_plugins.model.roles import Role
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.spec import AlsoSpelt, NeverBlank, Spec, refuse
from krkn_plugins.model.values import Namespace, ObjectName
from krkn_plugins.model.words import without_escapes
from krkn_plugins.runtime.secret_values import revealed

_LONGEST_OUTPUT = 400


class PodCommand(Spec):
    command: tuple[str, ...] = Field(min_length=1, description="The program and its arguments. No shell reads them.")
    label_selector: Annotated[Selector | None, AlsoSpelt("labels")] = None
    pod_name: ObjectName | None = None
    role: Annotated[Role | None, NeverBlank] = Field(None, description="Only in a store's primary, or in a replica.")
    container: Annotated[ObjectName | None, AlsoSpelt("containerName")] = Field(None, description="Default: the first.")
    namespace: Namespace | None = Field(None, description="Default: the scenario's.")

    @model_validator(mode="after")
    def _selects_one_way(self) -> Self:
        if (self.label_selector is None) == (self.pod_name is None):
            refuse("labelSelector", "give exactly one of labelSelector and podName")
        return self

    def permissions(self) -> set[Permission]:
        return may(PODS, "list") | may(POD_EXEC, "get", "create") | (role_permissions() if self.role else set())

    def place(self, api: Api, namespace: str) -> Place | None:
        """None if no running pod matches."""
        namespace, by_name = self.namespace or namespace, f"metadata.name={self.pod_name}" if self.pod_name else ""
        found = api.list(PODS, namespace, dict, labelSelector=without_steps(self.label_selector), fieldSelector=by_name)
        first_containers = {each["metadata"]["name"]: each["spec"]["containers"][0]["name"] for each in found.items}
        pods = [pod for pod in map(Pod.from_json, found.items) if pod.live and pod.phase == "Running"]
        if self.role:
            pods = with_role(self.role, pods, ClusterView(api, namespace))
        if not pods:
            return None
        name = min(pods, key=lambda pod: (not pod.ready, pod.name)).name
        return Place(namespace, name, self.container or first_containers[name])


def without_steps(selector: Selector | None) -> str:
    return ",".join(filter(None, (str(selector or ""), f"!{STEP_LABEL}")))


def end_of(output: str) -> str:
    """Masked first, since the cut could leave half of a secret."""
    return " ".join(without_escapes(masked(output, revealed.copy())).split())[-_LONGEST_OUTPUT:]
