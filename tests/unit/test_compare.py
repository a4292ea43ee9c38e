import json
from random import Random

import pytest

from krkn_plugins.report.compare import Comparison, compare
from tests.command import ROOT, krkn_plugins
from tests.memory.documents import WEB, scenario
from tests.unit.test_search import LOAD, searched


def report(outage=3.0, latency=0.01, verdict="passed", failed_before=0, complete=True, hit=True, **sections):
    slices = [
        {"at": at / 4, "seconds": 0.25, "requests": 25, "errors": 25 * (5 <= at / 4 < 5 + outage), "p99": latency * 2}
        for at in range(80)
    ]
    traffic = {"requests": 2000, "errors": sum(each["errors"] for each in slices), "p50": latency, "p99": latency * 2}
    load = {"keptRate": True, "total": traffic, "during": traffic, "outages": [{"seconds": outage}]}
    load |= {"before": {"requests": 300, "errors": failed_before}, "complete": complete}
    targets = [{"at": None, "liftedAt": None, "recoveredAfterSeconds": None}] if hit else []
    scenario = {
        "kind": "Killing",
        "name": "kill",
        "namespace": "shop",
        "retried": False,
        "dryRun": False,
        "verdict": verdict,
        "message": "",
    }
    return {"scenarios": [scenario | {"targets": targets, "load": load, "timeline": {"requests": slices}}], **sections}


@pytest.mark.parametrize("seed", range(10))
def test_noise_is_quiet(seed):
    chance = Random(seed)
    runs = (report(3 + chance.uniform(-0.5, 0.5), 0.01 * chance.uniform(0.5, 2)) for _ in range(2))
    assert compare(*runs) == Comparison()


@pytest.mark.parametrize(
    ("new", "said"),
    [
        (report(outage=6), "the longest outage rose from 3s to 6s"),
        (report(latency=0.2), "the usual latency rose"),
        (report(verdict="failed"), "was passed and is now failed"),
        (report(outage=0, verdict="inconclusive"), "is now inconclusive"),
    ],
)
def test_what_got_worse_is_named(new, said):
    assert said in compare(report(), new).regressions[0]


def test_an_audit_regresses_by_a_new_proof_or_a_harder_dependency():
    def audited(status, need):
        finding = {"rule": "no-timeout", "workload": "cart", "status": status, "evidence": "it hung"}
        dependency = {"from": "cart", "to": "db", "port": 1, "need": need}
        return report(findings=[finding], dependencies=[dependency], workloads=[{"name": "cart"}])

    sound, weak = audited("not-reproduced", "soft"), audited("proved", "hard")

    assert [len(compare(*pair).regressions) for pair in ((sound, weak), (weak, sound), (weak, weak))] == [2, 0, 0]
    assert "no longer tried" in compare(sound, audited("not-tried", "unknown")).regressions[0]
    assert "before it had any result" in compare(weak, report()).regressions[0]


@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ({"failed_before": 300, "verdict": "failed"}, "was failing before its fault"),
        ({"hit": False, "verdict": "failed"}, "injected no fault"),
        ({"hit": False, "verdict": "skipped"}, "injected no fault"),
        ({"complete": False}, "lost a part of its load's results"),
    ],
)
def test_a_run_that_showed_nothing_clears_nothing_on_either_side(flaw, said):
    [as_baseline] = compare(report(**flaw), report()).doubts
    [as_new_run] = compare(report(), report(**flaw)).doubts

    assert said in as_baseline
    assert "the old" in as_baseline
    assert said in as_new_run
    assert "the new" in as_new_run


def test_a_few_errors_before_the_fault_leave_a_baseline_usable():
    assert compare(report(failed_before=3), report()) == Comparison()


@pytest.mark.parametrize("verdict", ["failed", "skipped", "inconclusive"])
def test_two_runs_with_no_fault_clear_nothing(verdict):
    assert compare(report(hit=False, verdict=verdict), report(hit=False, verdict=verdict)).doubts


def test_checks_and_audits_need_no_fault_of_their_own():
    proved = {"rule": "no-timeout", "workload": "cart", "status": "proved"}
    check, audit = report(hit=False), report(hit=False, verdict="failed", findings=[proved])
    reading = report(hit=False, verdict="skipped", findings=[])
    reading["scenarios"][0]["kind"] = "Audit"

    for each in (check, audit, reading):
        assert compare(each, each) == Comparison()


def delay_up_to(limit, vary="latency=10ms..600ms"):
    return searched(lambda spec: "failed" if spec.latency > limit else "passed", vary)


def bandwidth_down_to(limit):
    document = scenario("NetworkBandwidth", matchers=WEB, rate="1mbit", duration="5s") | LOAD
    return searched(lambda spec: "failed" if int(spec.rate[:-3]) < limit else "passed", "rate=8kbit..80mbit", document)


def pods_up_to(limit, vary="count=1..9"):
    document = scenario("Killing", matchers=WEB) | LOAD
    return searched(lambda spec: "failed" if spec.count.number > limit else "passed", vary, document)


@pytest.mark.parametrize(
    ("search", "better", "worse"),
    [
        pytest.param(delay_up_to, 1, 0.35, id="it held everywhere"),
        pytest.param(delay_up_to, 0.3, 0.1, id="both have a bracket"),
        pytest.param(delay_up_to, 0.3, 0, id="it now holds nowhere"),
        pytest.param(delay_up_to, 0.0101, 0, id="it held only at the mildest"),
        pytest.param(bandwidth_down_to, 0, 50_000, id="lower is worse, and it held everywhere"),
        pytest.param(bandwidth_down_to, 50_000, 500_000, id="lower is worse"),
        pytest.param(pods_up_to, 2, 1, id="one pod fewer"),
    ],
)
def test_a_search_regresses_if_it_breaks_where_it_held(search, better, worse):
    [said] = compare(search(better), search(worse)).regressions

    assert "and now break from" in said
    assert compare(search(worse), search(better)) == Comparison()
    assert compare(search(better), search(better)) == Comparison()


def test_a_limit_right_at_a_value_that_is_tried_is_noise():
    assert compare(delay_up_to(0.6), delay_up_to(0.599)) == Comparison()


def test_searches_that_cannot_show_a_regression_say_so():
    no_answer = searched(lambda _: "inconclusive")

    assert "held nowhere in the old search" in compare(delay_up_to(0), delay_up_to(0)).doubts[0]
    assert "does not show" in compare(delay_up_to(1), delay_up_to(1, "latency=10ms..100ms")).doubts[0]
    assert "does not show" in compare(delay_up_to(1), delay_up_to(0, "latency=1s..2s")).doubts[0]
    assert "the old search is inconclusive" in compare(no_answer, delay_up_to(1)).doubts[0]
    assert "is now inconclusive" in compare(delay_up_to(1), no_answer).regressions[0]


def test_a_wide_bracket_around_what_held_shows_nothing():
    wide = delay_up_to(0.7)
    wide["search"]["holds"] = 0.01

    assert "does not show" in compare(delay_up_to(0.3), wide).doubts[0]


def test_a_search_that_has_gone_is_a_regression():
    plain = delay_up_to(1)
    del plain["search"]

    assert "has no search" in compare(delay_up_to(1), plain).regressions[0]
    assert "has no search" in compare(delay_up_to(1), delay_up_to(1, "duration=1s..9s")).regressions[0]
    assert "has no search" in compare(pods_up_to(2), pods_up_to(50, "count=10%..90%")).regressions[0]


def test_the_command_fails_where_it_cannot_tell(tmp_path):
    (path := tmp_path / "search.json").write_text(json.dumps(delay_up_to(0)))

    output = krkn_plugins("compare", path, path).ends(1).output

    assert "cannot tell: the limits held nowhere" in output
    assert "No regression" not in output


def test_reports_of_the_first_release_are_read_and_other_files_are_refused(tmp_path):
    stored = [
        each
        for each in (ROOT / "tests/release/golden").rglob("*.json")
        if "schemaVersion" in json.loads(each.read_text())
    ]
    assert stored
    assert "No regression" in krkn_plugins("compare", stored[0], stored[0]).ends(0).output
    (tmp_path / "other.json").write_text("{}")
    assert "is not a report" in krkn_plugins("compare", stored[0], tmp_path / "other.json").ends(2).output
