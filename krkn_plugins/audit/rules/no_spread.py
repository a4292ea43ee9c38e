from collections.abc import Iterator
from typing import NamedTuple

from krkn_plugins.audit.placement import NODE_LABEL, ZONE_LABEL, keys_spread_over, labels_of, takes, would_take_unpinned
from krkn_plugins.audit.public import Component, Fix, Outcome, Rule, Suspicion, Trial
from krkn_plugins.model.objects import Pod


class _Place(NamedTuple):
    """One that holds all the pods of a workload, though they could run elsewhere."""

    name: str
    label: str
    is_pinned: bool = False


class NoSpread(Rule):
    name = "no-spread"
    title = "reliance on a single node or zone"
    severity = 6

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if place := self._shared(component):
            why = "its spec allows no other" if place.is_pinned else "no rule spreads them"
            yield Suspicion(component, f"all {len(_placed(component))} of its pods are in {place.name}, and {why}")

    def trial(self, suspicion: Suspicion) -> Trial:
        component, everyone = suspicion.component, {"cidrs": ["0.0.0.0/0", "::/0"]}
        title = f"cut off every pod of {component.name}"
        return Trial(title, component, "NetworkPartition", everyone, hold=5, pods=component.replicas, timeout=2)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        failures = outcome.failures(until=outcome.end)
        return failures and f"{suspicion.sign}; with those cut off, {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
        place = self._shared(component)
        assert place
        if place.is_pinned or "nodeName" in component.pod_spec:
            return Fix("Widen or remove its nodeName, nodeSelector or node affinity, and then spread its pods.")
        rules = component.pod_spec.get("topologySpreadConstraints", ())
        # A patch would be merged into that rule.
        if any(each["topologyKey"] == place.label for each in rules):
            return Fix(f"Let its rule on {place.label} select its own pods, with a maxSkew of 1.")
        rule = {"maxSkew": 1, "topologyKey": place.label, "whenUnsatisfiable": "ScheduleAnyway"}
        rule |= {"labelSelector": component.spec["selector"], "matchLabelKeys": ["pod-template-hash"]}
        return Fix("Spread its pods.", self.patch_pod(component, topologySpreadConstraints=[rule]))

    def _shared(self, component: Component) -> _Place | None:
        pods, spec, nodes = _placed(component), component.pod_spec, component.nodes
        if len(pods) < 2 or component.kind == "DaemonSet":
            return None
        used = {each.node for each in pods}
        keys = set(keys_spread_over(spec, pods[0].labels, self.app.namespace, component.replicas))
        if nodes is None:
            return _Place(f"the node {min(used)}", NODE_LABEL) if len(used) == 1 and not keys else None
        for noun, label in (("node", NODE_LABEL), ("zone", ZONE_LABEL)):
            places = {labels_of(each).get(label) for each in nodes if each.target.name in used}
            if len(places) != 1 or not (place := places.pop()):
                continue
            outside = [each for each in nodes if labels_of(each).get(label, place) != place]
            if not any(would_take_unpinned(each, spec, nodes) for each in outside):
                continue
            inside = [labels_of(each) for each in nodes if labels_of(each).get(label) == place]
            others = [labels_of(each) for each in outside if takes(each, spec)]
            if not any(_sets_apart(key, inside, others) for key in keys):
                return _Place(f"the {noun} {min(used) if noun == 'node' else place}", label, is_pinned=not others)
        return None


def _placed(component: Component) -> list[Pod]:
    return [each for each in component.pods if each.node]


def _sets_apart(key: str, inside: list[dict[str, str]], outside: list[dict[str, str]]) -> bool:
    """Whether a rule on this label of the nodes can be met only by leaving the place."""
    values = {each.get(key) for each in inside}
    return len(values) == 1 and any(key in each and each[key] not in values for each in outside)
