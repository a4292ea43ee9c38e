"""A krknctl graph plan, read as a ChaosWorkflow of image steps."""

import re
from collections.abc import Iterator
from typing import Any

from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.model.image import WORKFLOW_KIND
from krkn_plugins.model.spec import FieldPath, Spec, parse
from krkn_plugins.model.values import DNS_LABEL
from krkn_plugins.model.words import folded
from krkn_plugins.workflow.resolved import escaped


class _Node(Spec):
    image: str
    name: str | None = None
    env: dict[str, str] | None = None
    volumes: dict[str, str] | None = None
    depends_on: str | None = None
    comment: Any = None
    resiliency_weight: Any = None
    resiliency_config_path: Any = None


def is_graph_plan(source: RawDocument) -> bool:
    nodes = source.data.values() if isinstance(source.data, dict) and not source.kind else ()
    return any(isinstance(node, dict) and "image" in node for node in nodes)


def has_only_nodes(source: RawDocument) -> bool:
    """A node may have any name, even one that marks a file of another format."""
    nodes = [node for name, node in source.data.items() if name[:1] != "_"] if is_graph_plan(source) else [None]
    keys = set(map(folded, _Node.model_fields))
    return all(isinstance(node, dict) and keys.issuperset(map(folded, node)) for node in nodes)


def as_workflow(source: RawDocument, namespace: str | None) -> tuple[RawDocument, list[str]]:
    """The workflow, and warnings."""
    nodes = {name: parse(_Node, node, source.at(name)) for name, node in source.data.items() if name[:1] != "_"}
    linked = {each for name, node in nodes.items() if node.depends_on for each in (name, node.depends_on)}
    names = [name for name in nodes if name in linked or not linked]
    warnings = [
        f"{source.locate((name,))}: has neither a parent nor a child, so as under krknctl it will not run"
        for name in nodes
        if linked and name not in linked
    ]
    warnings += _unused_parts(source, nodes)
    templates = [
        {
            "name": name,
            "type": "experiment",
            "dependencies": _level_above(name, nodes),
            **node.model_dump(include={"image", "volumes"}),
            "env": node.env or {},
        }
        for name, node in ((name, nodes[name]) for name in names)
    ]

    def locate(path: FieldPath) -> str:
        if path[:2] != ("spec", "templates") or len(path) < 3:
            return source.locate(())
        return source.locate((names[int(path[2])], *("depends_on" if p == "dependencies" else p for p in path[3:4])))

    metadata = {"name": "graph-plan", "namespace": namespace or _shared_namespace(nodes)}
    document = {"kind": WORKFLOW_KIND, "metadata": metadata, "spec": {"templates": escaped(templates)}}
    return RawDocument(document, locate), warnings


def _unused_parts(source: RawDocument, nodes: dict[str, _Node]) -> Iterator[str]:
    for name, given in source.data.items():
        if name not in nodes and isinstance(given, dict) and "image" in given:
            yield f"{source.locate((name,))}: its name starts with _, so it is a comment and will not run"
    for name, node in nodes.items():
        if node.resiliency_weight or node.resiliency_config_path:
            yield f"{source.locate((name,))}: its resiliency settings are left out, since the plan gets no score here"


def _level_above(name: str, nodes: dict[str, _Node]) -> list[str]:
    """krknctl starts a level only when the whole of the last one has ended."""

    def depth(each: str) -> int:
        chain = [each]
        while (parent := chain[-1] in nodes and nodes[chain[-1]].depends_on) and parent not in chain:
            chain.append(parent)
        return len(chain)

    if not (parent := nodes[name].depends_on):
        return []
    parents, level = {node.depends_on for node in nodes.values()}, depth(name) - 1
    linked = (each for each, node in nodes.items() if node.depends_on or each in parents)
    return [parent, *(each for each in linked if each != parent and depth(each) == level)]


def _shared_namespace(nodes: dict[str, _Node]) -> str:
    """Where the plan keeps its progress, since it names no place for that."""
    named = {namespace for node in nodes.values() if (namespace := (node.env or {}).get("NAMESPACE"))}
    return named.pop() if len(named) == 1 and re.fullmatch(DNS_LABEL, min(named)) else "default"
