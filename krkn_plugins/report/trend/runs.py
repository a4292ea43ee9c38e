"""The little that a trend keeps of each report, so that any number of them fit in memory."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from krkn_plugins.model.events import ABORT_CHECK, BEFORE_FAULT_CHECK
from krkn_plugins.model.image import AUDIT_KIND, tag_of
from krkn_plugins.model.measurements import Limit
from krkn_plugins.model.verdicts import Phase, Verdict, worst
from krkn_plugins.report import shape
from krkn_plugins.report.compare import figures_of
from krkn_plugins.report.opening.harm import error_rate
from krkn_plugins.report.opening.run import faults_of
from krkn_plugins.report.trend.findings import Audit, audits_in

LOST, DUPLICATED = "the lost writes", "the duplicated writes"
ERRORS = "the share of failed requests"
HELD, BROKE = "the value that held", "the value that broke"
BAD = (Verdict.FAILED, Verdict.DIRTY)
# A report lists these only when they fail.
_OF_ANY_LOAD = (BEFORE_FAULT_CHECK, Limit.UNEXPECTED)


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
    checks: dict[str, bool] = field(default_factory=dict)
    """Whether each passed, by its name."""
    was_retried: bool = False
    doubt: str = ""
    """Why its pass may say little about the app."""
    is_told_elsewhere: bool = False
    """It failed for a step or a proof, which is counted in its place."""
    has_fired: bool = False
    """An abort condition stopped it."""
    limited: dict[str, float] = field(default_factory=dict)
    """What was measured for each limit, by the name of its check."""
    workloads: set[str] = field(default_factory=set)

    @property
    def is_bad(self) -> bool:
        return self.verdict in BAD or (self.verdict is Verdict.ABORTED and self.has_fired)

    @property
    def is_judged(self) -> bool:
        return self.is_bad or self.verdict is Verdict.PASSED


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
    attempts = defaultdict[tuple[str | None, ...], list[shape.Scenario]](list)
    for each in own:
        if not each["dryRun"]:
            attempts[each["namespace"], each.get("workflow"), each.get("step"), each["kind"], each["name"]].append(each)
    results, audits = [_result_of(each, report, start) for each in attempts.values()], audits_in(report, start)
    proving = {each.namespace for each in audits if any(one.status == "proved" for one in each.listed.values())}
    for result in results:
        if result.kind == AUDIT_KIND and result.verdict is Verdict.FAILED:
            result.is_told_elsewhere = result.key.namespace in proving
    if not (is_dry := bool(own) and not results):
        results += _workflows(report, own, start)
    end = _time(report["endTime"] or report["startTime"])
    return Run(report["runId"], report.get("cluster", ""), start, end, is_dry, results, audits)


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text).astimezone(UTC)


def _result_of(attempts: Sequence[shape.Scenario], report: shape.Report, start: datetime) -> Result:
    """The last attempt gives the verdict, and the worst each figure."""
    scenario, search = attempts[-1], report.get("search")
    trials = [each for each in report["scenarios"] if each.get("trialOf") == scenario["name"]]
    trials = [each for each in trials if each["namespace"] == scenario["namespace"]]
    title, figures = _title(scenario, trials), _writes_of([*attempts, *trials])
    if search:
        title = f"Search over the {search['field']} of {title}"
        ends = {HELD: search["holds"], BROKE: search["breaks"]}
        figures |= {name: value for name, value in ends.items() if value is not None}
    else:
        for each in attempts:
            figures |= {name: max(value, figures.get(name, value)) for name, value in _measured(each).items()}
    if not all(0 <= each < math.inf for each in map(float, figures.values())):
        raise ValueError(f"a figure of {title} is negative or not finite")
    slices = scenario["timeline"]["requests"]
    return Result(
        Key(scenario["namespace"], title),
        _time(attempts[0]["startTime"]) if attempts[0]["startTime"] else start,
        scenario["verdict"],
        scenario["message"],
        scenario["kind"],
        figures,
        rate=sum(each["requests"] for each in slices) / (sum(each["seconds"] for each in slices) or 1),
        search=search,
        checks=_checks(scenario),
        was_retried=len(attempts) > 1,
        doubt="" if search or scenario["kind"] == AUDIT_KIND else _doubt(scenario, report),
        has_fired=any(each["type"] == ABORT_CHECK and not each["passed"] for each in scenario["checks"]),
        limited={} if search else _limited(scenario),
        workloads={each["workload"] for each in scenario["timeline"]["ready"]},
    )


def _title(scenario: shape.Scenario, trials: Sequence[shape.Scenario]) -> str:
    """Runs that were given no name all have the same, so they go by what they hit."""
    kind, name = scenario["kind"], scenario["name"]
    if "step" in scenario:
        return f"{kind} {scenario.get('workflow', '')}/{scenario['step']}"
    if name not in (kind.lower(), tag_of(kind)):
        return f"{kind} {name}"
    hit = sorted({name for each in (scenario, *trials) for name in _hit_by(each)})
    return f"{kind} of {', '.join(hit)}" if hit and kind != AUDIT_KIND else kind


def _hit_by(scenario: shape.Scenario) -> list[str]:
    """A pod's name changes from run to run, and that of its workload does not."""
    targets, owners = scenario["targets"], [each["workload"] for each in scenario["timeline"]["ready"]]
    if owners and all(each["kind"] == "Pod" for each in targets):
        return owners
    if any(each["kind"] == "Node" for each in targets):
        targets = [each for each in targets if each["kind"] != "Pod"]
    return [f"{each['kind']} {each['name']}" for each in targets]


def _checks(scenario: shape.Scenario) -> dict[str, bool]:
    found: dict[str, bool] = {}
    for each in scenario["checks"]:
        if each["name"] not in _OF_ANY_LOAD:
            found[each["name"]] = each["passed"] and found.get(each["name"], True)
    if scenario["load"]:
        # A failure that no check explains may have shown only under the load.
        found["the load"] = scenario["verdict"] is not Verdict.FAILED or not all(found.values())
    return found


def _limited(scenario: shape.Scenario) -> dict[str, float]:
    figures, load = _measured(scenario) | _writes_of([scenario]), scenario["load"]
    values = {
        Limit.ERROR_RATE: figures.get(ERRORS),
        Limit.P99: load["during"]["p99"] if load else None,
        Limit.OUTAGE: figures.get("the longest outage"),
        Limit.LOST: figures.get(LOST),
        Limit.SECONDS_LOST: figures.get(LOST),
        Limit.DUPLICATED: figures.get(DUPLICATED),
    }
    return {name: value for name, value in values.items() if value is not None}


def _doubt(scenario: shape.Scenario, report: shape.Report) -> str:
    if not faults_of(scenario):
        # A workflow's step may be there only to check.
        return "" if any(map(faults_of, report["scenarios"])) else "reported no fault"
    if not (load := scenario["load"]):
        return "sent no test traffic"
    if not any(each["type"] == "load" for each in scenario["checks"]):
        return "set no limits on its test traffic"
    return "left no trace in its test traffic, which may not need what was hit" if load.get("showsNoFault") else ""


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
    figures = figures_of(scenario) | {ERRORS: error_rate(scenario)}
    del figures["the time's worth of failed requests"]
    if scenario["verdict"] in (Verdict.PASSED, Verdict.FAILED) and load["keptRate"]:
        return figures
    return {name: value for name, value in figures.items() if value and "latency" not in name}


def _workflows(report: shape.Report, scenarios: Sequence[shape.Scenario], start: datetime) -> Iterator[Result]:
    """A workflow can fail though every scenario that it got to has passed."""
    for each in filter(None, (report.get("workflow"), *report.get("otherWorkflows", ()))):
        attempts = [one for one in scenarios if one.get("workflow") == each["name"]]
        steps = [one for one in attempts if not one["retried"]]
        verdict = Verdict.FAILED if each["phase"] is Phase.FAILED else Verdict.ABORTED
        if each["phase"] is Phase.COMPLETED:
            verdict = worst([one["verdict"] for one in steps] or [Verdict.PASSED])
        yield Result(
            Key(each["namespace"], f"Workflow {each['name']}"),
            _time(each["startTime"]) if each["startTime"] else start,
            verdict,
            each["message"],
            checks={f"{name} of {one.get('step')}": held for one in steps for name, held in _checks(one).items()},
            limited={f"{name} of {one.get('step')}": value for one in steps for name, value in _limited(one).items()},
            workloads={ready["workload"] for one in steps for ready in one["timeline"]["ready"]},
            was_retried=len(steps) < len(attempts),
            is_told_elsewhere=any(one["verdict"] in BAD for one in steps),
        )
