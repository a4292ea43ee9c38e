"""What the benchmarks share. They run in the lab."""

import json
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.command import ROOT, eventually
from tests.lab.space import OFFLINE, REGISTRY, WEB_IMAGE, is_ready, read, shell

COMMAND = Path(sys.executable).with_name("krkn-plugins")
RELEASED_WHEELS = ROOT / "build/released-wheels"


@contextmanager
def scratch_namespace() -> Iterator[str]:
    name = f"bench-{secrets.token_hex(3)}"
    shell("kubectl", "create", "namespace", name)
    try:
        yield name
    finally:
        shell("kubectl", "delete", "namespace", name, "--wait=false")


def deploy_web(namespace: str, replicas: int) -> None:
    shell("kubectl", "-n", namespace, "create", "deployment", "web", "--image", WEB_IMAGE, "--replicas", replicas)
    shell("kubectl", "-n", namespace, "rollout", "status", "deployment/web")


def settle(namespace: str, replicas: int) -> None:
    """Until the last round's pods are replaced and gone, and the kubelets are idle again."""

    def ready() -> list[bool]:
        return list(map(is_ready, read(f"/api/v1/namespaces/{namespace}/pods")["items"]))

    eventually(lambda: ready() == [True] * replicas)
    time.sleep(1)


def build_images(*tags: str) -> str:
    """Returns their repository."""
    shell(COMMAND, "images", "build", *tags, "--repository", f"{REGISTRY}/bench", "--push", *OFFLINE)
    return f"{REGISTRY}/bench"


@contextmanager
def source_of(commit: str) -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        shell("sh", "-c", f'git -C "$0" archive {commit} | tar -x -C "$1"', ROOT, folder)
        yield Path(folder)


def command_from(source: Path) -> tuple[str, ...]:
    return "env", f"PYTHONPATH={source}", sys.executable, "-Pm", "krkn_plugins"


def document(kind: str, namespace: str, **scenario: object) -> str:
    return json.dumps({"kind": kind, "metadata": {"name": "bench", "namespace": namespace}, "scenario": scenario})


def resident_megabytes(pid: int) -> float:
    [kilobytes] = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1024
