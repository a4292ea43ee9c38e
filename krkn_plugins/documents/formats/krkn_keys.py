"""What the readers of Krkn's config and of its scenario files share."""

import os
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NoReturn

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Step, no_equivalent_of
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import folded

KUBECONFIG = "kubeconfig_path"
NODE_OUTAGE_IMAGES = ("node-scenarios", "node-scenarios-bm", "power-outages", "node-interface-down")
_YEAR = 365 * 24 * 3600


def no_equivalent(holder: Fields, key: str, what: str, image: str | None) -> NoReturn:
    holder.refuse(key, no_equivalent_of(what, image, takes_a_node_down=image in NODE_OUTAGE_IMAGES))


def pass_over_unknown(fields: Fields, *narrowing: str) -> None:
    """For a map whose other keys Krkn ignores. A key that was meant as one of `narrowing` is refused."""
    unset = {folded(each): each for each in (*narrowing, KUBECONFIG) if each not in fields}
    for key in fields.undeclared():
        if folded(key) == folded(KUBECONFIG):
            fields.refuse(key, "is not read in this place; put it under `kraken` in the config")
        if meant := get_close_matches(folded(key), unset, n=1, cutoff=0.75):
            fields.refuse(key, f"unknown key; did you mean {unset[meant[0]]}?")
        fields.left_out(key, why="Krkn does not read this key, so it is left out")


def seconds(fields: Fields, key: str, default: float) -> Duration:
    if not 0 <= (given := fields.get(key, float, default)) <= _YEAR:
        fields.refuse(key, f"should be a number of seconds from 0 to {_YEAR:,}")
    return Duration(given)


def labels(config: Fields, key: str = "label_selector") -> Selector | None:
    found = config.get(key, Selector)
    return found if found is not None and found.requirements else None


def bind_to_cluster(steps: Sequence[Step], holder: Fields) -> None:
    """Each step keeps the kubeconfig that `holder` names, so that it runs against no other cluster."""
    if not (path := holder.text(KUBECONFIG)):
        return
    if not path.isprintable():
        holder.refuse(KUBECONFIG, "should be a path, on one line")
    holder.note(KUBECONFIG, f"a run is refused unless it is aimed at the cluster of {path}")
    for step in steps:
        own = step.place.get("kubeconfig", path)
        if _resolved(own) != _resolved(path):
            holder.refuse(KUBECONFIG, f"is {path}, but {step.source.place(KUBECONFIG)} is {own}; keep one")
        step.place = step.place | {"kubeconfig": path}
        step.keys = step.keys | {"kubeconfig": holder.place(KUBECONFIG)}


def _resolved(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))  # noqa: PTH111  # Path raises on an unknown user.
