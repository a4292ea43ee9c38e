"""Turns a scenario that names several namespaces into one for each, which then has its own guards, records and stop."""

from collections import Counter
from dataclasses import replace

from krkn_plugins.authoring.kind import PodKind, Scenario
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import NAMESPACES, everywhere
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.documents.bundle import UNRESOLVED_NAMESPACE, Bundle, assemble
from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.model.chance import stream
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.options import RunOptions, flag_and_variable
from krkn_plugins.model.values import ALL, Amount
from krkn_plugins.model.words import some
from krkn_plugins.runtime.needs import missing_namespaces
from krkn_plugins.workflow.resolved import Workflow, escaped


def spread(bundle: Bundle, options: RunOptions, api: Api | None, seed: int | None) -> Bundle:
    """Without an `api` nothing is drawn, and every namespace that is named is kept."""
    warnings, left_out = list(bundle.warnings), list(bundle.left_out)

    def parts_of(scenario: Scenario) -> list[Scenario]:
        if not scenario.reach or scenario.spec.paused:
            return [scenario]
        namespaces = _namespaces_of(scenario, api)
        if len(namespaces) > 1:
            _check_several(scenario, namespaces, options)
        if not api or seed is None or len(namespaces) == 1:
            return list(map(scenario.part_in, namespaces))
        parts, empty = _sharing_the_count(scenario, namespaces, api, seed)
        if empty:
            # A pattern is expected to take in namespaces that do not run the app.
            said = warnings if scenario.reach.pattern else left_out
            said.append(f"{scenario.name} leaves out {some(empty, 20)}, where no pod matches")
        return parts

    runnables: list[Scenario | Workflow] = []
    for each in bundle.runnables:
        if isinstance(each, Scenario):
            runnables += parts_of(each)
        else:
            steps = each.experiments.items()
            parts = {name: parts_of(step) for name, step in steps if isinstance(step, Scenario) and step.reach}
            runnables.append(_with_steps(each, parts) if parts else each)
    return replace(bundle, runnables=runnables, warnings=warnings, left_out=left_out)


def _namespaces_of(scenario: Scenario, api: Api | None) -> list[str]:
    reach = scenario.reach
    assert reach
    if not api:
        return list(reach.names)
    if not reach.pattern:
        if missing := missing_namespaces(api, reach.names):
            raise InputError(f"{scenario.name}: there is no namespace {some(missing)}")
        return list(reach.names)
    every = api.list(everywhere(NAMESPACES), None, lambda each: str(each["metadata"]["name"])).items
    if not (found := sorted(filter(reach.includes, every))):
        raise ChaosError(f"{scenario.name}: no namespace matches {reach.pattern}")
    return found


def _check_several(scenario: Scenario, namespaces: list[str], options: RunOptions) -> None:
    reaches = f"{scenario.name} reaches {some(namespaces)}"
    if why := scenario.why_one_namespace or scenario.spec.why_one_namespace():
        raise InputError(f"{reaches}, but {why}; give -n, or name only one")
    if not options.allow_many_namespaces:
        raise InputError(f"{reaches}: more than one namespace needs {flag_and_variable('allow-many-namespaces')}")


def _sharing_the_count(
    scenario: Scenario, namespaces: list[str], api: Api, seed: int
) -> tuple[list[Scenario], list[str]]:
    """The parts, and the namespaces that have no match. A count is of all together, so each one's is drawn once."""
    spec = scenario.spec
    if not isinstance(spec, PodKind) or (count := spec.pod_count) is None:
        return _parts(scenario, dict.fromkeys(namespaces, ALL)), []
    rng = stream(seed, spec.draw_key or scenario.name)
    pool = [each for each in namespaces for _ in spec.matchers.select(ClusterView(api, each))]
    drawn = Counter(rng.sample(pool, spec.how_many(count, len(pool), rng)))
    empty = sorted(set(namespaces) - set(pool))
    if not drawn:
        # It finds no target, and says so.
        alone = replace(scenario, spec=spec.model_copy(update={"paused": bool(pool)})).part_in(namespaces[0])
        return [alone], empty
    takes_all = count == ALL and spec.count_from is None
    shares = {each: ALL if takes_all else Amount(drawn[each]) for each in namespaces if drawn[each]}
    return _parts(scenario, shares), empty


def _parts(scenario: Scenario, shares: dict[str, Amount]) -> list[Scenario]:
    whole = replace(scenario, spec=scenario.spec.model_copy(update={"namespace_shares": shares}))
    return list(map(whole.part_in, shares))


def _with_steps(workflow: Workflow, parts: dict[str, list[Scenario]]) -> Workflow:
    document = workflow.as_document()
    templates = document["spec"]["templates"]
    for template in [each for each in templates if each["name"] in parts]:
        own = {f"{template['name']}@{each.namespace}": escaped(each.as_document()) for each in parts[template["name"]]}
        if len(own) == 1:
            [template["experiment"]] = own.values()
            continue
        # The step becomes a group, so that whatever names it still does.
        limit = {key: template.pop(key) for key in ("timeout",) if key in template}
        del template["experiment"]
        template |= {"type": "parallel", "parallel": {"templates": list(own)}}
        templates += ({"name": name, "type": "experiment", "experiment": each, **limit} for name, each in own.items())
    used = [each.namespace for step in parts.values() for each in step]
    if workflow.namespace == UNRESOLVED_NAMESPACE:
        document["metadata"]["namespace"] = used[0]
    [resolved] = assemble([RawDocument(document, lambda _: workflow.name)]).workflows
    return resolved
