"""What the benchmarks share. They run in the lab."""

import json
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

COMMAND = Path(sys.executable).with_name("krkn-plugins")


def shell(*arguments: object, stdin: str | None = None) -> str:
    return subprocess.run(list(map(str, arguments)), input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


@contextmanager
def scratch_namespace() -> Iterator[str]:
    name = f"bench-{secrets.token_hex(3)}"
    shell("kubectl", "create", "namespace", name)
    try:
        yield name
    finally:
        shell("kubectl", "delete", "namespace", name, "--wait=false")


def deploy_web(namespace: str, replicas: int) -> None:
    image = f"{os.environ['LAB_REGISTRY']}/lab/web:1"
    shell("kubectl", "-n", namespace, "create", "deployment", "web", "--image", image, "--replicas", replicas)
    shell("kubectl", "-n", namespace, "rollout", "status", "deployment/web")


def document(kind: str, namespace: str, **scenario: object) -> str:
    return json.dumps({"kind": kind, "metadata": {"name": "bench", "namespace": namespace}, "scenario": scenario})


def resident_megabytes(pid: int) -> float:
    [kilobytes] = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1024
