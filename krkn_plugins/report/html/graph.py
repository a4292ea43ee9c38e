"""Lays out a workflow's graph in layers: left to right, or top to bottom where only that fits the page."""

from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import NamedTuple

from krkn_plugins.model.verdicts import Phase
from krkn_plugins.report import shape
from krkn_plugins.report.html.units import shortened

MOST_NODES = 150
MOST_EDGES = 1000
_WIDTH, _HEIGHT = 154, 40
_LONGEST_NAME = 19
_BOXES_ACROSS_THE_PAGE = 6
_BETWEEN_LAYERS, _BETWEEN_NEIGHBOURS = 40, 16


class Link(NamedTuple):
    source: str
    target: str
    kind: str


class Box(NamedTuple):
    name: str
    label: str
    type: str
    phase: str
    x: float
    y: float
    width: float = _WIDTH
    height: float = _HEIGHT


class Arrow(NamedTuple):
    link: Link
    path: str
    label_at: tuple[float, float]


class Drawing(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]
    is_whole: bool


@dataclass(frozen=True)
class _Grid:
    """Places are reckoned along the flow and across it, and only at last turned into x and y."""

    downwards: bool

    def turned(self, along: float, across: float) -> tuple[float, float]:
        return (across, along) if self.downwards else (along, across)

    def corner(self, layer: int, slot: int) -> tuple[float, float]:
        length, breadth = self.turned(_WIDTH, _HEIGHT)
        return 1 + layer * (length + _BETWEEN_LAYERS), _BETWEEN_NEIGHBOURS + slot * (breadth + _BETWEEN_NEIGHBOURS)

    def arrow(self, link: Link, source: tuple[int, int], target: tuple[int, int]) -> Arrow:
        length, breadth = self.turned(_WIDTH, _HEIGHT)
        (start, source_side), (end, target_side) = self.corner(*source), self.corner(*target)
        start, leaves, arrives = start + length, source_side + breadth / 2, target_side + breadth / 2
        path = f"M{self._point(start, leaves)}"
        if target[0] - source[0] > 1:
            # Past other layers it keeps to a gutter, where it cannot seem to end at a box.
            gutter = target_side - _BETWEEN_NEIGHBOURS / 2
            path += f"{self._bend(start, leaves, gutter)}L{self._point(end - _BETWEEN_LAYERS, gutter)}"
            leaves = gutter
        path += self._bend(end - _BETWEEN_LAYERS, leaves, arrives)
        return Arrow(link, path, self.turned(end - _BETWEEN_LAYERS / 2, (leaves + 3 * arrives) / 4))

    def _bend(self, along: float, before: float, after: float) -> str:
        middle, end = along + _BETWEEN_LAYERS / 3, along + _BETWEEN_LAYERS
        return f"C{self._point(middle, before)} {self._point(middle, after)} {self._point(end, after)}"

    def _point(self, along: float, across: float) -> str:
        return "{:.0f},{:.0f}".format(*self.turned(along, across))


def draw(workflow: shape.Workflow) -> Drawing:
    nodes = {each["name"]: each for each in workflow["graph"][:MOST_NODES]}
    links = [link for node in nodes.values() for link in _links(node, nodes) if link.target in nodes]
    cells = _cells(list(nodes), links)
    layers, slots = (max((cell[side] + 1 for cell in cells.values()), default=0) for side in (0, 1))
    grid = _Grid(downwards=layers >= _BOXES_ACROSS_THE_PAGE and slots < layers)
    phases = {each["name"]: each["phase"] for each in workflow["templateStatuses"]}
    boxes = []
    for name, node in nodes.items():
        x, y = grid.turned(*grid.corner(*cells[name]))
        boxes.append(Box(name, shortened(name, _LONGEST_NAME), node["type"], phases.get(name, Phase.PENDING), x, y))
    return Drawing(
        width=max((each.x + _WIDTH + 1 for each in boxes), default=0),
        height=max((each.y + _HEIGHT + 1 for each in boxes), default=0),
        boxes=boxes,
        arrows=[grid.arrow(each, cells[each.source], cells[each.target]) for each in links[:MOST_EDGES]],
        is_whole=len(workflow["graph"]) <= MOST_NODES and len(links) <= MOST_EDGES,
    )


def _links(node: shape.GraphNode, nodes: dict[str, shape.GraphNode]) -> Iterator[Link]:
    yield from (Link(each, node["name"], "after") for each in _awaited(node, nodes))
    yield from (Link(node["name"], each, "member") for each in node["members"])
    for kind, target in (("true", node["ifTrue"]), ("false", node["ifFalse"])):
        if target:
            yield Link(node["name"], target, kind)


def _awaited(node: shape.GraphNode, nodes: dict[str, shape.GraphNode]) -> Iterator[str]:
    """To wait for a parallel step is to wait for its members, so the arrows come from them."""
    names, seen = list(node["dependencies"]), set()
    while names:
        if (name := names.pop()) in nodes and name not in seen:
            seen.add(name)
            if members := nodes[name]["members"]:
                names += members
            else:
                yield name


def _cells(names: list[str], links: list[Link]) -> dict[str, tuple[int, int]]:
    """Each step's layer, and its slot in that. Steps line up as their sources do, so that few arrows cross."""
    sources: dict[str, list[str]] = {name: [] for name in names}
    for link in links:
        sources[link.target].append(link.source)
    positions = {name: position for position, name in enumerate(names)}
    cells: dict[str, tuple[int, int]] = {}

    def pull(name: str) -> tuple[float, int]:
        return sum(cells[each][1] for each in sources[name]) / (len(sources[name]) or 1), positions[name]

    sorter, layer = TopologicalSorter(sources), 0
    sorter.prepare()
    while ready := sorter.get_ready():
        cells |= {name: (layer, slot) for slot, name in enumerate(sorted(ready, key=pull))}
        sorter.done(*ready)
        layer += 1
    return cells
