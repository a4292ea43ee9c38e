"""Chaos Mesh's Schedule, and the `scheduler` of its first version."""

import math
from itertools import pairwise

from pydantic import PositiveInt

from krkn_plugins.documents.formats.chaos_mesh_faults import fault_steps
from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Step, in_turn, pause
from krkn_plugins.documents.formats.robfig import robfig_cron
from krkn_plugins.model.cron import ScheduleCron
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import folded

_FAULT_BLOCKS = (
    *("awsChaos", "azureChaos", "blockChaos", "dnsChaos", "gcpChaos", "httpChaos", "ioChaos", "jvmChaos"),
    *("kernelChaos", "networkChaos", "physicalmachineChaos", "podChaos", "stressChaos", "timeChaos"),
)
_TIMES_COMPARED = 200


def spec_in(holder: Fields, kind: str) -> Fields:
    """The block that a Schedule's or a template's type names."""
    keys = (*_FAULT_BLOCKS, "workflow")
    key = next((each for each in keys if folded(each) == folded(kind)), kind)
    holder.left_out(*(each for each in keys if each != key), why=f"is not used by a {kind}, in Chaos Mesh either")
    holder.block(key).left_out("scheduler", why="is not used in this place, in Chaos Mesh either")
    return holder.block(key)


def scheduled_fault(name: str, spec: Fields, home: str) -> list[Step]:
    block = spec_in(spec, spec.require("type", str))
    steps = fault_steps(spec, "type", name, block, home)
    if "duration" not in block and any(each.fields.get("duration") for each in steps):
        block.refuse("duration", "is required in a Schedule: without it, the first run never ends in Chaos Mesh")
    return steps


def put_on_schedule(steps: list[Step], spec: Fields) -> None:
    cron, deadline = _read_schedule(steps, spec)
    _put_on(steps, cron, spec, "schedule")
    for each in steps:
        each.fields |= {"catchUp": True, "catchUpWithin": None if cron.every else deadline}


def put_on_old_scheduler(steps: list[Step], scheduler: Fields) -> None:
    scheduler.note("cron", "repeats the fault, as in Chaos Mesh 1; later versions do not know `scheduler`")
    _put_on(steps, robfig_cron(scheduler, "cron", "Chaos Mesh"), scheduler, "cron")


def repeated(steps: list[Step], spec: Fields, limit: float) -> list[Step]:
    """A Schedule in a Workflow, which ends at its deadline."""
    period = _read_schedule(steps, spec)[0].every
    if not period or limit == math.inf:
        spec.refuse("schedule", "inside a workflow, only `@every` with a deadline can be honoured")
    _require_side_by_side(steps, spec, "schedule")
    if period >= limit:
        spec.note("schedule", "is left out, since the deadline comes first")
        return pause(limit, spec)
    left = limit - period
    for each in steps:
        if held := min(each.fields.get("duration") or 0, left):
            each.fields["duration"] = Duration(held)
        # A round may end at the deadline, give or take a second, but not outlast it.
        each.fields |= {"repeatEvery": period, "repeatFor": Duration(left - held + min(held, 1))}
    return [*in_turn([pause(period, spec), steps]), *pause(limit, spec)]


def _read_schedule(steps: list[Step], spec: Fields) -> tuple[ScheduleCron, Duration | None]:
    """Its times, and how late a run may start."""
    spec.harmless("historyLimit", why="it only says how many finished objects are kept")
    cron, seconds = robfig_cron(spec, "schedule", "Chaos Mesh"), spec.get("startingDeadlineSeconds", PositiveInt)
    if seconds and cron.every and seconds < cron.every:
        # It counts the period from that long ago, so the next run always lies ahead.
        spec.refuse("startingDeadlineSeconds", f"is below the period of {cron.every}, so Chaos Mesh never starts a run")
    may_overlap = spec.choice("concurrencyPolicy", ("Forbid", "Allow"), "Forbid") == "Allow"
    lengths = {each.fields.get("duration") or each.fields.get("wait") or 0 for each in steps}
    if max(lengths, default=0) > (gap := _shortest_gap(cron)):
        outlasts = f"a run of {Duration(max(lengths))} outlasts the period of {Duration(gap)}"
        if may_overlap:
            spec.refuse("concurrencyPolicy", f"{outlasts}, and runs cannot overlap here; write Forbid")
        if len(lengths) > 1:
            spec.refuse("schedule", f"{outlasts}, and its shorter steps cannot wait for the others here")
    return cron, Duration(seconds) if seconds else None


def _shortest_gap(cron: ScheduleCron) -> float:
    if cron.every:
        return cron.every
    times = [cron.next_after(1e9)]
    while len(times) < _TIMES_COMPARED:
        times.append(cron.next_after(times[-1]))
    return min(later - earlier for earlier, later in pairwise(times))


def _require_side_by_side(steps: list[Step], holder: Fields, key: str) -> None:
    if any(each.after or not each.kind for each in steps):
        holder.refuse(key, "steps that follow each other cannot have a schedule here; run them from a CronJob")


def _put_on(steps: list[Step], cron: ScheduleCron, holder: Fields, key: str) -> None:
    _require_side_by_side(steps, holder, key)
    for each in steps:
        each.fields["cron"], each.keys["cron"] = cron, holder.place(key)
