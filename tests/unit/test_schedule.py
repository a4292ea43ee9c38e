"""When the next tick is due."""

import pytest

from krkn_plugins.authoring.schedule import Schedule


@pytest.mark.parametrize(
    ("settings", "tick_takes", "starts"),
    [
        ({"cron": "@every 20s"}, 13, [20, 40, 60]),
        ({"cron": "@every 20s"}, 25, [20, 60, 100]),
        ({"cron": "@every 20s", "catchUp": True}, 13, [20, 40, 60]),
        ({"cron": "@every 20s", "catchUp": True}, 45, [20, 65, 110]),
        ({"cron": "* * * * *"}, 70, [60, 180, 300]),
        ({"cron": "* * * * *", "catchUp": True}, 70, [60, 130, 200]),
        ({"cron": "* * * * *", "catchUp": True, "catchUpWithin": "15s"}, 70, [60, 130, 240]),
    ],
)
def test_periods_count_from_start_to_start(settings, tick_takes, starts):
    schedule, origin = Schedule.model_validate(settings), 1_800_000_000
    found, previous, now = [], None, origin
    for _ in starts:
        previous = schedule.next_period(origin, previous, now)
        found.append(previous - origin)
        now = previous + tick_takes
    assert found == starts
