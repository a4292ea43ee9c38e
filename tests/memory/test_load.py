"""Whole runs with a load, whose answers a script gives."""

import asyncio
import gc
import json
import math
from functools import partial
from itertools import count, pairwise
from unittest.mock import AsyncMock, Mock

import pytest

from krkn_plugins.load.agent import VERSION
from krkn_plugins.load.client import Client
from krkn_plugins.load.generator import Generator
from krkn_plugins.model.collector import collect_rarely
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.documents import killing, network_loss, scale_down, scenario

URL = "http://web/"
IN_A_POD = {"from": "cluster"}
either_sender = pytest.mark.parametrize("origin", [{}, IN_A_POD, IN_A_POD | {"pods": 3}], ids=["here", "pod", "pods"])


def load(**fields):
    return {"load": {"url": URL, "rate": 20} | fields}


def report_of(run):
    return run.report["scenarios"][0]["load"]


def agents(world):
    return [each["metadata"]["name"] for each in world.store.list("pods", "shop", labelSelector="!app")]


def fails_while_scaled_down(world, answer=Answer(503)):  # noqa: B008
    world.sender.script = lambda url: answer if world.replicas() < 3 else Answer()


def is_down_for(world, seconds, answer):
    until = world.clock.now() + seconds
    world.sender.script = lambda url: answer if world.clock.now() < until else Answer()


def edit_logs(world, change):
    """`change` gives the line that arrives in place of each, as a proxy could."""
    log_lines = world.cluster.api.log_lines
    world.cluster.api.log_lines = lambda *address: map(change, log_lines(*address))


@either_sender
def test_a_sound_app_passes_at_the_rate_that_was_asked_for(world, origin):
    world.deploy()
    sent = []
    world.sender.script = lambda url: sent.append(world.clock.now()) or Answer()

    run = world.run(scale_down("10s") | load(maxErrorRate=0, maxOutage=0, **origin)).ends("passed")

    [fault] = run.effects
    assert sum(fault.at <= at < fault.at + 9 for at in sent) == pytest.approx(180, abs=3)
    assert report_of(run)["total"]["requests"] == len(sent)
    assert report_of(run)["complete"]
    assert agents(world) == []
    assert world.traces() == []


@either_sender
@pytest.mark.parametrize("answer", [Answer(503), Answer(0), Answer(200, math.inf)], ids=["503", "refused", "hung"])
def test_a_weak_app_fails_with_one_outage_as_long_as_its_fault(world, origin, answer):
    world.deploy()
    fails_while_scaled_down(world, answer)

    run = world.run(scale_down("4s") | load(maxOutage="1s", **origin)).ends("failed", "maxOutage is breached")

    assert [each["seconds"] for each in report_of(run)["outages"]] == [pytest.approx(4, abs=0.3)]


def test_the_report_tells_errors_whose_effect_is_unknown_from_refusals(world):
    world.deploy()
    answers = iter([Answer(0), Answer(503)] * 10)
    world.sender.script = lambda url: next(answers, Answer()) if world.replicas() < 3 else Answer()

    total = report_of(world.run(scale_down() | load()).ends("passed"))["total"]

    assert total["errors"] == 20
    assert total["unknown"] == 10


def test_lines_that_are_lost_around_an_outage_make_no_pass(world):
    world.deploy()
    fails_while_scaled_down(world)
    edit_logs(world, lambda line: "" if "503" in line else line)

    run = world.run(scale_down() | load(maxErrorRate=0, **IN_A_POD)).ends("inconclusive", "did not arrive")

    assert not report_of(run)["complete"]
    assert run.exit_status == 1


@pytest.mark.parametrize("pods", [1, 3])
def test_a_sending_pod_that_is_taken_away_makes_no_pass(world, pods):
    world.deploy()
    run = world.run(scale_down("10s") | load(maxErrorRate=0, pods=pods, **IN_A_POD))
    world.until_effects()

    world.cluster.remove_pod("shop", agents(world)[0])

    assert not report_of(run.ends("inconclusive", "went away"))["complete"]
    assert agents(world) == []


def test_a_log_that_is_read_again_counts_nothing_twice(world):
    world.deploy()
    sent, log_lines = [], world.cluster.api.log_lines
    world.sender.script = lambda url: sent.append(url) or Answer()

    def twice(*address):
        for line in log_lines(*address):
            yield from (line, line)

    world.cluster.api.log_lines = twice

    assert report_of(world.run(killing() | load(**IN_A_POD)).ends("passed"))["total"]["requests"] == len(sent)


def test_an_image_of_another_release_is_named_and_no_fault_is_made(world):
    world.deploy()
    edit_logs(world, lambda line: json.dumps({"number": 0}))

    run = world.run(killing() | load(**IN_A_POD)).ends("failed", "build and push the images again")

    assert run.effects == []
    assert agents(world) == []


def test_a_pod_that_does_not_start_is_named_and_the_others_are_removed(world):
    world.deploy()
    run_pod, started = world.cluster.kubelet.run_command, []

    def the_second_fails(pod, log):
        started.append(pod)
        if len(started) == 2:
            log.append("exec format error")
            return 1
        return run_pod(pod, log)

    world.cluster.kubelet.run_command = the_second_fails

    run = world.run(killing() | load(pods=3, **IN_A_POD)).ends("failed", "another CPU")

    assert run.effects == []
    assert agents(world) == []


def test_the_pod_stops_sending_when_its_run_is_killed(world):
    world.deploy()
    sent = []
    world.sender.script = lambda url: sent.append(world.clock.now()) or Answer()
    run = world.run(killing(wait="1h") | load(duration="2h", rate=2, **IN_A_POD))
    world.sleep(60)

    run.kill()
    killed_at = world.clock.now()
    world.sleep(100)

    assert 20 < sent[-1] - killed_at < 35


def test_a_secret_reaches_the_pod_and_not_its_spec(world):
    world.deploy()
    urls = set()
    world.sender.script = lambda url: urls.add(url) or Answer()

    run = world.run(killing() | load(url="http://web/?key=planted", **IN_A_POD)).ends("passed")

    assert urls == {"http://web/?key=planted"}
    assert "planted" not in str([each.after for each in world.store.history if each.plural == "pods"])
    assert "planted" not in run.output + json.dumps(run.report)


@either_sender
@pytest.mark.parametrize(
    ("limit", "bad"),
    [
        ({"maxErrorRate": "1%"}, Answer(503)),
        ({"maxErrorRate": "1%"}, Answer(200, math.inf)),
        ({"maxP99": "100ms"}, Answer(200, 0.3)),
    ],
    ids=["errors", "hangs", "slow"],
)
def test_no_fault_is_made_while_the_load_breaches_a_limit_without_one(world, origin, limit, bad):
    world.deploy()
    sent = []
    world.sender.script = lambda url: sent.append(url) or (bad if len(sent) % 4 == 0 else Answer())

    run = world.run(killing() | load(**limit, **origin)).ends("failed", "no fault was injected")

    assert run.effects == []
    assert [each["name"] for each in run.report["scenarios"][0]["checks"]] == ["beforeFault"]


@pytest.mark.parametrize("duration", [{}, {"duration": "1m"}], ids=["open", "fixed"])
def test_the_fault_waits_for_an_app_that_has_only_just_come_back(world, duration):
    world.deploy()
    is_down_for(world, 1.5, Answer(503))
    began = world.clock.now()

    run = world.run(killing() | load(maxErrorRate="1%", **duration)).ends("passed")

    assert run.effects[0].at > began + 4.5


def test_with_no_limit_an_app_that_has_stopped_answering_gets_no_fault(world):
    world.deploy()
    answers = iter([Answer()] * 5)
    world.sender.script = lambda url: next(answers, Answer(200, math.inf))

    assert world.run(killing() | load()).ends("failed", "no successful answer").effects == []


def test_an_app_that_goes_down_while_the_injector_is_pulled_gets_no_fault(world):
    world.deploy()
    world.cluster.kubelet.pull_seconds = [20]
    run = world.run(network_loss() | load(maxErrorRate="1%"))
    world.sleep(10)

    is_down_for(world, 100, Answer(503))

    assert run.ends("failed", "no fault was injected").effects == []
    assert world.traces() == []


def test_a_url_that_never_works_gets_no_fault(world):
    world.deploy()
    world.sender.script = lambda url: Answer(0)

    assert world.run(killing() | load()).ends("failed", "gave only connection refused").effects == []


def test_a_kind_that_only_reads_has_its_whole_load_judged(world):
    is_down_for(world, 1, Answer(503))

    world.run(scenario("DevDemo") | load(maxErrorRate="1%")).ends("failed", "maxErrorRate is breached")


@pytest.mark.parametrize(("heals_after", "verdict", "said"), [(12, "passed", ""), (900, "failed", "did not recover")])
def test_the_load_waits_for_an_app_that_is_still_failing(world, heals_after, verdict, said):
    world.deploy()
    run = world.run(scale_down() | load())
    world.until_effects()

    is_down_for(world, heals_after, Answer(503))

    run.ends(verdict, said)


@either_sender
def test_a_signal_does_not_discard_a_breach_and_leaves_no_pod(world, origin):
    world.deploy()
    fails_while_scaled_down(world)
    run = world.run(scale_down("1m") | load(maxErrorRate=0, **origin))
    world.sleep(10)

    run.signal().ends("failed", "maxErrorRate is breached")

    assert agents(world) == []


def test_a_dry_run_sends_nothing(world):
    world.deploy()
    sent = []
    world.sender.script = lambda url: sent.append(url) or Answer()

    world.run(killing() | load(**IN_A_POD), dry_run=True).ends("skipped")

    assert sent == []


PROBE = {"name": "up", "type": "http", "http": {"url": URL}} | IN_A_POD


def test_a_probe_that_fails_once_counts_though_its_readings_arrive_together(world):
    world.deploy()
    answers = iter([Answer(), Answer(503)])
    world.sender.script = lambda url: next(answers, Answer()) if world.replicas() < 3 else Answer()

    def late(line):
        if "503" in line:
            world.sleep(3)
        return line

    edit_logs(world, late)

    world.run(scale_down("10s") | {"steadyState": {"during": [PROBE]}}).ends("failed", "answered 503")


@pytest.mark.parametrize("block", [{"steadyState": {"during": [PROBE]}}, {"abortConditions": [PROBE]}])
def test_lost_readings_of_a_probe_make_no_pass(world, block):
    world.deploy()
    fails_while_scaled_down(world)
    edit_logs(world, lambda line: "" if "503" in line else line)

    world.run(scale_down() | block).ends("inconclusive", "did not arrive")


def test_an_abort_condition_from_a_pod_lifts_the_fault(world):
    world.deploy()
    fails_while_scaled_down(world)

    run = world.run(scale_down("10m") | {"abortConditions": [PROBE]}).ends("aborted")

    assert run.effects[0].ended_at - run.effects[0].at < 3


def test_the_last_words_of_a_pod_that_crashes_are_shown(world):
    world.deploy()

    def crash(pod, log):
        log += [json.dumps({"number": 0, "version": VERSION}), "error: no such client"]
        return 1

    world.cluster.kubelet.run_command = crash

    run = world.run(killing() | load(**IN_A_POD)).ends("failed", "no fault was injected")

    assert "no such client" in " ".join(run.report["warnings"])
    assert run.report["message"].endswith("a sending pod ended with: exit status 1 (Error)")


def every(world, number, bad):
    sent = count(1)
    world.sender.script = lambda url: bad if next(sent) % number == 0 else Answer()


def test_a_pod_that_is_still_starting_gets_no_grace_in_which_to_send(world):
    world.deploy()
    graces, delete = [], world.cluster.api.delete

    def noted(resource, namespace, name, options):
        graces.append(options.get("gracePeriodSeconds"))
        delete(resource, namespace, name, options)

    world.cluster.api.delete = noted
    run = world.run(killing() | load(**IN_A_POD))
    world.until(lambda: agents(world))

    run.signal().ends("aborted")

    assert graces[0] == 1
    assert agents(world) == []


@pytest.mark.parametrize("fields", [{"duration": "1m"}, {"requests": {"timeout": "20s"}}])
def test_no_fault_is_made_while_requests_hang_within_a_long_timeout(world, fields):
    world.deploy()
    every(world, 4, Answer(200, math.inf))

    assert (
        world.run(killing() | load(maxErrorRate="1%", **fields)).ends("failed", "no fault was injected").effects == []
    )


def test_no_fault_is_made_once_a_sending_pod_has_gone(world):
    world.deploy()
    run = world.run(killing() | load(pods=2, **IN_A_POD))
    world.sleep(2)

    world.cluster.remove_pod("shop", agents(world)[0])

    assert run.ends("failed", "a pod that sent it went away").effects == []


def test_slow_requests_from_before_the_fault_do_not_dilute_its_errors(world):
    world.deploy()
    sent = count()

    def script(url):
        number = next(sent)
        if world.replicas() < 3 and number % 10 == 1:
            return Answer(503)
        return Answer(200, 4) if number % 5 == 0 else Answer()

    world.sender.script = script

    world.run(scale_down("4s") | load(maxErrorRate="6%")).ends("failed", "from the fault's start on")


def test_a_long_duration_does_not_hide_errors_right_after_the_recovery(world):
    world.deploy()
    run = world.run(scale_down() | load(maxErrorRate="1%", duration="3m"))
    world.until(lambda: world.cluster.effects and world.cluster.effects[0].ended_at)
    world.sleep(1)

    is_down_for(world, 1, Answer(503))

    run.ends("failed", "right after the recovery")


def test_an_app_that_is_always_slow_has_not_stalled(world):
    world.deploy()
    world.sender.script = lambda url: Answer(200, 3)

    world.run(scale_down("3s") | load(maxErrorRate="1%")).ends("passed")


def test_lost_successes_make_no_failure(world):
    world.deploy()
    answers = iter([Answer(503)] * 5)
    world.sender.script = lambda url: next(answers, Answer()) if world.replicas() < 3 else Answer()
    effects = world.cluster.effects
    edit_logs(world, lambda line: "" if effects and 2 < world.clock.now() - effects[0].at < 28 else line)

    world.run(scale_down("30s") | load(maxErrorRate="2%", **IN_A_POD)).ends("inconclusive", "did not arrive")


@pytest.mark.parametrize("fields", [{}, {"duration": "20s"}])
def test_a_pod_that_goes_silent_in_an_outage_is_not_awaited_for_ever_and_fails_nothing(world, fields):
    world.deploy()
    fails_while_scaled_down(world)
    effects, run_pod = world.cluster.effects, world.cluster.kubelet.run_command
    edit_logs(world, lambda line: "" if effects and world.clock.now() > effects[0].at + 2 else line)

    def never_ends(pod, log):
        run_pod(pod, log)
        stored = partial(world.store.get, "pods", "shop", pod["metadata"]["name"])
        world.clock.wait_until(lambda: "deletionTimestamp" in stored()["metadata"])
        return 0

    world.cluster.kubelet.run_command = never_ends

    world.run(scale_down("4s") | load(maxOutage="10s", **IN_A_POD, **fields)).ends("inconclusive", "did not arrive")


@pytest.mark.parametrize(
    ("fields", "said"),
    [({"rate": 0.1, "maxErrorRate": 0}, "no request of the load met"), ({"rate": 1, "maxOutage": "500ms"}, "between")],
)
def test_a_rate_too_low_to_see_the_fault_makes_no_pass(world, fields, said):
    world.deploy(ready_after=8)

    world.run(scale_down("4s") | load(**fields)).ends("inconclusive", said)


def test_pods_take_turns(world):
    world.deploy()
    sent = []
    world.sender.script = lambda url: sent.append(world.clock.now()) or Answer()

    world.run(scale_down("20s") | load(rate=0.5, pods=3, **IN_A_POD)).ends("passed")

    assert {round(later - earlier, 1) for earlier, later in pairwise(sent)} == {2}


def test_a_forward_that_ends_with_its_pod_is_named_as_the_cause(world):
    world.deploy()
    world.sender.source = "127.0.0.1"
    world.sender.script = lambda url: Answer(0) if world.cluster.effects else Answer()

    run = world.run(killing() | load(maxErrorRate="1%")).ends("failed")

    assert "port-forward" in run.report["scenarios"][0]["diagnosis"]["cause"]


@pytest.mark.parametrize("pods", [1, 2])
@pytest.mark.parametrize(
    ("error", "said"), [(OSError("password=S3CRET"), "OSError"), (ChaosError("it has no table"), "it has no table")]
)
def test_a_pod_whose_client_cannot_open_gives_the_verdict_its_reason(world, monkeypatch, pods, error, said):
    world.deploy()
    monkeypatch.setattr(Client, "open", AsyncMock(side_effect=[error, None]))

    def run_agent(pod, log):
        try:
            return world.sender.run_agent(pod, log)
        except ChaosError:
            return 1

    world.cluster.kubelet.run_command = run_agent

    run = world.run(killing() | load(**IN_A_POD, pods=pods))

    assert run.ends("failed", f"could not start: {said}").effects == []
    assert "S3CRET" not in json.dumps(run.report)


@pytest.mark.parametrize(
    ("error", "said"), [(ChaosError("it has no table"), "it has no table"), (ChaosError(), "Chaos")]
)
def test_a_pod_that_ends_during_the_fault_gives_the_verdict_its_reason(world, monkeypatch, error, said):
    world.deploy()

    def fail_under_the_fault(url):
        if world.cluster.effects:
            monkeypatch.setattr(Generator, "_emit_if_due", Mock(side_effect=error))
        return Answer()

    def run_agent(pod, log):
        try:
            return world.sender.run_agent(pod, log)
        except ChaosError:
            log.append("Exception ignored in a library: password=S3CRET")
            return 1

    world.sender.script, world.cluster.kubelet.run_command = fail_under_the_fault, run_agent

    run = world.run(scale_down("10s") | load(**IN_A_POD, maxErrorRate=0))

    run.ends("inconclusive", f"a sending pod ended with: {said}")
    assert "S3CRET" not in json.dumps(run.report)


def test_results_that_cannot_be_read_are_not_taken_for_the_apps_silence(world):
    world.deploy()
    edit_logs(world, lambda line: line.replace('"settled"', '"known"'))

    assert world.run(killing() | load(**IN_A_POD)).ends("failed", "of different releases").effects == []


def test_the_cycles_that_connections_leave_do_not_pile_up(world, request):
    request.addfinalizer(partial(gc.set_threshold, *gc.get_threshold()))
    alive, most = set(), 0

    class Connection:
        def __init__(self):
            self.transport = self
            alive.add(id(self))

        def __del__(self):
            alive.discard(id(self))

    def answer(url):
        nonlocal most
        for _ in range(2000):
            Connection()
        most = max(most, len(alive))
        return Answer()

    world.sender.script = answer
    collect_rarely()

    world.run(scenario("DevDemo") | load(duration="10s")).ends("passed")

    assert 2000 <= most < 50_000


def test_a_client_that_never_opens_does_not_hold_the_run_up(world, monkeypatch):
    world.deploy()
    monkeypatch.setattr(Client, "open", lambda self: asyncio.sleep(10**6))

    assert world.run(killing() | load()).ends("failed", "client could not start: TimeoutError").effects == []


@pytest.mark.parametrize(
    ("error", "said"), [(OSError("password=S3CRET"), "OSError"), (ChaosError("it has no table"), "it has no table")]
)
def test_a_client_that_cannot_open_says_why_but_gives_no_secret_away(world, monkeypatch, error, said):
    world.deploy()
    monkeypatch.setattr(Client, "open", AsyncMock(side_effect=error))

    run = world.run(killing() | load()).ends("failed", f"the load's client could not start: {said}")

    assert run.effects == []
    assert "S3CRET" not in json.dumps(run.report)
