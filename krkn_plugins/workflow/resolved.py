"""A workflow whose parameters are filled in and whose steps are found."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.model.chance import stream
from krkn_plugins.model.events import StepOutline, Subject
from krkn_plugins.model.image import WORKFLOW_KIND
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunOptions
from krkn_plugins.registry.reference import Reference

if TYPE_CHECKING:  # A lone scenario starts sooner without them.
    from krkn_plugins.workflow.graph import Graph, Node
    from krkn_plugins.workflow.spec import Template, WorkflowSpec


@dataclass(frozen=True)
class ImageStep:
    """Anyone's Krkn image. Nothing is known of it but its labels and its exit status."""

    image: Reference
    template: "Template"
    namespace: str

    @property
    def name(self) -> str:
        return self.template.name

    @property
    def subject(self) -> Subject:
        return Subject("Image", self.name, self.namespace)


Step = Scenario | ImageStep


@dataclass(frozen=True)
class Workflow:
    name: str
    namespace: str
    generation: int
    graph: "Graph"
    parameters: Mapping[str, str]
    experiments: Mapping[str, Step]
    """By template name."""

    @property
    def spec(self) -> "WorkflowSpec":
        return self.graph.spec

    @property
    def subject(self) -> Subject:
        return Subject(WORKFLOW_KIND, self.name, self.namespace)

    @property
    def outline(self) -> tuple[StepOutline, ...]:
        def outlined(name: str, node: "Node") -> StepOutline:
            branch = node.template.condition
            branches = (branch.if_true, branch.if_false) if branch else (None, None)
            return StepOutline(name, node.template.type, node.dependencies, node.members, *branches)

        return tuple(outlined(name, node) for name, node in self.graph.nodes.items())

    @property
    def rolls_back(self) -> bool:
        return self.spec.rolls_back

    def draw_key_of(self, step: str) -> str:
        found = self.experiments.get(step)
        return (found.draw_key if isinstance(found, Scenario) else None) or step

    def held_by(self, step: str) -> Scenario | None:
        """The step's scenario, if its faults stay until the workflow ends."""
        found = self.experiments.get(step)
        return found if isinstance(found, Scenario) and found.spec.lifetime is Lifetime.WORKFLOW else None

    def step_options(self, options: RunOptions, run_id: str | None) -> RunOptions:
        own = {
            "workflow": self.name,
            "workflow_timeout": self.spec.timeout,
            "keep_for": self.name if self.rolls_back else None,
        }
        return options.model_copy(update={"ticks": 1, "parent_run_id": run_id, **own})

    def as_document(self) -> Json:
        """Self-contained: every experiment is inline, and reading it again replaces nothing."""
        spec = self.spec.as_data()
        for template in spec["templates"]:
            if isinstance(step := self.experiments.get(template["name"]), Scenario):
                template.pop("experimentRef", None)
                template["experiment"] = step.as_document()
        metadata = {"name": self.name, "namespace": self.namespace, "generation": self.generation}
        document: Json = escaped({"kind": WORKFLOW_KIND, "metadata": metadata, "spec": spec})
        document["spec"]["parameters"] = [{"name": name, "value": value} for name, value in self.parameters.items()]
        return document


def escaped(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: escaped(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(escaped, data))
    return data.replace("${", "$${") if isinstance(data, str) else data


def seed_of_step(seed: int, step: str, attempt: int = 1) -> int:
    """Two steps that run one document should not make the same choices, nor should two attempts."""
    return stream(seed, step, attempt).getrandbits(32)


def short_id(*parts: object) -> str:
    """The same on every machine, and fit for a name, a label or a run's id."""
    return sha256(repr(parts).encode()).hexdigest()[:12]
