"""Every rule proves its weakness in an app that has it, and clears the same app once that is fixed."""

import math
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import pytest

from krkn_plugins.audit.rule import BudgetRule, all_rules
from krkn_plugins.injector.protocol import Measure
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.command_line import CommandLine
from tests.memory.documents import scenario
from tests.memory.namespaces import OPT_OUT, add
from tests.memory.servers import OWN_CHECK, WHOLE_REQUEST, Call, Probe, Server
from tests.memory.shop import Shop, faults
from tests.memory.world import new_world

SMALL_DISK = {"emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}
OUTAGE = {"allowOutage": True}
CLAIM = {"persistentVolumeClaim": {"claimName": "data"}}
TIGHT = {"mebibytes_used": 110, "mebibytes_allowed": 128}
WEB, API = Server("web"), Server("api")


def web(**traits):
    return [replace(WEB, **traits)]


def web_and_api(call=(), **traits):
    return [*web(calls=(Call("api", **dict(call)),), **traits), API]


def writing(path, times=1, **traits):
    return web(**{"volume": {"emptyDir": {}}, "writes": ((path, times),)} | traits)


def behind_a_front(has_fallback, **traits):
    return [Server("front", calls=(Call("web", has_fallback=has_fallback),)), *web(**traits)]


class Pair(NamedTuple):
    """The weakness is that of `web`."""

    weak: list[Server]
    fixed: list[Server]
    evidence: str
    flags: dict | None = None


PAIRS = {
    "blocking-budget": Pair(web(budget=2), web(budget=1), "the dry run of an eviction was refused"),
    "dns-per-request": Pair(web_and_api({"looks_up_each_time": True}), web_and_api(), "DNS lookups failed"),
    "full-disk": Pair(web(volume=SMALL_DISK, needs_disk_space=True), writing(WHOLE_REQUEST), "volume data full"),
    "hard-dependency": Pair(
        web_and_api(), web_and_api({"has_fallback": True}), "api is meant to be optional", {"optional": "api"}
    ),
    "hung-pod-serves": Pair(web(readiness=Probe(None)), web(), "a frozen pod stayed Ready"),
    "ignores-sigterm": Pair(web(heeds_sigterm=False), web(), "its whole grace period of 8s"),
    "liveness-needs-dependency": Pair(
        web_and_api(liveness=Probe(WHOLE_REQUEST)), web_and_api(liveness=Probe()), "failed its liveness probe"
    ),
    "memory-limit": Pair(web(was_out_of_memory=True, **TIGHT), web(mebibytes_used=110), "killed for lack of memory"),
    "no-budget": Pair(web(budget=None), web(budget=1), "a drain may take all 2 at once"),
    "no-readiness": Pair(web(start_seconds=7, readiness=None), web(start_seconds=7), "a new pod counted as Ready"),
    "no-reconnect": Pair(web_and_api({"reconnects": False}), web_and_api(), "until the pod was replaced"),
    # Pods that are spread are not suspected, so the twin that gets the trial is one whose caller can do without them.
    "no-spread": Pair(
        behind_a_front(False, node="node1"),
        behind_a_front(True, node="node1"),
        "are in the node node1",
        OUTAGE | {"workloads": "front,web"},
    ),
    "no-timeout": Pair(web_and_api({"timeout": math.inf}), web_and_api(), "requests hung for 10s"),
    "one-replica": Pair(
        web(replicas=1, budget=None, pre_stop_seconds=0), web(), "when its only pod was evicted", OUTAGE
    ),
    "readiness-needs-dependency": Pair(
        web_and_api(readiness=Probe(WHOLE_REQUEST)), web_and_api(), "a pod stopped being Ready"
    ),
    "retry-storm": Pair(web_and_api({"tries": 10}), web_and_api({"tries": 3}), "times its usual calls"),
    "rollout-gap": Pair(
        web(strategy={"type": "Recreate"}, start_seconds=3), web(), "left it with no Ready pod", OUTAGE
    ),
    "slow-disk": Pair(writing(OWN_CHECK), writing(WHOLE_REQUEST), "taking 2s, it stopped being Ready"),
    "ungraceful-stop": Pair(web(pre_stop_seconds=0), web(), "after one of its pods was evicted"),
}
RULES = {each.name: each for each in all_rules() if not each.needs_writes}
"""The others have their pairs in test_failover."""


def start_audit(world, rule, **flags):
    fields = {"prove": True, "rules": rule, "workloads": "web", "rate": 10} | flags
    return world.run(scenario("Audit", **fields))


def audit_of(world, rule, **flags):
    return start_audit(world, rule, **flags).wait()


def the_finding(run):
    [finding] = [each for each in run.report["findings"] if each["workload"] == "web"]
    return finding


def test_every_rule_has_a_pair():
    assert PAIRS.keys() == RULES.keys()


@pytest.mark.parametrize("rule", PAIRS)
def test_a_weakness_is_proved(world, rule):
    pair = PAIRS[rule]
    shop = Shop(world, *pair.weak)

    run = audit_of(world, rule, **pair.flags or {})

    finding = the_finding(run)
    assert finding["status"] == "proved", finding["evidence"]
    assert pair.evidence in finding["evidence"]
    run.ends("failed", "1 proved")
    assert shop.is_ready()
    assert world.traces() == []


@pytest.mark.parametrize("rule", [each for each in PAIRS if not issubclass(RULES[each], BudgetRule)])
def test_its_fixed_twin_gets_the_trial_and_passes(world, rule):
    pair = PAIRS[rule]
    Shop(world, *pair.fixed)

    run = audit_of(world, rule, retest=True, **pair.flags or {})

    finding = the_finding(run)
    assert finding["status"] == "not-reproduced", finding["evidence"]
    assert finding["scenario"] in [each["name"] for each in run.report["scenarios"] if each["targets"]]
    run.ends("passed", "0 proved")


@pytest.mark.parametrize(
    ("rule", "servers"),
    [
        ("ungraceful-stop", web(pre_stop_seconds=0, heeds_sigterm=False, readiness=None, start_seconds=3)),
        ("ungraceful-stop", web(readiness=None, start_seconds=3)),
        ("no-readiness", web(pre_stop_seconds=0, readiness=None, start_seconds=0)),
        ("one-replica", web(pre_stop_seconds=0)),
        ("rollout-gap", web(pre_stop_seconds=0)),
        ("hung-pod-serves", web(readiness=Probe(None), liveness=Probe())),
    ],
)
def test_failures_with_another_cause_do_not_prove_it(world, rule, servers):
    shop = Shop(world, *servers)

    run = audit_of(world, rule, retest=True, **OUTAGE)

    assert any(each.status == 0 for each in shop.requests)
    assert the_finding(run)["status"] == "not-reproduced"


@pytest.mark.parametrize("rule", ["dns-per-request", "full-disk", "memory-limit", "rollout-gap", "slow-disk"])
def test_a_saved_proof_tells_the_weak_app_from_the_fixed_one(rule, tmp_path):
    pair = PAIRS[rule]
    with new_world() as world:
        Shop(world, *pair.weak)
        audit_of(world, rule, save=str(tmp_path), **pair.flags or {})
        CommandLine(world, "run", tmp_path).ends("failed", "is breached" if RULES[rule].limits else "1 proved")
    with new_world() as world:
        Shop(world, *pair.fixed)
        CommandLine(world, "run", tmp_path).ends("passed")


def test_a_rollout_that_may_take_every_pod_at_once_is_proved(world):
    Shop(world, *web(strategy={"rollingUpdate": {"maxUnavailable": 2}}))

    audit_of(world, "rollout-gap", **OUTAGE).ends("failed", "1 proved")


def test_pods_in_one_of_several_zones_are_proved(world):
    Shop(world, WEB)
    world.store.create("nodes", None, {"metadata": {"name": "node3"}, "spec": {}})
    for node, zone in (("node1", "a"), ("node2", "a"), ("node3", "b")):
        world.store.patch("nodes", None, node, {"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}})

    run = audit_of(world, "no-spread", **OUTAGE).ends("failed", "1 proved")

    assert "are in the zone a" in the_finding(run)["evidence"]


@pytest.mark.parametrize("rule", [each for each in PAIRS if issubclass(RULES[each], BudgetRule)])
def test_a_sound_budget_is_not_suspected(world, rule):
    Shop(world, *PAIRS[rule].fixed)

    audit_of(world, rule, retest=True).ends("passed", "no weakness is suspected")


@pytest.mark.parametrize(("rule", "answer"), [("blocking-budget", "accepted"), ("no-budget", "refused")])
def test_the_answer_to_a_dry_run_outweighs_the_budgets_that_were_read(world, rule, answer):
    shop = Shop(world, *PAIRS[rule].weak)
    run = start_audit(world, rule)
    world.until(lambda: shop.requests)

    if world.store.find("poddisruptionbudgets", "shop", "web"):
        world.store.delete("poddisruptionbudgets", "shop", "web")
    else:
        world.store.create("poddisruptionbudgets", "shop", replace(WEB, budget=2).disruption_budget())

    finding = the_finding(run.wait())
    assert finding["status"] == "not-reproduced"
    assert f"the dry run of an eviction was {answer}" in finding["evidence"]


def test_pods_on_several_nodes_are_not_suspected(world):
    Shop(world, WEB)

    audit_of(world, "no-spread", **OUTAGE).ends("passed", "no weakness is suspected")


def assert_not_tried(run, why):
    finding = the_finding(run)
    assert finding["status"] == "not-tried", finding["evidence"]
    assert why in finding["reason"]
    run.ends("inconclusive")


SLOW = Probe(WHOLE_REQUEST, period=30, failures=3)


@pytest.mark.parametrize(
    ("rule", "servers", "why"),
    [
        ("full-disk", web(volume=CLAIM, replicas=3), "risk the files that web is writing"),
        ("hung-pod-serves", web(start_seconds=0, readiness=replace(SLOW, path=None)), "its probes take over 60s"),
        ("liveness-needs-dependency", web_and_api(liveness=SLOW), "its probe takes over 60s"),
        ("readiness-needs-dependency", web_and_api(readiness=SLOW), "its probe takes over 60s"),
        ("one-replica", web(replicas=1), "needs --allow-outage"),
        ("ungraceful-stop", web(pre_stop_seconds=0, opts_out=True), "web opts out"),
    ],
)
def test_what_no_safe_trial_could_show_gets_no_fault(world, rule, servers, why):
    Shop(world, *servers)

    assert_not_tried(audit_of(world, rule), why)
    assert faults(world) == []


def assert_only_suspected(run, why):
    finding = the_finding(run)
    assert (finding["status"], why in finding["reason"]) == ("suspected", True)
    run.ends("passed", "1 suspected")


@pytest.mark.parametrize(
    ("rule", "servers", "why"),
    [
        ("memory-limit", web(mebibytes_allowed=None), "only a node that runs out of memory"),
        ("memory-limit", web(was_out_of_memory=True, mebibytes_allowed=24), "a quarter of a limit below 32 MiB"),
        ("no-readiness", web(replicas=1, readiness=None), "with one pod behind a Service"),
    ],
)
def test_what_no_trial_could_ever_show_stays_suspected_and_allows_a_pass(world, rule, servers, why):
    Shop(world, *servers)

    assert_only_suspected(audit_of(world, rule, **OUTAGE), why)
    assert faults(world) == []


@pytest.mark.parametrize(
    ("mebibytes", "kills", "earlier", "status"),
    [
        (20, 1, 0, "proved"),
        (50, 10, 1, "proved"),
        (30, 0, 0, "not-tried"),
        (53, 1, 0, "not-tried"),
        (50, 0, 0, "not-reproduced"),
        (50, 0, 1, "not-tried"),
    ],
)
def test_memory_limit_goes_by_what_the_stress_met_where_the_app_lives(world, mebibytes, kills, earlier, status):
    Shop(world, *web(was_out_of_memory=True))

    def hold(_address, order, await_end):
        await_end()
        detail = "" if "size" in order["settings"] else "[]"
        return Measure(mebibytes * 2**20, "bytes resident", detail, oom_kills=kills, earlier_oom_kills=earlier)

    world.cluster.kubelet.hold_fault = hold

    assert the_finding(audit_of(world, "memory-limit"))["status"] == status


def test_memory_limit_does_not_risk_a_store_even_on_a_claim(world):
    Shop(world, *web(was_out_of_memory=True, volume={"persistentVolumeClaim": {"claimName": "data"}}))

    assert_not_tried(audit_of(world, "memory-limit", **OUTAGE), "risk the latest writes of all who use web")
    assert faults(world) == []


def test_a_grace_period_that_is_too_short_to_tell_costs_no_pod(world):
    Shop(world, *web(grace_seconds=4))

    audit_of(world, "ignores-sigterm").ends("passed", "no weakness is suspected")
    assert faults(world) == []


@pytest.mark.parametrize(("heeds_sigterm", "status"), [(True, "not-reproduced"), (False, "not-tried")])
def test_a_long_grace_period_is_cleared_only_by_a_pod_that_ends(world, heeds_sigterm, status):
    Shop(world, *web(grace_seconds=300, heeds_sigterm=heeds_sigterm))

    assert the_finding(audit_of(world, "ignores-sigterm"))["status"] == status


@pytest.mark.parametrize(
    ("servers", "evidence"),
    [
        (writing(WHOLE_REQUEST, times=6), "requests failed"),
        (writing(OWN_CHECK, readiness=None, liveness=Probe()), "failed its liveness probe"),
        (writing(OWN_CHECK, has_service=False), "stopped being Ready"),
    ],
)
def test_a_slow_disk_is_proved_by_requests_or_by_a_probe_alone(world, servers, evidence):
    Shop(world, *servers, API)

    finding = the_finding(audit_of(world, "slow-disk", workloads="web,api"))

    assert (finding["status"], evidence in finding["evidence"]) == ("proved", True), finding


def test_a_full_disk_is_proved_by_a_liveness_probe_that_writes(world):
    writes = ((OWN_CHECK, 1), (WHOLE_REQUEST, 0))
    Shop(world, *web(volume=SMALL_DISK, needs_disk_space=True, writes=writes, readiness=None, liveness=Probe(period=5)))

    assert "full, it failed its liveness probe" in the_finding(audit_of(world, "full-disk"))["evidence"]


@pytest.mark.parametrize("rule", ["full-disk", "slow-disk"])
@pytest.mark.parametrize(
    ("servers", "why"),
    [
        (web(volume=SMALL_DISK), "no call on the volume data was hit, though it may hold data"),
        (web(volume=SMALL_DISK, scratch=("tmp",)), "no call on the volume data was hit"),
        (web(scratch=("tmp",), missed_by_io_faults="files changed"), "but files changed"),
        (writing(WHOLE_REQUEST, missed_by_io_faults="it maps files"), "but it maps files"),
    ],
)
def test_a_trial_that_missed_the_work_on_a_volume_clears_nothing(world, rule, servers, why):
    Shop(world, *servers)

    assert_not_tried(audit_of(world, rule), why)


@pytest.mark.parametrize("rule", ["full-disk", "slow-disk"])
def test_idle_scratch_folders_share_a_trial_and_stay_suspected(world, rule):
    Shop(world, *web(scratch=("tmp", "cache")))

    finding = the_finding(audit_of(world, rule).ends("passed", "0 not reproduced, 0 not tried, 1 suspected"))

    assert "no call on the volumes tmp and cache was hit" in finding["evidence"]
    assert [each.action for each in faults(world)].count("io-fault") == 1


def test_a_full_disk_is_proved_on_a_log_folder_beside_an_idle_volume(world):
    Shop(world, *web(volume=SMALL_DISK, scratch=("tmp", "logs"), writes_to="/logs", needs_disk_space=True))

    run = audit_of(world, "full-disk").ends("failed", "1 proved")

    assert "with its volumes tmp and logs full" in the_finding(run)["evidence"]


@pytest.mark.parametrize(
    ("servers", "why"),
    [
        (writing(WHOLE_REQUEST, has_service=False), "was hit, and web has no Service"),
        (writing(OWN_CHECK, start_seconds=0, readiness=replace(SLOW, path=OWN_CHECK)), "its probes take over 60s"),
    ],
)
def test_a_slow_disk_is_not_cleared_by_a_trial_that_could_not_show_it(world, servers, why):
    Shop(world, *servers, API)

    assert_not_tried(audit_of(world, "slow-disk", workloads="web,api"), why)


def test_an_autoscaler_that_may_leave_one_replica_is_not_tried_at_two(world):
    Shop(world, WEB)
    add(world, "horizontalpodautoscalers", "web", {"scaleTargetRef": {"kind": "Deployment", "name": "web"}})

    assert_only_suspected(audit_of(world, "one-replica", **OUTAGE), "it has 2 replicas just now")
    assert faults(world) == []


def test_no_eviction_is_asked_for_a_pod_that_opts_out(world):
    Shop(world, *web(budget=None))
    pod = world.cluster.ready_pods("shop", "web")[0]
    world.store.patch("pods", "shop", pod, {"metadata": OPT_OUT | {"labels": {"role": "leader"}}})
    add(world, "poddisruptionbudgets", "leader", {"selector": {"matchLabels": {"role": "leader"}}, "minAvailable": 2})

    assert_not_tried(audit_of(world, "blocking-budget"), "the pods that the budget selects opt out")


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ("no-timeout", "restarted before a call could run out of time"),
        ("readiness-needs-dependency", "restarted first"),
    ],
)
def test_a_restart_hides_what_the_pod_would_have_done(world, rule, why):
    Shop(world, *web_and_api({"timeout": math.inf}, liveness=Probe(WHOLE_REQUEST)))

    assert_not_tried(audit_of(world, rule), why)


@pytest.mark.parametrize(
    ("cordoned_for", "why"), [(30, "no new pod became Ready"), (300, "from those that went on after the trial")]
)
def test_readiness_is_not_judged_without_a_new_pod(world, cordoned_for, why):
    Shop(world, *web(node="node1", readiness=None))
    world.store.patch("nodes", None, "node1", {"spec": {"unschedulable": True}})
    run = start_audit(world, "no-readiness", recoveryTimeout="20s")
    world.until(lambda: faults(world))

    world.sleep(cordoned_for)
    world.store.patch("nodes", None, "node1", {"spec": {"unschedulable": False}})

    assert_not_tried(run.wait(), why)


def test_a_caller_that_may_not_be_replaced_is_not_blamed(world):
    Shop(world, *web_and_api({"reconnects": False}, port=6379, replicas=3))

    run = audit_of(world, "no-reconnect", url="http://web:6379/", recoveryTimeout="5s")

    assert_not_tried(run, "its pod could not be replaced")
    assert [each.action for each in faults(world)] == ["connection-reset"]


def test_a_caller_is_not_blamed_if_its_replacement_fails_too(world):
    shop = Shop(world, *web_and_api())
    run = start_audit(world, "no-reconnect")
    world.until(lambda: faults(world))

    shop.broken.add("api")

    assert_not_tried(run.wait(), "even after its pod was replaced")


def test_a_storm_is_not_proved_unless_the_usual_calls_were_counted(world):
    Shop(world, *PAIRS["retry-storm"].weak)
    world.fail("*", "pods/attach", error=403, times=math.inf)
    run = start_audit(world, "retry-storm")
    world.until(lambda: any(each.ended_at for each in faults(world)))

    world.fail("patch", "pods/ephemeralcontainers", error=403, times=math.inf)

    assert_not_tried(run.wait(), "its usual calls could not be counted")


def test_a_dependency_that_is_only_declared_is_not_cut(world):
    Shop(world, *web_and_api())

    assert_not_tried(audit_of(world, "no-timeout", url="http://web:8080/healthz"), "no connection to api was seen")
    assert faults(world) == []


def test_a_fault_that_meets_no_traffic_clears_nothing(world):
    shop = Shop(world, *PAIRS["no-timeout"].weak)

    def from_a_cache_after_the_watch(url):
        return Answer() if any(each.ended_at for each in world.cluster.effects) else shop.get(url)

    world.sender.script = from_a_cache_after_the_watch

    assert_not_tried(audit_of(world, "no-timeout"), "had no effect")


def test_a_trial_whose_pod_has_lost_its_callers_is_made_once_more_on_another(world):
    shop = Shop(world, *PAIRS["no-timeout"].weak)
    next_endpoint = shop._next_endpoint

    def avoiding_the_first_victim(service, turn_of):
        victims = [each.name for each in world.cluster.effects if each.action == "network-partition"][:1]
        chosen = next_endpoint(service, turn_of)
        return next_endpoint(service, turn_of) if chosen.pod.name in victims else chosen

    shop._next_endpoint = avoiding_the_first_victim

    findings = audit_of(world, "no-timeout").report["findings"]

    assert [each["status"] for each in findings] == ["proved"]
    assert len({each.name for each in world.cluster.effects if each.action == "network-partition"}) == 2


def test_a_rule_that_crashes_clears_nothing(world):
    Shop(world, WEB)

    with patch.object(RULES["ignores-sigterm"], "judge", side_effect=KeyError("grace")):
        assert_not_tried(audit_of(world, "ignores-sigterm"), "the rule could not judge its trial")


@pytest.mark.parametrize(
    "rule", ["hard-dependency", "no-timeout", "retry-storm", "hung-pod-serves", "one-replica", "ungraceful-stop"]
)
def test_failures_that_are_lost_with_the_agents_lines_clear_nothing(world, rule):
    pair, log_lines = PAIRS[rule], world.cluster.api.log_lines
    Shop(world, *pair.weak)

    def lose_failures(line):
        return "" if any(each in line for each in ("5xx", "refused", "timeout")) and faults(world) else line

    world.cluster.api.log_lines = lambda *address: map(lose_failures, log_lines(*address))

    run = audit_of(world, rule, **pair.flags or {})

    assert_not_tried(run, "was lost")
    assert faults(world)
    assert "soft" not in [each["need"] for each in run.report.get("dependencies", ())]


PROBE_RULES = "liveness-needs-dependency,readiness-needs-dependency"


def statuses(run):
    return {each["rule"]: each["status"] for each in run.report["findings"] if each["workload"] == "web"}


@pytest.mark.parametrize("pre_stop_seconds", [0, 15])
def test_a_slow_stop_hides_no_liveness_probe_and_blames_no_readiness_probe(world, pre_stop_seconds):
    slow = {"stops_slowly": True, "pre_stop_seconds": pre_stop_seconds, "grace_seconds": 30}
    shop = Shop(world, *web_and_api(liveness=Probe(WHOLE_REQUEST), **slow))

    run = audit_of(world, PROBE_RULES)

    assert statuses(run) == {"liveness-needs-dependency": "proved", "readiness-needs-dependency": "not-tried"}
    assert shop.is_ready()


@pytest.mark.parametrize("probe", ["liveness", "readiness"])
def test_a_probe_that_only_waits_behind_requests_is_not_blamed(world, probe):
    Shop(world, *web_and_api({"timeout": math.inf}, has_one_worker=True, **{probe: Probe()}))

    run = audit_of(world, f"{probe}-needs-dependency")

    assert any("probe failed" in each["message"] for each in world.store.list("events", "shop"))
    assert the_finding(run)["status"] == "not-reproduced"


@pytest.mark.parametrize(
    ("rule", "servers", "evidence"),
    [
        ("one-replica", web(replicas=1, budget=1, start_seconds=3), "the container of its only pod was killed"),
        ("no-readiness", web(budget=2, start_seconds=7, readiness=None), "a restarted pod counted as Ready"),
    ],
)
def test_where_a_budget_refuses_the_eviction_the_container_is_killed(world, rule, servers, evidence):
    Shop(world, *servers)

    run = audit_of(world, rule, **OUTAGE).ends("failed", "1 proved")

    assert evidence in the_finding(run)["evidence"]
    assert [each.action for each in faults(world)] == ["container-kill"]


def test_single_losses_add_up_over_several_evictions(world):
    Shop(world, *web(pre_stop_seconds=0))
    lost_in = {0}

    def loses_one_in_each(url):
        is_first = len(faults(world)) not in lost_in
        lost_in.add(len(faults(world)))
        return Answer(0) if is_first else Answer()

    world.sender.script = loses_one_in_each

    run = audit_of(world, "ungraceful-stop", rate=200).ends("failed", "1 proved")

    assert "each of 2 pods was evicted, 2 of" in the_finding(run)["evidence"]


def test_a_single_pod_that_bridges_its_eviction_is_proved_by_a_crash(world):
    Shop(world, *web(replicas=1, budget=None, pre_stop_seconds=6))

    run = audit_of(world, "one-replica", **OUTAGE).ends("failed", "1 proved")

    assert "the container of its only pod was killed" in the_finding(run)["evidence"]
    assert [each.action for each in faults(world)] == ["remove", "container-kill"]


def test_a_missing_timeout_shows_while_the_kubelet_is_slowly_stopping_the_container(world):
    slow = {"stops_slowly": True, "pre_stop_seconds": 10, "grace_seconds": 30}
    Shop(world, *web_and_api({"timeout": math.inf}, liveness=Probe(WHOLE_REQUEST, period=1), **slow))

    audit_of(world, "no-timeout").ends("failed", "1 proved")


@pytest.mark.parametrize("budget", [None, 1])
def test_a_container_that_outlives_its_kill_clears_nothing(world, budget):
    Shop(world, *web(replicas=1, budget=budget, pre_stop_seconds=6))
    world.cluster.kubelet.end_container = lambda *address: None

    assert_not_tried(audit_of(world, "one-replica", recoveryTimeout="10s", **OUTAGE), "its container did not end")


def test_a_kill_does_not_stand_in_for_a_graceful_stop(world):
    Shop(world, *web(budget=2, pre_stop_seconds=0))

    assert_not_tried(audit_of(world, "ungraceful-stop"), "a budget of web allows none")
    assert faults(world) == []
