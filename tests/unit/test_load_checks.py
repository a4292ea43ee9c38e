"""A made-up load of 10 requests a second, around a fault from 10 s to 15 s."""

import math
from dataclasses import replace
from random import Random

import pytest

from krkn_plugins.load.checks import Checker, Limits
from krkn_plugins.load.history import RECENT_SLICES, FaultTimes, History
from krkn_plugins.load.ledger import Ledger, Reply
from krkn_plugins.model.events import Stage
from krkn_plugins.model.latency import Ending
from krkn_plugins.model.values import Duration

LIMITS = Limits(0.05, Duration(10), Duration(1))
TIMES = FaultTimes(started_at=10, over_at=15, held_since=10, held_until=15)
FINE = ("2xx", 0.01)


def batches(answer, seconds, rate=10, first=0.001, late_by=0):
    """What one sender reports."""
    sends = [first + number / rate for number in range(int(seconds * rate))]
    answers = {at: answer(at) for at in sends}
    ends = [(at + answers[at][1], "end", at) for at in sends]
    takes = [(number / 4, "take", 0) for number in range(1, int(max(ends)[0] * 4))]
    ledger, operations = Ledger(), {}
    for now, what, at in sorted([*((at, "send", at) for at in sends), *ends, *takes, (seconds, "stop", 0)]):
        if what == "send":
            operations[at] = ledger.send(now, now - late_by)
        elif what == "end":
            status = answers[at][0]
            ledger.end(operations.pop(at), Reply(Ending.OK if status == "2xx" else Ending.UNKNOWN, status, status), now)
        elif what == "stop":
            ledger.stop(now)
        else:
            yield ledger.take(now)
    yield ledger.close()


def recorded(*senders, times=TIMES, lost=lambda batch: False):
    """The history, and its outages. The senders' batches arrive in turns."""
    history, outages, waiting = History(len(senders)), [], [list(each) for each in senders]
    for turn in range(max(map(len, waiting))):
        for sender, own in enumerate(waiting):
            for batch in own[turn : turn + 1]:
                if lost(batch):
                    history.lose_batches(sender)
                else:
                    outages += history.add(sender, batch)
        history.take_staged(times)
    return history, outages


def verdict_of(history, times=TIMES, limits=LIMITS):
    """The breached limits, and the doubts."""
    checker = Checker(history, times, limits)
    return [name for name, holds, _ in checker.checks() if not holds], " ".join(checker.doubts())


def judged(answer, seconds=20, limits=LIMITS, late_by=0, hung_after=math.inf, stopping_until=None):
    times = replace(TIMES, exit_at=stopping_until)
    history, _ = recorded(batches(answer, seconds, late_by=late_by), times=times)
    return verdict_of(history, times, replace(limits, hung_after=hung_after))


def outages_of(*senders):
    return [(each.at, each.seconds) for each in recorded(*senders)[1]]


def test_a_healthy_app_passes():
    assert judged(lambda _: FINE) == ([], "")


@pytest.mark.parametrize("seconds", [20, 600])
def test_a_longer_load_dilutes_nothing(seconds):
    assert judged(lambda at: ("5xx", 0.01) if 11 <= at < 11.5 else FINE, seconds)[0] == ["maxErrorRate"]
    assert judged(lambda at: ("2xx", 11) if 11 <= at < 11.5 else FINE, seconds)[0] == ["maxP99"]


@pytest.mark.parametrize("errors_at", [15.5, 99.5, 101])
def test_a_long_wait_for_removed_pods_dilutes_nothing(errors_at):
    def answer(at):
        return ("5xx", 0.01) if errors_at <= at < errors_at + 0.5 else FINE

    assert judged(answer, 102, stopping_until=100)[0] == ["maxErrorRate"]


def test_a_load_that_ends_before_a_removed_pod_does_proves_nothing():
    assert "a removed pod was still running" in judged(lambda _: FINE, stopping_until=30)[1]


def test_errors_before_the_fault_are_not_its_own():
    assert judged(lambda at: ("5xx", 0.01) if 1 <= at < 5 else FINE) == ([], "")


def test_an_app_that_stays_broken_after_the_fault_fails():
    assert judged(lambda at: ("5xx", 0.01) if at > 15.5 else FINE)[0] == ["maxErrorRate", "maxOutage"]


def test_an_app_that_hangs_until_the_fault_is_lifted_fails_though_every_request_is_answered():
    assert judged(lambda at: ("2xx", 15.1 - at) if 10 <= at < 15 else FINE)[0] == ["maxErrorRate", "maxOutage"]


@pytest.mark.parametrize(("seconds", "doubt"), [(9, "before the fault began"), (12, "3.0s before the fault and its")])
def test_a_load_that_does_not_cover_the_fault_proves_nothing(seconds, doubt):
    assert doubt in judged(lambda _: FINE, seconds)[1]


def test_a_load_that_falls_behind_proves_nothing():
    assert "could not keep its rate" in judged(lambda _: ("2xx", 0.6), late_by=0.5)[1]


def test_an_outage_lasts_until_the_next_successful_answer_whenever_its_request_left():
    """Every seventh request waits for the database to come back, and the others fail at once."""

    def answer(at):
        if not 10 <= at < 16:
            return FINE
        return ("2xx", 16 - at) if round(at * 10) % 7 == 0 else ("5xx", 0.01)

    assert outages_of(batches(answer, 20)) == [(10, pytest.approx(6, abs=0.02))]


def test_an_outage_is_seen_though_its_requests_time_out_only_after_it():
    def answer(at):
        return ("timeout", 5) if 11 <= at < 13 else FINE

    assert outages_of(batches(answer, 20)) == [(11, pytest.approx(2, abs=0.02))]


@pytest.mark.parametrize(("rate", "latency"), [(0.2, 0.01), (1, 0.8), (10, 2)])
def test_a_low_rate_or_a_slow_app_is_no_outage(rate, latency):
    assert outages_of(batches(lambda _: ("2xx", latency), 30, rate)) == []


def test_a_slow_last_answer_is_no_outage():
    assert outages_of(batches(lambda at: ("timeout", 5) if at > 19.85 else FINE, 20)) == []


def test_there_is_no_outage_while_another_sender_gets_answers():
    cut_off = batches(lambda at: ("5xx", 0.01) if 10 <= at < 15 else FINE, 20)

    assert max(seconds for _, seconds in outages_of(cut_off, batches(lambda _: FINE, 20, first=0.05))) < 0.1


@pytest.mark.parametrize("seed", range(10))
def test_several_senders_give_the_history_that_one_would(seed):
    chance = Random(seed)
    down_from, down_for = chance.uniform(8, 14), chance.uniform(0.3, 4)
    answers = [(chance.choice(["2xx"] * 9 + ["5xx"]), chance.uniform(0.005, 0.4)) for _ in range(600)]

    def answer(at):
        return ("timeout", 1.003) if down_from <= at < down_from + down_for else answers[round(at * 30)]

    alone, outages = recorded(batches(answer, 20, 30))
    shared, shared_outages = recorded(*(batches(answer, 20, 10, 0.001 + each / 30) for each in range(3)))

    assert shared_outages == outages
    assert [each.traffic for each in shared.slices] == [each.traffic for each in alone.slices]


def test_lost_batches_make_no_pass_and_no_outage():
    history, outages = recorded(
        batches(lambda at: ("5xx", 0.01) if 11.9 <= at < 12 else FINE, 20), lost=lambda batch: 12.1 < batch.until < 17
    )

    assert "did not arrive" in verdict_of(history)[1]
    assert max(each.seconds for each in outages) < 0.2


def test_batches_that_were_lost_well_before_the_fault_do_not_matter():
    history, _ = recorded(batches(lambda _: FINE, 20), lost=lambda batch: 2 < batch.until < 4)

    assert verdict_of(history) == ([], "")


def test_a_sender_that_went_away_makes_no_pass():
    history, _ = recorded(batches(lambda _: FINE, 20), list(batches(lambda _: FINE, 20))[:-8])
    history.lose_sender(1)
    history.take_staged(TIMES)

    assert "did not arrive" in verdict_of(history)[1]


def test_a_long_history_is_kept_in_a_fixed_number_of_slices_and_loses_no_request():
    history, _ = recorded(batches(lambda at: ("5xx", 0.01) if round(at * 10) % 3 == 0 else FINE, 1200))

    assert len(history.slices) < RECENT_SLICES + 10
    assert history.between().traffic.requests == 12_000
    assert history.between(Stage.DURING).traffic.requests == 50


def test_one_hung_replica_of_two_fails_though_the_timeout_is_long():
    def answer(at):
        return ("2xx", 16 - at) if 10 <= at < 15 and round(at * 10) % 2 else FINE

    assert judged(answer, hung_after=5)[0] == ["maxErrorRate"]
    assert judged(lambda at: ("2xx", 6) if round(at * 10) % 2 else FINE, hung_after=5)[0] == []


def test_quick_errors_do_not_keep_a_limit_on_latency():
    only_latency = Limits(None, Duration(1), None)
    assert "add maxErrorRate" in judged(lambda at: ("5xx", 0.01) if 10 <= at < 15 else FINE, limits=only_latency)[1]


def test_an_outage_that_never_ends_is_no_pass_without_a_limit():
    assert "outlasted" in judged(lambda at: ("5xx", 0.01) if at > 11 else FINE, limits=Limits(None, None, None))[1]
