"""A limit judges only the load, so a pass needs the load itself to have met the fault."""

import threading
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from tests.lab.injectors import deploy_probed
from tests.lab.space import WEB

DELAYS = {"latency": "300ms"}


@contextmanager
def calls_from_the_node(url):
    def call():
        while not ended.wait(0.5):
            with suppress(OSError):
                urlopen(url, timeout=1).close()

    ended = threading.Event()
    threading.Thread(target=call, daemon=True).start()
    yield
    ended.set()


def test_a_pod_that_lost_its_readiness_has_felt_the_fault(space, repository):
    with calls_from_the_node(deploy_probed(space, failures=1)):
        flags = ["--repository", repository, "--strict"]
        run = space.inject("NetworkPartition", flags=flags, matchers=WEB, duration="5s", cidrs=["0.0.0.0/0"]).ends(0)

    assert run.scenario["targets"][0]["effect"]["observed"]


def test_a_slow_load_that_is_taken_for_probes_has_felt_the_fault(space, repository):
    load = {"url": deploy_probed(space, failures=30), "vus": 1, "requests": {"interval": "0.5s"}, "maxErrorRate": 0}

    run = space.inject(
        "NetworkDelay", flags=["--repository", repository], matchers=WEB, duration="4s", load=load, **DELAYS
    )

    assert run.ends(0).scenario["targets"][0]["effect"]["observed"]
