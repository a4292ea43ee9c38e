"""Splits an audit's trials into groups that cannot disturb each other. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from krkn_plugins.audit.app import App
from krkn_plugins.audit.trial import Trial


class Lane(NamedTuple):
    trials: list[Trial]
    workloads: set[str]
    """Those whose health is its own to check."""


def one_lane(app: App, trials: Sequence[Trial]) -> list[Lane]:
    return [Lane(list(trials), set(app.components))]


def lanes_of(app: App, trials: Sequence[Trial]) -> list[Lane]:
    """The longest first. Workloads share a lane if a dependency, an entry point, a Service or a budget joins them."""
    if not all(each.component.watched for each in trials):
        return one_lane(app, trials)
    links = [{each.caller, each.callee} for each in app.dependencies]
    links += ({each.url, *each.reach.exercised, *each.workloads} for each in app.entries)
    for name, component in app.components.items():
        links.append({name, *(f"Service {each['metadata']['name']}" for each in component.services)})
        links.append({name, *(f"budget {each['metadata']['name']}" for each in component.budgets)})
        links.append({name, *(f"claim {each.claim}" for each in component.mounts if each.claim)})
    links += ({each.component.name, entry.url} for each in trials for entry in each.entries_in(app))
    group_of: dict[str, set[str]] = {}
    for link in links:
        group = max((group_of.get(each, set()) for each in link), key=len)
        for member in link:
            if member not in group:
                joined = group_of.get(member, {member})
                group |= joined
                group_of |= dict.fromkeys(joined, group)
    lanes: dict[int, Lane] = {}
    for trial in trials:
        group = group_of[trial.component.name]
        lanes.setdefault(id(group), Lane([], group & app.components.keys())).trials.append(trial)
    # A workload that none of them is known to touch is checked by all.
    others = app.components.keys() - {name for each in lanes.values() for name in each.workloads}
    return sorted(
        (Lane(each.trials, each.workloads | others) for each in lanes.values()), key=lambda each: -len(each.trials)
    )
