import math
from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, NotTried, Outcome, Rule, Suspicion, Trial, evict

_OLD_POD_SECONDS = 1.5


class NoReadiness(Rule):
    name = "no-readiness"
    severity = 7
    retests = 1

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if component.services and not component.container.keys() & {"readinessProbe", "startupProbe"}:
            yield Suspicion(component, "a Service leads to it, and it has no readiness probe")

    def trial(self, suspicion: Suspicion) -> Trial:
        if suspicion.component.fewest_behind_a_service == 1:
            raise NotTried("with one pod behind a Service, its errors cannot be told from those of having no pod")
        return evict(suspicion.component)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if not (ready_at := min(filter(None, (each.ready_at for each in outcome.newcomers)), default=None)):
            raise NotTried("no new pod became Ready")
        # For about a second after the eviction, and as the old pod exits, errors may be that pod's.
        since, [old] = max(ready_at, outcome.start + _OLD_POD_SECONDS), outcome.victims
        gone_at = old.gone_at or math.inf
        failures = outcome.failures(since, gone_at - 2) or outcome.failures(max(since, gone_at + 0.5))
        return failures and f"after a new pod counted as Ready, {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component, advice = suspicion.component, "Send it traffic only once it serves, with a readiness probe."
        probe = self.http_check(component)
        if not probe and (port := self.open_port(component)):
            probe = {"tcpSocket": {"port": port}, "periodSeconds": 2}
        # A retest also tries a workload that has a probe, and two handlers are invalid.
        has_none = "readinessProbe" not in component.container
        return Fix(advice, self.patch_pod(component, {"readinessProbe": probe}) if probe and has_none else None)
