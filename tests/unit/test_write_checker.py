"""The checker, on literal histories and on a model store that loses and repeats writes. And the fields of `writes`."""

import json
import uuid
from random import Random

import pytest

from krkn_plugins.load.client import client_for
from krkn_plugins.load.writes.checker import Agreement, Anomalies, compare, losses_in, seconds_lost, why_untried
from krkn_plugins.load.writes.history import Fate, Write, WriteHistory, WriteLog
from krkn_plugins.load.writes.ids import Ids, Read, Tally
from tests.unit.loading import KILLING, only, refusal

IDS, MARKERS = Ids("0123456789abcdef01"), Ids("0123456789abcdef01", 2)
FATES = {"a": Fate.ACKNOWLEDGED, "r": Fate.REFUSED, "?": Fate.UNKNOWN}


def history_of(letters):
    """One a second."""
    return WriteHistory(Write(number, FATES[each], number) for number, each in enumerate(letters) if each != " ")


def read_of(numbers, markers=1, caution=""):
    tally = Tally(MARKERS)
    tally.add(" ".join([*map(IDS.of, numbers), *map(MARKERS.of, range(markers))]))
    return tally.as_read(caution)


@pytest.mark.parametrize(
    ("letters", "stored", "expected"),
    [
        ("aaa", [2, 0, 1], {}),
        ("aaa", [0], {"lost": [1, 2]}),
        ("aaa", [], {"lost": [0, 1, 2]}),
        ("a??", [0, 2], {}),
        ("a?a", [0, 0, 1, 1, 2], {"duplicated": [0, 1]}),
        ("ar", [0], {}),
        ("ar", [0, 1], {"refused_but_present": [1]}),
        ("a a", [0, 1, 2, 9], {"unexpected": [1, 9]}),
        ("a?", [1, 1], {"lost": [0], "duplicated": [1]}),
    ],
)
def test_a_history(letters, stored, expected):
    assert compare(history_of(letters), read_of(stored).copies) == Anomalies(**expected)


@pytest.mark.parametrize("seed", range(50))
def test_it_finds_all_that_a_model_store_did_wrong_and_nothing_else(seed):
    chance, stored, history, wrong = Random(seed), [], WriteHistory(), Anomalies()
    loses, repeats, lies = (chance.choice([0, 0.1]) for _ in range(3))
    logs = [WriteLog(IDS, lambda: 0, sender, 3) for sender in range(3)]
    for log in chance.choices(logs, k=200):
        number, fate = log.begin(), chance.choice([*FATES.values(), Fate.ACKNOWLEDGED])
        copies = {Fate.ACKNOWLEDGED: 1, Fate.REFUSED: 0, Fate.UNKNOWN: chance.randint(0, 1)}[fate]
        if copies and chance.random() < loses:
            copies = 0
            wrong.lost += [number] * (fate is Fate.ACKNOWLEDGED)
        elif copies and chance.random() < repeats:
            copies = chance.randint(2, 300)
            wrong.duplicated.append(number)
        elif fate is Fate.REFUSED and chance.random() < lies:
            copies = 1
            wrong.refused_but_present.append(number)
        stored += [number] * copies
        log.end(number, fate)
    for log in logs:
        history.add(log.take())
    chance.shuffle(stored)

    assert compare(history, read_of(stored).copies) == Anomalies(*map(sorted, vars(wrong).values()))


def test_an_id_is_a_uuid_and_those_of_other_ticks_are_not_counted():
    tally = Tally(MARKERS)
    tally.add(f"{Ids('f' * 18).of(0)} {Ids(IDS.mark, 1).of(0)} {uuid.uuid4()}")

    assert (tally.as_read().copies, tally.as_read().markers, uuid.UUID(IDS.of(7)).version) == (b"", 0, 4)


WHOLE, SHORT, BROKEN = read_of([0, 1]), read_of([0]), Read(problem="timeout")


@pytest.mark.parametrize(
    ("reads", "result"),
    [
        ([WHOLE], None),
        ([WHOLE, WHOLE], Anomalies()),
        ([WHOLE, SHORT], None),
        ([SHORT, SHORT], None),
        ([SHORT] * 9, None),
        ([read_of([0], markers) for markers in (1, 2, 3)], None),
        ([read_of([0], markers) for markers in (1, 2, 3, 4)], Anomalies(lost=[1])),
        ([SHORT, SHORT, WHOLE, WHOLE], Anomalies()),
        ([SHORT, SHORT, BROKEN, SHORT, read_of([0], 5)], None),
        ([read_of([0, 1], markers=0)] * 9, None),
        ([read_of([0], markers=0)] * 9, None),
        ([read_of([0], markers, caution="it evicts") for markers in range(1, 9)], None),
        ([read_of([0, 1], caution="it evicts")] * 2, Anomalies()),
    ],
)
def test_only_reads_that_agree_give_a_result(reads, result):
    agreement = Agreement(history_of("aa"))
    for number, read in enumerate(reads):
        agreement.see(read, at=2 * number)

    assert agreement.result == result


def test_an_acknowledged_write_must_be_near_the_fault():
    history = history_of("aa???rrrrrrrrrrrraa")
    assert [bool(why_untried(history, start, end)) for start, end in ((3, 3), (5, 12), (5, 17))] == [False, True, False]


def test_the_time_that_is_lost_runs_from_the_first_lost_write_to_the_last():
    losses = losses_in(history_of("a" * 30), [3, 4, 5, 20], interval=1)
    assert ([(each.at, each.seconds, each.count) for each in losses], seconds_lost(losses)) == (
        [(3, 3, 3), (20, 1, 1)],
        18,
    )


STEP = {"name": "order", "method": "POST", "path": "/orders", "body": {"ref": "{{id}}"}}
WRITES = {"step": "order", "readBack": {"path": "/orders", "ids": "$[*].ref"}}


def journey(step=(), **writes):
    return {"url": "http://shop", "steps": [STEP | dict(step)], "writes": WRITES | writes}


@pytest.mark.parametrize(
    ("load", "why"),
    [
        (journey({"name": "orders"}), "did you mean orders?"),
        (journey({"within": "5s"}), "would repeat the write"),
        (journey({"body": {"ref": 1}}), "could not be found again"),
        (journey(readBack={"path": "/orders"}), "ids: is required"),
        (journey(readBack={"path": "/orders/{{order}}", "ids": "$.ref"}), "{{order}} is not defined"),
        (journey(readBack={"ids": "$.ref"}), "give one of path and exec"),
        (journey(readBack={"path": "/", "exec": {"podName": "db", "command": ["ls"]}}), "takes the place of a request"),
        (journey(readBack={"path": "/orders/{{id}}"}, maxDuplicated=0), "needs `ids`"),
        (journey(maxLost=1, maxSecondsLost="1s"), "give only one"),
        (journey() | {"writes": {"maxLost": 1}}, "step: is required"),
        (journey() | {"writes": None}, "has no value"),
        ({"url": "http://shop", "writes": WRITES}, "needs `steps`"),
        ({"url": "tcp://shop:1", "writes": {}}, "takes no `writes`"),
        ({"url": "redis://db", "writes": WRITES}, "takes only limits"),
        ({"url": "redis://db?wiat=1"}, "its query may have only"),
        ({"url": "nats://db?storage=disk"}, "its query may have only"),
        ({"url": "mysql://db"}, "should end with a database"),
        ({"url": "postgres://app:{{password}}@db"}, "that `variables` defines"),
        ({"url": "amqp://db", "requests": {"body": "x"}}, "takes no method, body or headers"),
    ],
)
def test_a_wrong_block_is_refused_with_its_cause(load, why):
    assert why in refusal(f"{KILLING}load: {json.dumps(load)}")


def test_a_password_from_a_variable_stays_data():
    load = {"url": "postgresql://app:{{password}}@db/shop", "variables": {"password": "p@ss/w?rd#%41"}}
    store = client_for(only(f"{KILLING}load: {json.dumps(load)}").middlewares[0])

    assert (store.host, store.password, store.path) == ("db", "p@ss/w?rd#%41", "shop")
