"""The lab's real stores, each in a set-up that loses writes and in one that does not."""

import re

from tests.command import ROOT, eventually
from tests.lab.space import REGISTRY, shell

STORES = ROOT / "lab/stores"
IMAGE = f"{REGISTRY}/lab/stores:1"
PASSWORD = "only-for-the-lab"


def build_stores():
    """On the shop's image, which has PostgreSQL and Redis."""
    base = f"BASE={REGISTRY}/lab/shop:1"
    shell("docker", "build", "--network=host", "--build-arg", base, "-f", STORES / "Containerfile", "-t", IMAGE, STORES)
    shell("docker", "push", IMAGE)


def _apply(space, name, **variables):
    text = (STORES / name).read_text()
    for variable, value in variables.items():
        text = re.sub(f'(name: {variable}, value: )"\\w*"', f'\\1"{value}"', text)
    space.kubectl("apply", "-f", "-", stdin=text)


def primary_of_patroni(space):
    [name] = eventually(lambda: len(pods := space.pods("role=master")) == 1 and pods, 120)
    return name


def psql(text):
    return ["psql", "--host=/tmp", "--username=postgres", "--no-align", "--tuples-only", "--command", text]


def sql(space, text, pod=None):
    return space.kubectl("exec", pod or primary_of_patroni(space), "--", *psql(text)).split()


def await_replication(space, synchronous):
    wanted = ["sync" if synchronous else "async"]
    eventually(
        lambda: sql(space, "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'") == wanted, 120
    )
    space.ready(2, "app=db")


def deploy_patroni(space, synchronous):
    _apply(space, "postgres.yaml", SYNCHRONOUS=str(synchronous).lower())
    await_replication(space, synchronous)


def deploy_orders(space, idempotent):
    _apply(space, "orders.yaml", IDEMPOTENT="yes" * idempotent)
    space.ready(1, "app=orders")


def orders_lost(space):
    """By the app's own ledger and by the database, with no help from the product."""
    acknowledged = set(re.findall(r"acknowledged (\S+)", space.kubectl("logs", "deployment/orders")))
    return acknowledged - set(sql(space, "SELECT ref FROM orders"))


def redis(space, pod, *command):
    return space.kubectl("exec", pod, "--", "redis-cli", *command).split()


def deploy_sentinel(space):
    _apply(space, "redis.yaml")
    space.ready(3, "app=sentinel")
    eventually(lambda: "master_link_status:up" in redis(space, "redis-1", "info", "replication"))


def deploy_nats_cluster(space):
    space.apply("v1", "Service", "peers", spec={"selector": {"app": "store"}, "clusterIP": "None"})
    routes = ",".join(f"nats://store-{each}.peers:6222" for each in range(3))
    flags = f"--name $HOSTNAME --cluster_name lab --cluster nats://0.0.0.0:6222 --routes {routes}"
    address = deploy(space, 4222, "sh", "-c", f"nats-server --jetstream --store_dir=/data {flags} & wait", replicas=3)
    eventually(lambda: "new metadata leader" in space.kubectl("logs", "--selector=app=store", "--tail=-1"), 120)
    return address


def deploy(space, port, *args, replicas=1):
    """The pods `store-0` and on, whose files outlive their containers."""
    container = {"name": "store", "image": IMAGE, "args": list(args), "env": [{"name": "PASSWORD", "value": PASSWORD}]}
    container["readinessProbe"] = {"tcpSocket": {"port": port}, "periodSeconds": 1}
    container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    spec = space.workload_spec("store", replicas) | {"serviceName": "peers"}
    spec["template"]["spec"] |= {"containers": [container], "volumes": [{"name": "data", "emptyDir": {}}]}
    space.apply("apps/v1", "StatefulSet", "store", spec=spec)
    space.apply("v1", "Service", "store", spec={"selector": {"app": "store"}, "ports": [{"port": port}]})
    eventually(lambda: len(space.pods("app=store")) == replicas, 120)
    return space.get("service", "store")["spec"]["clusterIP"]
