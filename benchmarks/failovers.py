"""Ten failovers each of real stores, with the count of lost writes set against an independent ledger."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import redis

from benchmarks.bench import build_images, scratch_namespace
from tests.command import eventually
from tests.lab import stores
from tests.lab.shop import build_shop
from tests.lab.space import Space
from tests.lab.test_writes import DB, LISTING, REDIS, journey, run

ROUNDS = int(os.environ.get("FAILOVERS", 10))


def patroni(space, repository, synchronous):
    """The ledger is the app's log of what it acknowledged, less what the database holds."""
    stores.deploy_patroni(space, synchronous)
    stores.deploy_orders(space, idempotent=True)
    for _ in range(ROUNDS):
        earlier, began = stores.orders_lost(space), time.monotonic()
        done = run(space, repository, "Failover", journey(LISTING), matchers=DB, how="isolate")
        done.popen.wait()
        yield done.scenario, len(stores.orders_lost(space) - earlier), time.monotonic() - began
        stores.await_replication(space, synchronous)


def sentinel(space, repository):
    """The ledger is what the former primary carried out, less the last list that the new one held."""
    stores.deploy_sentinel(space)
    servers = [redis.Redis(space.get("pod", f"redis-{each}")["status"]["podIP"], protocol=2) for each in range(2)]
    url = f"redis://{space.get('service', 'sentinel')['spec']['clusterIP']}:26379"
    for _ in range(ROUNDS):
        former, successor = sorted(servers, key=lambda each: each.role()[0])
        eventually(lambda: successor.info("replication")["master_link_status"] == "up")  # noqa: B023
        with ThreadPoolExecutor(1) as pool:
            carried_out, held, began = pool.submit(pushed_on, former), set(), time.monotonic()
            done = run(space, repository, "Failover", {"url": url, "from": "cluster"}, matchers=REDIS, how="isolate")
            while done.popen.poll() is None:
                with suppress(redis.RedisError):
                    held = {
                        each.decode() for key in successor.scan_iter() for each in successor.lrange(key, 0, -1)
                    } or held
                time.sleep(0.5)
            yield done.scenario, len(carried_out.result() - held), time.monotonic() - began


def pushed_on(server):
    """Until Sentinel makes it a replica, and so closes its connections."""
    connection, found = redis.Connection(server.get_connection_kwargs()["host"], protocol=2, socket_timeout=120), set()
    connection.send_command("MONITOR")
    with suppress(redis.RedisError):
        while True:
            found.update(re.findall(r'"RPUSH" "\w+" "(.*)"', connection.read_response().decode()))
    return found


def summary(name, drills, repository):
    with scratch_namespace() as namespace, TemporaryDirectory() as folder:
        space = Space(namespace, Path(folder))
        eventually(lambda: space.get("serviceaccounts")["items"])
        results = []
        for scenario, ledger, seconds in drills(space, repository):
            results.append((scenario["verdict"], scenario.get("writes", {}).get("lost"), ledger, round(seconds)))
            print(f"  {name}: {results[-1]} {scenario['message']}", flush=True)
    verdicts = [each[0] for each in results]
    return (
        f"{name}: {verdicts.count('failed')} failed and {verdicts.count('passed')} passed of {ROUNDS}; the count equals"
        f" the ledger's in {sum(each[1] == each[2] for each in results)}; the longest took"
        f" {max(each[3] for each in results)} s (target 90)"
    )


def main() -> None:
    build_shop()
    stores.build_stores()
    repository = build_images("failover", "clients")
    set_ups = {
        "Patroni, asynchronous": partial(patroni, synchronous=False),
        "Patroni, strictly synchronous": partial(patroni, synchronous=True),
        "Redis with Sentinel": sentinel,
    }
    with ThreadPoolExecutor(len(set_ups)) as pool:
        print("\n".join(pool.map(lambda name: summary(name, set_ups[name], repository), set_ups)))
