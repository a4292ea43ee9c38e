"""Whether a workload keeps state, and whether that outlives its pods. A doubt counts as the answer that spares it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from krkn_plugins.model.objects import Json, Workload, lasting_containers
from krkn_plugins.model.pod_details import Mount

STORE_PORTS = {
    *(389, 636, 1433, 1521, 1883, 2181, 2379, 3306, 4222, 5432, 5671, 5672, 5984, 6379, 6432, 7687, 8300, 9042, 9092),
    *(9200, 9300, 11211, 26257, 26379, 27017, 61616),
}
_STORES = (
    "activemq|cassandra|clickhouse|cockroach|consul|couchbase|couchdb|dragonfly|elasticsearch|etcd|influxdb|kafka|keydb|"
    "mariadb|memcached|minio|mongo|mosquitto|mssql|mysql|nats|neo4j|opensearch|patroni|percona|postgis|postgres|pulsar|"
    "qdrant|rabbitmq|redis|redpanda|scylla|solr|spilo|timescaledb|valkey|vault|zookeeper"
)
# Whole names, since an exporter or a console is named after its store too.
_STORE_NAME = re.compile(rf"(cp-|tcp-|eclipse-)?({_STORES}|amqp|mqtt)(d|db|ql|-server|-stack|-stack-server|-cluster)?")
_STORE_PROGRAM = re.compile(rf"({_STORES})(d|-server)|patroni")
_STORE_OPERATOR = re.compile(rf"{_STORES}|cnpg|elastic\.co|k8ssandra|kubedb|pingcap|planetscale|strimzi|zalan\.do")
_HOLDS_NO_DATA = re.compile(
    r"/(te?mp|run|shm|caches?|logs?|backups?|etc|conf(ig)?s?(\.d)?|certs?|tls|ssl|secrets?|bin|scripts|plugins)(/|$)"
    # The scratch folders of CloudNativePG, Strimzi and Istio's proxy.
    r"|^/(controller|opt/kafka/init|var/lib/istio/data)$"
)
_DATA_FOLDER = re.compile(
    r"(?:^| )(?:--dir|--data-?dir|--dbpath|--store_dir|-D|PGDATA|ETCD_DATA_DIR)[ =][\"']?(/[^\s\"';]*)"
)
_SAVES_NOTHING = re.compile(r"--save( \"\"| ''|  |\s*$)")


def keeps_state(workload: Workload, services: Sequence[Json]) -> bool:
    pod_spec = workload.json["spec"]["template"]["spec"]
    return (
        workload.kind == "StatefulSet"
        or bool(workload.json["spec"].get("volumeClaimTemplates"))
        or any(each.keys() & {"persistentVolumeClaim", "ephemeral"} for each in pod_spec.get("volumes", ()))
        or any(map(_STORE_OPERATOR.search, _managers_of(workload)))
        or any(_is_a_stores_port(port) for each in services for port in each["spec"].get("ports", ()))
        or any(map(_runs_a_store, lasting_containers({"spec": pod_spec})))
    )


def is_on_persistent_volumes(pod_spec: Json, serving: Json, mounts: Sequence[Mount]) -> bool:
    """The state is in the containers that run a store, or else in the one that serves."""
    holders = list(filter(_runs_a_store, lasting_containers({"spec": pod_spec}))) or [serving]
    if any(not each.claim for each in data_mounts(mounts)):
        return False
    return all(_saves_to_a_claim(each, [one for one in mounts if one.container == each["name"]]) for each in holders)


def data_mounts(mounts: Sequence[Mount]) -> list[Mount]:
    """The writable ones, but for those whose path says that they hold logs, settings or scratch files."""
    return [each for each in mounts if each.writable and not _HOLDS_NO_DATA.search(each.path)]


def _saves_to_a_claim(container: Json, mounts: Sequence[Mount]) -> bool:
    command = command_of(container)
    if "memcached" in f"{container.get('image')} {command}":
        return False
    if _SAVES_NOTHING.search(command) and "--appendonly yes" not in command:
        return False
    claimed = [each.path for each in data_mounts(mounts) if each.claim]
    variables = " ".join(f"{each['name']}={each.get('value')}" for each in container.get("env", ()))
    folders = map(PurePosixPath, _DATA_FOLDER.findall(f"{command} {variables}"))
    return bool(claimed) and all(any(map(folder.is_relative_to, claimed)) for folder in folders)


def command_of(container: Json) -> str:
    return " ".join([*container.get("command", ()), *container.get("args", ())])


def _managers_of(workload: Workload) -> Iterator[str]:
    metadata = workload.json["metadata"]
    yield metadata.get("labels", {}).get("app.kubernetes.io/managed-by", "").lower()
    yield f"{workload.json.get('apiVersion', '')} {workload.kind}".lower()
    for owner in metadata.get("ownerReferences", ()):
        yield f"{owner.get('apiVersion', '')} {owner['kind']}".lower()


def _is_a_stores_port(port: Json) -> bool:
    """For a port of a Service or of a container."""
    numbers = (port.get(key) for key in ("port", "targetPort", "containerPort"))
    names = (port.get(key, "").lower() for key in ("name", "appProtocol"))
    return not STORE_PORTS.isdisjoint(numbers) or any(map(_STORE_NAME.fullmatch, names))


def _runs_a_store(container: Json) -> bool:
    image = re.split("[:@]", PurePosixPath(container.get("image", "")).name)[0]
    programs = [PurePosixPath(each).name for each in re.split(r"[\s;&]+", command_of(container))]
    started = [program for before, program in zip(["exec", *programs], programs, strict=False) if before == "exec"]
    return (
        any(map(_is_a_stores_port, container.get("ports", ())))
        or any(map(_STORE_NAME.fullmatch, [image, *started]))
        or any(map(_STORE_PROGRAM.fullmatch, programs))
    )
