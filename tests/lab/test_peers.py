"""A network fault touches its peers, however they are reached, and nothing else."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.command import eventually
from tests.lab.echo import Echo
from tests.lab.injectors import ECHO, assert_nothing_is_left, in_place, lift, start
from tests.lab.relay import give_ipv6, give_second_network, start_relay
from tests.lab.servers import text_at
from tests.lab.space import WEB, shell

_MEASURES = """
import socket, time
def trip(host, packets=1, port=7000):
    door, began = socket.socket(socket.getaddrinfo(host, 0)[0][0], socket.SOCK_DGRAM), time.monotonic()
    door.settimeout(2)
    try:
        for _ in range(packets):
            door.sendto(bytes(1000), (host, port))
            door.recv(1)
    except OSError: return 9
    return time.monotonic() - began
def quickest(host, packets=1): return min(trip(host, packets) for _ in range(3))
def refused(host):
    try: socket.create_connection((host, 7000), 1).close()
    except ConnectionError: return True
"""


def connects(pod, host, port=7000):
    """The kernel accepts at once, but the server may be short of CPU."""
    return pod.can(f"s = socket.create_connection(('{host}', {port}), 1); s.settimeout(10); assert s.recv(1)")


def test_a_service_of_another_namespace_is_cut_on_every_way_to_it(space, other_space, repository):
    echo, other, database = (
        Echo(space, repository),
        Echo(space, repository, "other"),
        Echo(other_space, repository, "db"),
    )
    ports = {"db": 80, "alias": 81, "bare": 7000}
    for name, port in ports.items():
        headless = ["--cluster-ip=None"] * (name == "bare")
        other_space.kubectl("expose", "pod", "db", "--name", name, "--port", port, "--target-port=7000", *headless)
    ways = [*((f"{name}.{other_space.name}", port) for name, port in ports.items()), (database.address, 7000)]
    eventually(lambda: all(connects(echo, *way) for way in ways))
    space.apply("v1", "ServiceAccount", "least")
    least = space.kubeconfig(token=space.kubectl("create", "token", "least").strip())

    for service in ("db", "bare"):
        document = space.document(
            "NetworkPartition", matchers=ECHO, services=[f"{service}.{other_space.name}"], duration="10m"
        )
        roles = space.command("rbac", space.file(document), "--service-account", f"{space.name}:least").ends(0).output
        shell("kubectl", "apply", "-f", "-", stdin=roles)
        run = in_place(space.run(document, flags=["--repository", repository, "--kubeconfig", least]))

        assert [way for way in ways if connects(echo, *way)] == []
        assert (connects(echo, other.address), connects(other, *ways[0])) == (True, True)
        echo.run("python3", "-c", f"{_MEASURES}\nassert trip('{database.address}', port=7001) < 2")
        assert lift(run)["observed"]
    assert all(connects(echo, *way) for way in ways)
    assert_nothing_is_left(space)


def test_a_peer_that_is_replaced_is_covered_again(space, repository):
    echo, database = Echo(space, repository), Echo(space, repository, "db")
    space.kubectl("expose", "pod", "db", "--port=7000", "--cluster-ip=None")
    run = start(space, repository, "NetworkPartition", services=["db"])

    space.kubectl("delete", "pod", "db")
    replacement = Echo(space, repository, "db")

    assert replacement.address != database.address
    eventually(lambda: not connects(echo, replacement.address), 30)
    lift(run)
    assert connects(echo, replacement.address)
    assert_nothing_is_left(space)


@pytest.mark.thorough
def test_each_kind_spares_other_addresses_over_ipv4_and_ipv6(space, repository):
    echo, database, other = (Echo(space, repository, name) for name in ("echo", "db", "other"))
    pairs = [(database.address, other.address), give_ipv6(space, "echo", "db", "other")[1:]]
    echo.run("python3", "-c", f"{_MEASURES}\nassert all(trip(each) < 2 for pair in {pairs} for each in pair)")
    cases = {
        "NetworkDelay": ({"latency": "800ms"}, "0.8 < quickest(hit) < 1.6 and quickest(spared) < 0.7"),
        "NetworkLoss": ({"percent": 100}, "trip(hit) > 2 and quickest(spared) < 2"),
        "NetworkPartition": ({}, "trip(hit) > 2 and quickest(spared) < 2"),
        "NetworkBandwidth": ({"rate": "80kbit", "burst": "2K"}, "1 < trip(hit, 15) < 4 and quickest(spared, 15) < 1"),
        "ConnectionReset": ({}, "refused(hit) and not refused(spared)"),
    }

    for kind, (fields, holds) in cases.items():
        run = start(space, repository, kind, cidrs=[hit for hit, _ in pairs], **fields)
        echo.run("python3", "-c", f"{_MEASURES}\nfor hit, spared in {pairs}: assert {holds}, ('{kind}', hit)")
        assert lift(run)["observed"], kind


def test_only_the_traffic_over_the_named_device_is_hit(space, repository):
    echo, database = Echo(space, repository), Echo(space, repository, "db")
    at = {"eth0": database.address, "net1": give_second_network(space, "echo", "db")}
    cases = [
        ("NetworkDelay", {"latency": "800ms"}, "net1", "eth0", "0.8 < quickest(hit) < 1.6 and quickest(spared) < 0.7"),
        ("NetworkPartition", {"ports": [7000]}, "eth0", "net1", "trip(hit) > 2 and quickest(spared) < 2"),
    ]

    for kind, fields, hit, spared, holds in cases:
        run = start(space, repository, kind, device=hit, **fields)
        echo.run("python3", "-c", f"{_MEASURES}\nhit, spared = {at[hit], at[spared]}\nassert {holds}, '{kind}'")
        assert lift(run)["observed"], kind

    flags = ["--repository", repository]
    run = space.inject("NetworkLoss", flags=flags, matchers=ECHO, device="net2", percent=100, duration="1m")
    assert "the pod has no network device net2; it has eth0, net1" in run.ends(1).scenario["message"]
    assert_nothing_is_left(space)


def test_a_host_is_looked_up_as_the_pod_would(space, repository):
    database, other = Echo(space, repository, "db"), Echo(space, repository, "other")
    echo = Echo(space, repository, hostAliases=[{"ip": database.address, "hostnames": ["api.example.test"]}])

    run = start(space, repository, "NetworkPartition", hosts=["api.example.test"])

    assert [connects(echo, each.address) for each in (database, other)] == [False, True]
    lift(run)
    run = space.inject(
        "NetworkPartition", flags=["--repository", repository], matchers=ECHO, hosts="typo.", duration="1m"
    )
    assert "the pod cannot resolve typo" in run.ends(1).scenario["message"]
    assert_nothing_is_left(space)


def test_follow_gives_the_fault_to_a_pod_that_is_born(space, repository):
    def serves(pod, timeout=10):
        return bool(text_at(f"http://{space.get('pod', pod)['status']['podIP']}:8080/", timeout=timeout))

    [first] = space.deploy(replicas=1)
    run = start(space, repository, "NetworkPartition", matchers=WEB, ports=[8080], follow=True)

    space.kubectl("delete", "pod", first)
    [second] = space.ready(1)

    in_place(run, second)
    assert not serves(second, timeout=0.5)
    lift(run)
    assert (run.victims, serves(second)) == ([first, second], True)
    assert_nothing_is_left(space, second)


def test_a_reset_once_ends_idle_connections_and_blocks_nothing(space, repository):
    database, other = Echo(space, repository, "db"), Echo(space, repository, "other")
    relay = start_relay(space, repository, {9000: (database.address, 7000), 9001: (other.address, 7000)})

    def lasts(stream):
        try:
            return len(stream.makefile("rb").read(30_000_000)) == 30_000_000
        except ConnectionError:
            return False

    with socket.create_connection((relay, 9000), 20) as hit, socket.create_connection((relay, 9001), 20) as spared:
        assert (hit.recv(1), spared.recv(1)) == (b"\0", b"\0")
        run = start(space, repository, "ConnectionReset", podSelector="app=db", once=True)
        assert (lasts(hit), lasts(spared)) == (False, True)
    with socket.create_connection((relay, 9000), 20) as again:
        assert again.recv(1)
    effect = lift(run)
    assert (effect["count"], effect["unit"]) == (1, "connections destroyed")


def test_close_open_tells_a_client_that_only_waits(space, repository):
    echo, [web] = Echo(space, repository), space.deploy(replicas=1)
    address = space.get("pod", web)["status"]["podIP"]
    waits = f"s = socket.create_connection(('{address}', 8080), 50); open('/tmp/waits', 'w')\ntry: s.recv(1)"

    with ThreadPoolExecutor() as pool:
        told = pool.submit(echo.run, "python3", "-c", f"import socket\n{waits}\nexcept ConnectionError: print('reset')")
        eventually(lambda: echo.can("open('/tmp/waits')"))
        run = start(space, repository, "ConnectionReset", podSelector="app=web", closeOpen=True)
        assert told.result().strip() == "reset"

    assert lift(run)["count"] >= 1


@pytest.mark.parametrize(("error", "number"), [("nxdomain", socket.EAI_NONAME), ("servfail", socket.EAI_AGAIN)])
def test_a_lookup_can_fail_at_once(space, repository, error, number):
    echo = Echo(space, repository, dnsConfig={"options": [{"name": "timeout", "value": "20"}]})
    for name in ("db", "cache"):
        space.kubectl("expose", "pod", "echo", "--port=7000", "--name", name)
    eventually(lambda: echo.resolves("db") and echo.resolves("cache"))

    run = start(space, repository, "DnsFailure", domains=["db"], error=error)

    asking = "try: socket.gethostbyname('db')\nexcept OSError as error: print(error.errno)"
    assert int(echo.run("python3", "-c", f"import signal, socket\nsignal.alarm(10)\n{asking}")) == number
    assert echo.resolves("cache")
    assert lift(run)["unit"] == "lookups failed"
    assert echo.resolves("db")
