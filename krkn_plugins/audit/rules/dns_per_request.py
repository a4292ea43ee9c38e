from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, Outcome, Rule, Suspicion, Trial, on_one_pod


class DnsPerRequest(Rule):
    name = "dns-per-request"
    title = "reliance on DNS for each request"
    severity = 4
    retests = 1

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        reaches = [each.reach for each in self.app.real_entries if component.name in each.reach.answering]
        is_known = reaches and all(component.name in each.without_lookups for each in reaches)
        if not is_known and any(each.seen_on for each in self.app.dependencies_of(component)):
            yield Suspicion(component)

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        return on_one_pod(f"fail the DNS lookups of {component.name}", component, "DnsFailure", error="servfail")

    def why_void(self, outcome: Outcome) -> str | None:
        """A pod that serves requests and looks nothing up is just what is wanted."""
        return None if outcome.victims and outcome.requests and not outcome.effect else outcome.why_void

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        """After half of the time with no error, most of the pod's requests can no longer fail."""
        return outcome.known_seconds > trial.hold / 2 and (not outcome.failures() or _most_fail(suspicion, outcome))

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if outcome.effect and _most_fail(suspicion, outcome):
            return f"as soon as one pod's DNS lookups failed, {outcome.failures(until=outcome.end)}"
        return None

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix("Keep its connections alive, or cache lookups and use the last answer when one fails.")


def _most_fail(suspicion: Suspicion, outcome: Outcome) -> bool:
    """Of the pod's share. A pool that opens a connection now and then loses a few, too."""
    failures = outcome.failures(until=outcome.end)
    return bool(failures and failures.errors * suspicion.component.replicas >= failures.requests / 2)
