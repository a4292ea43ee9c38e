"""The search, on apps that are only a function from a value to a verdict."""

import json
from random import Random

import pytest

from krkn_plugins.audit.search import as_search
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import EventLog, Recorder
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model import events
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.objects import Target
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.report.html.page import as_html
from krkn_plugins.report.json_report import as_json
from krkn_plugins.report.summary import Summary
from tests.memory.documents import WEB, scenario
from tests.unit.loading import only

LOAD = {"load": {"url": "http://web/", "maxErrorRate": "1%"}}
DELAY = scenario("NetworkDelay", matchers=WEB, latency="1s", duration="5s") | LOAD


def searched(verdict_of, vary="latency=10ms..5s", document=DELAY, is_healthy=lambda: True):
    owner, summary = as_search(only(json.dumps(document)), vary), Summary("0" * 12, 1, strict=False)
    recorder = Recorder(EventLog([summary.on_event]), owner.subject)

    def run(trial, context):
        is_control = trial.kind == "DevDemo"
        verdict = ("passed" if is_healthy() else "failed") if is_control else verdict_of(trial.spec)
        if not is_control:
            context.recorder.record(events.FaultInjected(Target("Pod", "web", "1"), "fault", False))
        context.recorder.record(events.CheckMade("maxErrorRate", "load", verdict != "failed", ""))
        context.recorder.record(events.ScenarioEnded(Verdict(verdict), verdict))
        return Result(Verdict(verdict), verdict)

    result = owner.conduct(owner, Context("0" * 12, 1, RunOptions(), None, recorder, Cancel()), run)
    recorder.record(events.ScenarioEnded(*result))
    return as_json(summary)


@pytest.mark.parametrize("seed", range(20))
def test_a_threshold_is_bracketed_within_a_quarter_and_both_ends_are_repeated(seed):
    limit = 0.011 * 400 ** Random(seed).random()

    found = searched(lambda spec: "failed" if spec.latency > limit else "passed")["search"]

    assert found["holds"] <= limit < found["breaks"] <= found["holds"] * 1.25
    values = [each["value"] for each in found["trials"]]
    assert (len(values) <= 12, values.count(found["holds"]), values.count(found["breaks"])) == (True, 2, 2)


@pytest.mark.parametrize(("verdict", "bracket"), [("passed", (5, None)), ("failed", (None, 0.01))])
def test_a_range_that_is_all_on_one_side(verdict, bracket):
    report = searched(lambda _: verdict)
    assert (report["verdict"], report["search"]["holds"], report["search"]["breaks"]) == ("passed", *bracket)
    assert "Trials" in as_html(report)


def test_one_wrong_answer_widens_the_bracket():
    lies = iter(["failed"])

    def verdict_of(spec):
        return "failed" if spec.latency > 1 else next(lies, "passed") if spec.latency > 0.1 else "passed"

    found = searched(verdict_of)["search"]

    assert found["holds"] <= 1 < found["breaks"]


def test_where_less_is_worse():
    document = scenario("NetworkBandwidth", matchers=WEB, rate="1mbit", duration="5s") | LOAD
    found = searched(
        lambda spec: "failed" if int(spec.rate[:-3]) < 50_000 else "passed", "rate=8kbit..80mbit", document
    )
    assert found["search"]["breaks"] < 50_000 <= found["search"]["holds"]


def test_whole_pods_end_next_to_each_other():
    document = scenario("Killing", matchers=WEB) | LOAD
    found = searched(lambda spec: "failed" if spec.count.number > 2 else "passed", "count=1..9", document)["search"]
    assert (found["holds"], found["breaks"]) == (2, 3)


def test_it_stops_without_a_clean_control_a_recovery_or_a_felt_fault():
    health = iter([True])
    reports = [
        searched(lambda _: "passed", is_healthy=lambda: False),
        searched(lambda _: "failed", is_healthy=lambda: next(health, False)),
        searched(lambda _: "inconclusive"),
    ]
    assert [(each["verdict"], len(each["search"]["trials"])) for each in reports] == [
        ("inconclusive", n) for n in (0, 1, 2)
    ]


@pytest.mark.parametrize(
    ("vary", "why"),
    [
        ("latency", "should be FIELD=LOW..HIGH"),
        ("latncy=1s..2s", "did you mean latency"),
        ("latency=1..2", "has no unit"),
        ("latency=1s..1s", "two different values"),
        ("count=1..50%", "of the same sort"),
        ("follow=true..false", "is not a number"),
    ],
)
def test_a_bad_range_is_refused(vary, why):
    with pytest.raises(InputError, match=why):
        searched(None, vary)
