"""One workflow, then bursts of 20 at once, each a delay of no length: the time until all are done, and the memory."""

import json
import secrets
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import build_images, resident_megabytes, scratch_namespace
from tests.command import eventually
from tests.lab.controller import GROUP, admit, deploy_controller
from tests.lab.space import delay, read, shell

BURSTS = 6


def complete(namespace: str, count: int) -> float:
    body = {"apiVersion": GROUP, "kind": "ChaosWorkflow", "spec": {"templates": [delay("rest", "0s")]}}
    items = [body | {"metadata": {"name": f"drill-{secrets.token_hex(4)}"}} for _ in range(count)]

    def all_completed() -> bool:
        stored = read(f"/apis/{GROUP}/namespaces/{namespace}/chaosworkflows")["items"]
        phases = {each.get("status", {}).get("phase") for each in stored}
        assert "Failed" not in phases, stored
        return phases == {"Completed"}

    started = time.monotonic()
    shell(
        "kubectl",
        "-n",
        namespace,
        "apply",
        "-f-",
        stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}),
    )
    eventually(all_completed, 600)
    return time.monotonic() - started


def main() -> None:
    with TemporaryDirectory() as folder, scratch_namespace() as namespace:
        deploy_controller(Path(folder), f"--repository={build_images('workflow')}")
        admit(namespace)
        complete(namespace, 2)  # So that the nodes have the image.
        pid = int(shell("pgrep", "--newest", "--full", "krkn_plugins controller"))
        one, idle = complete(namespace, 1), resident_megabytes(pid)
        bursts = [(complete(namespace, 20), resident_megabytes(pid)) for _ in range(BURSTS)]
    twenty = bursts[0][0]
    print(f"20 workflows / 1: {twenty / one:.1f}x ({twenty:.1f} s)")
    print(f"memory: {idle:.0f} MB before, and after each burst {[round(size) for _, size in bursts]}")
