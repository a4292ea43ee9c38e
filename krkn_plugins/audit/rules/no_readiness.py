import math
from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, NotTried, Outcome, Rule, Suspicion, Trial, Unprovable, take_away
from krkn_plugins.audit.spec_signs import does_nothing

_OLD_POD_SECONDS = 1.5


class NoReadiness(Rule):
    name = "no-readiness"
    title = "traffic to pods that are not ready"
    severity = 7
    retests = 1

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        probes = list(filter(None, map(component.container.get, ("readinessProbe", "startupProbe"))))
        if component.services and all(map(does_nothing, probes)):
            lack = "its probe succeeds whatever the app does" if probes else "it has no readiness probe"
            yield Suspicion(component, f"a Service leads to it, and {lack}")

    def trial(self, suspicion: Suspicion) -> Trial:
        if suspicion.component.fewest_behind_a_service == 1:
            raise Unprovable("with one pod behind a Service, its errors cannot be told from those of having no pod")
        return take_away(suspicion.component)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        [old] = outcome.victims
        if not (
            ready_at := min(filter(None, (old.back_at, *(each.ready_at for each in outcome.newcomers))), default=None)
        ):
            raise NotTried("no new pod became Ready")
        # For about a second after the eviction, and as the old pod exits, errors may be that pod's.
        since, gone_at = max(ready_at, outcome.start + _OLD_POD_SECONDS), old.gone_at or math.inf
        failures = outcome.failures(since, gone_at - 2) or outcome.failures(max(since, gone_at + 0.5))
        return failures and f"after a {'restarted' if old.back_at else 'new'} pod counted as Ready, {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component, advice = suspicion.component, "Send it traffic only once it serves, with a readiness probe."
        probe = self.http_check(component)
        if not probe and (port := self.open_port(component)):
            probe = {"tcpSocket": {"port": port}, "periodSeconds": 2}
        # A retest also tries a workload that has a probe, and two handlers are invalid.
        has_none = "readinessProbe" not in component.container
        return Fix(advice, self.patch_pod(component, {"readinessProbe": probe}) if probe and has_none else None)
