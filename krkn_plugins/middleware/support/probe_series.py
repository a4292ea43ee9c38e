"""Readings of a probe, one after another."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from krkn_plugins.authoring.middleware import TickScope
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.load.spec import Origin
from krkn_plugins.middleware.support.probes import Probe, Reading, as_health
from krkn_plugins.middleware.support.readers import Read, reading
from krkn_plugins.model.errors import Cancelled
from krkn_plugins.model.events import CheckMade

_USUAL_INTERVAL = 1


def settled(read: Read, cancel: Cancel, probe: Probe) -> Reading:
    """The reading that reaches one of its thresholds."""
    last, in_a_row = None, 0
    # One that keeps changing its mind must end too.
    for _ in range(10 * (probe.failure_threshold + probe.success_threshold)):
        found = as_health(partial(read, probe))
        last, in_a_row = found.holds, in_a_row + 1 if found.holds == last else 1
        if in_a_row >= (probe.success_threshold if found.holds else probe.failure_threshold):
            return found
        cancel.sleep(probe.interval)
    return Reading(False, f"it never settled; at last, {found.message}")


@contextmanager
def during(probes: Sequence[Probe], scope: TickScope) -> Iterator[None]:
    """A probe that fails makes the tick fail, and leaves the fault in place."""
    context, measured, ended, latest = scope.context, scope.measured, Cancel(), dict[int, Reading]()

    def watch(read: Read, position: int) -> None:
        probe, failures = probes[position], 0
        with suppress(Cancelled):
            while failures < probe.failure_threshold:
                found = ended.interruptible(lambda: as_health(partial(read, probe)))
                failures = 0 if found.holds else failures + 1
                latest[position] = found._replace(holds=failures < probe.failure_threshold)
                # A pod keeps the pace itself, and each of its readings counts.
                if probe.origin is Origin.HERE or measured.dry_run:
                    ended.sleep(probe.interval)

    with reading(probes, _USUAL_INTERVAL, context, measured, in_turn=True) as read:
        tasks = [Task(partial(watch, read, position)) for position in range(len(probes))]
        try:
            yield
        finally:
            ended.request("the end of the tick")
        for task in tasks:
            task.result()
    for position, probe in enumerate(probes if measured.started or measured.observation else ()):
        if not (found := latest.get(position)):
            measured.doubts.append(f"the probe {probe.name} was not read in time; give a longer duration")
            continue
        context.recorder.record(CheckMade(probe.name, "steadyState.during", found.holds, found.message))
        if not found.holds:
            measured.failed_checks.append(f"not steady during the fault: {probe.name}: {found.message}")
