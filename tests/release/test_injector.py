"""An injector lifts what an older release left, and starts nothing for it."""

import json
import secrets
import socket
import sys
import time

import pytest

from krkn_plugins.injector.protocol import EXIT_FAILED_BUT_CLEAN, VERSION, InjectorStatus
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
@pytest.mark.parametrize("version", [1, 2, VERSION + 1])
@pytest.mark.parametrize("command", ["inject", "update", "identify", "go"])
def test_a_request_of_another_release_is_refused(injector, tmp_path, command, version):
    process = injector(command, version=version, start_by=time.time() + 600).ends(EXIT_FAILED_BUT_CLEAN, timeout=20)

    assert "the image is of another release than the run" in json.loads(process.output)["detail"]
    assert list(tmp_path.glob("table*")) == []


@needs_linux
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("action", "settings"), [("network-loss", {"percent": 30.0}), ("network-partition", {"cidrs": ["192.0.2.0/24"]})]
)
def test_a_stopper_ends_an_older_injector_and_clears_up_after_it(injector, tmp_path, version, action, settings):
    """The stopper has the injector's image by its tag, which may have moved to this release."""
    name = f"test-{secrets.token_hex(4)}"
    (tmp_path / "table").write_text(f"table inet {name} {{\n")
    with socket.socket(socket.AF_UNIX) as older_injector:
        older_injector.settimeout(20)
        older_injector.bind(f"\0{name}")
        older_injector.listen()

        stopper = injector("lift", version=version, name=name, action=action, settings=settings)
        older_injector.accept()[0].close()

    assert said(stopper.ends(0, timeout=20).output.splitlines()) == said(STATUS_LINES[1:2])
    assert not (tmp_path / "table").exists()


@needs_linux
def test_a_late_request_does_nothing(injector, tmp_path):
    process = injector("inject", version=VERSION, start_by=time.time() - 60).ends(EXIT_FAILED_BUT_CLEAN, timeout=20)

    assert said(process.output.splitlines()) == said(STATUS_LINES[2:])
    assert list(tmp_path.glob("table*")) == []


@pytest.mark.parametrize("line", STATUS_LINES, ids=lambda line: json.loads(line)["state"])
def test_a_status_line_is_read(line):
    status = InjectorStatus.read(line)

    assert {"state": status.state, "detail": status.detail, "at": status.at} == json.loads(line)
