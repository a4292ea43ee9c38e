"""A limit judges only the load, so a pass needs the load itself to have met the fault."""

import json
from itertools import count
from random import Random

import pytest

from krkn_plugins.load.client import Client
from krkn_plugins.middleware.support.probes import Reading, TcpProbe
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.documents import WEB, scenario
from tests.memory.test_effects import lose_readiness, regain_readiness

LOOPBACK, ADDRESS, OTHER = "127.0.0.1", "192.0.2.1", "192.0.2.9"
ALL_CALLS = 200
FAILS = ("HttpFault", {"port": 80, "status": 503})
DELAYS = ("NetworkDelay", {"latency": "300ms"})
LOSES = ("NetworkLoss", {"percent": 30})


def report_spared(world, by_pod):
    """Has the injectors of these pods end with these spared calls."""
    log_of = world.cluster.kubelet.log_of

    def edited(line, pod):
        said = json.loads(line)
        if said.get("output"):
            return json.dumps(said | {"output": edited(said["output"], pod)})
        return json.dumps(said | {"spared": by_pod[pod]} if "measure" in said else said)

    def with_spared(namespace, pod, container):
        return [edited(each, pod) for each in log_of(namespace, pod, container)]

    world.cluster.kubelet.log_of = lambda *address: (with_spared if address[1] in by_pod else log_of)(*address)


def during_the_fault(world, answer, every=1):
    numbers = count()

    def script(url):
        in_place = any(not each.ended_at for each in world.cluster.effects if each.name.startswith("web"))
        return answer if in_place and next(numbers) % every == 0 else Answer()

    world.sender.script = script


def run(world, fault, source=ADDRESS, origin="here", limits=(("maxErrorRate", "20%"),), **more):
    world.sender.source = source
    load = {"url": "http://web/", "rate": 20, "from": origin, **dict(limits)}
    return world.run(scenario(fault[0], matchers=WEB, duration="10s", **fault[1], **more) | {"load": load})


@pytest.fixture
def pod(world):
    return world.deploy(replicas=1)[0]


@pytest.mark.parametrize("fault", [FAILS, DELAYS, LOSES])
@pytest.mark.parametrize("source", [LOOPBACK, "::1"])
def test_a_forwarded_load_that_was_spared_cannot_pass(world, pod, fault, source):
    report_spared(world, {pod: {LOOPBACK: ALL_CALLS}})

    ended = run(world, fault, source).ends("inconclusive", "use `from: cluster`")

    assert ended.exit_status == 1
    assert "maxErrorRate passed" not in ended.output


def test_a_forwarded_load_is_found_on_a_replica_that_nobody_else_called(world):
    forwarded, busy = world.deploy(replicas=2)
    world.cluster.kubelet.idle_pods = {forwarded}
    report_spared(world, {forwarded: {LOOPBACK: ALL_CALLS}, busy: {OTHER: 50}})

    run(world, FAILS, LOOPBACK, count=2).ends("inconclusive", "use `from: cluster`")


@pytest.mark.parametrize(("origin", "calls"), [("here", ALL_CALLS), ("cluster", 10)])
def test_a_direct_load_that_was_spared_cannot_pass(world, pod, origin, calls):
    report_spared(world, {pod: {ADDRESS: calls}})

    run(world, FAILS, origin=origin).ends("inconclusive", "aim the fault at the load's calls")


@pytest.mark.parametrize(
    ("source", "origin", "spared"),
    [
        pytest.param(LOOPBACK, "here", {OTHER: ALL_CALLS}, id="the target is behind the forwarded pod"),
        pytest.param(LOOPBACK, "here", {LOOPBACK: 20}, id="and checks its own health"),
        pytest.param(ADDRESS, "here", {ADDRESS: 20}, id="probes come from the load's address"),
        pytest.param(ADDRESS, "here", {LOOPBACK: ALL_CALLS}, id="a sidecar passes the load on"),
        pytest.param(ADDRESS, "cluster", {LOOPBACK: ALL_CALLS}, id="and that is from the cluster"),
    ],
)
def test_the_spared_calls_of_others_do_not_spoil_a_pass(world, pod, source, origin, spared):
    report_spared(world, {pod: spared})

    run(world, DELAYS, source, origin).ends("passed")


def test_a_load_that_one_target_spared_may_have_met_another(world):
    spared, hit = world.deploy(replicas=2)
    report_spared(world, {spared: {ADDRESS: 100}, hit: {}})

    run(world, LOSES, origin="cluster", count=2).ends("passed")


@pytest.mark.parametrize(
    ("fault", "answer", "every", "verdict"),
    [
        (DELAYS, Answer(seconds=0.3), 1, "passed"),
        (DELAYS, Answer(seconds=0.1), 1, "inconclusive"),
        (DELAYS, Answer(seconds=0.3), 50, "inconclusive"),
        (FAILS, Answer(seconds=0.3), 1, "inconclusive"),
        (FAILS, Answer(503), 1, "failed"),
        (FAILS, Answer(503), 50, "inconclusive"),
        (("HttpFault", FAILS[1] | {"percent": 2}), Answer(503), 50, "passed"),
    ],
)
def test_a_trace_must_fit_the_fault(world, pod, fault, answer, every, verdict):
    report_spared(world, {pod: {LOOPBACK: ALL_CALLS}})
    during_the_fault(world, answer, every)

    run(world, fault, LOOPBACK).ends(verdict)


def test_a_breach_fails_though_the_load_was_spared(world, pod):
    report_spared(world, {pod: {LOOPBACK: ALL_CALLS}})
    during_the_fault(world, Answer(503), every=50)

    run(world, FAILS, LOOPBACK, limits={"maxErrorRate": 0}).ends("failed", "maxErrorRate is breached")


def test_a_load_without_limits_need_not_meet_the_fault(world, pod):
    report_spared(world, {pod: {LOOPBACK: ALL_CALLS}})

    run(world, FAILS, LOOPBACK, limits={}).ends("passed")


@pytest.mark.parametrize(("answer", "verdict"), [(Answer(seconds=0.3), "passed"), (Answer(503), "failed")])
def test_a_load_that_suffered_is_an_effect(world, pod, answer, verdict):
    world.cluster.kubelet.idle_pods = {pod}
    during_the_fault(world, answer)

    effect = run(world, DELAYS).ends(verdict).targets[0]["effect"]

    assert effect["observed"]
    assert effect["suffered"] == "the load suffered meanwhile"


def test_a_load_that_suffered_before_the_fault_too_is_no_effect(world, pod):
    world.cluster.kubelet.idle_pods, numbers = {pod}, count()
    world.sender.script = lambda url: Answer(seconds=0.005 if next(numbers) % 3 else 0.3)

    assert not run(world, DELAYS).ends("inconclusive", "had no effect").targets[0]["effect"]["observed"]


@pytest.mark.parametrize(("answer", "verdict"), [(Answer(), "inconclusive"), (Answer(seconds=0.3), "passed")])
def test_lost_readiness_alone_does_not_show_that_the_load_met_the_fault(world, pod, answer, verdict):
    world.cluster.kubelet.idle_pods = {pod}
    during_the_fault(world, answer)
    started = run(world, DELAYS)
    world.until_effects()
    world.sleep(2)

    lose_readiness(world, pod)
    world.sleep(2)
    regain_readiness(world, pod)

    assert started.ends(verdict).targets[0]["effect"]["observed"]
    assert "no effect" not in started.output


@pytest.mark.parametrize("seed", range(8))
def test_answers_that_are_slow_by_chance_are_no_trace_of_a_fault(world, pod, seed):
    world.cluster.kubelet.idle_pods, chance = {pod}, Random(seed)
    world.sender.script = lambda url: Answer(200, 0.4 if chance.random() < 0.3 else 0.01)

    run(world, ("NetworkDelay", {"latency": "100ms"}), limits={"maxP99": "1s", "rate": 2}).ends("inconclusive")


def test_one_stray_error_is_no_trace_of_a_fault(world, pod):
    report_spared(world, {pod: {LOOPBACK: ALL_CALLS}})
    during_the_fault(world, Answer(0), every=10**6)

    run(world, ("HttpFault", {"port": 80, "status": 503, "percent": 4}), LOOPBACK).ends("inconclusive")


@pytest.mark.parametrize(("hit", "verdict"), [(1, "inconclusive"), (2, "passed")])
def test_a_port_that_may_be_forwarded_to_another_replica_makes_no_pass(world, hit, verdict):
    report_spared(world, {pod: {} for pod in world.deploy(replicas=2)})

    run(world, FAILS, LOOPBACK, count=hit).ends(verdict)


@pytest.mark.parametrize(
    ("fault", "source", "verdict"),
    [(DELAYS, LOOPBACK, "inconclusive"), (FAILS, ADDRESS, "inconclusive"), (DELAYS, ADDRESS, "passed")],
)
def test_a_load_that_only_connects_meets_no_http_fault_and_no_forwarded_pod(
    world, pod, monkeypatch, fault, source, verdict
):
    monkeypatch.setattr(Client, "only_connects", True)

    run(world, fault, source).ends(verdict)


@pytest.mark.parametrize(
    ("only_connects", "answer", "verdict"),
    [(True, Answer(), "inconclusive"), (True, Answer(0), "passed"), (False, Answer(), "passed")],
)
def test_a_load_that_only_connects_must_show_a_freeze(world, pod, monkeypatch, only_connects, answer, verdict):
    monkeypatch.setattr(Client, "only_connects", only_connects)
    during_the_fault(world, answer, every=6)

    message = run(world, ("PodFreeze", {})).ends(verdict).report["message"]

    assert ("the kernel accepts connections" in message) == (verdict == "inconclusive")


def test_nor_can_a_tcp_probe_alone_judge_a_freeze(world, pod, monkeypatch):
    monkeypatch.setattr(TcpProbe, "read", lambda *_: Reading(True, "it accepted"))
    probes = {"steadyState": {"during": [{"name": "port", "type": "tcp", "tcp": {"host": "web", "port": 80}}]}}
    freeze = scenario("PodFreeze", matchers=WEB, duration="10s") | probes

    world.run(freeze).ends("inconclusive", "the kernel accepts connections")
    world.run(freeze | {"load": {"url": "http://web/", "maxErrorRate": "1%"}}).ends("passed")
