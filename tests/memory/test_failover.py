"""Roles, the kind Failover, and the audit's rules about writes."""

from dataclasses import replace
from unittest.mock import patch

import pytest
import yaml

from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.middleware.support.probes import Reading, TcpProbe
from tests.memory.command_line import audit
from tests.memory.database import DB, Database, journey
from tests.memory.documents import WEB, killing, network_loss, policy, scenario
from tests.memory.shop import faults


def failover(how="kill", matchers=DB, **more):
    return scenario("Failover", matchers=matchers, how=how, **more)


def label(world, pod, **labels):
    world.store.patch("pods", "shop", pod, {"metadata": {"labels": labels}})


def service(world, name, **selector):
    world.store.create("services", "shop", {"metadata": {"name": name}, "spec": {"selector": selector}})


def hit_with(world, role):
    run = world.run(killing(matchers=WEB | {"where": {"role": role}}, count="100%", dryRun=True)).wait()
    return [each["name"] for each in run.targets] or run.report["message"]


@pytest.mark.parametrize(
    "labels", [{"cnpg.io/instanceRole": "primary"}, {"spilo-role": "master"}, {"redisfailovers-role": "master"}]
)
def test_a_role_comes_from_a_label(world, labels):
    first, second, third = sorted(world.deploy())
    label(world, second, **labels)

    assert (hit_with(world, "primary"), sorted(hit_with(world, "replica"))) == ([second], [first, third])


def test_a_role_comes_from_the_one_service_that_is_for_writes(world):
    first, second = sorted(world.deploy(replicas=2))
    for number, pod in enumerate((first, second)):
        label(world, pod, ordinal=str(number))
        service(world, f"web-{number}", ordinal=str(number))
    service(world, "web-ro", ordinal="0")
    service(world, "web", app="web")
    assert "cannot tell which" in hit_with(world, "primary")

    service(world, "web-rw", ordinal="1")
    assert (hit_with(world, "primary"), hit_with(world, "replica")) == ([second], [first])


def test_the_store_is_believed_over_labels_that_never_change(world):
    redis = {"containers": [{"name": "redis"}]}
    [former], [current] = world.deploy("first", 1, **redis), world.deploy("second", 1, **redis)
    label(world, former, role="master", part="cache")
    label(world, current, role="slave", part="cache")
    matchers = {"labels": "part=cache", "where": {"role": "primary"}}

    with patch.object(ClusterView, "output_of", lambda _, pod, *more: "master 0" if pod.name == current else "slave"):
        run = world.run(killing(matchers=matchers)).ends("passed")

    assert [each["name"] for each in run.targets] == [current]


@pytest.mark.parametrize("document", [failover("isolate"), network_loss(matchers=DB | {"where": {"role": "primary"}})])
def test_a_pod_that_loses_its_role_while_its_injector_starts_gets_no_fault(world, document):
    database = Database(world)
    world.cluster.kubelet.pull_seconds.append(20)
    run = world.run(document)
    world.sleep(10)
    database.label(database.primary, "replica")
    database.label(database.replica, "primary")

    assert run.ends("skipped", "no longer has the role primary").effects == world.leftovers() == []


@pytest.mark.parametrize("how", ["kill", "freeze", "isolate"])
def test_it_hits_only_the_primary_and_ends_soon_after_the_takeover(world, how):
    database = Database(world)
    former, successor = database.primary, database.replica

    run = world.run(failover(how)).ends("passed")

    change = run.report["scenarios"][0]["failover"]
    assert ([each.name for each in run.effects], change["from"], change["to"]) == ([former], former, successor)
    assert run.effects[0].ended_at - run.effects[0].at < 13
    assert world.leftovers() == []


def test_a_primary_that_only_comes_back_proves_nothing(world):
    Database(world, fails_over=False)

    run = world.run(failover("freeze", duration="20s")).ends("inconclusive", "no other pod took over")

    assert (run.exit_status, run.report["scenarios"][0]["failover"]["to"]) == (1, None)


def test_two_primaries_that_stay_fail_it(world):
    Database(world, rejoins_after=500)
    world.run(failover("isolate", recoveryTimeout="30s")).ends("failed", "is a primary")


def test_it_does_nothing_that_was_not_asked_for_or_could_only_be_an_outage(world):
    database = Database(world)
    limits = policy(actionLimits={"allowedActions": ["pod-kill", "pod-freeze", "network-partition"]})

    world.run(failover(matchers={"podName": database.replica})).ends("failed", f"but {database.primary} is")
    for how in ("kill", "freeze", "isolate"):
        world.run(limits, failover(how)).ends("failed", "failover is not among allowedActions")
    world.run(failover(minAvailable=2)).ends("skipped")
    world.store.patch("pods", "shop", database.replica, {"status": {"phase": "Pending"}})
    world.run(failover()).ends("failed", "no replica is running")
    database.label(database.replica, "primary")
    world.run(failover()).ends("failed", "is a primary")

    assert world.cluster.effects == []


def test_isolation_spares_the_callers(world):
    world.deploy("redis-sentinel", 1)
    world.deploy("arbiter", 1)
    database = Database(world)
    world.run(failover("isolate", electors="app=arbiter")).ends("passed")

    pods = {pod["metadata"]["name"]: pod for pod in world.store.list("pods", "shop")}
    order = yaml.safe_load(pods[database.replica]["spec"]["ephemeralContainers"][0]["args"][1])
    cut = [
        name for name, pod in pods.items() if pod["status"]["podIPs"][0]["ip"] in order["settings"]["peers"][0]["cidrs"]
    ]
    assert sorted(each.rpartition("-")[0] for each in cut) == ["arbiter", "db", "redis-sentinel"]


RULES = ("--rules", "lost-writes,duplicate-writes,no-failover")
ALLOWED = ("--allow-outage", "--allow-data-loss")


@pytest.fixture
def load(tmp_path):
    def write(block):
        (tmp_path / "journey.yaml").write_text(yaml.safe_dump(block))
        return "--load", tmp_path / "journey.yaml"

    return write


def statuses(run):
    return {(each["rule"], each["workload"]): each["status"] for each in run.report["findings"]}


@pytest.mark.parametrize(
    ("settings", "lost", "duplicated", "stuck"),
    [
        ({"idempotent": False}, "proved", "proved", "not-reproduced"),
        ({"synchronous": True}, "not-reproduced", "not-reproduced", "not-reproduced"),
        ({"fails_over": False}, "not-tried", "not-reproduced", "proved"),
    ],
)
def test_an_audit_tells_a_weak_database_from_its_twin(world, load, settings, lost, duplicated, stuck):
    Database(world, **settings)

    run = audit(world, *load(journey()), *RULES, *ALLOWED).wait()

    assert statuses(run) == {
        ("lost-writes", "db"): lost,
        ("lost-writes", "api"): "not-reproduced",
        ("duplicate-writes", "api"): duplicated,
        ("no-failover", "db"): stuck,
    }, "\n".join(each["evidence"] for each in run.report["findings"])
    assert run.report["verdict"] == ("passed" if "synchronous" in settings else "failed")
    assert "synchronous_standby_names" in next(
        each["fix"] for each in run.report["findings"] if (each["rule"], each["workload"]) == ("lost-writes", "db")
    )


class SlowToRejoin(Database):
    """As under Patroni, a former primary is Ready at first, and later stops to rewind. Only then can it take over."""

    SERVER = replace(Database.SERVER, readiness=None)
    REWIND_SECONDS = 40

    def _rejoin(self, former):
        super()._rejoin(former)
        if former != self.primary:
            self._fails_over = False
            self._cluster.later(12, lambda: self._rewind(self._replicas[former]))

    def _rewind(self, replica):
        self._set_ready(replica, False)
        self._clock.sleep(self.REWIND_SECONDS)
        self._fails_over = True
        self._set_ready(replica, True)


class FailsOverOnce(Database):
    """As a manager does that guards against flapping."""

    SERVER = replace(Database.SERVER, readiness=None)

    def _take_over(self):
        super()._take_over()
        self._fails_over = False


def test_an_audit_lets_a_former_primary_rejoin_before_it_takes_the_next_away(world, load):
    SlowToRejoin(world, rejoins_after=2)

    run = audit(world, *load(journey()), *RULES, *ALLOWED).wait()

    assert (statuses(run)["lost-writes", "db"], statuses(run)["no-failover", "db"]) == ("proved", "not-reproduced")


def test_a_former_primary_that_is_back_late_still_gets_its_time_to_stay_ready(world, load):
    SlowToRejoin(world, synchronous=True, rejoins_after=2).REWIND_SECONDS = 125

    audit(world, *load(journey()), "--rules", "no-failover", *ALLOWED).ends("passed")


def test_an_audit_stops_if_a_former_primary_never_rejoins(world, load):
    SlowToRejoin(world, synchronous=True, rejoins_after=2).REWIND_SECONDS = 3600

    audit(world, *load(journey()), *RULES, *ALLOWED).ends("inconclusive", "db has 1 Ready pods, and had 2")

    assert [each.action for each in faults(world) if each.name.startswith("db")] == ["failover"]


@pytest.mark.parametrize("ready_seconds", [17, 20, 23])
def test_an_audit_stops_if_a_former_primary_keeps_dropping_out(world, load, ready_seconds):
    class Unsteady(SlowToRejoin):
        REWIND_SECONDS = 5

        def _rewind(self, replica):
            for _ in range(40):
                super()._rewind(replica)
                self._clock.sleep(ready_seconds)

    Unsteady(world, synchronous=True, rejoins_after=2)

    run = audit(world, *load(journey()), "--rules", "no-failover", *ALLOWED)

    run.ends("inconclusive", "its pods did not stay Ready for 30s")


def test_an_audit_stops_if_the_app_breaks_while_a_former_primary_rejoins(world, load):
    class BreaksWhileReady(SlowToRejoin):
        def _rewind(self, replica):
            self._clock.sleep(8)
            self.is_down = True

    BreaksWhileReady(world, synchronous=True, rejoins_after=2)

    run = audit(world, *load(journey()), "--rules", "no-failover", *ALLOWED)

    run.ends("inconclusive", "the app did not become healthy again")


def test_an_audit_does_not_blame_a_store_that_it_has_just_failed_over(world, load):
    FailsOverOnce(world, synchronous=True)

    run = audit(world, *load(journey()), *RULES, *ALLOWED).ends("inconclusive")

    [finding] = (each for each in run.report["findings"] if each["rule"] == "no-failover")
    assert (finding["status"], "only `--rules no-failover`" in finding["reason"]) == ("not-tried", True)


def test_an_audit_notices_a_change_of_primary_in_a_trial_of_another_kind(world, load):
    database = FailsOverOnce(world, synchronous=True)
    hold = world.cluster.kubelet.hold_fault

    def fail_over_meanwhile(address, order, await_end):
        if order["action"] == "pod-freeze" and database._fails_over:
            former = database.primary
            database._take_over()
            database.label(former, "replica")
        return hold(address, order, await_end)

    world.cluster.kubelet.hold_fault = fail_over_meanwhile

    run = audit(world, *load(journey()), "--rules", "hung-pod-serves,no-failover", "--workloads", "db", *ALLOWED).wait()

    assert statuses(run)["no-failover", "db"] == "not-tried"
    assert "one did in an earlier trial" in str(run.report["findings"])


def test_an_audit_proves_that_an_api_acknowledges_what_failed_and_never_passes_over_a_wrong_write(world, load):
    database = Database(world, synchronous=True)
    database.copies_of_an_unanswered_write = 0
    flags = (*load(journey()), *ALLOWED, "--rules")

    assert statuses(audit(world, *flags, "lost-writes").ends("failed"))["lost-writes", "api"] == "proved"
    audit(world, *flags, "duplicate-writes").ends("inconclusive", "acknowledged writes were lost")


def test_a_saved_proof_of_a_loss_fails_until_it_is_fixed(world, load, tmp_path):
    database = Database(world)
    audit(world, *load(journey()), "--rules", "lost-writes", *ALLOWED, "--save", tmp_path / "proofs").wait()
    [proof] = (yaml.safe_load(each.read_text()) for each in (tmp_path / "proofs").iterdir())

    world.run(proof).ends("failed", "1 proved")
    database.synchronous = True
    world.run(proof).ends("passed")


@pytest.mark.parametrize("flag", ALLOWED)
def test_an_audit_fails_nothing_over_without_both_flags(world, load, flag):
    Database(world)

    run = audit(world, *load(journey()), "--rules", "lost-writes,no-failover", "--workloads", "db", flag).wait()

    assert (set(statuses(run).values()), faults(world)) == ({"not-tried"}, [])


def test_an_audit_without_writes_tries_none_of_these_and_says_so(world, load):
    Database(world)
    block = {key: value for key, value in journey().items() if key != "writes"}

    run = audit(world, *load(block), *RULES, *ALLOWED).wait()

    assert (run.report["verdict"], statuses(run), faults(world)) == ("inconclusive", {}, [])
    assert "only with a journey that has `writes`" in run.report["message"]
    assert "Durability was not checked" in run.report["coverage"][0]["summary"]


def test_a_tcp_probe_alone_cannot_judge_its_freeze(world, monkeypatch):
    monkeypatch.setattr(TcpProbe, "read", lambda *_: Reading(True, "it accepted"))
    Database(world)
    probes = {"steadyState": {"during": [{"name": "port", "type": "tcp", "tcp": {"host": "db", "port": 80}}]}}

    world.run(failover("freeze") | probes).ends("inconclusive", "the kernel accepts connections")
