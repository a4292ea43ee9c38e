import json
import secrets
import sys
import time

import pytest

from krkn_plugins.injector.protocol import EXIT_FAILED_BUT_CLEAN, STAMP_VARIABLE, InjectorRequest
from tests.command import Process

# What the tools say on a kernel that has neither nftables nor queues.
TOOLS = {
    "nft": "echo 'netlink: Error: Operation not supported' >&2; exit 1",
    "ip": """echo '[{"ifname": "eth0", "mtu": 1500}]'""",
    "tc": """[ "$1" = -json ] && echo '[]' && exit; echo 'Error: Specified qdisc kind is unknown.' >&2; exit 2""",
}


@pytest.mark.skipif(sys.platform != "linux", reason="the injector needs Linux")
@pytest.mark.parametrize(
    ("action", "settings", "lack"),
    [
        ("network-loss", {"percent": 10}, "nftables"),
        ("network-bandwidth", {"rate": "1mbit", "burst": 2000, "latency": 1}, "sch_htb"),
    ],
)
def test_what_the_kernel_lacks_is_named(tmp_path, action, settings, lack):
    for name, script in TOOLS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    order = InjectorRequest(1, action, f"test-{secrets.token_hex(4)}", 1, time.time() + 600, settings)
    command = (sys.executable, "-m", "krkn_plugins.injector", "inject", json.dumps(order._asdict()))

    injector = Process(*command, env={"PATH": str(tmp_path), STAMP_VARIABLE: "set"}).ends(EXIT_FAILED_BUT_CLEAN)

    assert f"the node's kernel lacks {lack}" in injector.output
