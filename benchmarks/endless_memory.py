"""An unbounded run's memory after 1,000 ticks and after 10,000. Each draws a victim, as a dry run.

And that of a run with one long load.
"""

import re
import subprocess
import time

from benchmarks.bench import COMMAND, deploy_web, document, resident_megabytes, scratch_namespace
from tests.lab.servers import http_server

EARLY_SECONDS, LATE_SECONDS = 90, 600


def main() -> None:
    many_ticks()
    long_load()


def long_load() -> None:
    with scratch_namespace() as namespace, http_server(lambda _: (200, "")) as url:
        text = document("DevDemo", namespace, when="once", load={"url": url, "rate": 200, "duration": "1h"})
        with subprocess.Popen([COMMAND, "run", "-"], text=True, stdin=subprocess.PIPE) as run:
            with run.stdin:
                run.stdin.write(text)
            time.sleep(EARLY_SECONDS)
            early = resident_megabytes(run.pid)
            time.sleep(LATE_SECONDS - EARLY_SECONDS)
            late = resident_megabytes(run.pid)
            run.terminate()
    print(f"memory of a load, after {LATE_SECONDS}s / after {EARLY_SECONDS}s: {late / early:.3f}x ({late:.0f} MB)")


def many_ticks() -> None:
    sizes = {}
    with scratch_namespace() as namespace:
        deploy_web(namespace, 3)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen([COMMAND, "run", "-", "--dry-run"], text=True, **pipes) as run:
            with run.stdin:
                run.stdin.write(document("Killing", namespace, interval="1ms", matchers={"labels": "app=web"}))
            for line in run.stderr:
                if tick := re.search(r" tick (1000|10000) ", line):
                    sizes[int(tick[1])] = resident_megabytes(run.pid)
                    if len(sizes) == 2:
                        run.terminate()
    print(f"memory, tick 10,000 / tick 1,000: {sizes[10_000] / sizes[1000]:.3f}x ({sizes[10_000]:.0f} MB)")
