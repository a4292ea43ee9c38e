"""How a workflow's cost grows with its size: the pure engine alone, and the whole process on the lab."""

import json
import subprocess
import time
from collections.abc import Callable
from functools import partial

from benchmarks.bench import COMMAND, scratch_namespace
from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.workflow.engine.messages import Began, Close, Closed, Input, Timer
from krkn_plugins.workflow.engine.state import Checkpoint, restore
from krkn_plugins.workflow.engine.step import step
from krkn_plugins.workflow.graph import Graph

ROUNDS = 5


def document(shape: str, size: int, namespace: str) -> bytes:
    def parents(index: int) -> list[str]:
        return [] if index == 0 else [f"s{index - 1 if shape == 'chain' else 0}"]

    templates = [
        {"name": f"s{index}", "type": "delay", "delay": {"duration": "0s"}, "dependencies": parents(index)}
        for index in range(size)
    ]
    metadata = {"name": shape, "namespace": namespace}
    return json.dumps({"kind": "ChaosWorkflow", "metadata": metadata, "spec": {"templates": templates}}).encode()


def drive(graph: Graph) -> None:
    state = restore(graph, Checkpoint())
    inputs: list[Input] = [Began(0)]
    while inputs:
        state, commands = step(state, inputs.pop())
        inputs += (each for each in commands if isinstance(each, Timer))
        inputs += (Closed(0) for each in commands if isinstance(each, Close))
    assert state.overall.phase == "Completed"


def run(content: bytes) -> None:
    subprocess.run([COMMAND, "run", "-"], input=content, capture_output=True, check=True)


def best_in_turns(*jobs: Callable[[], None]) -> list[float]:
    def timed(job: Callable[[], None]) -> float:
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    return [min(times) for times in zip(*([timed(job) for job in jobs] for _ in range(ROUNDS)), strict=True)]


def main() -> None:
    with scratch_namespace() as namespace:
        for shape in ("chain", "fan"):
            one, hundred, thousand = (document(shape, size, namespace) for size in (1, 100, 1000))
            graphs = (assemble(read_bytes(each, shape)).workflows[0].graph for each in (hundred, thousand))
            small, large = best_in_turns(*(partial(drive, graph) for graph in graphs))
            print(f"{shape}: engine, 1,000 templates / 100: {large / small:.1f}x ({large:.3f}s; linear is 10x)")
            small, large = best_in_turns(partial(run, one), partial(run, thousand))
            print(f"{shape}: process, 1,000 delays / 1: {large / small:.1f}x ({large:.2f}s; the target is at most 5x)")
