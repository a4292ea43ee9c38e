"""A workflow's graph as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from krkn_plugins.workflow.resolved import Workflow
from krkn_plugins.workflow.spec import TemplateType

_SHAPES = {
    TemplateType.EXPERIMENT: ("[", "]"),
    TemplateType.DELAY: ("([", "])"),
    TemplateType.CONDITION: ("{", "}"),
    TemplateType.PARALLEL: ("[[", "]]"),
    TemplateType.SUSPEND: ("[/", "/]"),
}


def as_mermaid(workflows: list[Workflow]) -> str:
    lines = (line for number, each in enumerate(workflows) for line in _lines(each, f"w{number}"))
    return "\n  ".join(("flowchart TD", *lines))


def _lines(workflow: Workflow, prefix: str) -> Iterator[str]:
    nodes = workflow.graph.nodes
    ids = {name: f"{prefix}s{position}" for position, name in enumerate(nodes)}
    for name, node in nodes.items():
        template, step = node.template, workflow.experiments.get(name)
        detail = step.subject.kind if step else template.delay.duration if template.delay else template.type
        opening, closing = _SHAPES[template.type]
        yield f'{ids[name]}{opening}"{_as_text(f"{name}: {detail}")}"{closing}'
    for name, node in nodes.items():
        yield from (f"{ids[each]} --> {ids[name]}" for each in node.dependencies)
        yield from (f"{ids[name]} -.-> {ids[each]}" for each in node.members)
        if branch := node.template.condition:
            for outcome, target in (("true", branch.if_true), ("false", branch.if_false)):
                if target:
                    yield f"{ids[name]} -->|{outcome}| {ids[target]}"


def _as_text(label: str) -> str:
    return re.sub(r"[^\w .:-]", lambda found: f"#{ord(found[0])};", label)
