"""A whole `audit --prove`, from the question to the saved proofs, and the ways in which it can end early."""

import math
import re
from types import SimpleNamespace

import pytest

from tests.memory.command_line import CommandLine, audit, findings
from tests.memory.servers import WHOLE_REQUEST, Call, Probe, Server
from tests.memory.shop import Shop, faults
from tests.memory.world import new_world

WEAK = (
    Server("web", calls=(Call("api", timeout=math.inf), Call("ads")), pre_stop_seconds=0, budget=None),
    Server("api", calls=(Call("stock", timeout=0.2),), liveness=Probe(WHOLE_REQUEST)),
    Server("ads", heeds_sigterm=False),
    Server("stock", replicas=1, budget=None),
)
FIXED = (
    Server("web", calls=(Call("api"), Call("ads", has_fallback=True))),
    Server("api", calls=(Call("stock", timeout=0.2),), liveness=Probe()),
    Server("ads"),
    Server("stock"),
)
FLAGS = ("--optional", "ads", "--allow-outage")
PROOFS = {
    ("hard-dependency", "web"): "web-hard-dependency-ads.yaml",
    ("no-timeout", "web"): "web-no-timeout-api.yaml",
    ("ungraceful-stop", "web"): "web-ungraceful-stop.yaml",
    ("no-budget", "web"): "web-no-budget.yaml",
    ("liveness-needs-dependency", "api"): "api-liveness-needs-dependency-stock.yaml",
    ("ignores-sigterm", "ads"): "ads-ignores-sigterm.yaml",
    ("one-replica", "stock"): "stock-one-replica.yaml",
}


def web_and_api(**call):
    return Server("web", calls=(Call("api", **call),)), Server("api")


def evicted(world):
    return [each.name.partition("-")[0] for each in faults(world) if each.action == "remove"]


def is_served(shop):
    return all(shop.get("http://web:8080/").status == 200 for _ in range(8))


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    folder = tmp_path_factory.mktemp("proofs")
    with new_world() as world:
        shop = Shop(world, *WEAK)
        run = audit(world, *FLAGS, "--save", folder, typed="y\n").wait()
        return SimpleNamespace(run=run, folder=folder, leftovers=world.leftovers(), is_served=is_served(shop))


def test_it_proves_each_weakness_of_a_shop_and_no_other(weak):
    assert weak.run.exit_status == 1
    assert findings(weak.run, "proved") == PROOFS.keys()
    # The restart that its liveness probe brings about hides the answer to this.
    assert findings(weak.run, "not-tried") == {("readiness-needs-dependency", "api")}
    assert "PROVED no-timeout in web -> api" in weak.run.output


def test_it_shows_its_plan_and_asks_before_it_starts(weak):
    before, question, after = weak.run.log.partition("Go on?")

    assert question
    assert "evict one pod of stock (an outage of it)" in before
    assert "starts the pod" not in before
    assert "trial 1 of" in after


def test_it_reports_the_dependencies_that_it_saw(weak):
    seen = {(each["from"], each["to"]): each["need"] for each in weak.run.report["dependencies"] if each["seen"]}

    assert seen == {("web", "api"): "hard", ("web", "ads"): "hard", ("api", "stock"): "hard"}


def test_it_leaves_the_shop_as_it_found_it(weak):
    assert weak.leftovers == []
    assert weak.is_served


def test_it_saves_each_proof_and_no_other_file(weak):
    assert {each.name for each in weak.folder.iterdir()} == {*PROOFS.values()}


@pytest.mark.parametrize("proof", PROOFS.values())
def test_a_saved_proof_fails_on_the_weak_shop(weak, world, proof):
    Shop(world, *WEAK)

    run = CommandLine(world, "run", weak.folder / proof).ends("failed")

    assert re.search("1 proved|is breached|had .* restart", run.report["message"])


@pytest.mark.parametrize("proof", PROOFS.values())
def test_a_saved_proof_passes_on_the_fixed_shop(weak, world, proof):
    Shop(world, *FIXED)

    CommandLine(world, "run", weak.folder / proof).ends("passed")


def test_the_fixed_shop_passes(world, tmp_path):
    Shop(world, *FIXED)

    run = audit(world, *FLAGS, "--save", tmp_path).ends("passed", "0 proved")

    assert findings(run, "not-tried") == set()
    assert {("no-timeout", "web"), ("liveness-needs-dependency", "api")} <= findings(run, "not-reproduced")
    assert {each["to"] for each in run.report["dependencies"] if each["need"] == "soft"} == {"ads"}
    assert list(tmp_path.iterdir()) == []
    assert world.leftovers() == []


@pytest.mark.parametrize("typed", ["n\n", "\n", ""], ids=["no", "enter", "no-terminal"])
def test_without_a_yes_nothing_is_done(world, typed):
    shop = Shop(world, *WEAK)

    run = audit(world, *FLAGS, typed=typed).wait()

    assert run.exit_status == 2
    assert "nothing was done" in run.log
    assert [each for each in world.store.history if each.by] == []
    assert shop.requests == []


def test_a_caller_that_keeps_a_dead_address_is_blamed_and_healed(tmp_path):
    with new_world() as world:
        shop = Shop(world, *web_and_api(keeps_address=True))

        run = audit(world, "--rules", "no-reconnect,ignores-sigterm", "--save", tmp_path).ends("failed", "1 proved")

        assert findings(run, "proved") == {("no-reconnect", "web")}
        assert "until the pods of web were replaced" in run.report["findings"][0]["evidence"]
        assert evicted(world)[:3] == ["api", "web", "web"]
        assert is_served(shop)

    for keeps_address, verdict in ((True, "failed"), (False, "passed")):
        with new_world() as world:
            Shop(world, *web_and_api(keeps_address=keeps_address))
            CommandLine(world, "run", tmp_path).ends(verdict)


def test_a_caller_that_gets_over_a_reset_but_not_over_silence_is_blamed(tmp_path):
    with new_world() as world:
        Shop(world, *web_and_api(survives_silence=False))

        run = audit(world, "--rules", "no-reconnect,no-timeout", "--save", tmp_path).ends("failed", "1 proved")

        assert findings(run, "proved") == {("no-reconnect", "web")}

    for survives_silence, verdict in ((False, "failed"), (True, "passed")):
        with new_world() as world:
            Shop(world, *web_and_api(survives_silence=survives_silence))
            CommandLine(world, "run", tmp_path).ends(verdict)


def test_a_circuit_breaker_gets_its_time_though_its_own_caller_sticks(world):
    servers = Server("front", calls=(Call("web", reconnects=False),)), *web_and_api(pauses_for=10)
    Shop(world, *servers)

    run = audit(world, "--rules", "no-reconnect").ends("failed")

    assert findings(run, "proved") == {("no-reconnect", "front")}


def test_a_stuck_callers_errors_are_not_put_down_to_the_callee(world):
    Shop(world, Server("web", calls=(Call("api", keeps_address=True),)), Server("api", pre_stop_seconds=0))

    run = audit(world, "--rules", "ungraceful-stop").ends("inconclusive", "those of web, which got stuck")

    assert findings(run, "not-tried") == {("ungraceful-stop", "api")}
    assert "web has the weakness no-reconnect" in run.log


def test_an_app_that_stays_broken_gets_no_further_trial(world):
    shop = Shop(world, *web_and_api())
    run = audit(world, "--rules", "ignores-sigterm", "--recovery-timeout", "5s")
    world.until(lambda: evicted(world))

    shop.broken.add("api")

    run.ends("inconclusive", "did not become healthy again after the trial to evict one pod of api")
    assert "may be left failing" in run.report["message"]
    assert ("ignores-sigterm", "web") in findings(run, "not-tried")
    assert "trial 2 of" not in run.log
    assert world.leftovers() == []


def test_a_pod_that_the_floor_keeps_is_not_said_to_be_replaced(world):
    Shop(world, Server("web", calls=(Call("api", reconnects=False),), readiness=Probe("/")), Server("api"))

    run = audit(world, "--rules", "no-reconnect", "--recovery-timeout", "5s").ends("inconclusive", "did not become")

    assert evicted(world) == []
    assert re.search("could not be replaced: .*minAvailable", run.log)


@pytest.mark.parametrize("how", ["stop", "signal"])
def test_a_stop_in_a_trial_lifts_its_fault_and_starts_no_other(world, how):
    shop = Shop(world, *web_and_api())
    run = audit(world, "--rules", "no-timeout,ignores-sigterm")
    world.until(lambda: faults(world))
    world.sleep(2)

    if how == "stop":
        world.stop()
    else:
        run.signal()

    run.ends("aborted")
    [fault] = faults(world)
    assert fault.ended_at < fault.at + 12
    assert findings(run, "not-reproduced") == set()
    assert world.leftovers() == []
    assert is_served(shop)


def test_a_signal_while_it_heals_names_the_pod_that_is_left_failing(world):
    Shop(world, *web_and_api(reconnects=False))
    run = audit(world, "--rules", "no-reconnect")
    world.until(lambda: faults(world))
    world.sleep(20)

    run.signal().ends("aborted", f"Pod {faults(world)[0].name} may be left failing")

    assert evicted(world) == []
    assert world.leftovers() == []


def test_a_trial_whose_events_cannot_be_read_clears_nothing(world):
    Shop(world, *WEAK)
    world.fail("list", "events", error=403, times=math.inf)

    run = audit(world, "--rules", "liveness-needs-dependency").ends("inconclusive")

    assert findings(run, "not-tried") == {("liveness-needs-dependency", "api")}


def test_a_stop_does_not_hide_what_was_proved(world):
    Shop(world, Server("web", budget=None))
    run = audit(world)
    world.until(lambda: faults(world))

    run.signal().ends("failed", "1 proved")

    assert findings(run, "proved") == {("no-budget", "web")}


def test_no_fault_is_made_if_the_control_is_not_clean(world):
    shop = Shop(world, *web_and_api())
    world.sender.script = lambda url: shop.get(url)._replace(status=503 if len(shop.requests) % 4 == 0 else 200)

    audit(world, "--url", "http://web:8080/").ends("inconclusive", "the control was not clean")

    assert faults(world) == []


def test_a_health_check_does_not_stand_in_for_a_broken_front_page(world):
    shop = Shop(world, Server("web"))
    shop.broken.add("web")

    run = audit(world).ends("inconclusive", "the control was not clean")

    assert "http://web:8080/ " in run.report["message"]
    assert faults(world) == []


def test_an_app_of_which_only_health_checks_answer_does_not_pass(world):
    shop = Shop(world, Server("web"))
    world.sender.script = lambda url: shop.get(f"{url}nothing" if url.endswith("/") else url)

    audit(world).ends("inconclusive", "only health checks answered")


def test_a_proof_holds_no_query_and_replaces_no_file(world, tmp_path):
    Shop(world, Server("web", budget=None))
    (tmp_path / "web-no-budget.yaml").write_text("edited")

    audit(world, "--rules", "no-budget", "--url", "http://web:8080/?key=S3CRET", "--save", tmp_path).ends("failed")

    assert (tmp_path / "web-no-budget.yaml").read_text() == "edited"
    assert "AUDIT_URL" in (tmp_path / "web-no-budget-2.yaml").read_text()
    assert "S3CRET" not in (tmp_path / "web-no-budget-2.yaml").read_text()


def test_a_folder_that_cannot_take_proofs_is_refused_first(world, tmp_path):
    shop = Shop(world, Server("web"))
    (tmp_path / "file").touch()

    audit(world, "--save", tmp_path / "file" / "proofs").ends("failed", "cannot save proofs")

    assert shop.requests == []
