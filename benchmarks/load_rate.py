"""The load generator on one core, beside wrk on the same core. The server has another."""

import json
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import COMMAND, document, scratch_namespace
from tests.lab.space import shell

SECONDS = 10
URL = "http://127.0.0.1:18080/"
SERVER = """
from aiohttp import web
async def answer(request): return web.Response(text="ok")
app = web.Application()
app.router.add_get("/", answer)
web.run_app(app, host="127.0.0.1", port=18080, access_log=None)
"""


def generate(namespace: str, rate: int) -> tuple[float, bool]:
    load = {
        "vus": rate // 100,
        "duration": f"{SECONDS}s",
        "requests": {"method": "GET", "url": URL, "interval": "10ms"},
    }
    with TemporaryDirectory() as folder:
        report, text = Path(folder, "report.json"), document("DevDemo", namespace, when="once", load=load)
        shell("taskset", "-c", 0, COMMAND, "run", "-", "--report", report, stdin=text)
        measured = json.loads(report.read_text())["scenarios"][0]["load"]
    return (measured["total"]["requests"] - measured["total"]["errors"]) / SECONDS, measured["keptRate"]


def main() -> None:
    server = subprocess.Popen(["taskset", "-c", "1", sys.executable, "-uc", SERVER], stdout=subprocess.PIPE)
    try:
        assert server.stdout and server.stdout.readline()
        [most] = re.findall(r"Requests/sec:\s*(\d+)", shell("taskset", "-c", 0, "wrk", "-t1", f"-d{SECONDS}", URL))
        print(f"wrk, flat out: {int(most):,} a second")
        with scratch_namespace() as namespace:
            for rate in (2000, 50_000):
                answered, kept = generate(namespace, rate)
                ratios = f"{answered / rate:.3f}x of that, {answered / int(most):.2f}x of wrk"
                print(f"load at {rate:,} a second: {answered:,.0f} ({ratios}); the report has keptRate {kept}")
    finally:
        server.kill()
