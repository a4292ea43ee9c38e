"""A journey of three steps on one core, beside Locust on the same core. The server has another."""

import json
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import COMMAND, document, scratch_namespace
from tests.command import ROOT
from tests.lab.space import shell

SECONDS, USERS = 20, 50
URL = "http://127.0.0.1:18080"
SERVER = """
from aiohttp import web
async def answer(request):
    if request.path == "/login": return web.json_response({"token": "t"})
    if request.headers.get("Authorization") != "Bearer t": return web.Response(status=401)
    if request.method == "POST": return web.json_response({"id": (await request.json())["ref"]}, status=201)
    return web.json_response({"shipped": True})
app = web.Application()
app.router.add_route("*", "/{path:.*}", answer)
web.run_app(app, host="127.0.0.1", port=18080, access_log=None)
"""
JOURNEY = {
    "url": URL,
    "vus": USERS,
    "connections": "reuse",
    "login": [{"method": "POST", "path": "/login", "body": {"user": "a"}, "capture": {"token": "$.token"}}],
    "headers": {"Authorization": "Bearer {{token}}"},
    "steps": [
        {"path": "/"},
        {"method": "POST", "path": "/orders", "body": {"ref": "{{id}}"}, "capture": {"order": "$.id"}},
        {"path": "/orders/{{order}}", "expect": {"json": {"$.shipped": True}}},
    ],
}
LOCUST = """
import uuid, locust
class Buyer(locust.%s):
    def on_start(self):
        self.headers = {"Authorization": "Bearer " + self.client.post("/login", json={"user": "a"}).json()["token"]}
    @locust.task
    def buy(self):
        self.client.get("/", headers=self.headers)
        order = self.client.post("/orders", json={"ref": str(uuid.uuid4())}, headers=self.headers).json()["id"]
        assert self.client.get(f"/orders/{order}", name="/order", headers=self.headers).json()["shipped"]
"""


def ours(namespace: str, requests_a_second: int) -> tuple[int, bool]:
    """The requests of the journeys that succeeded, and whether it kept its rate."""
    load = JOURNEY | {"rate": requests_a_second / 3, "duration": f"{SECONDS}s"}
    with TemporaryDirectory() as folder:
        report, text = Path(folder, "report.json"), document("DevDemo", namespace, when="once", load=load)
        shell("taskset", "-c", 0, COMMAND, "run", "-", "--report", report, stdin=text)
        measured = json.loads(report.read_text())["scenarios"][0]["load"]
    return 3 * (measured["total"]["requests"] - measured["total"]["errors"]), measured["keptRate"]


def locust(user: str) -> int:
    with TemporaryDirectory() as folder:
        (file := Path(folder, "buyer.py")).write_text(LOCUST % user)
        flags = ("--headless", "--json", "-f", file, "-H", URL, "-u", USERS, "-r", USERS, "-t", SECONDS)
        names = json.loads(shell("taskset", "-c", 0, ROOT / "build/locust/bin/locust", *flags))
    return sum(each["num_requests"] - each["num_failures"] for each in names)


def cpu_of(work: Callable[[], tuple[int, bool]]) -> tuple[int, bool, float]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return *work(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    server = subprocess.Popen(["taskset", "-c", "1", sys.executable, "-uc", SERVER], stdout=subprocess.PIPE)
    try:
        assert server.stdout and server.stdout.readline()
        theirs = {user: locust(user) / SECONDS for user in ("HttpUser", "FastHttpUser")}
        print(f"Locust, flat out: {', '.join(f'{rate:,.0f} a second with {user}' for user, rate in theirs.items())}")
        with scratch_namespace() as namespace:
            highest = 0.0
            for rate in (1000, *range(2000, 50_000, 500)):
                answered, kept, cpu = cpu_of(partial(ours, namespace, rate))
                print(
                    f"at {rate:,} a second: {answered / SECONDS:,.0f}, keptRate {kept}, {cpu / SECONDS:.0%} of the core"
                )
                if not kept or answered < 0.99 * rate * SECONDS:
                    break
                highest = answered / SECONDS
        ratios = (f"{highest / rate:.2f}x of {user}" for user, rate in theirs.items())
        print(f"the highest that it kept: {', '.join(ratios)}")
    finally:
        server.kill()
