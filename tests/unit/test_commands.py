"""A command on this machine, with real processes."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.load.command.here import run_here
from krkn_plugins.load.command.in_pod import _MASKING
from krkn_plugins.load.command.runs import name_of
from krkn_plugins.model.masking import safe_lines
from tests.command import eventually


def ran(line, timeout=60, cancel=None):
    return run_here(["sh", "-c", line], timeout, cancel or Cancel())


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return state.stdout.strip()[:1] not in ("", "Z")


def stubborn_child(folder):
    """A line that starts a child which ignores SIGTERM, and what waits for its process id."""
    file = Path(folder, "pid")
    line = f"sh -c 'trap \"\" TERM; echo $$ >{file}; while :; do sleep 1; done' >/dev/null 2>&1 &"
    return f"{line} until [ -s {file} ]; do sleep 0.01; done;", lambda: int(
        eventually(lambda: file.exists() and file.read_text())
    )


@pytest.mark.parametrize(
    ("line", "status", "output"),
    [
        ("echo out; echo err >&2; exit 3", 3, "out\nerr\n"),
        ("cat; wait", 0, ""),
        ("kill -9 $$", 137, ""),
        ("printf '\\377'", 0, "\ufffd"),
    ],
)
def test_its_status_and_output(line, status, output):
    assert ran(line) == (status, output)


def test_only_the_end_of_a_long_output_is_kept():
    output = ran("yes | head -c 5000000; echo end").output

    assert (output.endswith("y\nend\n"), len(output)) == (True, 2**16)


@pytest.mark.parametrize("how", ["exit", "timeout", "signal"])
def test_its_whole_group_is_ended(tmp_path, how):
    (start, pid), cancel = stubborn_child(tmp_path), Cancel()
    if how == "signal":
        threading.Thread(target=lambda: pid() and cancel.request("SIGTERM")).start()

    result = ran(
        f"{start} echo begun; {'exit' if how == 'exit' else 'sleep 600'}", 2 if how == "timeout" else 60, cancel
    )

    assert result.exit_status == (0 if how == "exit" else None)
    eventually(lambda: not is_running(pid()), 10)


def test_its_group_is_ended_when_the_run_is_killed(tmp_path):
    start, pid = stubborn_child(tmp_path)
    program = "import sys; from tests.unit.test_commands import ran; ran(sys.argv[1])"
    with subprocess.Popen([sys.executable, "-c", program, f"{start} sleep 600"], env=os.environ) as run:
        assert is_running(pid())
        run.kill()

    eventually(lambda: not is_running(pid()), 10)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["sh", "-c", "TOKEN=canary ./tests/smoke.sh canary"], "smoke.sh"),
        (["k6", "run"], "k6"),
        (["sh", "-c", "'"], "sh"),
    ],
)
def test_it_is_named_by_its_program_alone(command, name):
    assert name_of(command) == name


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_pod_masks_a_secret_that_is_quoted_or_encoded(shell):
    variables = {"name": "canary'one @canary2\ncanary3", "values": "mine", "KRKN_PLUGINS_PROBE": "mark"}
    line = 'set -x; : "$name"; set +x; echo "$values canary%27one%20%40canary2"; printf "$name"; exit 5'

    done = subprocess.run(
        [shell, "-c", _MASKING, "name", "bash", "-c", line],
        env=os.environ | variables,
        capture_output=True,
        check=False,
    )

    assert (done.returncode, b"mine ***%27one" in done.stdout, b"canary" in done.stdout) == (5, True, False)


@pytest.mark.parametrize(
    "line",
    [
        "> Authorization: Bearer canary",
        "+ curl -d password=canary&a=1",
        '{"access_token": "can\\"ary canary"}',
        "Set-Cookie: id=canary; Path=/",
        "got eyJhbGciOiJIUzI1NiJ9canary1234",
    ],
)
def test_what_looks_like_a_secret_is_masked(line):
    assert "canary" not in safe_lines(line, ())[0]
