import subprocess
import sys
from pathlib import Path

import pytest

from krkn_plugins.injector.effects.stress_workers import Worker
from krkn_plugins.injector.processes import process_with
from tests.command import eventually

MEBIBYTE = 2**20
# Many kernels count resident pages in batches.
UNCOUNTED = MEBIBYTE


@pytest.fixture
def worker():
    worker = Worker.as_child(60)
    yield worker
    worker.end()
    assert not Path(f"/proc/{worker.process.pid}").exists()


def test_a_worker_burns_with_the_threads_asked_for_and_takes_no_memory_for_it(worker):
    worker.die_first()
    worker.burn(3, 0.2)

    eventually(lambda: worker.cpu_seconds >= 0.1)
    assert (worker.process.field("status", "Threads"), worker.process.read("oom_score_adj")) == ("4", "1000\n")
    assert worker.resident_bytes < MEBIBYTE


def test_a_worker_gets_its_usual_oom_score_back(worker):
    usual = worker.process.read("oom_score_adj")
    worker.die_first()
    eventually(lambda: worker.process.read("oom_score_adj") == "1000\n")

    worker.die_in_turn()

    eventually(lambda: worker.process.read("oom_score_adj") == usual)


def test_a_worker_holds_the_size_among_its_threads(worker):
    worker.hold(3, 20 * MEBIBYTE, reserve=0)

    eventually(worker.has_got_it_all)
    assert 20 * MEBIBYTE - UNCOUNTED <= worker.resident_bytes < 22 * MEBIBYTE


def test_a_worker_takes_nothing_of_the_nodes_reserve(worker):
    worker.hold(1, 64 * MEBIBYTE, reserve=1)
    worker.hold(1, 8 * MEBIBYTE, reserve=0)
    worker.burn(1, 1)

    eventually(lambda: worker.cpu_seconds >= 0.2)
    assert 8 * MEBIBYTE - UNCOUNTED <= worker.resident_bytes < 10 * MEBIBYTE
    assert not worker.has_got_it_all()


def test_a_worker_ends_at_its_own_deadline(worker):
    worker.burn(1, 0.1)
    worker.end_after(0.1)

    eventually(lambda: not worker.is_alive)


def test_a_worker_ends_when_its_injector_is_killed():
    script = (
        f"import os; from {Worker.__module__} import Worker; worker = Worker.as_child(600); worker.burn(2, 0.1); "
        "print(worker.process.pid, flush=True); os.kill(os.getpid(), 9)"
    )
    pid = int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, check=False).stdout)

    eventually(lambda: not ((found := process_with(pid)) and found.live))
