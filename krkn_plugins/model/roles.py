"""How to tell a store's primary from its replicas."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from krkn_plugins.model.objects import Json, Pod, by_owner
from krkn_plugins.model.spec import Choice


class Role(Choice):
    PRIMARY = "primary"
    REPLICA = "replica"


Roles = dict[str, Role]
"""By a pod's name. One whose role is not known is left out."""

_LABELS = (
    *("cnpg.io/instanceRole", "spilo-role", "postgres-operator.crunchydata.com/role", "k8s.mariadb.com/role"),
    *("moco.cybozu.com/role", "redis-role", "redisfailovers-role", "kubeblocks.io/role", "kubedb.com/role", "role"),
)
_WORDS = dict.fromkeys(("primary", "master"), Role.PRIMARY)
_WORDS |= dict.fromkeys(("replica", "slave", "standby", "secondary"), Role.REPLICA)
_NOT_FOR_WRITES = re.compile(
    r"(^|-)(r|ro|read(er|only)?s?|repl(ica)?s?|slaves?|standbys?|secondary|secondaries|\d+)(-|$)"
)


class _Store(NamedTuple):
    sign: str
    script: str
    """It only reads, and logs in as the common images let their own probes do."""
    answers: dict[str, Role]


_STORES = (
    _Store(
        r"redis|valkey|\b6379\b",
        'password=${REDISCLI_AUTH:-${REDIS_PASSWORD:-${VALKEY_PASSWORD:-$(cat "${REDIS_PASSWORD_FILE:-/dev/null}")}}}\n'
        '[ -z "$password" ] || export REDISCLI_AUTH="$password"\n'
        'exec "$(command -v redis-cli || command -v valkey-cli)" -p "${1:-6379}" role',
        {"master": Role.PRIMARY, "slave": Role.REPLICA},
    ),
    _Store(
        r"postgres|patroni|spilo|\b5432\b",
        'export PGPASSWORD="${PGPASSWORD:-$POSTGRES_PASSWORD}" PGPORT="${1:-${PGPORT:-5432}}"\n'
        "for host in '' 127.0.0.1; do\n"
        '  psql -wAtX -h "$host" -U "${POSTGRES_USER:-postgres}" -d postgres -c "SELECT pg_is_in_recovery()" && break\n'
        "done",
        {"f": Role.PRIMARY, "t": Role.REPLICA},
    ),
    _Store(
        r"mysql|mariadb|\b3306\b",
        'export MYSQL_PWD="${MYSQL_ROOT_PASSWORD:-$MARIADB_ROOT_PASSWORD}"\n'
        'exec "$(command -v mariadb || command -v mysql)" -u root -N -e "SELECT @@read_only + 0"',
        {"0": Role.PRIMARY, "1": Role.REPLICA},
    ),
)


class Question(NamedTuple):
    container: str
    command: list[str]
    answers: dict[str, Role]
    """By the first word of the output."""


def by_labels(pods: Sequence[Pod]) -> Roles:
    """Some operators label only the primary."""
    roles = {}
    for pod in pods:
        if said := [_WORDS[word] for key in _LABELS if (word := pod.labels.get(key, "").lower()) in _WORDS]:
            roles[pod.name] = said[0]
    led = {pod.owner for pod in pods if pod.owner and roles.get(pod.name) is Role.PRIMARY}
    return {pod.name: Role.REPLICA for pod in pods if pod.owner in led} | roles


def may_be_fixed(roles: Roles, pods: Sequence[Pod]) -> bool:
    """Labels that are the same in all of a workload may come from its template, and then no failover changes them."""
    return all(len({roles.get(pod.name) for pod in group}) == 1 for group in by_owner(pods).values())


def by_services(pods: Sequence[Pod], services: Sequence[Json]) -> Roles:
    """Where the Services that select one pod of a workload agree. Those for reads or for an ordinal do not count."""
    selectors = [
        each["spec"]["selector"]
        for each in services
        if each["spec"].get("selector") and not _NOT_FOR_WRITES.search(each["metadata"]["name"])
    ]
    roles: Roles = {}
    for group in (each for each in by_owner(pods).values() if len(each) > 1):
        selected = [[pod.name for pod in group if each.items() <= pod.labels.items()] for each in selectors]
        if len(chosen := {names[0] for names in selected if len(names) == 1}) == 1:
            roles |= {pod.name: Role.PRIMARY if pod.name in chosen else Role.REPLICA for pod in group}
    return roles


def questions_for(pod_spec: Json) -> Iterator[Question]:
    """For each container that may run a store."""
    for container in pod_spec["containers"]:
        keys = ("name", "image", "command", "args", "ports", "readinessProbe", "livenessProbe")
        text = json.dumps([container.get(key) for key in keys])
        for store in (each for each in _STORES if re.search(each.sign, text)):
            ports = [each for each in container.get("ports", ()) if re.search(store.sign, each.get("name", ""))]
            command = ["sh", "-c", store.script, "sh", *(str(each["containerPort"]) for each in ports[:1])]
            yield Question(container["name"], command, store.answers)
