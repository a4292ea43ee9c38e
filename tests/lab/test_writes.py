"""Whether real stores keep what they have acknowledged."""

import json
import re
import signal

import pytest

from tests.command import COMMAND, ROOT, Process, eventually
from tests.lab import stores
from tests.lab.operator import run_as_the_operator
from tests.lab.space import OFFLINE
from tests.lab.stores import PASSWORD
from tests.lab.thorough import thorough_but
from tests.lab.twins import audit

pytestmark = pytest.mark.usefixtures("stores_image")

DB, REDIS, STORE = ({"statefulsetName": each} for each in ("db", "redis", "store"))
ORDER = {"name": "order", "method": "POST", "path": "/orders", "body": {"ref": "{{id}}"}}
LISTING = {"path": "/orders", "ids": "$.orders[*].ref", "next": "$.next"}
SCRATCH_TABLES = "SELECT tablename FROM pg_tables WHERE tablename LIKE 'krkn%'"
_MARIADB = f"mysql://shop:{PASSWORD}@{{}}/shop", 3306, "mariadb"
_RABBITMQ = f"amqp://shop:{PASSWORD}@{{}}?"
_NATS = 4222, "nats-server", "--jetstream", "--store_dir=/data"
_REDIS = "redis://{}", 6379, "redis-server", "--protected-mode", "no"
# Each is a URL, a port and the server's arguments.
LOSING = {
    "redis": (*_REDIS, "--save", ""),
    "mariadb": (*_MARIADB, "--innodb-flush-log-at-trx-commit=0", "--innodb-flush-log-at-timeout=60"),
    "rabbitmq": (f"{_RABBITMQ}persistent=false", 5672, "rabbitmq"),
    "nats": ("nats://{}?storage=memory", *_NATS),
}
SAFE = {
    "redis": (*_REDIS, "--appendonly", "yes", "--appendfsync", "always"),
    "mariadb": _MARIADB,
    "rabbitmq": (f"{_RABBITMQ}queueType=quorum", 5672, "rabbitmq"),
    "nats": ("nats://{}", *_NATS),
}


def journey(read_back, **more):
    writes = {"step": "order", "readBack": read_back}
    return {"url": "http://orders", "from": "cluster", "steps": [ORDER], "writes": writes} | more


def run(space, repository, kind, load, **scenario):
    return space.run(space.document(kind, **scenario) | {"load": load}, flags=["--repository", repository])


def alone(space, url, *server):
    return {"url": url.format(stores.deploy(space, *server))}


def test_every_command_of_the_page_works_and_the_count_is_right(space, repository):
    stores.deploy_patroni(space, synchronous=False)
    stores.deploy_orders(space, idempotent=True)
    offline = f'krkn-plugins() {{ [[ $1 == images ]] && set -- "$@" {" ".join(map(str, OFFLINE))}; {COMMAND} "$@"; }}'
    settings = {"NAMESPACE": space.name, "REPOSITORY": repository}
    page, output = (ROOT / "docs/writes.md").read_text(), ""

    for block in re.findall(r"(?s)```sh\n(.*?)```", page):
        process = Process("bash", "-eo", "pipefail", "-c", f"{offline}\n{block}", env=settings, cwd=space.folder)
        output += process.ends(int("# exits with 1" in block), timeout=600).output
        if "# exits with 1" in block:
            stores.await_replication(space, synchronous=False)

    for shown in "".join(re.findall(r"(?s)\n\n```\n(.*?)```", page)).splitlines():
        assert re.search(re.sub(r"[1-9]\d*|(?<=-)0", r"\\d+", re.escape(shown)), output), output
    [scenario] = json.loads((space.folder / "orders.json").read_text())["scenarios"]
    lost = stores.orders_lost(space)
    assert scenario["writes"]["lost"] == len(lost) > 0
    assert set(scenario["writes"]["lostIds"]) <= lost
    assert (scenario["failover"]["from"], scenario["failover"]["to"]) == ("db-1", "db-0")
    assert PASSWORD not in output + (space.folder / "database.html").read_text()
    assert (stores.sql(space, SCRATCH_TABLES), space.traces()) == ([], [])


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("how", "read_back"),
    [
        ("kill", {"path": "/orders/{{id}}"}),
        ("freeze", LISTING),
        ("isolate", {"exec": {"labels": "app=db", "role": "primary", "command": stores.psql("TABLE orders")}}),
    ],
)
def test_a_strictly_synchronous_patroni_loses_no_order(space, repository, how, read_back):
    stores.deploy_patroni(space, synchronous=True)
    stores.deploy_orders(space, idempotent=True)

    done = run(space, repository, "Failover", journey(read_back), matchers=DB, how=how).ends(0, timeout=300)

    assert (done.scenario["writes"]["lost"], stores.orders_lost(space)) == (0, set())
    assert done.scenario["failover"]["to"] == stores.primary_of_patroni(space) == "db-1"


def test_redis_is_asked_for_its_primary_and_loses_what_an_isolated_one_took(space, repository):
    stores.deploy_sentinel(space)
    load = {"url": f"redis://{space.get('service', 'sentinel')['spec']['clusterIP']}:26379"}
    limits = {"writes": {"maxSecondsLost": "500ms"}}

    document = space.document("Failover", matchers=REDIS, how="isolate") | {"load": load | limits}
    least = space.least_account(space.file(document))

    done = space.run(document, flags=["--repository", repository, "--kubeconfig", least])

    assert done.ends(1, timeout=300).scenario["writes"]["secondsLost"] > done.scenario["failover"]["seconds"] > 2
    assert (done.scenario["failover"]["from"], done.scenario["failover"]["to"]) == ("redis-0", "redis-1")
    assert [stores.redis(space, each, "role")[0] for each in ("redis-0", "redis-1")] == ["slave", "master"]
    assert stores.redis(space, "redis-1", "keys", "*") == []


@pytest.mark.thorough
def test_the_image_takes_its_inputs_as_variables_and_needs_only_the_least_role(space, repository):
    stores.deploy_sentinel(space)
    least = space.least_account(space.file(space.document("Failover", matchers=REDIS, how="freeze")), "--run-key=any")
    inputs = {"NAMESPACE": space.name, "STATEFULSET_NAME": "redis", "HOW": "freeze"}

    log = run_as_the_operator(space, f"{repository}:failover", least, **inputs)

    assert "redis-1 took over from redis-0" in log
    assert [stores.redis(space, each, "role")[0] for each in ("redis-0", "redis-1")] == ["slave", "master"]
    assert space.traces() == []


# In each, only store-0 takes no writes.
ASKED = {
    "mariadb": (
        3306,
        "mariadb-install-db --no-defaults --datadir=/data/mysql --auth-root-authentication-method=normal;"
        "printf '[client]\\nsocket=/tmp/mysql.sock' >~/.my.cnf;"
        "bash /stores/start.sh mariadb $([ $HOSTNAME = store-1 ] || echo --read-only)",
    ),
    "postgres": (
        5432,
        "initdb --username postgres --no-sync; [ $HOSTNAME = store-1 ] || touch $PGDATA/standby.signal;"
        "bash /stores/start.sh postgres",
    ),
}


@pytest.mark.thorough
@pytest.mark.parametrize("store", ASKED)
def test_a_database_with_no_labels_is_asked_for_its_primary(space, store):
    port, script = ASKED[store]
    stores.deploy(space, port, "sh", "-c", script, replicas=2)

    assert space.inject("Killing", matchers=STORE | {"where": {"role": "primary"}}).ends(0).victims == ["store-1"]


@pytest.mark.parametrize("store", LOSING)
def test_a_store_that_keeps_writes_in_memory_loses_them_in_a_crash(space, repository, store):
    load = alone(space, *LOSING[store])

    done = run(space, repository, "ContainerKill", load, matchers=STORE, signal="SIGKILL").ends(1, timeout=300)

    assert "maxLost is breached" in done.scenario["message"]
    assert 0 < done.scenario["writes"]["lost"] < done.scenario["writes"]["acknowledged"]
    assert PASSWORD not in done.output
    assert space.traces() == []


@pytest.mark.parametrize("store", thorough_but(SAFE, "redis"))
def test_its_safe_twin_loses_none(space, repository, store):
    load = alone(space, *SAFE[store])

    done = run(space, repository, "ContainerKill", load, matchers=STORE, signal="SIGKILL").ends(0, timeout=300)

    writes, total = done.scenario["writes"], done.scenario["load"]["total"]
    assert (writes["lost"], writes["duplicated"], total["errors"] > 0) == (0, 0, True)
    assert writes["acknowledged"] == total["requests"] - total["errors"]


@pytest.mark.thorough
def test_a_stream_with_one_copy_never_passes_by_the_luck_of_which_pod_is_hit(space, repository):
    address = stores.deploy_nats_cluster(space)

    def verdict(pod):
        load = {"url": f"nats://{address}?replicas=1"}
        done = run(space, repository, "Killing", load, matchers={"podName": f"store-{pod}"})
        done.popen.wait(300)
        return done.report["verdict"]

    # A new stream tends to lie on the oldest server, so this order misses it twice.
    assert {verdict(each) for each in (2, 1, 0)} <= {"failed", "inconclusive"}
    load = {"url": f"nats://{address}?replicas=3"}
    run(space, repository, "ContainerKill", load, matchers=STORE, count="100%", signal="SIGKILL").ends(0, timeout=300)


def test_a_scratch_object_goes_after_a_signal_and_after_a_kill_with_the_next_run(space):
    load = alone(space, *SAFE["redis"])
    stores.redis(space, "store-0", "set", "theirs", "1")

    def start(wait):
        return space.run(space.document("DevDemo", wait=wait) | {"load": load | {"duration": "2s"}})

    def keys():
        return set(stores.redis(space, "store-0", "keys", "*"))

    interrupted = start("1m")
    eventually(lambda: len(keys()) == 2)
    interrupted.signal(signal.SIGINT).ends(1)
    assert (keys(), space.traces()) == ({"theirs"}, [])

    killed = start("1m")
    [left] = eventually(lambda: keys() - {"theirs"})
    killed.signal(signal.SIGKILL).ends(-signal.SIGKILL)
    space.age_leases()
    assert left in space.steer("recover").ends(1).output
    assert f"removed the key {left}" in start("0s").ends(0).output
    assert (keys(), space.traces()) == ({"theirs"}, [])


def deploy_plain_postgres(space):
    address = stores.deploy(space, 5432, "postgres", "-c", "wal_level=logical")
    space.apply("v1", "Secret", "db", stringData={"uri": f"postgresql://postgres@{address}/postgres"})
    return address


def test_postgresql_is_left_alone_where_a_table_could_do_harm_or_may_not_be_made(space):
    address = deploy_plain_postgres(space)

    def refusal(user):
        document = space.document("Killing", matchers=STORE) | {
            "load": {"url": f"postgres://{user}@{address}/postgres?connect_timeout=5"}
        }
        done = space.run(document).ends(1)
        assert (done.report["verdict"], done.victims, space.traces()) == ("failed", [], [])
        return done.scenario["message"]

    stores.sql(space, "CREATE USER reader", "store-0")
    assert "insufficient privilege" in refusal("reader")
    stores.sql(space, "CREATE PUBLICATION everything FOR ALL TABLES", "store-0")
    assert "FOR ALL TABLES" in refusal("postgres")
    assert stores.sql(space, SCRATCH_TABLES, "store-0") == []


@pytest.mark.parametrize("idempotent", thorough_but([False, True], False))
def test_a_lost_answer_shows_a_retry_that_stores_an_order_twice(space, repository, idempotent):
    deploy_plain_postgres(space)
    stores.deploy_orders(space, idempotent)
    # More than an exec probe keeps of an output.
    listing = stores.psql("SELECT ref, repeat('.', 2000) FROM orders")
    load = journey({"exec": {"podName": "store-0", "command": listing}}, rate=20)
    fault = {"matchers": {"deploymentName": "orders"}, "services": ["store"], "dropAnswer": True, "duration": "5s"}

    done = run(space, repository, "ConnectionReset", load, **fault).ends(int(not idempotent), timeout=300)

    doubled = stores.sql(space, "SELECT ref FROM orders GROUP BY ref HAVING count(*) > 1", "store-0")
    assert (done.scenario["writes"]["lost"], done.scenario["writes"]["duplicated"]) == (0, len(doubled))
    assert bool(doubled) != idempotent
    # The server notices each connection that it has lost.
    resets = space.kubectl("logs", "store-0").count("Connection reset by peer")
    assert resets >= done.scenario["targets"][0]["effect"]["count"] / 2 > 5


@pytest.mark.thorough
@pytest.mark.parametrize("is_fixed", [False, True])
def test_an_audit_proves_lost_and_duplicated_orders(space, repository, is_fixed):
    stores.deploy_patroni(space, synchronous=is_fixed)
    stores.deploy_orders(space, idempotent=is_fixed)
    rules = ("--rules", "lost-writes,duplicate-writes,no-failover")
    flags = ("--load", space.file(journey(LISTING)), "--allow-outage", "--allow-data-loss", *rules)

    report = audit(space, repository, *flags).ends(int(not is_fixed), timeout=900).report

    found = {(each["rule"], each["workload"]): each for each in report["findings"]}
    weak = "not-reproduced" if is_fixed else "proved"
    assert {key: each["status"] for key, each in found.items()} == {
        ("lost-writes", "db"): weak,
        ("lost-writes", "orders"): "not-reproduced",
        ("duplicate-writes", "orders"): weak,
        ("no-failover", "db"): "not-reproduced",
    }
    assert "synchronous_mode" in found["lost-writes", "db"]["fix"]
