"""Lays out steps or workloads in layers: left to right, or top to bottom where only that fits the page."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from krkn_plugins.report import shape

MOST_NODES = 150
MOST_EDGES = 1000
_WIDTH, _HEIGHT = 154, 40
_BOXES_ACROSS_THE_PAGE = 6
_BETWEEN_NEIGHBOURS = 16


class Link(NamedTuple):
    source: str
    target: str
    kind: str
    hint: str = ""


class Box(NamedTuple):
    name: str
    style: str
    note: str
    x: float = 0
    y: float = 0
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
    is_whole: bool = True


@dataclass(frozen=True)
class _Grid:
    """Places are reckoned along the flow and across it, and only at last turned into x and y."""

    downwards: bool
    gap: int
    """Between two layers."""

    def turned(self, along: float, across: float) -> tuple[float, float]:
        return (across, along) if self.downwards else (along, across)

    def corner(self, layer: int, slot: int) -> tuple[float, float]:
        length, breadth = self.turned(_WIDTH, _HEIGHT)
        return 1 + layer * (length + self.gap), _BETWEEN_NEIGHBOURS + slot * (breadth + _BETWEEN_NEIGHBOURS)

    def arrow(self, link: Link, source: tuple[int, int], target: tuple[int, int]) -> Arrow:
        length, breadth = self.turned(_WIDTH, _HEIGHT)
        (start, source_side), (end, target_side) = self.corner(*source), self.corner(*target)
        start, leaves, arrives = start + length, source_side + breadth / 2, target_side + breadth / 2
        path = f"M{self._point(start, leaves)}"
        if target[0] != source[0] + 1:
            # Past other layers it keeps to a gutter, where it cannot seem to end at a box.
            gutter = target_side - _BETWEEN_NEIGHBOURS / 2
            path += f"{self._bend(start, leaves, gutter)}L{self._point(end - self.gap, gutter)}"
            leaves = gutter
        path += self._bend(end - self.gap, leaves, arrives)
        return Arrow(link, path, self.turned(end - self.gap / 2, (leaves + 3 * arrives) / 4))

    def _bend(self, along: float, before: float, after: float) -> str:
        middle, end = along + self.gap / 3, along + self.gap
        return f"C{self._point(middle, before)} {self._point(middle, after)} {self._point(end, after)}"

    def _point(self, along: float, across: float) -> str:
        return "{:.0f},{:.0f}".format(*self.turned(along, across))


def draw(workflow: shape.Workflow) -> Drawing:
    nodes = {each["name"]: each for each in workflow["graph"][:MOST_NODES]}
    links = [link for node in nodes.values() for link in _links(node, nodes) if link.target in nodes]
    phases = {each["name"]: each["phase"].lower() for each in workflow["templateStatuses"]}
    boxes = []
    for name, node in nodes.items():
        phase = phases.get(name, "pending")
        boxes.append(Box(name, phase, f"{node['type']} · {phase}"))
    drawing = _laid_out(boxes, links, gap=40)
    is_whole = len(workflow["graph"]) <= MOST_NODES and len(links) <= MOST_EDGES
    return drawing._replace(arrows=drawing.arrows[:MOST_EDGES], is_whole=is_whole)


def draw_dependencies(report: shape.Report) -> Drawing:
    names, links = [each["name"] for each in report.get("workloads", ())], []
    for each in report.get("dependencies", ()):
        names += (each["from"], each["to"])
        known = "seen" if each["seen"] else "only declared"
        hint = f"{each['from']} calls {each['to']}:{each['port']}: {each['need']}, {known}"
        links.append(Link(each["from"], each["to"], each["need"], hint))
    proved = Counter(each["workload"] for each in report.get("findings", ()) if each["status"] == "proved")
    # A workload that was left out was not watched, so the load may have reached it.
    watched = {name for each in report.get("coverage", ()) if each["entryPoints"] for name in each.get("workloads", ())}
    idle = watched - {each["name"] for each in report.get("workloads", ()) if each.get("exercised")}
    boxes = [
        Box(name, "failed", f"{proved[name]} proved")
        if proved[name]
        else Box(name, "pending", "not reached" * (name in idle))
        for name in dict.fromkeys(names)
    ]
    return _laid_out(boxes, links, gap=96)


def _laid_out(boxes: list[Box], links: list[Link], gap: int) -> Drawing:
    cells = _cells([each.name for each in boxes], links)
    layers, slots = (max((cell[side] + 1 for cell in cells.values()), default=0) for side in (0, 1))
    grid = _Grid(downwards=layers >= _BOXES_ACROSS_THE_PAGE and slots < layers, gap=gap)
    placed = []
    for box in boxes:
        x, y = grid.turned(*grid.corner(*cells[box.name]))
        placed.append(box._replace(x=x, y=y))
    return Drawing(
        width=max((each.x + _WIDTH + 1 for each in placed), default=0),
        height=max((each.y + _HEIGHT + 1 for each in placed), default=0),
        boxes=placed,
        arrows=[grid.arrow(each, cells[each.source], cells[each.target]) for each in links],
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
    """Each box's layer, and its slot in that. Boxes line up as their sources do, so that few arrows cross."""
    sources: dict[str, list[str]] = {name: [] for name in names}
    for link in links:
        sources[link.target].append(link.source)
    layers = _layers(sources)
    cells: dict[str, tuple[int, int]] = {}

    def pull(name: str) -> float:
        slots = [cells[each][1] for each in sources[name] if each in cells]
        return sum(slots) / (len(slots) or 1)

    for layer in sorted(set(layers.values())):
        members = sorted((name for name in names if layers[name] == layer), key=pull)
        cells |= {name: (layer, slot) for slot, name in enumerate(members)}
    return cells


def _layers(sources: dict[str, list[str]]) -> dict[str, int]:
    """Each comes after its sources. A cycle is broken where the fewest sources are left."""
    waiting = {name: set(own) for name, own in sources.items()}
    layers: dict[str, int] = {}
    while waiting:
        name = min(waiting, key=lambda each: len(waiting[each].difference(layers)))
        layers[name] = max((layers[each] + 1 for each in waiting.pop(name) if each in layers), default=0)
    return layers
