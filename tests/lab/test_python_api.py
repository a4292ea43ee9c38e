"""A Python program that holds a fault, seen from outside."""

import signal
import sys

import pytest

import krkn_plugins
from tests.command import ROOT, Process
from tests.lab.servers import text_at
from tests.lab.shop import deploy_shop
from tests.lab.space import WEB

HOLD_AND_SLEEP = """
import signal, sys, time, krkn_plugins, pytest
signal.signal(signal.SIGALRM, lambda *_: pytest.fail("Timeout"))  # As pytest-timeout does.
signal.signal(signal.SIGINT, signal.default_int_handler)
web = {"deploymentName": "web"}
with krkn_plugins.fault("ScaleDown", namespace=sys.argv[1], matchers=web, replicas=0, duration="1h"):
    print("in the block", flush=True)
    time.sleep(3600)
"""

HOLD_IN_A_DAEMON = """
import sys, threading, time, krkn_plugins
begun, web = threading.Event(), {"deploymentName": "web"}
def hold():
    with krkn_plugins.fault("ScaleDown", namespace=sys.argv[1], matchers=web, replicas=0, duration="1h"):
        begun.set()
        time.sleep(3600)
threading.Thread(target=hold, daemon=True).start()
assert begun.wait(90)
"""


def test_a_program_that_exits_lifts_the_fault_of_its_daemon_thread(space):
    space.deploy(replicas=1)

    Process(sys.executable, "-c", HOLD_IN_A_DAEMON, space.name).ends(0)

    assert (space.replicas(), space.traces()) == (1, [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGALRM], ids=lambda each: each.name)
def test_a_signal_or_a_timeout_lifts_the_fault(space, number):
    space.deploy(replicas=1)
    space.processes.append(program := Process(sys.executable, "-c", HOLD_AND_SLEEP, space.name))
    program.until_it_says("in the block")
    assert (space.replicas(), space.pods()) == (0, {})

    assert program.signal(number).popen.wait(60) != 0

    assert (space.replicas(), space.traces()) == (1, [])


def test_a_fault_in_a_pod_holds_for_just_the_block(space, repository):
    [pod] = space.deploy(replicas=1)
    url = f"http://{space.get('pod', pod)['status']['podIP']}:8080/"
    fields = {"matchers": WEB, "port": 8080, "status": 503, "duration": "10m", "repository": repository}

    with krkn_plugins.fault("HttpFault", namespace=space.name, **fields) as held:
        assert text_at(url) is None

    assert text_at(url) is not None
    assert (held.report.passed, space.traces()) == (True, []), held.report
    assert held.report["scenarios"][0]["targets"][0]["effect"]["count"] == 1


@pytest.mark.thorough
@pytest.mark.parametrize(("variant", "status"), [("weak", 1), ("fixed", 0)])
def test_the_pytest_example_tells_the_weak_shop_from_the_fixed_one(space, shop_image, variant, status):
    settings = {"SHOP_URL": deploy_shop(space, variant), "SHOP_NAMESPACE": space.name}
    before = space.replicas("recommendations")

    example = Process(sys.executable, "-m", "pytest", "-q", ROOT / "examples/test_shop.py", env=settings).ends(status)

    assert ("HTTP Error" in example.output) == (variant == "weak")
    assert (space.replicas("recommendations"), space.traces()) == (before, [])
