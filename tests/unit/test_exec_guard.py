"""The script around an `exec` probe's command, in real shells that have no other program."""

import ctypes
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from krkn_plugins.cluster.exec_guard import guarded
from tests.command import eventually

SLEEP, SETSID, ENV, TIMEOUT = map(shutil.which, ("sleep", "setsid", "env", "timeout"))

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="containers run Linux")


@pytest.fixture(
    params=sorted({os.path.realpath(each) for each in map(shutil.which, ("sh", "bash", "busybox")) if each})
)
def start(request):
    def start(*command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = guarded(list(command), f"mark-{secrets.token_hex(8)}")
        settings = {"env": {"PATH": "/nowhere"}, "start_new_session": True, "text": True}
        return subprocess.Popen(arguments, executable=request.param, **pipes, **settings)

    return start


def sleepers(seconds):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [path] * (path.read_bytes() == f"{SLEEP}\0{seconds}\0".encode())
    return found


def test_the_command_keeps_its_words_its_status_and_its_output(start):
    word = "$(exit 9) 'a  b' * \\n"
    with start("/bin/sh", "-c", 'read -r line; echo out; printf %s "$0" >&2; exit 3', word) as shell:
        assert shell.wait(30) == 3
        assert shell.stderr.read() == f"{word}\n"
        assert shell.stdout.read().splitlines()[-1] == "out"


@pytest.mark.parametrize("hangs_up", [True, False])
@pytest.mark.parametrize("last", ["wait", "exit"])
def test_all_that_it_started_is_killed_and_nothing_else(start, hangs_up, last):
    sleep = f"{SLEEP} {(seconds := f'60.{secrets.randbelow(10**9)}')}"
    script = f"trap '' HUP INT TERM; {sleep} & {SETSID} {sleep} & {ENV} -i {sleep} & {TIMEOUT} 99 {sleep} & {last}"
    with subprocess.Popen(sleep.split()) as other, start("/bin/sh", "-c", script) as shell:
        eventually(lambda: len(sleepers(seconds)) == 5)

        shell.stdin.close() if hangs_up else print(file=shell.stdin, flush=True)

        shell.wait(30)
        assert sleepers(seconds) == [Path(f"/proc/{other.pid}/cmdline")]
        other.kill()


@pytest.fixture
def orphans_stay():
    """This process takes them in and never collects them, as the first process of many a container does."""
    set_child_subreaper, prctl = 36, ctypes.CDLL(None).prctl
    assert prctl(set_child_subreaper, 1, 0, 0, 0) == 0
    yield
    prctl(set_child_subreaper, 0, 0, 0, 0)


def test_no_zombie_is_left(start, orphans_stay):
    sleep = f"{SLEEP} {(seconds := f'60.{secrets.randbelow(10**9)}')}"
    with start("/bin/sh", "-c", f"{sleep} | {sleep}; true") as shell:
        started = eventually(lambda: len(found := sleepers(seconds)) == 2 and found)

        shell.stdin.close()

        shell.wait(30)
        assert [each for each in started if each.exists()] == []


def test_a_read_that_fails_ends_the_search_for_the_mark():
    """A folder cannot be read, like the command line of a process that has just ended."""
    has_mark = guarded([], "")[2].partition("kill_all()")[0]

    searched = subprocess.run(["bash", "-c", f"{has_mark} text=earlier; has_mark /", "mark"], timeout=30, check=False)

    assert searched.returncode == 1
