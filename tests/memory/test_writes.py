"""Whole runs whose writes are read back through the app."""

import json
import os
from collections import deque
from random import Random
from unittest.mock import patch
from urllib.parse import urlsplit

import jsonschema
import pytest

from krkn_plugins.base import clock
from krkn_plugins.model.event_lines import from_line, to_line
from krkn_plugins.model.events import WritesChecked
from krkn_plugins.model.secret import without_secrets
from krkn_plugins.report.compare import compare
from krkn_plugins.report.scenario_record import ScenarioRecord
from krkn_plugins.runtime.secret_values import reveal
from krkn_plugins.testing.memory.sender import Answer
from tests.command import ROOT
from tests.memory.database import DB, LISTING, ORDER, Database, journey
from tests.memory.documents import killing, scenario
from tests.memory.world import bundle_of

ISOLATE = scenario("Failover", matchers=DB, how="isolate")
BY_ID = {"path": "/orders/{{id}}"}


@pytest.mark.parametrize(
    "load",
    [
        journey(),
        journey(LISTING | {"path": "/orders?after={{next}}", "next": {"pattern": r"after=(\d+)"}}),
        journey(BY_ID),
        journey() | {"from": "cluster", "pods": 3},
    ],
)
def test_it_counts_exactly_what_the_database_lost(world, load):
    database = Database(world)

    run = world.run(ISOLATE | {"load": load}).ends("failed", "maxLost is breached")

    writes = run.report["scenarios"][0]["writes"]
    assert writes["lost"] == len(database.lost) > 100
    assert set(writes["lostIds"]) < database.lost
    assert writes["secondsLost"] == pytest.approx(writes["lost"] / 10, abs=0.2)
    assert writes["notTested"] == ["power loss", *["duplicates"] * ("ids" not in load["writes"]["readBack"])]
    assert world.leftovers() == []


def test_every_report_shows_the_loss_and_the_failover(world, tmp_path):
    database = Database(world)
    former, successor = database.primary, database.replica
    files = {"junit": str(tmp_path / "junit.xml"), "html": str(tmp_path / "page.html")}

    run = world.run(ISOLATE | {"load": journey()}, **files).ends("failed")

    jsonschema.validate(run.report, json.loads((ROOT / "scenario-metadata/report.schema.json").read_text()))
    [result] = run.report["scenarios"]
    assert (result["failover"]["from"], result["failover"]["to"]) == (former, successor)
    assert 6 <= result["failover"]["seconds"] < 6.5
    [loss] = result["writes"]["losses"]
    assert loss["at"] == pytest.approx(result["failover"]["at"] - result["failover"]["seconds"], abs=0.2)
    for text in (run.output, (tmp_path / "junit.xml").read_text(), page := (tmp_path / "page.html").read_text()):
        assert result["writes"]["lostIds"][0] in text
        assert "ower loss was not tested" in text
        assert successor in text
    assert f"<title>{loss['count']} lost</title>" in page


def test_a_synchronous_database_passes_and_compare_flags_only_the_change_for_the_worse(world):
    database = Database(world, synchronous=True)
    safe = world.run(ISOLATE | {"load": journey()}).ends("passed", "power loss was not tested").report
    database.synchronous = False
    weak = world.run(ISOLATE | {"load": journey(maxSecondsLost="1m")}).ends("passed").report
    worse = (
        world.run(scenario("Failover", matchers=DB, how="isolate", duration="40s") | {"load": journey()}).wait().report
    )

    def flags(old, new):
        return [each for each in compare(old, new).regressions if "writes" in each and " is now " not in each]

    assert safe["scenarios"][0]["writes"]["lost"] == 0
    assert [len(flags(*each)) for each in ((safe, weak), (weak, safe), (weak, weak), (weak, worse))] == [1, 0, 0, 2]
    del weak["scenarios"][0]["writes"]
    assert flags(safe, weak) == ["Failover test: its writes are no longer checked"]


def test_any_kind_waits_until_the_former_primary_has_given_its_writes_up(world):
    database = Database(world, rejoins_after=20)
    cut = {"matchers": DB | {"where": {"role": "primary"}}, "cidrs": ["192.0.2.0/24"], "duration": "10s"}

    run = world.run(scenario("NetworkPartition", **cut) | {"load": journey()}).ends("failed", "maxLost")

    assert run.report["scenarios"][0]["writes"]["lost"] == len(database.lost)


def test_the_block_and_its_result_pass_through_a_steps_container(world):
    database, seen = Database(world), []
    [given] = bundle_of(ISOLATE | {"load": journey(BY_ID)}).scenarios
    document, variables = without_secrets(given.as_document(), reveal)
    os.environ.update(variables)

    with patch.object(ScenarioRecord, "on_event", lambda _, event: seen.append(from_line(to_line(event))[1])):
        world.run(document).wait()

    [checked] = (each for each in seen if isinstance(each, WritesChecked))
    assert checked.found.lost == len(database.lost) > 0


def test_a_load_that_writes_and_is_not_read_back_says_so(world):
    Database(world)
    load = {"url": "http://api:8080", "steps": [ORDER]}

    run = world.run(ISOLATE | {"load": load}).ends("passed", "durability was not checked")
    assert run.report["scenarios"][0]["load"]["durability"] == "not checked"

    run = world.run(ISOLATE | {"load": load | {"maxErrorRate": 0}}).ends("failed")
    assert "durability was not checked" in run.output
    assert "durability" not in world.run(ISOLATE | {"load": "http://api:8080/"}).wait().output


class Orders:
    """An app that keeps orders in a list. `misbehave` may answer in its place once a pod has been removed."""

    def __init__(self, world, misbehave=lambda orders, request: None, always=False):
        world.deploy()
        self.refs, self._world, self._misbehave, self._always = [], world, misbehave, always
        world.sender.serve = self.answer

    def answer(self, request):
        if (self._always or self._world.cluster.effects) and (answer := self._misbehave(self, request)):
            return answer
        if request.method == "POST":
            self.store(request)
            return Answer(201), ""
        if ref := urlsplit(request.url).path.partition("/orders/")[2]:
            return Answer(200 if ref in self.refs else 404), "{}"
        return self.listing(self.refs)

    def store(self, request):
        self.refs.append(json.loads(request.body)["ref"])

    @staticmethod
    def listing(refs):
        return Answer(), json.dumps({"orders": [{"ref": each} for each in refs]})


def on_some_writes(stores, answer):
    """The first five after the fault."""
    left = deque(range(5))

    def misbehave(orders, request):
        if request.method == "POST" and left:
            left.pop()
            for _ in range(stores):
                orders.store(request)
            return answer, ""
        return None

    return misbehave


@pytest.mark.parametrize(
    ("stores", "answer", "verdict", "counts"),
    [
        (0, Answer(201), "failed", {"lost": 5}),
        (2, Answer(201), "failed", {"duplicated": 5}),
        (2, Answer(502), "failed", {"duplicated": 5, "unknown": 5}),
        (1, Answer(403), "failed", {"refusedButPresent": 5, "refused": 5}),
        (1, Answer(0), "failed", {"refusedButPresent": 5, "refused": 5}),
        (0, Answer(403), "passed", {"refused": 5}),
        *((stores, each, "passed", {"unknown": 5}) for stores in (0, 1) for each in (Answer(500), Answer(201, 99))),
        (1, Answer(409), "passed", {"unknown": 5}),
    ],
)
def test_each_outcome_is_set_against_what_was_stored(world, stores, answer, verdict, counts):
    Orders(world, on_some_writes(stores, answer))

    writes = world.run(killing() | {"load": journey()}).ends(verdict).report["scenarios"][0]["writes"]

    keys = ("lost", "duplicated", "unknown", "refused", "refusedButPresent", "unexpected")
    assert {key: writes[key] for key in keys if writes[key]} == counts


def test_limits_allow_some(world):
    Orders(world, on_some_writes(0, Answer(201)))
    world.run(killing() | {"load": journey(maxLost=5)}).ends("passed", "5 of")


@pytest.mark.parametrize(("more", "verdict"), [({}, "failed"), ({"duration": "20s"}, "inconclusive")])
def test_a_store_that_lost_everything_never_passes_for_one_that_lost_a_few_seconds(world, more, verdict):
    orders = Orders(world)
    run = world.run(killing(wait="2s") | {"load": journey(maxSecondsLost="10s") | more})
    world.until_effects()
    orders.refs.clear()

    run.ends(verdict, "maxSecondsLost")


def test_an_anomaly_within_its_limit_takes_no_doubt_away(world):
    database = Database(world, rejoins_after=100)
    cut = {"matchers": DB | {"where": {"role": "primary"}}, "cidrs": ["192.0.2.0/24"], "duration": "10s"}
    run = world.run(scenario("NetworkPartition", **cut) | {"load": journey(maxDuplicated=5)})
    world.until_effects()
    database.orders.append(database.orders[0])

    run.ends("inconclusive", "will give up its writes")


@pytest.mark.parametrize("seed", range(8))
def test_a_listing_that_is_cut_short_in_no_order_is_no_loss(world, seed):
    def first_page(orders):
        return orders.listing(sorted(orders.refs, key=lambda each: Random(f"{seed}{each[:13]}").random())[:60])

    Orders(world, only_reads(first_page), always=True)

    world.run(killing(duration="5s") | {"load": journey()}).ends("inconclusive")


@pytest.mark.parametrize("read_back", [LISTING, BY_ID])
def test_within_allows_for_an_app_whose_every_write_shows_late(world, read_back):
    def late(orders, request):
        if request.method == "POST":
            world.cluster.later(10, lambda: orders.store(request))
            return Answer(202), ""
        return None

    Orders(world, late, always=True)

    world.run(killing() | {"load": journey(read_back | {"within": "1m"})}).ends("passed")


def only_reads(answer):
    return lambda orders, request: answer(orders) if request.method == "GET" else None


def from_a_stopped_replica():
    kept = []

    def misbehave(orders, request):
        kept[:] = kept or orders.refs
        return orders.listing(kept) if request.method == "GET" else None

    return misbehave


@pytest.mark.parametrize(
    ("misbehave", "why"),
    [
        (only_reads(lambda orders: (Answer(503), "")), "it answered 503"),
        (only_reads(lambda orders: (Answer(), "<html>")), "not with JSON"),
        (only_reads(lambda orders: orders.listing([])), "out of date"),
        (only_reads(lambda orders: orders.listing(orders.refs[:40])), "lacks its last pages"),
        (only_reads(lambda orders: orders.listing(orders.refs[-40:])), "no two reads agreed"),
        (from_a_stopped_replica(), "out of date"),
        (only_reads(lambda orders: (Answer(), '{"orders": [{"ref": 1}], "next": "/orders"}')), "the same page again"),
    ],
)
def test_a_read_that_is_not_whole_and_current_is_neither_a_pass_nor_a_loss(world, misbehave, why):
    Orders(world, misbehave)

    run = world.run(killing() | {"load": journey()}).ends("inconclusive", why)

    assert (run.exit_status, run.report["scenarios"][0]["writes"]["lost"]) == (1, None)


@pytest.mark.parametrize(
    ("read_back", "misbehave", "why"),
    [
        (LISTING | {"ids": "$.orders[*].id"}, lambda *_: None, "were not read back"),
        (LISTING, only_reads(lambda orders: orders.listing(orders.refs * 2)), "more than once"),
        (BY_ID, only_reads(lambda orders: (Answer(), "<html>")), "also finds an id that was never sent"),
        (BY_ID, only_reads(lambda orders: (Answer(403), "")), "it answered 403"),
    ],
)
def test_no_fault_is_injected_if_the_writes_cannot_be_found_without_one(world, read_back, misbehave, why):
    Orders(world, misbehave, always=True)

    assert world.run(killing() | {"load": journey(read_back)}).ends("failed", why).effects == []


@pytest.mark.parametrize(("within", "verdict"), [({}, "failed"), ({"within": "1m"}, "passed")])
def test_within_waits_for_a_write_that_is_only_late(world, within, verdict):
    def late(orders, request):
        if request.method == "POST" and not taken:
            taken.append(request)
            world.cluster.later(40, lambda: orders.store(request))
            return Answer(202), ""
        return None

    taken = []
    Orders(world, late)

    world.run(killing() | {"load": journey(LISTING | within)}).ends(verdict)


def test_an_id_is_found_however_the_app_keeps_it(world):
    Orders(
        world,
        only_reads(lambda orders: orders.listing(f"no. {each.upper().replace('-', '')}" for each in orders.refs)),
        True,
    )
    world.run(killing() | {"load": journey()}).ends("passed")


def test_writes_that_were_nowhere_near_the_fault_prove_nothing(world):
    Orders(world)
    world.run(killing(wait="3s") | {"load": journey() | {"rate": 0.1}}).ends("inconclusive")


@pytest.mark.parametrize(("read_back", "verdict"), [(BY_ID, "inconclusive"), (LISTING, "failed")])
def test_lost_answers_do_not_pass_on_a_read_that_cannot_show_duplicates(world, read_back, verdict):
    Database(world, idempotent=False)
    fault = scenario("ConnectionReset", matchers={"deploymentName": "api"}, dropAnswer=True, duration="5s")

    world.run(fault | {"load": journey(read_back)}).ends(verdict, "uplicate")


def test_a_pass_says_at_once_that_duplicates_could_not_show(world):
    Orders(world)
    world.run(killing() | {"load": journey(BY_ID)}).ends("passed", "duplicates and power loss were not tested")


def test_writes_that_never_noticed_the_failover_prove_nothing(world):
    orders = Orders(world)
    Database(world)
    world.sender.serve = orders.answer

    assert world.run(ISOLATE | {"load": journey()}).ends("inconclusive", "they may go elsewhere").exit_status == 1


def test_a_sender_that_goes_away_leaves_a_gap(world):
    Orders(world)
    run = world.run(killing(duration="10s") | {"load": journey() | {"from": "cluster"}})
    world.until_effects()
    [sender] = (each["metadata"]["name"] for each in world.store.list("pods") if "agent" in each["metadata"]["name"])

    world.cluster.remove_pod("shop", sender)

    assert run.ends("inconclusive", "missing").report["scenarios"][0]["writes"]["lost"] is None


@pytest.mark.parametrize("seconds", [1, 2.5, 4])
def test_a_signal_before_the_last_read_is_no_pass(world, seconds):
    Orders(world)
    run = world.run(killing() | {"load": journey()})
    world.until_effects()
    clock.sleep(seconds)

    run.signal().ends("aborted")
