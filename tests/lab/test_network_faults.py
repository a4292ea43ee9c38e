import signal
import socket
import time

import pytest

from tests.command import eventually
from tests.lab.echo import Echo
from tests.lab.injectors import ECHO, assert_nothing_is_left, deploy_probed, kill_injectors, lift, start
from tests.lab.relay import in_network_of
from tests.lab.space import WEB, is_ready


@pytest.fixture
def echo(space, repository):
    return Echo(space, repository)


def network_of(echo):
    """Its rules, queues, devices and routing rules."""
    return in_network_of(echo.space, echo.name, "nft list ruleset; tc qdisc; ip -br link; ip rule")


@pytest.mark.timing("a pod that is short of CPU answers late")
def test_a_delay_is_as_long_as_asked(space, repository, echo):
    usual = echo.delay()

    start(space, repository, "NetworkDelay", latency="100ms", jitter="2ms")

    assert echo.delay() - usual == pytest.approx(0.1, rel=0.1)


@pytest.mark.timing("a sender or a reader that is short of CPU falls below the rate")
def test_a_rate_is_as_high_as_asked(space, repository, echo):
    start(space, repository, "NetworkBandwidth", rate="2mbit")

    assert echo.bits_a_second() == pytest.approx(2e6, rel=0.15)


def test_delay_and_loss_combine_and_each_removes_only_its_own(space, repository, echo):
    untouched = network_of(echo)

    delay = start(space, repository, "NetworkDelay", latency="100ms", jitter="2ms")
    assert min(echo.round_trips(5, patience=10)) > 0.09
    second = space.inject(
        "NetworkDelay", flags=["--repository", repository], matchers=ECHO, latency="1s", duration="1m"
    )
    assert "another fault of this kind is on it" in second.ends(1).output
    loss = start(space, repository, "NetworkLoss", percent="30%")
    assert echo.loss() == pytest.approx(30, abs=5)

    lift(delay)
    assert delay.scenario["targets"][0]["detail"] in ("netem", "delay line")
    assert delay.scenario["targets"][0]["effect"]["observed"]
    assert echo.loss() == pytest.approx(30, abs=5)
    assert min(echo.round_trips(20)) < 0.05
    lift(loss)
    assert echo.loss(500) == 0
    assert network_of(echo) == untouched
    assert_nothing_is_left(space)


def test_shaping_for_different_peers_holds_together_and_is_lifted_alone(space, repository, echo):
    untouched = network_of(echo)

    def delays():
        return [round(min(echo.round_trips(5, port, patience=10)) / 0.3) for port in (7000, 7001)]

    first = start(space, repository, "NetworkDelay", ports=[7000], latency="300ms")
    second = start(space, repository, "NetworkDelay", ports=[7001], latency="600ms")
    assert delays() == [1, 2]
    assert lift(first)["observed"]
    assert delays() == [0, 2]

    first = start(space, repository, "NetworkBandwidth", ports=[7001], rate="8mbit")
    third = start(space, repository, "NetworkBandwidth", ports=[7000], rate="2mbit")
    lift(first)
    # A lack of CPU can lower the rate, but cannot hold an unlimited one here.
    eventually(lambda: echo.bits_a_second(2) == pytest.approx(2e6, rel=0.25), 30)
    assert lift(second)["observed"]
    assert lift(third)["observed"]
    assert network_of(echo) == untouched


def test_a_rate_limit_holds_and_is_lifted(space, repository, echo):
    untouched = network_of(echo)

    run = start(space, repository, "NetworkBandwidth", rate="2mbit")

    assert echo.peak_bits_a_second() < 1e7
    lift(run)
    assert echo.peak_bits_a_second() > 2e7
    assert network_of(echo) == untouched


def test_a_rate_that_is_never_reached_has_no_effect(space, repository, echo):
    run = start(space, repository, "NetworkBandwidth", rate="1gbit")
    assert echo.answers()
    assert not lift(run)["observed"]


def test_a_few_requests_to_a_probed_port_count(space, repository, echo):
    [pod] = space.deploy(replicas=1, ready_after=1)
    run = start(space, repository, "NetworkDelay", matchers=WEB, latency="10ms")
    assert echo.can(f"socket.create_connection(('{space.get('pod', pod)['status']['podIP']}', 8080), 2)")
    time.sleep(2)
    assert 0 < lift(run)["count"] < 5


def test_a_partition_cuts_only_what_it_names(space, repository, echo):
    database, other = Echo(space, repository, "db"), Echo(space, repository, "other")
    space.kubectl("expose", "pod", "db", "--port=7000")
    service = space.get("service", "db")["spec"]["clusterIP"]
    eventually(lambda: echo.reaches(service))

    run = start(space, repository, "NetworkPartition", podSelector="app=db", direction="egress")
    assert [echo.reaches(each) for each in (database.address, service, other.address)] == [False, False, True]
    assert other.reaches(database.address)
    lift(run)

    run = start(space, repository, "NetworkPartition", cidrs="0.0.0.0/0", ports=[7000], direction="ingress")
    assert echo.is_silent(7000)
    assert echo.answers(7001)
    assert echo.reaches(database.address)
    lift(run)
    assert echo.answers(7000)


def test_calls_only_cuts_callers_and_spares_a_readiness_probe(space, repository, echo):
    [pod] = space.deploy(replicas=1, ready_after=1)
    call = f"socket.create_connection(('{space.get('pod', pod)['status']['podIP']}', 8080), 5)"
    assert echo.can(call)

    run = start(space, repository, "NetworkPartition", matchers=WEB, cidrs="0.0.0.0/0", callsOnly=True)

    # The call's timeout is longer than three probes take to fail.
    assert not echo.can(call)
    assert is_ready(space.get("pod", pod))
    assert lift(run)["observed"]


def test_dns_fails_for_the_listed_names_or_for_all(space, repository):
    options = [{"name": name, "value": value} for name, value in (("timeout", "1"), ("attempts", "1"), ("ndots", "5"))]
    searches = ["shop.test", "corp.test"]
    config = {"nameservers": [Echo(space, repository, "dns").address], "searches": searches, "options": options}
    echo = Echo(space, repository, dnsPolicy="None", dnsConfig=config)

    run = start(space, repository, "DnsFailure", domains="db,*.example.com,*.corp.test,*.set")
    failing = ["db", "DB.shop.test.", "a.b.example.com.", "git.corp.test", "db-0.set"]
    spared = ["db2", "example.com.", "notexample.com.", "other.example"]
    assert [name for name in failing if echo.resolves(name)] == []
    for name in spared:
        # The server has a second to answer. A name that the fault matched would never resolve.
        eventually(lambda name=name: echo.resolves(name), 30)
    lift(run)

    run = start(space, repository, "DnsFailure")
    asking = f"s = socket.socket(type=2); s.sendto(bytes(17), ('{config['nameservers'][0]}', 53))"
    assert echo.can(f"import select; {asking}; assert not select.select([s], [], [], 1)[0]")
    assert echo.answers()
    lift(run)
    assert echo.can(f"{asking}; s.settimeout(10); s.recv(1)")
    eventually(lambda: echo.resolves("db"), 30)


def test_loss_makes_tcp_retransmit(space, repository, echo):
    run = start(space, repository, "NetworkLoss", percent=10)
    with socket.create_connection((echo.address, 7000)) as stream:
        # The kernel sends up to 64 kB as one packet, so a short stream may lose none.
        assert len(stream.makefile("rb").read(4_000_000)) == 4_000_000
    names, values = (line.split() for line in echo.run("cat", "/proc/net/snmp").splitlines() if line[:4] == "Tcp:")
    lift(run)
    assert int(values[names.index("RetransSegs")]) >= 4


@pytest.mark.parametrize("injector_too", [False, True], ids=["runner", "injector"])
def test_after_sigkill_the_pod_is_normal_by_the_deadline(space, repository, injector_too):
    faults = {
        "NetworkDelay": ({"latency": "200ms"}, lambda echo: min(echo.round_trips(5, patience=10)) < 0.1),
        "NetworkLoss": ({"percent": 100}, Echo.answers),
        "NetworkBandwidth": ({"rate": "1mbit"}, lambda echo: echo.peak_bits_a_second() > 1e7),
    }
    pods = {kind: Echo(space, repository, kind.lower()) for kind in faults}
    untouched, deadline = {kind: network_of(echo) for kind, echo in pods.items()}, 0

    for kind, (settings, is_normal) in faults.items():
        run = start(space, repository, kind, "12s", {"podName": kind.lower()}, **settings)
        deadline = time.monotonic() + 12
        run.signal(signal.SIGKILL)
        assert pods[kind].is_silent() if kind == "NetworkLoss" else not is_normal(pods[kind])
        if injector_too:
            kill_injectors(space, kind.lower())
    time.sleep(deadline + 0.5 - time.monotonic())

    assert [kind for kind, (_, is_normal) in faults.items() if not is_normal(pods[kind])] == []
    space.age_leases()
    space.steer("recover").ends(0)
    assert {kind: network_of(echo) for kind, echo in pods.items()} == untouched
    assert space.traces() == []


def test_recover_lifts_a_fault_early(space, repository, echo):
    start(space, repository, "NetworkLoss", percent=100).signal(signal.SIGKILL)
    space.age_leases()
    assert echo.is_silent()

    assert "undid the network-loss of Pod echo" in space.steer("recover").ends(0).output

    assert echo.answers()
    assert_nothing_is_left(space)


def test_a_run_whose_injector_is_killed_does_not_pass(space, repository, echo):
    run = start(space, repository, "NetworkDelay", "30s", latency="50ms")

    kill_injectors(space)

    assert "did not hold" in run.ends(1).scenario["message"]
    assert_nothing_is_left(space)


def test_a_target_that_goes_away_is_no_error(space, repository, echo):
    run = start(space, repository, "NetworkLoss", "1m", percent=10)

    space.kubectl("delete", "pod", "echo")

    assert "Pod echo went away during the fault" in run.ends(0).scenario["message"]
    assert (run.report["verdict"], space.traces()) == ("inconclusive", [])


def test_a_target_that_goes_away_must_be_replaced(space, repository):
    [victim] = space.deploy(replicas=1)
    space.forbid_new_pods()
    run = start(space, repository, "NetworkLoss", "1m", {"podName": victim}, percent=10, recoveryTimeout="1s")

    space.kubectl("delete", "pod", victim, "--wait=false")

    assert "Deployment web has no Ready pod in its place" in run.ends(1).scenario["message"]


def test_a_target_that_stays_ready_takes_no_time_to_recover(space, repository, echo):
    [target] = start(space, repository, "NetworkLoss", "1s", percent=1).ends(0).scenario["targets"]

    assert target["recoveredAfterSeconds"] == 0


def test_each_bad_target_has_its_message_and_nothing_is_left(space, repository, echo):
    def refusal(matchers=ECHO, repository=repository):
        run = space.inject(
            "NetworkLoss", flags=["--repository", repository], matchers=matchers, percent=100, duration="1m"
        )
        assert (run.ends(1).report["verdict"], space.traces(), echo.answers()) == ("failed", [], True)
        return run.scenario["message"]

    sleeper = {"name": "sleep", "image": f"{repository}:dev-demo", "command": ["sleep", "inf"]}
    space.apply("v1", "Pod", "host", spec={"hostNetwork": True, "containers": [sleeper]})
    space.ready(2)

    assert "Pod host has hostNetwork" in refusal({"podName": "host"})
    assert "the registry does not have it" in refusal(repository=f"{repository}-missing")
    file = space.file(space.document("NetworkLoss", matchers=ECHO, percent=100, duration="1m"))
    assert "404" in space.command("plan", file, "--repository", f"{repository}-missing").ends(1).output
    space.kubectl("label", "namespace", space.name, "pod-security.kubernetes.io/enforce=baseline")
    assert "Pod Security refuses its injector" in refusal()
    assert "Pod Security baseline" in space.command("plan", file, "--repository", repository).ends(1).output


def test_the_packets_that_it_reports_are_those_that_were_lost(space, repository, echo):
    run = start(space, repository, "NetworkLoss", percent=30)

    lost = echo.loss(500) * 5

    lift(run)
    assert run.scenario["targets"][0]["effect"]["count"] == pytest.approx(lost, abs=10)
    assert run.scenario["targets"][0]["detail"] == "nftables, egress hook"


@pytest.mark.parametrize(
    ("kind", "fields"),
    [("NetworkDelay", {"latency": "300ms"}), ("NetworkPartition", {"cidrs": ["0.0.0.0/0"]}), ("DnsFailure", {})],
)
def test_a_fault_that_meets_only_the_kubelets_probes_is_inconclusive(space, repository, kind, fields):
    deploy_probed(space, failures=30)
    junit, page = space.folder / "junit.xml", space.folder / "report.html"
    flags = ["--repository", repository, "--strict", "--junit", junit, "--html", page]

    run = space.inject(kind, flags=flags, matchers=WEB, duration="4s", **fields).ends(1)

    assert (run.report["verdict"], run.scenario["targets"][0]["effect"]["count"]) == ("inconclusive", 0)
    assert all("had no effect" in each.read_text() for each in (junit, page))
