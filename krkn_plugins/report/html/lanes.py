"""The timeline: bands of lanes, each a row of marks on the one axis."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeVar

from krkn_plugins.model.status import moment
from krkn_plugins.model.words import counted
from krkn_plugins.report import shape
from krkn_plugins.report.html.axis import Axis
from krkn_plugins.report.html.contents import Contents, Excerpt, excerpt, has_failed, title_of, went_wrong
from krkn_plugins.report.html.units import duration, elapsed

MOST_STEP_LANES = 60
MOST_LANES = 20

T = TypeVar("T")


class Mark(NamedTuple):
    start: float
    end: float
    style: str
    hint: str
    height: float = 1
    """A share of its lane's."""
    text: str = ""


@dataclass(frozen=True)
class Lane:
    label: str
    note: str
    marks: list[Mark]
    trouble: bool = False


class Band(NamedTuple):
    title: str
    style: str
    lanes: Excerpt[Lane]


class _Level(NamedTuple):
    start: float
    end: float
    ready: int


def bands(contents: Contents, axis: Axis) -> list[Band]:
    scenarios = contents.report["scenarios"]
    loaded = [each for each in scenarios if each["timeline"]["requests"]]

    def band(title: str, style: str, lanes: Iterable[Lane], limit: int = MOST_LANES) -> Band:
        return Band(title, style, excerpt(list(lanes), limit, lambda lane: lane.trouble))

    found = (
        band("Steps", "spans", _steps(contents, axis), MOST_STEP_LANES),
        band("Faults", "spans", (_faults(each, axis) for each in scenarios if each["targets"])),
        band("Failovers", "spans", (_failover(each, each["failover"]) for each in scenarios if "failover" in each)),
        band("Lost writes", "spans", (_losses(each, each["writes"]) for each in scenarios if "writes" in each)),
        band("Ready replicas", "chart", _ready(scenarios, axis)),
        band("Request errors", "chart", (_errors(each, axis) for each in loaded)),
        band("Latency, p99", "chart", (_latency(each, axis) for each in loaded)),
        band("Probes and checks", "points", _checks(scenarios, axis)),
    )
    return [each for each in found if each.lanes.total]


def _steps(contents: Contents, axis: Axis) -> Iterator[Lane]:
    def lane(label: str, state: str, part: shape.Progress | shape.Scenario, trouble: bool) -> Lane:
        start, end = moment(part["startTime"]), moment(part["endTime"])
        marks = [] if start is None else [Mark(start, end or axis.end, state.lower(), part["message"] or state)]
        took = f", {elapsed(part['startTime'], part['endTime'])}" if start and end else ""
        return Lane(label, state.lower() + took, marks, trouble)

    for workflow in contents.all_workflows:
        prefix = f"{workflow['name']}/" if len(contents.all_workflows) > 1 else ""
        for step in workflow["templateStatuses"]:
            yield lane(prefix + step["name"], step["phase"], step, has_failed(step))
    for scenario in contents.report["scenarios"]:
        if "workflow" not in scenario:
            yield lane(title_of(scenario), scenario["verdict"], scenario, went_wrong(scenario))


def _faults(scenario: shape.Scenario, axis: Axis) -> Lane:
    faults, recoveries = [], []
    for target in scenario["targets"]:
        if (at := moment(target["at"])) is not None:
            name, lifted = f"{target['kind']} {target['name']}", moment(target["liftedAt"]) or at
            faults.append(Mark(at, lifted, "skipped" if scenario["dryRun"] else "fault", f"{target['action']} {name}"))
            if (seconds := target["recoveredAfterSeconds"]) is not None:
                recoveries.append(Mark(lifted, lifted + seconds, "recovery", f"{name} took {duration(seconds)}"))
    note = "dry run" if scenario["dryRun"] else counted(len(scenario["targets"]), "fault")
    return Lane(title_of(scenario), note, [*_merged(recoveries, axis), *_merged(faults, axis)], went_wrong(scenario))


def _failover(scenario: shape.Scenario, change: shape.Failover) -> Lane:
    if change["seconds"] is None:
        return Lane(title_of(scenario), "no pod took over", [], trouble=True)
    said = f"{change['from']} to {change['to']}, {duration(change['seconds'])}"
    return Lane(title_of(scenario), said, [Mark(change["at"] - change["seconds"], change["at"], "recovery", said)])


def _losses(scenario: shape.Scenario, writes: shape.Writes) -> Lane:
    marks = [
        Mark(each["at"], each["at"] + each["seconds"], "failed", f"{each['count']:,} lost") for each in writes["losses"]
    ]
    note = "not read back" if writes["lost"] is None else f"{writes['lost']:,} of {writes['acknowledged']:,} lost"
    return Lane(title_of(scenario), note, marks, writes["lost"] != 0)


def _ready(scenarios: list[shape.Scenario], axis: Axis) -> Iterator[Lane]:
    """A count is drawn until the next one or its scenario's end, so a lane may have gaps."""
    workloads: dict[tuple[str, str], list[_Level]] = defaultdict(list)
    for scenario in scenarios:
        changes = defaultdict(list)
        for point in scenario["timeline"]["ready"]:
            changes[point["workload"]].append((point["at"], point["ready"]))
        last = (moment(scenario["endTime"]) or axis.end, 0)
        for workload, points in changes.items():
            for (start, ready), (end, _) in pairwise([*points, last]):
                workloads[scenario["namespace"], workload].append(_Level(start, end, ready))
    for (_, workload), levels in workloads.items():
        least, most = min(each.ready for each in levels), max(each.ready for each in levels)
        marks = []
        for group in _by_column(levels, lambda each: each.start, axis):
            lowest = min(group, key=lambda each: each.ready)
            for start, end, ready in dict.fromkeys((group[0], lowest, group[-1])):
                marks.append(Mark(start, end, "ready", f"{ready} Ready", ready, str(ready)))
        summary = f"always {most}" if least == most else f"between {least} and {most}"
        yield Lane(workload, summary, _scaled(marks), least == 0)


def _errors(scenario: shape.Scenario, axis: Axis) -> Lane:
    marks, failed = [], 0
    for start, end, slices in _slices(scenario, axis):
        requests, errors = sum(each["requests"] for each in slices), sum(each["errors"] for each in slices)
        hint, failed = f"{errors} of {requests} failed", failed + errors
        marks.append(Mark(start, end, "failed" if errors else "passed", hint, errors / (requests or 1)))
    note = f"{failed:,} failed, peak {_peak(marks):.1%}" if failed else "none failed"
    return Lane(title_of(scenario), note, _scaled(marks), failed > 0)


def _latency(scenario: shape.Scenario, axis: Axis) -> Lane:
    marks = [
        Mark(start, end, "latency", f"p99 {duration(p99)}", p99)
        for start, end, slices in _slices(scenario, axis)
        if (p99 := max(each["p99"] or 0 for each in slices))
    ]
    note = f"peak {duration(_peak(marks))}" if marks else "no answers"
    return Lane(title_of(scenario), note, _scaled(marks), went_wrong(scenario))


def _checks(scenarios: list[shape.Scenario], axis: Axis) -> Iterator[Lane]:
    named = defaultdict(list)
    for check in (each for scenario in scenarios for each in scenario["checks"]):
        named[check["name"]].append(check)
    for name, checks in named.items():
        marks = [
            Mark(at, at, "passed" if each["passed"] else "failed", f"{each['type']}: {each['message']}")
            for each in checks
            if (at := moment(each["at"])) is not None
        ]
        groups = _by_column(marks, lambda mark: mark.start, axis)
        worst = [min(group, key=lambda mark: mark.style == "passed") for group in groups]
        passed = sum(each["passed"] for each in checks)
        yield Lane(name, f"{passed:,} of {len(checks):,} passed", worst, passed < len(checks))


def _slices(scenario: shape.Scenario, axis: Axis) -> Iterator[tuple[float, float, list[shape.RequestSlice]]]:
    for group in _by_column(scenario["timeline"]["requests"], lambda each: each["at"], axis):
        yield group[0]["at"], group[-1]["at"] + group[-1]["seconds"], group


def _peak(marks: list[Mark]) -> float:
    return max((each.height for each in marks), default=0)


def _scaled(marks: list[Mark]) -> list[Mark]:
    peak = _peak(marks) or 1
    return [each._replace(height=each.height / peak) for each in marks]


def _merged(marks: list[Mark], axis: Axis) -> Iterator[Mark]:
    for group in _by_column(marks, lambda mark: mark.start, axis):
        more = f", and {len(group) - 1:,} more" if group[1:] else ""
        yield group[0]._replace(end=max(each.end for each in group), hint=group[0].hint + more)


def _by_column(items: Sequence[T], time_of: Callable[[T], float], axis: Axis) -> Iterable[list[T]]:
    columns = defaultdict(list)
    for item in sorted(items, key=time_of):
        columns[axis.column(time_of(item))].append(item)
    return columns.values()
