"""Cuts a plan down to what is allowed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from random import Random
from typing import Self

from krkn_plugins.cluster.resources import WORKLOADS
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.chance import stream
from krkn_plugins.model.objects import OPT_OUT_ANNOTATION, Owner, Touched
from krkn_plugins.model.policy import Blast, Share
from krkn_plugins.runtime.actions.action import Action
from krkn_plugins.runtime.guards.floor import Floor
from krkn_plugins.runtime.guards.rules import Rules
from krkn_plugins.runtime.kind import Plan, Scenario


@dataclass(frozen=True)
class Decision:
    plan: Plan
    allowed: Sequence[Action] = ()
    held_back: Sequence[str] = ()
    """Why fewer actions are allowed than the plan wanted."""
    denials: Sequence[str] = ()
    """Why none is, and the tick fails."""
    audits: Sequence[str] = ()
    """Breaches of policies that only warn."""


@dataclass(frozen=True)
class Memory:
    """What a scenario carries from one tick to the next."""

    rng: Random
    group_sizes: Counter[Owner | None] = field(default_factory=Counter)

    @classmethod
    def of(cls, scenario: Scenario, seed: int) -> Self:
        # A stream of its own, so that a seed repeats its choices whatever runs beside it.
        return cls(stream(seed, scenario.namespace, scenario.name))


def decide(scenario: Scenario, view: ClusterView, rules: Rules, memory: Memory, now: float) -> Decision:
    plan = scenario.spec.plan(view, memory.rng)
    if not plan.actions:
        return Decision(plan, held_back=plan.spared)
    willing, opt_outs = [], []
    for action in plan.actions:
        if unwilling := next((each for each in action.touches(view) if each.opts_out), None):
            opt_outs.append(f"{unwilling} opts out with {OPT_OUT_ANNOTATION}")
        else:
            willing.append(action)
    wanted = len(plan.actions) if plan.take is None else plan.take
    allowed: list[Action] = []
    breaches: list[str] = []
    for wave in waves_of(plan, willing):
        kept, reasons = within_floor(scenario, view, memory, wave, wanted)
        allowed += kept
        breaches += reasons
    held_back = [*plan.spared, *dict.fromkeys(opt_outs + breaches if len(allowed) < wanted else ())]
    decision = Decision(plan, allowed, held_back)
    if not allowed or not (rules.policies or rules.namespace_opts_out):
        return decision
    blast = Blast(
        namespace=scenario.namespace,
        labels=scenario.labels,
        action_names=(allowed[0].policy_name, scenario.kind),
        # Every match, not only those drawn: whether a run is refused should not depend on luck.
        matched=_with_workloads([each for action in willing for each in action.touches(view)], view, rules),
        shares=_added_up([action.share(view) for action in allowed]),
        starts_at=now,
        seconds=plan.hold,
    )
    denials, audits = rules.judge(blast)
    return replace(decision, allowed=() if denials else allowed, denials=denials, audits=audits)


def waves_of(plan: Plan, actions: Sequence[Action]) -> list[Sequence[Action]]:
    if not plan.node_by_node or not actions:
        return [actions]
    return [list(wave) for _, wave in groupby(actions, lambda each: each.takes_down and each.takes_down.node)]


def within_floor(
    scenario: Scenario, view: ClusterView, memory: Memory, actions: Sequence[Action], wanted: int
) -> tuple[list[Action], list[str]]:
    """Those that are allowed, and why the others are not."""
    minimum = scenario.spec.floor
    floor_in = cache(lambda namespace: Floor(minimum, view.elsewhere(namespace), memory.group_sizes))
    allowed: list[Action] = []
    breaches: list[str] = []
    for action in actions:
        if len(allowed) == wanted:
            break
        if minimum and action.takes_down and (breach := floor_in(action.namespace).spend(action.takes_down)):
            breaches.append(breach)
        else:
            allowed.append(action)
    return allowed, breaches


def _with_workloads(matched: list[Touched], view: ClusterView, rules: Rules) -> list[Touched]:
    """A pod names its workload but not that one's labels, which are read only if a policy asks."""
    if not any(each.spec.protected_resources.labels for each in rules.policies):
        return matched
    owners = {(each.namespace, Owner(each.kind, each.name)) for each in matched if each.kind in WORKLOADS}
    read = ((namespace, view.elsewhere(namespace).workload(owner)) for namespace, owner in owners)
    return [*matched, *(replace(each, namespace=namespace) for namespace, found in read for each in found.touched)]


def _added_up(shares: Sequence[Share]) -> list[Share]:
    totals: dict[str, Share] = {}
    for share in shares:
        earlier = totals.get(share.group)
        totals[share.group] = replace(share, hit=share.hit + earlier.hit) if earlier else share
    return list(totals.values())
