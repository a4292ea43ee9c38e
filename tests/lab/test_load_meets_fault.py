"""A limit judges only the load, so a pass needs the load itself to have met the fault."""

import re
import threading
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import pytest

from tests.command import Process, eventually
from tests.lab.injectors import deploy_probed
from tests.lab.space import WEB, is_ready

# /weak and /resilient call the backend. Given URLs, it also calls them all the time, as any other caller would.
_APP = """
import contextlib, http.server, sys, threading, time, urllib.request
backend, *polled = sys.argv[1:]
def works(url):
    with contextlib.suppress(OSError): return urllib.request.urlopen(url, timeout=1).read() == b""
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def log_message(self, *_): pass
    def do_GET(self):
        worked = self.path not in ("/weak", "/resilient") or works(backend)
        self.send_response(200 if worked or self.path == "/resilient" else 502)
        self.send_header("Content-Length", "0")
        self.end_headers()
for port in (8080, 8081):
    threading.Thread(target=http.server.ThreadingHTTPServer(("", port), Handler).serve_forever).start()
print("listening", flush=True)
while True: time.sleep(0.05); [works(each) for each in polled]
"""
FAILS = {"port": 8080, "status": 503}
DELAYS = {"latency": "300ms"}
OTHER = {"podSelector": {"app": "other"}}


class Apps:
    def __init__(self, space, repository):
        self.space, self.repository = space, repository

    def start(self, name, backend="", polls=()):
        """Its address."""
        command = ["python3", "-c", _APP, f"http://{backend}:8080/", *polls]
        container = {"name": "app", "image": f"{self.repository}:network-delay", "command": command}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
        self.space.apply("v1", "Pod", name, {"app": name}, spec=spec)
        eventually(lambda: is_ready(self.space.get("pod", name)) and self.space.kubectl("logs", name), 240)
        return self.space.get("pod", name)["status"]["podIP"]

    def forward(self, name):
        process = Process("kubectl", "-n", self.space.name, "port-forward", name, ":8080")
        self.space.processes.append(process)
        return "http://" + eventually(lambda: re.search(r"127\.0\.0\.1:\d+", process.output))[0]

    def run(self, kind, target, url, origin="here", **fields):
        load = {"url": url, "vus": 2, "from": origin, "maxErrorRate": "1%"}
        flags = ["--repository", self.repository]
        return self.space.inject(kind, flags=flags, matchers={"podName": target}, duration="3s", load=load, **fields)


@pytest.fixture
def apps(space, repository):
    return Apps(space, repository)


def assert_the_load_missed_it(run, advice):
    run.ends(1)
    assert run.report["verdict"] == "inconclusive", run.output
    assert run.scenario["targets"][0]["effect"]["count"] > 0
    assert advice in run.scenario["message"]


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("HttpFault", FAILS),
        ("NetworkDelay", DELAYS),
        pytest.param("NetworkLoss", {"percent": 50}, marks=pytest.mark.thorough),
        pytest.param("NetworkPartition", OTHER, marks=pytest.mark.thorough),
    ],
)
def test_a_forwarded_load_does_not_meet_a_fault_on_the_pods_callers(apps, kind, fields):
    apps.start("other", polls=[f"http://{apps.start('front')}:8080/"])

    assert_the_load_missed_it(apps.run(kind, "front", apps.forward("front"), **fields), "`from: cluster`")


@pytest.mark.parametrize(
    ("kind", "fields", "origin"),
    [
        ("HttpFault", FAILS | {"path": "/cart"}, "cluster"),
        pytest.param("HttpFault", {"port": 8081, "delay": "300ms"}, "here", marks=pytest.mark.thorough),
        ("NetworkDelay", DELAYS | OTHER, "cluster"),
    ],
)
def test_a_direct_load_does_not_meet_a_fault_that_is_aimed_at_other_calls(apps, kind, fields, origin):
    front = apps.start("front")
    apps.start("other", polls=[f"http://{front}:8080/cart", f"http://{front}:8081/"])

    assert_the_load_missed_it(apps.run(kind, "front", f"http://{front}:8080/", origin, **fields), "aim the fault")


@pytest.mark.parametrize(
    ("target", "fields"), [("front", {"podSelector": {"app": "back"}, "status": 503}), ("back", FAILS)]
)
def test_a_forwarded_load_meets_a_fault_behind_the_pod(apps, target, fields):
    apps.start("front", backend=apps.start("back"))
    url = apps.forward("front")

    apps.run("HttpFault", target, f"{url}/resilient", **fields).ends(0)
    weak = apps.run("HttpFault", target, f"{url}/weak", **fields).ends(1)

    assert weak.report["verdict"] == "failed"


@pytest.mark.thorough
def test_a_forwarded_load_meets_a_partition_from_the_backend(apps):
    apps.start("front", backend=apps.start("back"), polls=["http://127.0.0.1:8080/resilient"])

    apps.run("NetworkPartition", "front", apps.forward("front"), podSelector={"app": "back"}).ends(0)


def test_the_pods_own_calls_over_loopback_do_not_spoil_a_load_from_the_cluster(apps):
    front = apps.start("front", polls=["http://127.0.0.1:8080/"])

    apps.run("NetworkDelay", "front", f"http://{front}:8080/", "cluster", latency="1ms").ends(0)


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
