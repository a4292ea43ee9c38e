"""`trend --html` on 1,000 reports: 200 nights of an audit, a failover and three runs with two minutes of load."""

import json
import re
import resource
import subprocess
import time
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import COMMAND
from tests.memory.command_line import audit
from tests.memory.database import DB, Database, journey
from tests.memory.documents import killing, scenario
from tests.memory.servers import Server
from tests.memory.shop import Shop
from tests.memory.test_audit_command import FLAGS, WEAK
from tests.memory.world import new_world

NIGHTS = 200


def _one_night() -> list[str]:
    with new_world() as world:
        Shop(world, *WEAK)
        runs = [audit(world, *FLAGS).wait()]
    with new_world() as world:
        Database(world)
        runs.append(world.run(scenario("Failover", matchers=DB, how="isolate") | {"load": journey()}).wait())
    with new_world() as world:
        Shop(world, Server("web"))
        load = {"url": "http://web:8080/", "rate": 10, "duration": "2m"}
        runs += [world.run(killing(name=f"kill-{each}") | {"load": load}).wait() for each in range(3)]
    return [json.dumps(each.report, indent=2) for each in runs]


def main() -> None:
    reports = _one_night()
    with TemporaryDirectory() as folder:
        for night in range(NIGHTS):
            day = date(2026, 1, 1) + timedelta(days=night)
            for number, text in enumerate(reports):
                Path(folder, f"{day}-{number}.json").write_text(re.sub(r'"\d{4}-\d\d-\d\dT', f'"{day}T', text))
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        output = subprocess.check_output([COMMAND, "trend", folder, "--html", f"{folder}/trend.html"], text=True)
        seconds, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert f"covers {NIGHTS * len(reports):,} runs" in output
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    size = f"{NIGHTS * len(reports):,} reports, {NIGHTS * sum(map(len, reports)) / 1e6:.0f} MB"
    print(f"{size}: {seconds:.1f} s (target 10), {cpu:.1f} s of CPU, at most {after.ru_maxrss / 1024:.0f} MB")
