"""A load straight to a store: its connections, and its scratch object however the run ends."""

import asyncio
from unittest.mock import patch

import pytest

from krkn_plugins.launch.preview import preview
from krkn_plugins.load import client
from krkn_plugins.load.agent import Listener
from krkn_plugins.load.writes.store import Missing, Store
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunOptions
from tests.memory.command_line import audit
from tests.memory.database import DB, Database
from tests.memory.documents import killing, scale_down, scenario
from tests.memory.test_journeys import put_secret
from tests.memory.world import bundle_of

URL = "redis://:canary@store"
IN_A_POD = {"url": URL, "from": "cluster"}


@pytest.fixture
def server(world):
    class Server(Store):
        schemes, operation, scratch, default_port, most_writes = ("redis",), "RPUSH", "key", 1, 20_000
        objects, is_up, hangs, opened = {"theirs": []}, True, False, 0

        def source(self):
            return world.sender.source

        async def connect(self):
            self._require_it_up()
            Server.opened += 1
            return object()

        async def disconnect(self, connection):
            pass

        async def create(self, connection, name):
            self.objects.setdefault(name, [])

        async def write(self, connection, name, text):
            self._require_it_up()
            await asyncio.sleep(999 if self.hangs else 0.002)
            if name not in self.objects:
                raise Missing
            self.objects[name].append(text)

        async def read(self, connection, name):
            for each in self.objects[name]:
                yield each

        async def remove(self, connection, name):
            self.objects.pop(name, None)

        def _require_it_up(self):
            if not self.is_up:
                raise ConnectionRefusedError(111, "canary")

    world.deploy()
    with (
        patch.object(client, "find_client", lambda scheme: Server),
        patch("krkn_plugins.load.senders.find_client", client.find_client),
    ):
        yield Server


def left(world, server):
    records = [
        each["metadata"]["name"] for each in world.store.list("configmaps") if "scratch" in each["metadata"]["name"]
    ]
    return [*(each for each in server.objects if each != "theirs"), *records, *world.leftovers()]


@pytest.mark.parametrize("load", [{"url": URL}, IN_A_POD | {"pods": 2}])
@pytest.mark.parametrize("end", ["signal", "stop"])
@pytest.mark.parametrize("seconds", [0.05, 0.3, 1, 3, 5, 8, 11, 14])
def test_it_is_removed_whenever_the_run_is_ended(world, server, load, end, seconds):
    run = world.run(scale_down() | {"load": load | {"rate": 10}})
    world.sleep(seconds)

    run.signal() if end == "signal" else world.stop()

    assert run.wait().summary is None or run.report["verdict"] != "dirty"
    assert left(world, server) == []


def test_one_that_stays_makes_the_run_dirty_and_the_next_run_removes_it(world, server):
    run = world.run(scale_down() | {"load": {"url": URL}})
    world.until_effects()
    server.is_up = False

    run.ends("dirty", "was not removed (connection refused)")
    assert "canary" not in run.output + str(world.store.list("configmaps"))
    assert world.recover().wait().exit_status == 1

    server.is_up = True
    for other in ("redis://elsewhere", "redis://someone:canary@store"):
        world.run(killing() | {"load": {"url": other, "maxErrorRate": 0}}).ends("passed")
    assert len(left(world, server)) == 2
    world.run(killing() | {"load": {"url": URL, "maxErrorRate": 0}}).ends("passed")
    assert (left(world, server), "theirs" in server.objects) == ([], True)


def test_the_sender_of_a_killed_run_removes_it(world, server):
    run = world.run(scale_down("1m") | {"load": IN_A_POD | {"rate": 10}})
    world.until_effects()
    assert len(server.objects) == 2

    run.kill()
    world.sleep(45)

    assert list(server.objects) == ["theirs"]


def test_that_of_a_live_run_is_left_alone(world, server):
    slow = world.run(scale_down("1m") | {"load": {"url": URL, "rate": 10, "maxErrorRate": 0}})
    world.until_effects()

    world.run(scenario("DevDemo", name="other") | {"load": {"url": URL, "rate": 10}}).ends("passed")

    slow.ends("passed", "0 of")


def test_a_store_that_cannot_be_reached_leaves_nothing(world, server):
    server.is_up = False

    assert world.run(killing() | {"load": IN_A_POD}).ends("failed", "connection refused").effects == []
    assert left(world, server) == []


def test_one_whose_making_the_run_never_heard_of_is_removed_too(world, server):
    hear = Listener.hear

    with patch.object(Listener, "hear", lambda self, line: "begun" in line or "done" in line or hear(self, line)):
        world.run(killing() | {"load": IN_A_POD}).ends("failed", "was not made")

    assert left(world, server) == []


def test_a_store_that_comes_back_empty_has_lost_all(world, server):
    run = world.run(scale_down() | {"load": {"url": URL}})
    world.until_effects()
    held = sum(map(len, server.objects.values()))
    server.objects.clear()

    # One of those was the marker of the first read.
    assert run.ends("failed", "maxLost").report["scenarios"][0]["writes"]["lost"] == held - 1


@pytest.mark.parametrize(
    ("more", "verdict", "words"),
    [
        ({}, "inconclusive", "may have missed the server"),
        ({"maxErrorRate": 0, "writes": {"maxLost": 0}}, "inconclusive", "may have missed the server"),
        ({"maxErrorRate": 0}, "passed", "may have missed the server"),
    ],
)
def test_a_fault_that_no_write_noticed_says_nothing_about_durability(world, server, more, verdict, words):
    world.run(killing() | {"load": {"url": URL} | more}).ends(verdict, words)


def test_no_write_has_to_notice_the_loss_of_a_replica(world, server):
    Database(world)

    world.run(killing(matchers=DB | {"where": {"role": "replica"}}) | {"load": {"url": URL}}).ends("passed")


@pytest.mark.parametrize(
    ("keeps_one_copy", "count", "verdict"), [(True, 1, "inconclusive"), (True, "100%", "passed"), (False, 1, "passed")]
)
def test_one_copy_may_lie_in_a_spared_pod_even_if_a_connection_broke(world, server, keeps_one_copy, count, verdict):
    server.keeps_one_copy = keeps_one_copy
    run = world.run(killing(count=count) | {"load": IN_A_POD | {"maxErrorRate": "50%"}})
    world.until_effects()
    server.is_up = False
    world.sleep(0.2)
    server.is_up = True

    assert ("among the pods that were spared" in run.ends(verdict).output) == (verdict == "inconclusive")


@pytest.mark.parametrize("password", ["a@b/canary", "a@b?canary", "a@b#canary", "a/canary"])
def test_a_password_that_is_not_encoded_is_never_taken_for_a_host(world, server, password):
    put_secret(world, URL=(url := f"redis://:{password}@store"))

    with pytest.raises(InputError, match=r"percent-encode|should be a URL") as refusal:
        bundle_of(killing() | {"load": {"url": url}})
    run = world.run(killing() | {"load": IN_A_POD | {"url": {"secret": "app", "key": "URL"}}}).ends("failed")

    assert ("canary" in run.output + str(refusal.value), server.opened) == (False, 0)


def test_writes_that_hang_do_not_use_up_the_servers_connections(world, server):
    run = world.run(scale_down("1m") | {"load": {"url": URL}})
    world.until_effects()
    server.hangs = True
    world.sleep(55)
    server.hangs = False

    assert server.opened < 40
    run.ends("passed")


def test_a_load_stops_at_its_cap_and_that_is_no_pass_even_with_a_url_from_a_secret(world, server):
    put_secret(world, URL=URL)
    server.most_writes = 1000

    run = world.run(scale_down("30s") | {"load": IN_A_POD | {"url": {"secret": "app", "key": "URL"}}}).ends(
        "inconclusive"
    )

    writes = run.report["scenarios"][0]["writes"]
    assert ("cap of 1,000" in writes["doubt"], writes["acknowledged"] <= 1000, run.exit_status) == (True, True, 1)
    assert left(world, server) == []


def test_the_plan_names_it(world, server):
    [step] = preview(bundle_of(killing() | {"load": {"url": URL}}), RunOptions(), world.cluster.api).steps

    assert "it makes the key krkn_plugins_<random> at redis://store, writes up to 20,000 ids" in step.guards[0]


@pytest.mark.parametrize("url", [URL, "{secret: app, key: URL}"])
def test_an_audit_makes_none(world, server, tmp_path, url):
    put_secret(world, URL=URL)
    (tmp_path / "load.yaml").write_text(f"url: {url}")

    refused = audit(world, "--load", tmp_path / "load.yaml").wait()

    assert ("not the URL of a store" in refused.log, bool(refused.exit_status), server.opened) == (True, True, 0)
