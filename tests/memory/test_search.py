"""A whole `search`, on a shop whose breaking point is known."""

import json

import pytest

from tests.memory.command_line import CommandLine
from tests.memory.documents import WEB, scenario
from tests.memory.servers import Call, Server
from tests.memory.shop import Shop

TIMEOUT = 0.5
LOAD = {"url": "http://web:8080/", "rate": 10, "maxErrorRate": "1%"}


@pytest.fixture
def shop(world):
    return Shop(world, Server("web", calls=(Call("api", timeout=TIMEOUT),)), Server("api"))


@pytest.fixture
def search(world, shop, tmp_path):
    def start(vary, load=LOAD):
        path = tmp_path / "slow.yaml"
        slow = scenario("HttpFault", matchers=WEB, services=["api"], delay="1ms", duration="3s")
        path.write_text(json.dumps(slow | {"load": load}))
        return CommandLine(world, "search", path, "--vary", vary)

    return start


@pytest.mark.parametrize("vary", ["delay=50ms..2s", "delay=2s..50ms"])
def test_it_brackets_the_callers_timeout(world, search, vary):
    found = search(vary).ends("passed", "the limits hold up to delay").report["search"]

    assert found["holds"] < TIMEOUT <= found["breaks"]
    assert found["breaks"] < 1.5 * found["holds"]
    assert len(found["trials"]) == len(world.cluster.effects)
    assert world.leftovers() == []


@pytest.mark.parametrize(
    ("vary", "said", "open_end"),
    [("delay=10ms..100ms", "hold up to delay 100ms", "breaks"), ("delay=1s..2s", "break from delay 1s", "holds")],
)
def test_it_claims_nothing_beyond_its_range(search, vary, said, open_end):
    assert search(vary).ends("passed", said).report["search"][open_end] is None


def test_an_app_that_is_broken_already_gets_no_fault(world, shop, search):
    shop.broken.add("api")

    search("delay=50ms..2s").ends("inconclusive", "the limits are broken with no fault at all")

    assert world.cluster.effects == []


def test_an_app_that_does_not_recover_gets_no_further_fault(world, shop, search):
    run = search("delay=50ms..2s")
    world.until_effects()

    shop.broken.add("api")

    run.ends("inconclusive", "the app did not recover from 2s")
    assert len(world.cluster.effects) == 1


def test_a_fault_that_is_refused_is_no_answer(world, search):
    world.fail("patch", "pods/ephemeralcontainers", error=403, times=100)

    run = search("delay=50ms..2s").ends("inconclusive", "no fault was injected")

    assert run.report["search"]["trials"] == []


def test_a_signal_ends_it_and_keeps_the_trials_so_far(world, search):
    run = search("delay=50ms..2s")
    world.until_effects(2)

    run.signal().ends("aborted")

    assert [each["outcome"] for each in run.report["search"]["trials"]] == ["breaks"]
    assert world.leftovers() == []


@pytest.mark.parametrize(
    ("vary", "load", "why"),
    [
        ("delay=1s", LOAD, "should be FIELD=LOW..HIGH"),
        ("dealy=1s..2s", LOAD, "has no field dealy"),
        ("delay=1s..1000ms", LOAD, "needs two different values"),
        ("count=1..50%", LOAD, "of the same sort"),
        ("method=GET..PUT", LOAD, "is not a number"),
        ("delay=1s..2s", {"url": LOAD["url"]}, "has no limit to break"),
    ],
)
def test_a_search_that_could_find_nothing_is_refused(shop, search, vary, load, why):
    run = search(vary, load).wait()

    assert run.exit_status == 2
    assert why in run.log
    assert shop.requests == []
