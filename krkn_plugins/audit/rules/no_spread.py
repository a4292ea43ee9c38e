from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, Outcome, Rule, Suspicion, Trial

_NODE, _ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


class NoSpread(Rule):
    name = "no-spread"
    severity = 6

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        spec = component.pod_spec
        has_rule = spec.get("topologySpreadConstraints") or spec.get("affinity", {}).get("podAntiAffinity")
        if len(component.pods) > 1 and not has_rule and (shared := self._shared(component)):
            yield Suspicion(
                component, f"all {len(component.pods)} of its pods are in {shared[0]}, and no rule spreads them"
            )

    def trial(self, suspicion: Suspicion) -> Trial:
        component, everyone = suspicion.component, {"cidrs": ["0.0.0.0/0", "::/0"]}
        title = f"cut off every pod of {component.name}"
        return Trial(title, component, "NetworkPartition", everyone, hold=5, pods=component.replicas, timeout=2)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        failures = outcome.failures(until=outcome.end)
        return failures and f"{suspicion.sign}; with those cut off, {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
        if component.pod_spec.keys() & {"nodeName", "nodeSelector"}:
            return Fix("Widen or remove its nodeName or nodeSelector, and add topologySpreadConstraints.")
        _, key = self._shared(component) or ("", _NODE)
        rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"}
        rule |= {"labelSelector": component.spec["selector"], "matchLabelKeys": ["pod-template-hash"]}
        return Fix("Spread its pods.", self.patch_pod(component, topologySpreadConstraints=[rule]))

    def _shared(self, component: Component) -> tuple[str, str] | None:
        """The place that holds all of its pods though there are others, and the label of such places."""
        zones, nodes = self.app.zones, {each.node for each in component.pods}
        if len(nodes) == 1 and all(nodes) and (zones is None or len(zones) > 1):
            return f"the node {min(nodes)}", _NODE
        used, known = {(zones or {}).get(each) for each in nodes}, set((zones or {}).values()) - {""}
        if len(used) == 1 and all(used) and len(known) > 1:
            return f"the zone {used.pop()}", _ZONE
        return None
