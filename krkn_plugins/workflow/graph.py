"""A workflow's templates with every edge spelt out, and checked."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from krkn_plugins.model.errors import InputError
from krkn_plugins.model.spec import FieldPath, Locator
from krkn_plugins.model.words import some, suggestion
from krkn_plugins.workflow.conditions import LONGEST_IN_ALL, MOST_COST_IN_ALL, Condition
from krkn_plugins.workflow.spec import Template, WorkflowSpec

_PROBLEMS_EXPLAINED = 20


@dataclass
class Node:
    template: Template
    dependencies: tuple[str, ...]
    members: tuple[str, ...]
    branches: tuple[str, ...]
    dependents: list[str] = field(default_factory=list)
    """What waits for its end: by `dependencies`, or as its branches."""
    groups: list[str] = field(default_factory=list)
    choosers: list[str] = field(default_factory=list)
    """The conditions that have it as a branch."""
    condition: Condition | None = None
    failure_is_read: bool = False
    """A later condition names it, so its failure leads to a branch and not to the strategy."""


@dataclass(frozen=True)
class Graph:
    spec: WorkflowSpec
    nodes: Mapping[str, Node]


def build_graph(spec: WorkflowSpec, parameters: Mapping[str, str], locate: Locator) -> Graph:
    nodes = {template.name: _node(template) for template in spec.templates}
    problems = [f"{locate(path)}: {why}" for path, why in _name_problems(spec, nodes)]
    if sum(len(each.condition.expression) for each in spec.templates if each.condition) > LONGEST_IN_ALL:
        raise InputError(
            f"{locate(('templates',))}: its conditions pass the limit of {LONGEST_IN_ALL:,} characters in all"
        )
    cost = 0
    for index, template in enumerate(spec.templates):
        if template.condition and len(problems) < _PROBLEMS_EXPLAINED and cost <= MOST_COST_IN_ALL:
            try:
                node = nodes[template.name]
                node.condition = Condition(template.condition.expression, nodes.keys(), parameters)
                cost += node.condition.cost
                if own := node.condition.named.intersection(node.branches):
                    raise ValueError(f"reads its own branch {min(own)}, which is always Pending then")
            except ValueError as error:
                problems.append(f"{locate(('templates', index, 'condition', 'expression'))}: {error}")
    if cost > MOST_COST_IN_ALL:
        limit = f"its conditions may go through more than the limit of {MOST_COST_IN_ALL:,} values in all"
        problems.append(f"{locate(('templates',))}: {limit}; name the templates that each one reads")
    if problems:
        raise InputError(*problems)
    for name, node in nodes.items():
        for dependency in node.dependencies:
            nodes[dependency].dependents.append(name)
        for member in node.members:
            nodes[member].groups.append(name)
        for branch in node.branches:
            node.dependents.append(branch)
            nodes[branch].choosers.append(name)
    _mark_read_failures(nodes, _ancestors(nodes, locate))
    return Graph(spec, nodes)


def _node(template: Template) -> Node:
    branches = (template.condition.if_true, template.condition.if_false) if template.condition else ()
    return Node(
        template,
        dependencies=tuple(dict.fromkeys(template.dependencies)),
        members=tuple(dict.fromkeys(template.parallel.templates if template.parallel else ())),
        branches=tuple(dict.fromkeys(filter(None, branches))),
    )


def _name_problems(spec: WorkflowSpec, nodes: Mapping[str, Node]) -> Iterator[tuple[FieldPath, str]]:
    seen, unknown = set(), 0
    for index, template in enumerate(spec.templates):
        if template.name in seen:
            yield ("templates", index, "name"), f"{template.name} is used twice; rename one"
        seen.add(template.name)
        for path, name in _references(template):
            if name and name not in nodes:
                unknown += 1
                hint = f"; {suggestion(name, nodes)}" if unknown <= _PROBLEMS_EXPLAINED else ""
                yield ("templates", index, *path), f"no template is named {name}{hint}"


def _references(template: Template) -> Iterator[tuple[FieldPath, str | None]]:
    yield from ((("dependencies", place), name) for place, name in enumerate(template.dependencies))
    if template.parallel:
        yield from ((("parallel", "templates", place), name) for place, name in enumerate(template.parallel.templates))
    if template.condition:
        yield ("condition", "ifTrue"), template.condition.if_true
        yield ("condition", "ifFalse"), template.condition.if_false


def starts_and_ends(nodes: Mapping[str, Node]) -> dict[tuple[str, bool], list[tuple[str, bool]]]:
    """What comes right before each template's start (False) and end (True). A group's members lie between the two."""
    before: dict[tuple[str, bool], list[tuple[str, bool]]] = {}
    for name, node in nodes.items():
        before[name, False] = [(each, True) for each in (*node.dependencies, *node.choosers)]
        before[name, False] += ((group, False) for group in node.groups)
        before[name, True] = [(name, False), *((member, True) for member in node.members)]
    return before


def _ancestors(nodes: Mapping[str, Node], locate: Locator) -> dict[str, int]:
    """For each template, those that have ended when it starts, as one bit a position."""
    before = starts_and_ends(nodes)
    positions = {name: position for position, name in enumerate(nodes)}
    try:
        order = list(TopologicalSorter(before).static_order())
    except CycleError as error:
        cycle = list(dict.fromkeys(name for name, _ in error.args[1]))
        path = " -> ".join([*cycle, cycle[0]]) if len(cycle) <= 20 else some(cycle, 20)
        place = locate(("templates", positions[cycle[0]], "dependencies"))
        raise InputError(f"{place}: these wait for each other in a cycle: {path}") from None
    ended: dict[tuple[str, bool], int] = {}
    for name, is_end in order:
        bits = is_end << positions[name]
        for earlier in before[name, is_end]:
            bits |= ended[earlier]
        ended[name, is_end] = bits
    return {name: ended[name, False] for name in nodes}


def _mark_read_failures(nodes: Mapping[str, Node], ancestors: Mapping[str, int]) -> None:
    positions = {name: position for position, name in enumerate(nodes)}
    read = [
        named
        for name, node in nodes.items()
        for named in (node.condition.named if node.condition else ())
        if ancestors[name] >> positions[named] & 1
    ]
    # To read a group's failure is to read its members'.
    while read:
        node = nodes[read.pop()]
        if not node.failure_is_read:
            node.failure_is_read = True
            read += node.members
