"""The parts of a document around its settings."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from krkn_plugins.model.patterns import Pattern
from krkn_plugins.model.policy import PolicySpec
from krkn_plugins.model.reach import Reach
from krkn_plugins.model.spec import NeverBlank, Spec, refuse
from krkn_plugins.model.values import CommaSeparated, Name, Namespace

API_VERSIONS = (
    "chaos.chaosplane.io/v1alpha1",
    "chaos.chaosplane.dev/v1alpha1",
    "chaosplane.dev/v1alpha1",
)


def _known_api_version(given: str) -> str:
    if given.strip() not in API_VERSIONS:
        raise ValueError(f"{given!r} is not known; write {API_VERSIONS[0]}")
    return given


class Metadata(Spec):
    name: Name | None = None
    namespace: Namespace | None = None
    namespaces: Annotated[tuple[Namespace, ...], CommaSeparated, NeverBlank] = ()
    namespace_pattern: Annotated[Pattern | None, NeverBlank] = None
    standalone: bool = False  # It runs beside workflows, and not only when one names it.
    # It may run only against the cluster of this file's current context.
    kubeconfig: Annotated[Name | None, NeverBlank] = None
    labels: dict[str, str] | None = None
    generation: int = 1
    # The rest is what Kubernetes adds, so that the output of `kubectl get` can be run.
    annotations: Any = None
    creation_timestamp: Any = None
    deletion_grace_period_seconds: Any = None
    deletion_timestamp: Any = None
    finalizers: Any = None
    generate_name: Any = None
    managed_fields: Any = None
    owner_references: Any = None
    resource_version: Any = None
    self_link: Any = None
    uid: Any = None

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if sum(map(bool, (self.namespace, self.namespaces, self.namespace_pattern))) > 1:
            refuse("namespace", "give only one of namespace, namespaces and namespacePattern")
        return self

    @model_validator(mode="after")
    def _is_not_aborted(self) -> Self:
        annotations = self.annotations if isinstance(self.annotations, dict) else {}
        for key in (each for each in ("chaosplane.io/abort", "chaosplane.dev/abort") if each in annotations):
            if str(annotations[key]).lower() == "true":
                refuse("annotations", f"{key} says that it is aborted; remove the annotation to run it")
        return self

    @property
    def reach(self) -> Reach | None:
        several = self.namespaces or self.namespace_pattern
        return Reach(tuple(dict.fromkeys(self.namespaces)), self.namespace_pattern) if several else None


class Envelope(Spec):
    api_version: Annotated[str, AfterValidator(_known_api_version)] | None = None
    kind: str
    name: Name | None = None
    metadata: Metadata | None = None
    status: Any = None

    @model_validator(mode="after")
    def _has_one_name(self) -> Self:
        if self.name and self.metadata and self.metadata.name not in (None, self.name):
            refuse("name", f"differs from metadata.name, which is {self.metadata.name}; keep one")
        return self


class ScenarioDocument(Envelope):
    scenario: dict[str, Any]


class PolicyDocument(Envelope):
    spec: PolicySpec
