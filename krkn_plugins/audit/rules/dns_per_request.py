from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, Outcome, Rule, Suspicion, Trial, on_one_pod


class DnsPerRequest(Rule):
    name = "dns-per-request"
    severity = 4

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if any(each.seen_on for each in self.app.dependencies_of(component)):
            yield Suspicion(component)

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        return on_one_pod(f"fail the DNS lookups of {component.name}", component, "DnsFailure", error="servfail")

    def why_void(self, outcome: Outcome) -> str | None:
        """A pod that serves requests and looks nothing up is just what is wanted."""
        return None if outcome.victims and outcome.requests and not outcome.effect else outcome.why_void

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        failures = outcome.failures(until=outcome.end)
        # A pool that opens a connection now and then loses a few, too.
        if failures and outcome.effect and failures.errors * suspicion.component.replicas >= failures.requests / 2:
            return f"as soon as one pod's DNS lookups failed, {failures}"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix("Keep its connections alive, or cache lookups and use the last answer when one fails.")
