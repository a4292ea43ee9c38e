from collections.abc import Iterator
from dataclasses import replace

from krkn_plugins.audit.public import (
    Component,
    Fix,
    NotTried,
    Outcome,
    Rule,
    Suspicion,
    Trial,
    evict,
    fail_over,
    lose_answers,
    with_writes,
)
from krkn_plugins.audit.trial import kill
from krkn_plugins.audit.writes import advice_for, after_lost_answers, breach_of, has_failed_over, successor_in
from krkn_plugins.model.measurements import Limit

_REDIS, _POSTGRES, _MYSQL = r"redis|valkey|\b6379\b", r"postgres|\b5432\b", r"mysql|mariadb|\b3306\b"
_IN_A_FAILOVER = {
    "cnpg": "Set postgresql.synchronous in its Cluster, with dataDurability: required and failoverQuorum.",
    "spilo|patroni|crunchydata": "Set Patroni's synchronous_mode and synchronous_mode_strict.",
    _POSTGRES: "Set synchronous_standby_names, or under Patroni synchronous_mode and synchronous_mode_strict.",
    _REDIS: "Set min-replicas-to-write and min-replicas-max-lag, and follow each write with WAIT.",
    _MYSQL: "Use semi-synchronous replication with the wait point AFTER_SYNC, and a timeout that never ends.",
}
_IN_A_CRASH = {
    _POSTGRES: "Keep synchronous_commit on, and use no unlogged table.",
    _REDIS: "Set appendonly yes and appendfsync always.",
    _MYSQL: "Set innodb_flush_log_at_trx_commit and sync_binlog to 1.",
    r"rabbitmq|\b5672\b": "Use quorum queues or durable ones, persistent messages and publisher confirms.",
    r"nats|\b4222\b": "Give its streams storage: file and three replicas, and wait for each PubAck.",
    r"kafka|\b9092\b": "Produce with acks=all, and set min.insync.replicas to 2.",
    r"mongo|\b27017\b": 'Write with w: "majority".',
}


class LostWrites(Rule):
    name = "lost-writes"
    title = "loss of confirmed writes"
    severity = 10
    needs_writes = True

    def suspect(self, component: Component) -> Iterator[Suspicion]:
        if component.keeps_state:
            yield Suspicion(component)
        else:
            yield from (Suspicion(component, None, each) for each in self.app.dependencies_of(component))

    def trial(self, suspicion: Suspicion) -> Trial:
        component = suspicion.component
        if suspicion.dependency:
            return lose_answers(component, suspicion.dependency)
        if component.has_a_primary:
            return fail_over(component, "isolate")
        if component.loses_state_with_a_pod and not component.refuses_evictions:
            return with_writes(evict(component))
        # A clean stop would let it save what it holds.
        crash = kill(component)
        return with_writes(replace(crash, fields=crash.fields | {"signal": "SIGKILL"}))

    def is_certain(self, suspicion: Suspicion, trial: Trial, outcome: Outcome) -> bool:
        return has_failed_over(outcome)

    def judge(self, suspicion: Suspicion, outcome: Outcome) -> str | None:
        if suspicion.dependency:
            return after_lost_answers(suspicion.callee, outcome, Limit.LOST, Limit.SECONDS_LOST)
        trial, breach = self.trial(suspicion), breach_of(outcome, Limit.LOST, Limit.SECONDS_LOST)
        if trial.on_primary and not (breach or successor_in(outcome)):
            raise NotTried("no replica took over from the isolated primary, so no write was put at risk")
        if trial.on_primary:
            return breach and f"when its primary was cut off from its replicas, {breach}"
        return breach and f"when one of its pods was {'evicted' if trial.is_an_eviction else 'killed'}, {breach}"

    def fix(self, suspicion: Suspicion) -> Fix:
        component = suspicion.component
        if suspicion.dependency:
            return Fix(
                f"Acknowledge a write, or take a job off its queue, only once {suspicion.callee} has done its part."
            )
        if component.has_a_primary:
            return Fix(advice_for(component, _IN_A_FAILOVER, "Let it acknowledge a write only once a replica has it."))
        advice = advice_for(component, _IN_A_CRASH, "Let it acknowledge a write only once that is on its disk.")
        return Fix("Keep its data on a persistent volume. " * component.loses_state_with_a_pod + advice)
