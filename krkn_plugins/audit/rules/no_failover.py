from collections.abc import Iterator

from krkn_plugins.audit.public import Component, Fix, NotTried, Outcome, Rule, Suspicion, Trial, fail_over
from krkn_plugins.audit.writes import advice_for, has_failed_over, successor_in

_LAST_SECONDS = 15
_ADVICE = {
    "cnpg": "Lower failoverDelay in its Cluster, and see that the operator is running.",
    "spilo|patroni|crunchydata": "Resume Patroni if it is paused, remove any nofailover tag, and lower its ttl.",
    r"postgres|\b5432\b": "Run it under a failover manager, such as Patroni or CloudNativePG.",
    r"redis|valkey|\b6379\b": "Run three Sentinels with a quorum of 2, and lower down-after-milliseconds.",
    r"mysql|mariadb|\b3306\b": "Turn on its operator's automatic failover, or use Group Replication.",
}


class NoFailover(Rule):
    name = "no-failover"
    title = "a lack of failover"
    severity = 9
    needs_writes = True

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if component.has_a_primary:
            yield Suspicion(component)

    def trial(self, suspicion: Suspicion) -> Trial:
        """A cut could miss whatever elects the primary, and a hang cannot."""
        return fail_over(suspicion.component, "freeze")

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        return has_failed_over(outcome)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if successor_in(outcome):
            return None
        if outcome.was_restarted or outcome.was_cut_short:
            raise NotTried("its primary came back before a replica took over, as when a liveness probe restarts it")
        if not (failures := outcome.failures(outcome.end - _LAST_SECONDS, outcome.end)):
            raise NotTried("no replica was seen to take over, and yet the journeys did not fail")
        if suspicion.component.primary_was_replaced:
            why = "no replica took over, but one did in an earlier trial, and a store may not fail over twice so soon"
            raise NotTried(f"{why}; audit it later with only `--rules {self.name}`")
        hung = f"its primary hung for {outcome.end - outcome.start:.0f}s, and no replica took over"
        return f"{hung}; in the last {_LAST_SECONDS}s of that, {failures}"

    def fix(self, suspicion: Suspicion) -> Fix:
        return Fix(
            advice_for(suspicion.component, _ADVICE, "Let a replica take over by itself when the primary hangs.")
        )
