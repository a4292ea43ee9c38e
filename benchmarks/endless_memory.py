"""An unbounded run's memory after 1,000 ticks and after 10,000. Each draws a victim, as a dry run."""

import re
import subprocess

from benchmarks.bench import COMMAND, deploy_web, document, resident_megabytes, scratch_namespace


def main() -> None:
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
