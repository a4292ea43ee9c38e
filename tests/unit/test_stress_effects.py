"""What the stress effects make of the figures that they read."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from krkn_plugins.injector.effect import EffectError
from krkn_plugins.injector.effects import stress as stress_module
from krkn_plugins.injector.effects.cgroups import Counters
from krkn_plugins.injector.effects.stress import Cpu, Memory
from krkn_plugins.injector.effects.stress_workers import Worker
from krkn_plugins.injector.protocol import VERSION, InjectorRequest
from krkn_plugins.injector.stress_worker import BLOCK

MEBIBYTE = 2**20


@pytest.mark.parametrize(
    ("load", "limit", "seconds", "got", "throttled", "missed"),
    [
        (100, 0.3, 5, 0.48, 0, "under half of the 1.50 CPU seconds that it was due"),
        (50, None, 10, 2, 0, "under half of the 5.00 CPU seconds that it was due"),
        (100, 0.3, 5, 0.48, 1, "under half of the 1.50 CPU seconds that it was due"),
        (100, 0.3, 5, 0.48, 20, ""),
        (100, 0.3, 5, 0.75, 0, ""),
        (5, None, 1, 0.01, 0, ""),
    ],
)
def test_a_cpu_stress_is_doubted_only_if_it_was_starved(load, limit, seconds, got, throttled, missed):
    settings = {"container": "none", "workers": 1, "load": load, "cpuLimit": limit}
    stress = Cpu(InjectorRequest(VERSION, Cpu.action, "test", seconds, 0, settings))
    stress._workers = [SimpleNamespace(cpu_seconds=got)]
    stress._first, stress._last = Counters(10, 7, 1, 0), Counters(60, 7 + throttled, 1, 0)

    measure = stress.measure(seconds)

    assert (measure.amount, measure.missed) == (got, missed)


class Container:
    """The clock, the memory, the cgroup and the workers of a stress that lasts 8 seconds."""

    def __init__(self, monkeypatch, kind, resident=0, **settings):
        self.now, self.oom_kills, self.orders = 0.0, 0, []
        monkeypatch.setattr(stress_module, "time", SimpleNamespace(monotonic=lambda: self.now, sleep=self.wait))
        monkeypatch.setattr(stress_module, "processes_of", lambda _: ["the app"])
        settings = {"container": "none", "name": "web", "workers": 1, "memoryLimit": 128 * MEBIBYTE} | settings
        self.stress = kind(InjectorRequest(VERSION, kind.action, "test", 8, 0, settings))
        self.workers = self.stress._workers = [self.worker(resident) for _ in range(2 if kind is Memory else 1)]
        cgroup = SimpleNamespace(counters=lambda: Counters(0, 0, 0, self.oom_kills))
        self.stress._memory = SimpleNamespace(room=lambda: 100 * MEBIBYTE, cgroup=cgroup, workers=list)
        self.stress._first, self.stress._accept_workers = cgroup.counters(), lambda: None
        self.stress.place()

    def wait(self, seconds):
        self.now += seconds

    def worker(self, resident):
        worker = Mock(Worker, is_alive=True, is_gone=True, resident_bytes=resident, idle_bytes=0, cpu_seconds=1)

        def hold(threads, size, block=BLOCK):
            worker.threads = threads
            self.orders.append((size // MEBIBYTE, block // MEBIBYTE))

        worker.hold = hold
        worker.has_got_it_all = lambda: worker.resident_bytes >= (self.orders[-1][0] - 1) * MEBIBYTE
        return worker

    def check_after(self, seconds, mebibytes):
        self.wait(seconds)
        for worker in self.workers:
            worker.resident_bytes = mebibytes * MEBIBYTE
        self.stress.check()

    def end_a_worker(self, after, is_killed):
        next(each for each in self.workers if each.is_alive).is_alive = False
        self.oom_kills += is_killed
        self.check_after(after, 0)


def test_a_size_that_does_not_fit_crosses_the_limit_in_one_block_from_just_below_it(monkeypatch):
    container = Container(monkeypatch, Memory, size=140 * MEBIBYTE)

    container.check_after(0.25, 50)
    assert container.orders == [(88, 2)]
    container.check_after(0.25, 88)
    container.check_after(0.25, 95)
    assert container.orders == [(88, 2), (52, 32)]
    container.end_a_worker(0.25, is_killed=True)
    container.check_after(0.25, 88)
    assert container.orders == [(88, 2), (52, 32), (88, 2)]


def test_a_size_that_does_not_fit_must_get_to_the_limit(monkeypatch):
    container = Container(monkeypatch, Memory, size=140 * MEBIBYTE)
    container.check_after(0.25, 80)

    container.check_after(7.5, 84)

    assert "it ended before it got to the memory limit" in container.stress.measure(8).flaw


@pytest.mark.parametrize(("workers", "threads"), [(3, 3), (256, 4)])
def test_few_threads_hold_the_memory(monkeypatch, workers, threads):
    container = Container(monkeypatch, Memory, size=140 * MEBIBYTE, workers=workers)

    assert container.workers[0].threads == threads


def test_the_ramp_ends_when_the_worker_says_so_though_the_kernels_figure_is_short(monkeypatch):
    container = Container(monkeypatch, Memory, resident=7.75 * MEBIBYTE, size=8 * MEBIBYTE)

    assert (container.orders, container.now) == ([(8, 2)], 0)


@pytest.mark.parametrize(("is_gone", "waited"), [(True, 0), (False, 1)])
def test_the_second_worker_waits_only_for_the_memory_of_the_first(monkeypatch, is_gone, waited):
    container = Container(monkeypatch, Memory, size=140 * MEBIBYTE)
    container.workers[0].is_gone, killed_at = is_gone, container.now

    container.end_a_worker(0, is_killed=True)

    assert (container.orders[1:], round(container.now - killed_at)) == ([(88, 2)], waited)


@pytest.mark.parametrize("is_killed", [False, True])
def test_what_was_held_while_the_injector_stalled_counts_for_all_that_time(monkeypatch, is_killed):
    container = Container(monkeypatch, Memory, size=140 * MEBIBYTE)
    for mebibytes in (0, 2, 4, 88):
        container.check_after(0.25, mebibytes)

    container.end_a_worker(9, is_killed)

    measure = container.stress.measure(10)
    assert (measure.amount, measure.flaw, len(container.orders)) == (88 * MEBIBYTE, "", 2)


def test_what_was_held_for_a_moment_does_not_count_however_often_it_was_read(monkeypatch):
    container = Container(monkeypatch, Memory, size=140 * MEBIBYTE)
    for mebibytes in (88, 88, 88, 88, 2):
        container.check_after(0.25, mebibytes)

    container.wait(6)

    assert "it had only 2 MiB" in container.stress.measure(8).flaw


@pytest.mark.parametrize(("kind", "settings"), [(Cpu, {"load": 10}), (Memory, {"size": 140 * MEBIBYTE})])
def test_a_worker_may_end_by_itself_only_after_the_duration(monkeypatch, kind, settings):
    Container(monkeypatch, kind, **settings).end_a_worker(10, is_killed=False)

    with pytest.raises(EffectError, match="its worker ended"):
        Container(monkeypatch, kind, **settings).end_a_worker(7.5, is_killed=False)
