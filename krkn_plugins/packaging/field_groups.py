"""Which fields the manual gives once, in docs/fields.md, and which on a kind's own page."""

# The base classes are abstract, and only their fields are read.
# mypy: disable-error-code="type-abstract"

from collections.abc import Iterable
from dataclasses import replace

from krkn_plugins.authoring.in_pod_kind import InPodKind, TimedKind
from krkn_plugins.authoring.kind import Kind, PodKind
from krkn_plugins.authoring.node_kind import NodeKind
from krkn_plugins.authoring.on_node_kind import OnNodeKind
from krkn_plugins.authoring.peer_kind import PeerKind
from krkn_plugins.authoring.volume_kind import VolumeKind
from krkn_plugins.packaging.inputs import Input, scenario_fields

GROUPS: dict[type[Kind], str] = {
    Kind: "all kinds",
    PodKind: "pods",
    InPodKind: "in-pod faults",
    TimedKind: "timed faults",
    PeerKind: "peers",
    VolumeKind: "volumes",
    NodeKind: "nodes",
    OnNodeKind: "faults on nodes",
}
"""The heading of each base class. The fields of a base that has none go on the pages of its kinds."""


def groups_of(kind: type[Kind]) -> list[type[Kind]]:
    return [base for base in GROUPS if base is not kind and issubclass(kind, base)]


def own_fields(kind: type[Kind]) -> list[Input]:
    """Those that it adds to its groups, or gives another default or meaning."""
    shared = _shared_fields(kind)
    return [each for each in _described(kind) if each not in shared]


def fields_not_taken(kind: type[Kind]) -> list[Input]:
    """Those of its groups that it has withdrawn."""
    paths = {each.path for each in _described(kind)}
    return [each for each in _shared_fields(kind) if each.path not in paths]


def with_matchers_folded(fields: Iterable[Input]) -> list[Input]:
    """A nested block of pod matchers becomes one field, whose variable is a prefix of the usual ones."""
    matchers = {each.path[1:]: each for each in own_fields(PodKind) if each.path[1] == "matchers"}
    about = "[Pod matchers](../fields.md#pods), whose variables take this prefix."
    folded: dict[tuple[str, ...], Input] = {}
    for field in fields:
        if usual := matchers.get(field.path[2:]):
            path, prefix = field.path[:3], field.variable.removesuffix(usual.variable)
            folded[path] = replace(field, path=path, variable=prefix, description=about, choices=())
        else:
            folded[field.path] = field
    return list(folded.values())


def _shared_fields(kind: type[Kind]) -> list[Input]:
    return [each for base in groups_of(kind) for each in own_fields(base)]


def _described(kind: type[Kind]) -> list[Input]:
    return [each for each in scenario_fields(kind) if each.description]
