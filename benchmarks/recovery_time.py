"""The recovery time in the report, beside what a watch of its own sees: from the deletion to a new Ready pod."""

import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench import COMMAND, deploy_web, scratch_namespace, settle
from tests.lab.space import api_server, is_ready, read

ROUNDS = 7


def difference(namespace: str, report: Path) -> float:
    before = read(path := f"/api/v1/namespaces/{namespace}/pods")
    known, deleted_at = {pod["metadata"]["uid"] for pod in before["items"]}, None
    query = {"watch": 1, "resourceVersion": before["metadata"]["resourceVersion"], "timeoutSeconds": 60}
    watch = api_server().request("GET", path, fields=query, preload_content=False)
    command = [COMMAND, "inject", "killing", "-n", namespace, "--labels=app=web", "--report", report]
    with watch, subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        for line in watch:
            now, pod = time.time(), json.loads(line)["object"]
            if "deletionTimestamp" in pod["metadata"]:
                deleted_at = deleted_at or now
            elif pod["metadata"]["uid"] not in known and is_ready(pod):
                break
    return json.loads(report.read_text())["scenarios"][0]["targets"][0]["recoveredAfterSeconds"] - (now - deleted_at)


def main() -> None:
    differences = []
    with scratch_namespace() as namespace, TemporaryDirectory() as folder:
        deploy_web(namespace, 3)
        for _ in range(ROUNDS):
            settle(namespace, 3)
            differences.append(abs(difference(namespace, Path(folder, "report.json"))))
    print(f"reported and watched differ by at most {max(differences) * 1000:.0f} ms (target 50 ms)")
