"""IoFault, as the app sees it."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.command import eventually
from tests.lab import stores
from tests.lab.files_app import CALLS, FilesApp
from tests.lab.injectors import ECHO, assert_nothing_is_left, kill_run_and_injectors, lift, recover, start

EVERY_CALL = [call for calls in CALLS.values() for call in calls]
STORE = {"podName": "store-0"}


def failing_calls(app, error, file="/data/file"):
    errors = {call: app.error_of(call, file) for call in EVERY_CALL}
    assert set(errors.values()) <= {"", error}, errors
    return tuple(call for call in EVERY_CALL if errors[call])


def test_only_writes_on_that_volume_fail_and_only_until_it_is_lifted(space, repository, restricted):
    app = FilesApp(space, repository)

    run = start(space, repository, "IoFault", volume="data", error="ENOSPC")

    assert failing_calls(app, "ENOSPC") == CALLS["write"]
    assert (app.make("write", "/data/new")["grown"], app.error_of("child")) == (0, "ENOSPC")
    assert [app.error_of("write", each) for each in ("/data/inner/file", "/data2/file", "/dev/null")] == [""] * 3
    assert app.shell("sleep 0.5; echo 2>/dev/null >/data/late || echo failed") == "failed"
    assert app.shell("mkfifo /data/pipe") == app.error_of("write", "/data/pipe") == ""
    assert lift(run)["count"] == len(CALLS["write"]) + 3
    assert failing_calls(app, "ENOSPC") == ()
    assert_nothing_is_left(space)


def test_a_held_call_holds_up_no_other_and_goes_on_when_all_is_killed(space, repository):
    app = FilesApp(space, repository)
    run = start(space, repository, "IoFault", path="/data", delay="10m", calls=["write"])

    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(app.make, "write", "/data/held")
        eventually(lambda: "held" in app.shell("ls /data"))
        assert (app.error_of("read"), app.error_of("write", "/data2/file")) == ("", "")
        assert (held.done(), app.shell("wc -c </data/held")) == (False, "0")
        kill_run_and_injectors(space, run)

    assert (held.result()["errors"], held.result()["grown"], app.restarts) == ([], 1, 0)
    recover(space)


@pytest.mark.thorough
@pytest.mark.parametrize("sort", ["read", "sync"])
def test_only_the_named_calls_under_the_path_fail(space, repository, sort):
    app = FilesApp(space, repository)
    app.shell("mkdir /run/linked/db")

    run = start(space, repository, "IoFault", path="/var/run/linked/db", error="EIO", calls=[sort])

    assert failing_calls(app, "EIO", "/var/run/linked/db/file") == CALLS[sort]
    assert failing_calls(app, "EIO", "/var/run/linked/db2") == ()
    lift(run)


@pytest.mark.thorough
def test_a_path_covers_its_volumes_other_mounts_and_never_leaves_the_volume(space, repository):
    app = FilesApp(space, repository)
    app.shell("ln -s /tmp /data/link")

    run = start(space, repository, "IoFault", path="/data", error="ENOSPC")
    assert [app.error_of("write", f"/data/{each}/file") for each in ("again", "inner")] == ["ENOSPC", ""]
    lift(run)

    fields = {"matchers": ECHO, "duration": "2s", "path": "/data/link", "error": "ENOSPC"}
    run = space.inject("IoFault", flags=["--repository", repository], **fields).ends(1)
    assert "/data/link leads to /tmp, which is not on the chosen volume" in run.scenario["message"]


@pytest.mark.thorough
def test_a_share_fails_and_a_killed_run_leaves_it_to_its_deadline(space, repository):
    app = FilesApp(space, repository)

    start(space, repository, "IoFault", "15s", volume="data", error="EIO", percent=25).signal(signal.SIGKILL)

    made = app.make("write", times=2000)
    assert 400 < len(made["errors"]) < 600
    assert made["grown"] == 2000 - len(made["errors"])
    eventually(lambda: not app.make("write", times=100)["errors"])
    recover(space)


@pytest.mark.thorough
def test_signals_arrive_and_a_stopped_process_stays_so(space, repository):
    app = FilesApp(space, repository)
    child = app.shell("sleep 600 >/dev/null 2>&1 & echo $!")
    run = start(space, repository, "IoFault", volume="data", delay="1ms")

    app.make("signal")
    eventually(lambda: app.make("stat")["signals"] == 1)
    state = f"sleep 0.5; cut -d' ' -f3 /proc/{child}/stat"
    assert app.shell(f"kill -STOP {child}; {state}") == "t"
    assert app.shell(f"kill -CONT {child}; {state}") == "S"
    app.shell(f"kill -STOP {child}")
    lift(run)
    assert app.shell(state) == "T"


@pytest.mark.thorough
@pytest.mark.parametrize("shares_processes", [False, True])
def test_an_app_that_crashes_on_the_error_fails_the_tick(space, repository, shares_processes):
    app = FilesApp(space, repository, shareProcessNamespace=shares_processes)
    run = start(space, repository, "IoFault", "1m", volume="data", error="EIO")

    assert app.make("crash") is None

    assert "had 1 restart" in run.ends(1).scenario["message"]
    assert run.scenario["targets"][0]["effect"]["observed"]
    assert eventually(lambda: app.make("write"))["errors"] == []
    assert_nothing_is_left(space)


@pytest.mark.thorough
def test_a_short_command_as_a_probe_runs_is_hit(space, repository):
    app = FilesApp(space, repository)
    run = start(space, repository, "IoFault", volume="data", error="EIO")

    answers = [app.shell("echo ok 2>/dev/null >/data/probe || echo failed") for _ in range(20)]

    lift(run)
    # A tracer that is short of CPU can come too late for one.
    assert answers.count("failed") >= 16


@pytest.mark.thorough
def test_a_fault_that_hit_no_call_does_not_pass(space, repository):
    FilesApp(space, repository)

    fields = {"matchers": ECHO, "duration": "2s", "path": "/data/unused", "error": "EIO"}
    run = space.inject("IoFault", flags=["--repository", repository, "--strict"], **fields).ends(1)

    assert (run.report["verdict"], "0 calls hit" in run.scenario["message"]) == ("inconclusive", True)


@pytest.mark.thorough
def test_postgresql_is_slow_to_commit_and_loses_nothing(space, repository, stores_image):
    stores.deploy(space, 5432, "postgres")
    space.ready(1)

    def sql(text):
        return stores.sql(space, text, "store-0")

    sql("CREATE TABLE orders (at timestamptz DEFAULT clock_timestamp())")
    run = start(space, repository, "IoFault", matchers=STORE, volume="data", delay="500ms", calls=["sync"])
    sql("BEGIN; INSERT INTO orders DEFAULT VALUES; COMMIT; INSERT INTO orders DEFAULT VALUES")
    kill_run_and_injectors(space, run, "store-0")

    assert sql("SELECT count(*), max(at) - min(at) > '500ms' FROM orders") == ["2|t"]
    recover(space)


@pytest.mark.thorough
def test_redis_refuses_writes_on_a_full_disk_and_then_takes_them_again(space, repository, stores_image):
    stores.deploy(space, 6379, "redis-server", "--appendonly", "yes")
    space.ready(1)

    def set_key():
        return stores.redis(space, "store-0", "set", "key", "value")

    run = start(space, repository, "IoFault", matchers=STORE, path="/data", error="ENOSPC")
    eventually(lambda: "No space left on device" in " ".join(set_key()))
    lift(run)

    eventually(lambda: set_key() == ["OK"])


@pytest.mark.thorough
def test_the_effect_names_a_file_whose_rare_write_was_not_hit(space, repository):
    app = FilesApp(space, repository)
    # The writes of an app's first seconds do not count.
    app.shell("sleep 16; echo 1 >/data/snapshot")

    run = start(space, repository, "IoFault", path="/data", delay="1ms")
    assert (app.error_of("write", "/data/heartbeat"), app.error_of("read", "/data/snapshot")) == ("", "")

    assert lift(run)["count"] == 2
    assert "'/data/snapshot' was changed at another time and had no hit" in run.output
