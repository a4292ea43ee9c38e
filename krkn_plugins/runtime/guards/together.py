"""Holds `maxTargets` over all the namespaces of a scenario. A policy's other rules hold if they do in each.

The parts may run in containers of their own, so each one reads what the others would hit, and all come to one answer.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from random import Random

from krkn_plugins.authoring.kind import Plan, Scenario
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.action import Action
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.policy import Enforcement, Impact, Policy
from krkn_plugins.model.words import some
from krkn_plugins.runtime.guards.decision import Decision, Guards, ScenarioState
from krkn_plugins.runtime.guards.floor import stamps_on
from krkn_plugins.runtime.guards.rules import Rules

# Each part reads the others, so a refusal stops counting after this many.
_NAMESPACES_COUNTED = 10


def decide_together(guards: Guards, plan: Plan, view: ClusterView, rules: Rules, now: float) -> Decision:
    scenario, decision = guards.scenario, guards.decide(plan, view, rules, now)
    if not (scenario.spec.namespace_shares and decision.allowed):
        return decision
    elsewhere = cache(partial(_targets_elsewhere, guards, view, now))

    def targets_in(namespace: str) -> int:
        if namespace == scenario.namespace:
            return _targets_of([*decision.allowed, *plan.beside], view)
        return elsewhere(namespace)

    for policy in rules.policies:
        if not (breach := _breach(policy, _covered(policy, scenario, now), targets_in)):
            continue
        if policy.spec.enforcement is Enforcement.ENFORCE:
            return replace(decision, allowed=(), denials=[breach])
        decision = replace(decision, audits=[*decision.audits, breach])
    return decision


def refuse_trials_side_by_side(scenario: Scenario, rules: Rules, now: float) -> None:
    """What a part's trials will hit, and when, is not known to the other parts."""
    for policy in rules.policies:
        limits = policy.spec.enforcement is Enforcement.ENFORCE and policy.spec.target_limits.max_targets is not None
        if limits and len(covered := _covered(policy, scenario, now)) > 1:
            raise ChaosError(
                f"refused: policy {policy.name}: maxTargets cannot be kept by trials that run side by side in "
                f"{some(covered)}; give -n, or name only one"
            )


def _covered(policy: Policy, scenario: Scenario, now: float) -> list[str]:
    return [
        namespace
        for namespace in scenario.spec.namespace_shares or ()
        if policy.spec.scope.covers(Impact(namespace, scenario.labels, scenario.kind, (), (), (), now, 0))
    ]


def _breach(policy: Policy, namespaces: Sequence[str], targets_in: Callable[[str], int]) -> str | None:
    if (limit := policy.spec.target_limits.max_targets) is None:
        return None
    total, counted = 0, list[str]()
    for namespace in namespaces:
        if total > limit and len(counted) >= _NAMESPACES_COUNTED:
            break
        total += targets_in(namespace)
        counted.append(namespace)
    if total <= limit:
        return None
    return f"policy {policy.name}: {total} targets are more than maxTargets {limit}, counted over {some(counted)}"


def _targets_elsewhere(guards: Guards, own_view: ClusterView, now: float, namespace: str) -> int:
    part, view = guards.scenario.part_in(namespace), own_view.elsewhere(namespace)
    try:
        plan = part.spec.plan(view, Random(0))
    except ChaosError as error:
        if isinstance(error, ApiError) and error.status != 404:
            raise
        return 0  # That part fails by itself, with nothing hit.
    decision = Guards(part, guards.options, ScenarioState(Random(0))).decide(plan, view, Rules((), False), now)
    # If that part's faults are in place already, its floor takes their pods for lost and allows no more.
    allowed = set(map(id, decision.allowed))
    held = [each for each in plan.actions if id(each) not in allowed and each.takes_down and stamps_on(each.takes_down)]
    return _targets_of([*decision.allowed, *held][: plan.take], view)


def _targets_of(actions: Iterable[Action], view: ClusterView) -> int:
    return sum(each.hit for action in actions for each in action.impacts(view))
