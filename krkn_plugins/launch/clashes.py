"""Finds the scenarios of one run that would give a target two faults which it cannot have at once."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from krkn_plugins.authoring.kind import PodKind, Scenario
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.faults.base.action import Action
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Target
from krkn_plugins.model.options import RunOptions
from krkn_plugins.runtime.guards.decision import Guards, ScenarioState
from krkn_plugins.runtime.guards.rules import Rules
from krkn_plugins.workflow.resolved import Workflow, seed_of_step

if TYPE_CHECKING:  # A lone scenario starts sooner without it.
    from krkn_plugins.launch.timeline import Span, Timeline


def find_clashes(bundle: Bundle, options: RunOptions, api: Api, seed: int) -> list[str]:
    """Those that are sure to happen with this seed and the cluster as it is now. It only reads."""
    counts = Counter((each.namespace, each.kind) for each in bundle.scenarios if _can_clash(each))
    if max(counts.values(), default=0) < 2:
        return []
    from krkn_plugins.launch.timeline import Timeline

    timeline, alike = Timeline(), defaultdict[tuple[str, str], list[tuple["Span", int]]](list)
    for runnable in bundle.runnables:
        for span in (each for each in timeline.spans_of(runnable) if _can_clash(each.scenario)):
            own_seed = seed
            if isinstance(runnable, Workflow) and span.step:
                own_seed = seed_of_step(seed, runnable.draw_key_of(span.step))
            alike[span.scenario.namespace, span.scenario.kind].append((span, own_seed))
    return [clash for spans in alike.values() for clash in _clashes_among(spans, timeline, options, api)]


def _can_clash(scenario: Scenario) -> bool:
    spec = scenario.spec
    return spec.keeps_records and not (spec.paused or spec.dry_run or scenario.conduct)


def _clashes_among(
    seeded: list[tuple["Span", int]], timeline: "Timeline", options: RunOptions, api: Api
) -> Iterator[str]:
    """Of one kind and namespace."""
    spans, seeds = zip(*sorted(seeded, key=lambda each: each[0].start.earliest), strict=True)
    view = ClusterView(api, spans[0].scenario.namespace, fail_closed=False, system_too=options.allow_system_namespaces)

    @cache
    def drawn(index: int) -> dict[Target, Action]:
        scenario = spans[index].scenario
        spec, guards = scenario.spec, Guards(scenario, options, ScenarioState.of(scenario, seeds[index]))
        try:
            allowed = guards.decide(spec.plan(view, guards.state.rng), view, Rules((), False), api.now()).allowed
        except ChaosError:
            return {}  # Its own tick says why, if that still holds then.
        in_turn = isinstance(spec, PodKind) and spec.one_at_a_time
        return {each.target: each for each in allowed[: 1 if in_turn else None]}

    named: set[int] = set()
    for first, one in enumerate(spans):
        for second in range(first + 1, len(spans)):
            if first in named or (other := spans[second]).start.earliest >= one.end:
                break
            if second in named or not timeline.surely_meet(one, other):
                continue
            shared = (each for each in drawn(first).values() if each.target in drawn(second))
            if action := next((each for each in shared if each.clashes_with(drawn(second)[each.target])), None):
                named.add(second)
                both = f"{one.step or one.scenario.name} and {other.step or other.scenario.name}"
                aims = "other targets or peers" if getattr(action, "combines", False) else "other targets"
                yield (
                    f"{both} clash: {action.target} cannot have both of these {one.scenario.kind} faults at once; "
                    f"run one after the other, or give them {aims}"
                )
