"""What a fault costs the traffic that it does not match, how exact a delay is, and how closely faults start."""

import statistics
import time
from datetime import datetime
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import build_images, scratch_namespace
from krkn_plugins.model.image import tag_of
from tests.command import eventually
from tests.lab.echo import Echo
from tests.lab.injectors import lift, start
from tests.lab.servers import text_at
from tests.lab.shop import build_shop
from tests.lab.space import REGISTRY, WEB, Space

ROUNDS = 21
ELSEWHERE = {"cidrs": ["192.0.2.0/24"]}
UNMATCHED = {
    "NetworkDelay": {"latency": "100ms"},
    "NetworkLoss": {"percent": 100},
    "NetworkBandwidth": {"rate": "1mbit"},
    "NetworkPartition": {},
    "ConnectionReset": {},
    "HttpFault": {"status": 503},
}


def unmatched_throughput(space: Space, repository: str, echo: Echo, twin: Echo) -> None:
    """The twin has no fault, and the two take turns."""
    for kind, fields in UNMATCHED.items():
        run = start(space, repository, kind, **fields, **ELSEWHERE)
        ratio = statistics.median(echo.bits_a_second(0.5, 0.1) / twin.bits_a_second(0.5, 0.1) for _ in range(ROUNDS))
        lift(run)
        print(f"{kind}: unmatched traffic keeps {ratio:.2f} of its throughput")


def exact_delay(space: Space, repository: str, echo: Echo) -> None:
    usual = echo.delay()
    for milliseconds in (20, 200):
        run = start(space, repository, "NetworkDelay", latency=f"{milliseconds}ms")
        ratio = (echo.delay() - usual) * 1000 / milliseconds
        lift(run)
        print(f"a delay of {milliseconds} ms is {ratio:.3f} of that, by {run.scenario['targets'][0]['detail']}")


def median_milliseconds(address: str) -> float:
    connection, times = HTTPConnection(address, 8080), []
    for _ in range(2000):
        began = time.perf_counter()
        connection.request("GET", "/")
        connection.getresponse().read()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def proxy_latency(space: Space, repository: str) -> None:
    variables = ("--env=SERVICE=recommendations", "--env=VARIANT=fixed")
    space.kubectl("run", "api", "--image", f"{REGISTRY}/lab/shop:1", *variables)
    space.ready(1, "run=api")
    address = space.get("pod", "api")["status"]["podIP"]
    eventually(lambda: text_at(f"http://{address}:8080/"))
    usual = median_milliseconds(address)
    run = start(space, repository, "HttpFault", matchers={"podName": "api"}, port=8080, status=503, path="/other")
    proxied = median_milliseconds(address)
    lift(run)
    print(
        f"an unmatched request gains {proxied - usual:.2f} ms in HttpFault ({proxied / usual:.1f}x of {usual:.2f} ms)"
    )


def start_spread(space: Space, repository: str) -> None:
    space.deploy(replicas=20)
    run = space.inject(
        "NetworkLoss", flags=["--repository", repository], matchers=WEB, count=20, percent=1, duration="5s"
    )
    starts = [datetime.fromisoformat(each["at"]).timestamp() for each in run.ends(0, timeout=600).scenario["targets"]]
    print(f"on {len(starts)} pods, the faults start within {max(starts) - min(starts):.2f} s")


def main() -> None:
    build_shop()
    repository = build_images(*map(tag_of, UNMATCHED))
    with scratch_namespace() as namespace, TemporaryDirectory() as folder:
        space = Space(namespace, Path(folder))
        echo, twin = Echo(space, repository), Echo(space, repository, "twin")
        unmatched_throughput(space, repository, echo, twin)
        exact_delay(space, repository, echo)
        proxy_latency(space, repository)
        start_spread(space, repository)
