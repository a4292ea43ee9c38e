"""The `spec` of a ChaosWorkflow, and a workflow whose steps are resolved."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from random import Random
from typing import Any, Self

from pydantic import Field, model_validator

from krkn_plugins.model.events import Subject
from krkn_plugins.model.image import WORKFLOW_KIND
from krkn_plugins.model.objects import Json
from krkn_plugins.model.spec import Choice, FieldPath, Spec, refuse, refuse_all
from krkn_plugins.model.values import Duration, Name, Namespace
from krkn_plugins.model.words import some, suggestion
from krkn_plugins.runtime.kind import Scenario


class TemplateType(Choice):
    EXPERIMENT = "experiment"
    DELAY = "delay"


class ExperimentRef(Spec):
    name: Name
    namespace: Namespace | None = None


class Delay(Spec):
    duration: Duration


class Template(Spec):
    name: Name = Field(description="Unique in the workflow.")
    type: TemplateType
    dependencies: tuple[Name, ...] = Field((), description="Templates that must end first.")
    experiment_ref: ExperimentRef | None = Field(None, description="The document to run, for one tick.")
    experiment: dict[str, Any] | None = Field(None, description="The document to run, inline.")
    delay: Delay | None = None

    @model_validator(mode="after")
    def _has_its_settings(self) -> Self:
        blocks: dict[TemplateType, dict[str, object]] = {
            TemplateType.EXPERIMENT: {"experimentRef": self.experiment_ref, "experiment": self.experiment},
            TemplateType.DELAY: {"delay": self.delay},
        }
        own = blocks[self.type]
        given = [key for each in blocks.values() for key, block in each.items() if block is not None]
        if stray := [key for key in given if key not in own]:
            refuse(stray[0], f"does not belong in a template of type {self.type}")
        if len(given) != 1:
            refuse("type", f"a template of type {self.type} needs exactly one of: {', '.join(own)}")
        return self


class ErrorStrategy(Choice):
    ABORT = "abort"


class ErrorHandling(Spec):
    strategy: ErrorStrategy = Field(ErrorStrategy.ABORT, description="What a failed template does to the rest.")


class Execution(Spec):
    max_parallelism: int = Field(0, ge=0, description="Experiments and delays at once; 0 is no limit.")


class WorkflowSpec(Spec):
    templates: tuple[Template, ...] = Field(min_length=1)
    error_handling: ErrorHandling = Field(default_factory=ErrorHandling)
    execution: Execution = Field(default_factory=Execution)

    @model_validator(mode="after")
    def _is_a_dag(self) -> Self:
        positions: dict[str, int] = {}
        problems: list[tuple[FieldPath, str]] = []
        for index, template in enumerate(self.templates):
            if positions.setdefault(template.name, index) != index:
                problems.append((("templates", index, "name"), f"{template.name} is used twice; rename one"))
        problems += [
            (
                ("templates", index, "dependencies", place),
                f"no template is named {name}; {suggestion(name, positions)}",
            )
            for index, template in enumerate(self.templates)
            for place, name in enumerate(template.dependencies)
            if name not in positions
        ]
        if problems:
            refuse_all(problems)
        try:
            TopologicalSorter({each.name: each.dependencies for each in self.templates}).prepare()
        except CycleError as error:
            cycle = error.args[1]
            path = " -> ".join(cycle) if len(cycle) <= 20 else some(cycle, 20)
            refuse(
                ("templates", positions[cycle[0]], "dependencies"),
                f"these wait for each other in a cycle: {path}",
            )
        return self


def seed_of_step(seed: int, step: str) -> int:
    """Two steps that run one document should not make the same choices."""
    return Random(f"{seed}/{step}").getrandbits(32)


@dataclass(frozen=True)
class Workflow:
    name: str
    namespace: str
    spec: WorkflowSpec
    experiments: Mapping[str, Scenario]
    """By template name."""

    @property
    def subject(self) -> Subject:
        return Subject(WORKFLOW_KIND, self.name, self.namespace)

    def as_document(self) -> Json:
        """Self-contained: every experiment is inline."""
        spec = self.spec.as_data()
        for template in spec["templates"]:
            if scenario := self.experiments.get(template["name"]):
                template.pop("experimentRef", None)
                template["experiment"] = scenario.as_document()
        return {
            "kind": WORKFLOW_KIND,
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": spec,
        }
