"""A run and its injector's image may be of different releases."""

import json
import secrets
import sys
import time

import pytest

from krkn_plugins.injector.protocol import InjectorStatus
from tests.command import Process
from tests.release.files import read_json, read_lines

CONTAINER = read_json("injector/container.json")
STATUS_LINES = read_lines("injector/words.txt")

# The table is a file beside the tools.
TOOLS = {
    "ip": """echo '[{"ifname": "eth0", "mtu": 1500}]'""",
    "nft": """
        table=${0%/*}/table
        case $1 in
            -f) cat > "$table" ;;
            list) [ ! -e "$table" ] || head -n 1 "$table" | cut -d ' ' -f 1-3 ;;
            delete) mv "$table" "$table.deleted" ;;
        esac
    """,
}

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the injector needs Linux")


@pytest.fixture
def injector(tmp_path):
    """Starts it as the release's container would, with the release's request but for the `changes`."""
    for tool, script in TOOLS.items():
        (tmp_path / tool).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (tmp_path / tool).chmod(0o755)
    env = {"PATH": str(tmp_path)} | {each["name"]: "set" for each in CONTAINER["env"]}
    # The name is a socket's too, which tests that run side by side must not share.
    request = json.loads(CONTAINER["args"][1]) | {"name": f"test-{secrets.token_hex(4)}"}
    started = []

    def start(command, **changes):
        arguments = (sys.executable, "-m", "krkn_plugins.injector", command, json.dumps(request | changes))
        started.append(Process(*arguments, env=env))
        return started[-1]

    yield start
    for each in started:
        each.popen.kill()


def said(lines):
    return [(status["state"], status["detail"], type(status["at"])) for status in map(json.loads, lines)]


@needs_linux
def test_a_request_is_acted_on_at_once_and_ends_by_itself(injector, tmp_path):
    process = injector("inject", start_by=time.time() + 600, seconds=0.1).ends(0, timeout=20)

    assert said(process.output.splitlines()) == said(STATUS_LINES[:2])
    assert "mod 100000 <= 29999" in (tmp_path / "table.deleted").read_text()


@needs_linux
def test_a_stopper_ends_the_fault_early(injector, tmp_path):
    process = injector("inject", start_by=time.time() + 600, seconds=20).until_it_says("in place")
    assert (tmp_path / "table").exists()

    stopper = injector("lift").ends(0, timeout=10)

    assert said(stopper.output.splitlines()) == said(STATUS_LINES[1:2])
    assert not (tmp_path / "table").exists()
    process.ends(0, timeout=10)


@needs_linux
def test_a_late_request_does_nothing(injector, tmp_path):
    process = injector("inject", start_by=time.time() - 60).ends(3, timeout=20)

    assert json.loads(process.output)["state"] == "failed"
    assert list(tmp_path.glob("table*")) == []


@pytest.mark.parametrize("line", STATUS_LINES, ids=lambda line: json.loads(line)["state"])
def test_a_status_line_is_read(line):
    status = InjectorStatus.read(line)

    assert {"state": status.state, "detail": status.detail, "at": status.at} == json.loads(line)
