"""Cuts a plan down to what is allowed. It only reads."""

from dataclasses import dataclass
from random import Random

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.runtime.actions.action import Action
from krkn_plugins.runtime.floor import Floor
from krkn_plugins.runtime.kind import Plan, PodKind, Scenario


@dataclass(frozen=True)
class Decision:
    plan: Plan
    allowed: list[Action]
    held_back: list[str]
    """Why fewer actions are allowed than the plan wanted."""


def decide(scenario: Scenario, view: ClusterView, rng: Random) -> Decision:
    spec = scenario.spec
    plan = spec.plan(view, rng)
    wanted = len(plan.actions) if plan.take is None else plan.take
    floor = Floor(spec.min_available, view) if isinstance(spec, PodKind) and spec.min_available else None
    allowed: list[Action] = []
    reasons: dict[str, None] = {}
    for action in plan.actions:
        if len(allowed) == wanted:
            break
        if floor and action.takes_down and (reason := floor.spend(action.takes_down)):
            reasons[reason] = None
        else:
            allowed.append(action)
    return Decision(plan, allowed, list(reasons) if len(allowed) < wanted else [])
