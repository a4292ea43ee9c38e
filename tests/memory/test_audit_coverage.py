"""An audit clears only what its requests reached, and says what they did not."""

import json
import math
from collections import Counter
from dataclasses import replace
from random import Random
from unittest.mock import patch

import pytest

from krkn_plugins.audit.component import Component
from krkn_plugins.audit.traffic import Burst, Span, Traffic, Watched, rises
from krkn_plugins.injector.effects.watch import Flow
from krkn_plugins.report.terminal import resiliency_line
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.command_line import CommandLine, audit, findings
from tests.memory.documents import scenario
from tests.memory.servers import WHOLE_REQUEST, Call, Probe, Server
from tests.memory.shop import Shop, faults
from tests.memory.test_audit import read
from tests.memory.world import new_world

OUTAGE = "--allow-outage"
ASKS_ITS_CALLEES = Probe(WHOLE_REQUEST, period=1, failures=50)


def exercised(run):
    return {each["name"] for each in run.report["workloads"] if each["exercised"]}


def needs(run):
    return {(each["from"], each["to"]): (each["exercised"], each["need"]) for each in run.report["dependencies"]}


def test_a_static_page_before_a_login_clears_nothing_behind_it(world):
    api = Server("api", calls=(Call("db", has_fallback=True),), liveness=ASKS_ITS_CALLEES, needs_login=True)
    Shop(world, Server("edge"), api, Server("db", replicas=1, budget=None, port=5432))

    run = audit(world, OUTAGE, "--allow-data-loss").ends("inconclusive", "did not reach api, db")

    first_line = run.output.splitlines()[0]
    assert first_line.startswith(
        "The audit sent GET http://edge:8080/, 10 a second. That reached edge, but not api, db"
    )
    assert "http://api:8080/ answered 401" in first_line
    assert exercised(run) == {"edge"}
    assert needs(run) == {("api", "db"): (False, "unknown")}
    assert {("one-replica", "db"), ("no-timeout", "api"), ("no-reconnect", "api")} <= findings(run, "not-tried")


def test_a_url_that_leads_to_another_app_clears_nothing(world):
    shop = Shop(world, Server("orders", replicas=1, budget=None))
    world.sender.script = lambda url: Answer() if "elsewhere" in url else shop.get(url)

    run = audit(world, OUTAGE, "--rules", "one-replica", "--url", "http://elsewhere/").ends("inconclusive")

    assert findings(run, "not-tried") == {("one-replica", "orders")}
    assert (exercised(run), faults(world)) == (set(), [])


def test_a_url_that_leads_to_it_by_an_unknown_way_counts(world):
    shop = Shop(world, Server("orders", replicas=1, budget=None))
    world.sender.script = lambda url: shop.get("http://orders:8080/")

    run = audit(world, OUTAGE, "--rules", "one-replica", "--url", "http://ingress/").ends("failed", "1 proved")

    assert exercised(run) == {"orders"}


BROWSE, CHECKOUT = Server("browse", calls=(Call("api", has_fallback=True),)), Server("checkout", calls=(Call("api"),))


def test_what_one_entry_point_gets_over_is_proved_by_another(tmp_path):
    with new_world() as world:
        Shop(world, BROWSE, CHECKOUT, Server("api", replicas=1, budget=None))

        audit(world, OUTAGE, "--rules", "one-replica", "--save", tmp_path).ends("failed", "1 proved")

        CommandLine(world, "run", tmp_path).ends("failed", "1 proved")
    with new_world() as world:
        Shop(world, BROWSE, CHECKOUT, Server("api"))
        CommandLine(world, "run", tmp_path).ends("passed")


@pytest.mark.parametrize("names", [("browse", "checkout"), ("checkout", "browse")])
def test_a_dependency_is_soft_only_for_every_entry_point(world, names, tmp_path):
    Shop(world, BROWSE, CHECKOUT, Server("api", calls=(Call("ads"),)), Server("ads"))
    urls = (f"--url=http://{each}:8080/?key=S3CRET" for each in names)

    run = audit(world, "--optional", "ads", "--rules", "hard-dependency", "--save", tmp_path, *urls).ends("failed")

    assert needs(run)["api", "ads"] == (True, "hard")
    proof = (tmp_path / "api-hard-dependency-ads.yaml").read_text()
    assert ("S3CRET" in proof, "env: AUDIT_URL_2" in proof) == (False, True)


def test_a_caller_behind_another_entry_point_is_not_left_broken(world):
    shop = Shop(world, BROWSE, replace(CHECKOUT, calls=(Call("api", keeps_address=True),)), Server("api"))

    run = audit(world, "--rules", "no-reconnect,ignores-sigterm").ends("failed")

    assert findings(run, "proved") == {("no-reconnect", "checkout")}
    assert {shop.get("http://checkout:8080/").status for _ in range(6)} == {200}


def test_a_health_check_that_is_given_as_the_url_clears_nothing(world):
    Shop(world, Server("web", volume={"emptyDir": {"medium": "Memory", "sizeLimit": "8Mi"}}, needs_disk_space=True))

    run = audit(world, "--url", "http://web:8080/healthz").ends("inconclusive", "only health checks answered")

    assert ("full-disk", "web") in findings(run, "not-tried")


def test_a_rule_that_needs_no_requests_passes_without_them(world):
    Shop(world, Server("web", needs_login=True))

    audit(world, "--rules", "ignores-sigterm").ends("passed")


@pytest.mark.parametrize(
    ("url", "verdict"), [("postgres://db.example.com/x", "inconclusive"), ("https://docs.example.com/", "passed")]
)
def test_an_outside_store_that_no_request_used_prevents_a_pass(world, url, verdict):
    Shop(world, Server("web", env={"ITS_URL": url}))

    audit(world).ends(verdict, "no connection to db.example.com was seen" * (verdict != "passed"))


@pytest.mark.parametrize(
    "servers",
    [
        [Server("web", env={"DSN": {"secretKeyRef": {"name": "app", "key": "dsn"}}})],
        [Server("web", volume={"secret": {"secretName": "app"}})],
        [Server("edge", calls=(Call("web"),)), Server("web", volume={"projected": {"sources": [{"secret": {}}]}})],
    ],
)
def test_a_static_page_of_an_app_whose_store_is_named_in_a_secret_prevents_a_pass(world, servers):
    Shop(world, *servers)

    run = audit(world, "--rules", "no-timeout").ends("inconclusive", "web has settings from a Secret")

    assert "this may be a static page" in run.output.splitlines()[0]
    audit(world, "--rules", "no-timeout", "--url", f"http://{servers[0].name}:8080/").ends("passed")


def test_a_probes_path_that_calls_nothing_is_a_health_check_whatever_its_name(world):
    shop = Shop(world, Server("web"))
    world.sender.script = lambda url: shop.get(url.replace("/ok", "/healthz"))
    template = Server("web", liveness=Probe("/ok")).deployment()["spec"]["template"]
    with patch.object(Component, "pod_spec", template["spec"]):
        audit(world, "--url", "http://web:8080/ok").ends("inconclusive", "only health checks answered")


def test_the_first_line_says_that_a_given_url_was_refused(world):
    Shop(world, Server("web", needs_login=True))

    run = audit(world, "--url", "http://web:8080/?key=S3CRET").ends("inconclusive", "the control was not clean")

    assert "That was meant for web, but http://web:8080/ answered 401." in run.output.splitlines()[0]
    assert "S3CRET" not in run.output


def test_a_workload_that_cannot_be_watched_prevents_a_pass(world):
    Shop(world, Server("web", calls=(Call("db", timeout=math.inf),), env={}, on_host_network=True), Server("db"))

    audit(world).ends("inconclusive", "the connections of web could not be watched")


def test_the_advice_on_an_idle_worker_can_be_followed(world):
    Shop(world, Server("web"), Server("worker", has_service=False))

    run = audit(world, "--rules", "no-timeout").ends("inconclusive", "no Service leads to worker")

    assert "--url" not in run.report["message"]
    audit(world, "--rules", "no-timeout", "--workloads", "web").ends("passed")


def test_one_replica_is_suspected_only_where_requests_wait_for_it(world):
    Shop(world, Server("web", replicas=1), Server("worker", replicas=1, has_service=False))

    run = CommandLine(world, "audit", "-n", "shop", "--rules", "one-replica").ends("skipped")

    assert [(each["workload"], each["status"]) for each in run.report["findings"]] == [("web", "suspected")]


def test_one_finding_that_was_not_tried_prevents_a_pass(world):
    Shop(world, Server("web", calls=(Call("cache", has_fallback=True),)), Server("cache", replicas=1, budget=None))

    run = audit(world).ends("inconclusive", "which needs --allow-outage")

    assert findings(run, "not-reproduced")
    assert findings(run, "not-tried") == {("one-replica", "cache")}


def test_an_optional_dependency_that_was_never_called_prevents_a_pass(world):
    Shop(world, Server("web"), Server("ads"))

    audit(world, "--optional", "ads", "--rules", "hard-dependency").ends("inconclusive", "no call to the optional ads")


def test_an_app_that_answers_nothing_does_not_pass(world):
    Shop(world, Server("web"))
    world.sender.script = lambda url: Answer(0)

    run = audit(world).ends("inconclusive", "no entry point answered")

    assert run.output.startswith("No real request was sent, since no entry point answered (http://web:8080/ gave no")


def test_a_worker_whose_store_was_disturbed_is_unchecked(world):
    worker = Server("worker", calls=(Call("db"),), liveness=ASKS_ITS_CALLEES, has_service=False)
    Shop(world, Server("db"), worker)
    flags = ("--workloads", "db", "--rules", "ignores-sigterm")

    run = audit(world, *flags).ends("inconclusive", "worker is unchecked")

    assert run.report["coverage"][0]["unchecked"] == ["worker"]
    assert "--url" not in run.report["message"]
    audit(world, *flags, "--ignore", "no-reconnect:worker").ends("passed")


@pytest.mark.parametrize("how", ["one-replica", "one-replica:cache", "annotation"])
def test_an_ignored_finding_is_listed_and_not_tried(world, how):
    Shop(world, Server("web", calls=(Call("cache"),)), Server("cache", replicas=1, budget=None))
    if how == "annotation":
        note = {"krkn-plugins/ignore": "no-budget, one-replica"}
        world.store.patch("deployments", "shop", "cache", {"metadata": {"annotations": note}})

    flags = [] if how == "annotation" else ["--ignore", how]
    run = audit(world, OUTAGE, "--rules", "one-replica", *flags).ends("passed", "1 ignored")

    assert findings(run, "ignored") == {("one-replica", "cache")}
    assert "Ignored\n  one-replica in cache" in run.output
    assert "evict one pod" not in run.log
    assert faults(world) == []


def test_what_is_ignored_in_one_workload_is_tried_in_another(world):
    Shop(world, Server("web", budget=None), Server("api", budget=None))

    run = audit(world, "--rules", "no-budget", "--ignore", "no-budget:api").ends("failed")

    assert (findings(run, "proved"), findings(run, "ignored")) == ({("no-budget", "web")}, {("no-budget", "api")})


@pytest.mark.parametrize(("given", "why"), [("no-budgte", "no-budget"), ("no-budget:wbe", "no workload wbe")])
def test_a_mistyped_name_ignores_nothing(world, given, why):
    shop = Shop(world, Server("web", budget=None))

    run = audit(world, "--ignore", given).wait()

    assert (run.exit_status, why in run.log, shop.requests) == (2, True, [])


def test_one_weakness_is_one_finding_whatever_shows_it(world, tmp_path):
    calls = (Call("a", timeout=math.inf), Call("b", timeout=math.inf), Call("c"))
    Shop(world, Server("web", calls=calls), *map(Server, "abc"))

    run = audit(world, "--rules", "no-timeout", "--save", tmp_path).ends("failed", "1 proved")

    [finding] = run.report["findings"]
    assert (finding["dependencies"], finding["otherDependencies"]) == (["a", "b"], {"c": "not-reproduced"})
    assert len(list(tmp_path.iterdir())) == 2


def test_the_summary_of_25_workloads_fits_on_a_screen(world):
    weak = Server("", readiness=None, pre_stop_seconds=0, mebibytes_allowed=None, budget=None, node="node1")
    Shop(world, *(replace(weak, name=f"app{number}", replicas=1 + number % 2) for number in range(25)))

    run = CommandLine(world, "audit", "-n", "shop").ends("skipped")

    rules = [line.split()[1] for line in run.output.splitlines() if line.startswith("SUSPECTED")]
    assert rules == list(dict.fromkeys(each["rule"] for each in run.report["findings"]))
    assert (rules[0], rules[-1], len(run.report["findings"]) > 100) == ("one-replica", "memory-limit", True)
    assert len(run.output.splitlines()) <= 40


@pytest.mark.parametrize(("budget", "passed"), [(1, 19), (None, 18)])
def test_an_audit_that_only_reads_scores_each_rule_in_each_workload(world, budget, passed):
    Shop(world, Server("web", budget=budget))

    line = resiliency_line(world.run(scenario("Audit")).ends("skipped").summary, "audit")

    score = json.loads(line[line.index("{") :])
    assert (score["passed_slos"], score["total_slos"]) == (passed, 19)


@pytest.mark.parametrize(
    ("names", "callee", "may_be_cleared"), [({}, "192.0.2.7", False), ({"192.0.2.7": "db.other"}, "db.other", True)]
)
def test_an_outside_address_is_cut_by_its_name_or_clears_nothing(world, names, callee, may_be_cleared):
    [pod] = world.deploy("web", 1)
    app = read(world)

    Traffic(app, names).add([Watched(pod, 0, [Flow("out", "192.0.2.7", 5432, 1, [])])])

    [found] = app.dependencies
    assert (found.callee, not found.may_have_other_addresses) == (callee, may_be_cleared)
    assert found.peers == {"hosts" if names else "cidrs": [callee], "ports": [5432]}


IDLE, BURST = Span(0, 2), Burst(Span(2, 4.5), 2)


def background(chance):
    """Up to three probes or heartbeats, and sometimes the requests of real users."""
    series, users = Counter(), chance.choice([0, 0, 2, 20])
    for _ in range(chance.randint(0, 3)):
        period, size = chance.choice([1, 2, 4, 8, 20, 40]), chance.choice([1, 3, 30])
        series.update(dict.fromkeys(range(chance.randrange(period), 18, period), size))
    return series + Counter(chance.randrange(18) for _ in range(18 * users))


def test_probes_heartbeats_and_other_users_are_no_rise():
    chance = Random(1)

    assert sum(rises(background(chance), IDLE, BURST) for _ in range(2000)) <= 2


def test_a_load_is_a_rise_beside_them():
    chance = Random(1)

    def loaded():
        return background(chance) + Counter(dict.fromkeys(range(8, 16), 75))

    assert sum(rises(loaded(), IDLE, BURST) for _ in range(500)) >= 490
