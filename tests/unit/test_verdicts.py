from types import SimpleNamespace

import pytest

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import EventLog, Recorder
from krkn_plugins.model.event_lines import MARKER, to_line
from krkn_plugins.model.events import Event, ScenarioEnded, Subject
from krkn_plugins.model.judge import Tally, judge_scenario
from krkn_plugins.model.verdicts import Outcome, TickResult, Verdict
from krkn_plugins.report.summary import Summary
from krkn_plugins.workflow.runners.step_image import Relay

SUBJECT = Subject("Killing", "churn", "shop")


@pytest.mark.parametrize(
    ("ticks", "aborted_by", "verdict"),
    [
        ("PASSED FAILED PASSED", None, "failed"),
        ("FAILED CUT_SHORT", "SIGTERM", "failed"),
        ("HELD_BACK PASSED NO_TARGET", None, "passed"),
        ("NO_TARGET NO_TARGET", None, "failed"),
        ("HELD_BACK HELD_BACK", None, "skipped"),
        ("PASSED", "SIGTERM", "aborted"),
        ("HELD_BACK CUT_SHORT", None, "aborted"),
        ("NOT_STARTED", None, "skipped"),
        ("PASSED INCONCLUSIVE PASSED", None, "inconclusive"),
    ],
)
def test_ticks_add_up_to_a_verdict(ticks, aborted_by, verdict):
    tally = Tally()
    for name in ticks.split():
        tally.add(TickResult(Outcome[name], ""))

    assert judge_scenario(tally, aborted_by).verdict == verdict


@pytest.mark.parametrize(
    ("parts", "strict", "verdict", "status"),
    [
        ("passed skipped", False, "skipped", 0),
        ("passed skipped", True, "skipped", 1),
        ("aborted failed passed", False, "failed", 1),
        ("passed inconclusive skipped", False, "inconclusive", 0),
        ("passed inconclusive", True, "inconclusive", 1),
        ("dirty failed", False, "dirty", 1),
    ],
)
def test_a_run_has_the_worst_verdict_of_its_parts(parts, strict, verdict, status):
    summary = Summary("run", 1, strict)
    for part in parts.split():
        summary.on_event(Event(0, Subject("Killing", part, "shop"), ScenarioEnded(Verdict(part), "")))

    assert (summary.verdict, summary.exit_status) == (verdict, status)


PASSED_LINE = to_line(Event(0, SUBJECT, ScenarioEnded(Verdict.PASSED, "")))


@pytest.mark.parametrize(
    ("lines", "exit_status", "verdict"),
    [
        ([PASSED_LINE], 0, "passed"),
        ([PASSED_LINE], 137, "failed"),
        (["all is well"], 0, "failed"),
        ([MARKER + '{"version": 99}', PASSED_LINE], 0, "failed"),
    ],
)
def test_a_container_passes_only_by_word_and_exit_status(lines, exit_status, verdict):
    relay = Relay(SimpleNamespace(recorder=Recorder(EventLog([]), SUBJECT), cancel=Cancel()))
    for line in lines:
        relay.on_line(line)

    assert relay.result(exit_status).verdict == verdict
