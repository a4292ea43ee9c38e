"""The little that a trend keeps of each report, so that any number of them fit in memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from krkn_plugins.model.verdicts import Phase, Verdict, worst
from krkn_plugins.report import shape
from krkn_plugins.report.compare import figures_of
from krkn_plugins.report.trend.findings import Audit, audits_in

LOST, DUPLICATED = "the lost writes", "the duplicated writes"
ERRORS = "the share of failed requests"
HELD, BROKE = "the value that held", "the value that broke"


class Key(NamedTuple):
    namespace: str
    title: str


@dataclass
class Result:
    """Of one scenario or workflow in one run. What was not measured is not among its figures."""

    key: Key
    at: datetime
    verdict: Verdict
    message: str
    kind: str = ""
    figures: dict[str, float] = field(default_factory=dict)
    rate: float = 0
    search: shape.Search | None = None


@dataclass
class Run:
    id: str
    cluster: str
    start: datetime
    end: datetime
    is_dry: bool
    results: list[Result]
    audits: list[Audit]


def run_of(report: shape.Report) -> Run:
    """Raises ValueError or OverflowError for a time or a number that no run writes."""
    if not report["startTime"]:
        raise ValueError("it has no startTime")
    start = _time(report["startTime"])
    own = [each for each in report["scenarios"] if "trialOf" not in each]
    results = [_result_of(each, report, start) for each in own if not each["dryRun"]]
    if not (is_dry := bool(own) and not results):
        results += _workflows(report, own, start)
    end = _time(report["endTime"] or report["startTime"])
    return Run(report["runId"], report.get("cluster", ""), start, end, is_dry, results, audits_in(report, start))


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def _result_of(scenario: shape.Scenario, report: shape.Report, start: datetime) -> Result:
    name = f"{scenario.get('workflow', '')}/{scenario['step']}" if "step" in scenario else scenario["name"]
    title, search = f"{scenario['kind']} {name}", report.get("search")
    if name == scenario["kind"].lower():
        title = scenario["kind"]
    trials = [each for each in report["scenarios"] if each.get("trialOf") == scenario["name"]]
    trials = [each for each in trials if each["namespace"] == scenario["namespace"] and not scenario["retried"]]
    figures = _writes_of([scenario, *trials])
    if search:
        title = f"Search over the {search['field']} of {title}"
        ends = {HELD: search["holds"], BROKE: search["breaks"]}
        figures |= {name: value for name, value in ends.items() if value is not None}
    else:
        figures |= _measured(scenario)
    if not all(0 <= each < math.inf for each in map(float, figures.values())):
        raise ValueError(f"a figure of {title} is negative or not finite")
    slices = scenario["timeline"]["requests"]
    return Result(
        Key(scenario["namespace"], title),
        _time(scenario["startTime"]) if scenario["startTime"] else start,
        scenario["verdict"],
        scenario["message"],
        scenario["kind"],
        figures,
        rate=sum(each["requests"] for each in slices) / (sum(each["seconds"] for each in slices) or 1),
        search=search,
    )


def _writes_of(scenarios: Sequence[shape.Scenario]) -> dict[str, float]:
    """A loss always counts. That there was none counts only if every check could have shown one."""
    checked = [each["writes"] for each in scenarios if "writes" in each]
    is_certain = checked and all(each["acknowledged"] and not each["doubt"] for each in checked)
    is_certain = is_certain and any(each["targets"] for each in scenarios)
    found: dict[str, float] = {}
    for name, counts in (
        (LOST, [each["lost"] for each in checked]),
        (DUPLICATED, [each["duplicated"] for each in checked]),
    ):
        if (total := sum(filter(None, counts))) or (is_certain and None not in counts):
            found[name] = total
    return found


def _measured(scenario: shape.Scenario) -> dict[str, float]:
    """Those of `compare`, but for any that would flatter a run which showed nothing."""
    if not (targets := scenario["targets"]):
        return {}
    if scenario["verdict"] is not Verdict.PASSED and None in (each["recoveredAfterSeconds"] for each in targets):
        # The slowest may be one that never recovered.
        scenario = scenario | {"targets": [each | {"recoveredAfterSeconds": None} for each in targets]}
    load = scenario["load"]
    if not (load and load["during"]["requests"] and load.get("complete", True)):
        return figures_of(scenario | {"load": None})
    figures = figures_of(scenario) | {ERRORS: load["during"]["errors"] / load["during"]["requests"]}
    del figures["the time's worth of failed requests"]
    if scenario["verdict"] in (Verdict.PASSED, Verdict.FAILED) and load["keptRate"]:
        return figures
    return {name: value for name, value in figures.items() if value and "latency" not in name}


def _workflows(report: shape.Report, scenarios: Sequence[shape.Scenario], start: datetime) -> Iterator[Result]:
    """A workflow can fail though every scenario that it got to has passed."""
    for each in filter(None, (report.get("workflow"), *report.get("otherWorkflows", ()))):
        verdict = Verdict.FAILED if each["phase"] is Phase.FAILED else Verdict.ABORTED
        if each["phase"] is Phase.COMPLETED:
            steps = [one["verdict"] for one in scenarios if one.get("workflow") == each["name"] and not one["retried"]]
            verdict = worst(steps or [Verdict.PASSED])
        at = _time(each["startTime"]) if each["startTime"] else start
        yield Result(Key(each["namespace"], f"Workflow {each['name']}"), at, verdict, each["message"])
