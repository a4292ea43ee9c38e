import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.kinds.cpu_stress import CpuStress
from krkn_plugins.model.cron import Cron, ScheduleCron
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.values import Amount, Duration


@pytest.mark.parametrize(("text", "seconds"), [("0", 0), ("1h30m", 5400), ("1.5h", 5400), ("+250ms", 0.25)])
def test_durations(text, seconds):
    assert Duration.parse(text) == seconds


@given(st.integers(0, 10**10))
def test_a_duration_reads_back(milliseconds):
    duration = Duration.parse(f"{milliseconds}ms")

    assert Duration.parse(str(duration)) == pytest.approx(duration, abs=1e-6)


def test_a_percentage_rounds_towards_less_harm():
    assert (Amount.parse("50%").to_keep(3), Amount.parse("50%").to_take(3)) == (2, 1)
    assert (Amount.parse("10%").to_take(3), Amount.parse("9").to_take(3), Amount.parse("10%").to_take(0)) == (
        1,
        3,
        0,
    )


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("app=web", True),
        ("app == web , tier", True),
        ("app!=web", False),
        ("other!=x", True),
        ("app in (db, web),!canary", True),
        ("app notin (db,web)", False),
        ("other notin (x)", True),
        ("tier=", True),
        ("other=", False),
        ("!app", False),
    ],
)
def test_selectors_match_as_kubernetes_does(text, matches):
    assert Selector.parse(text).matches({"app": "web", "tier": ""}) == matches


@given(st.lists(st.sampled_from(["a", "b/c", "=", "!", ",", " in ", " notin ", "(", ")", " ", "\n"])).map("".join))
def test_a_selector_reads_back_or_is_refused(text):
    try:
        selector = Selector.parse(text)
    except ValueError:
        return
    assert selector.requirements
    assert Selector.parse(str(selector)) == selector


def test_periods_keep_to_their_grid():
    schedule = Schedule(interval="60s", wait="10s")

    assert schedule.next_period(origin=1000, previous=None, now=1000.2) == 1000
    assert schedule.next_period(origin=1000, previous=1000, now=1015) == 1060
    assert schedule.next_period(origin=1000, previous=1060, now=1059.9999) == 1120
    assert schedule.next_period(origin=1000, previous=1060, now=1190) == 1240
    assert schedule.once().next_period(origin=1000, previous=1000, now=1015) is None


def test_cron_does_not_repeat_when_the_clocks_go_back(monkeypatch, request):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        second_pass = datetime(2026, 10, 25, 2, 10, fold=1).timestamp()

        assert Cron.parse("30 2 * * *").next_after(second_pass) == datetime(2026, 10, 26, 2, 30).timestamp()


def test_a_cron_with_a_zone_follows_that_zones_clocks():
    cron = ScheduleCron.parse("CRON_TZ=Europe/Paris 30 2 * * *")
    first = cron.next_after(datetime(2026, 10, 24, 12, tzinfo=UTC).timestamp())

    assert first == datetime(2026, 10, 25, 0, 30, tzinfo=UTC).timestamp()
    assert cron.next_after(first) == datetime(2026, 10, 26, 1, 30, tzinfo=UTC).timestamp()


def test_a_stress_that_would_idle_is_refused():
    with pytest.raises(ValueError, match="greater than or equal to 1"):
        CpuStress.model_validate({"when": "once", "matchers": {"podName": "web"}, "duration": "1s", "load": 0})
