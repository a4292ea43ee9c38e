"""What the page shows of a report, which may be far too large to show whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from krkn_plugins.model.status import moment
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.report import shape

MOST_ROWS = 200
MOST_SECTIONS = 20

T = TypeVar("T")


@dataclass(frozen=True)
class Excerpt(Generic[T]):
    shown: list[T]
    total: int


def excerpt(items: Sequence[T], limit: int, is_trouble: Callable[[T], object]) -> Excerpt[T]:
    """In their own order. Trouble is the last to be left out."""
    kept = sorted(range(len(items)), key=lambda position: not is_trouble(items[position]))[:limit]
    return Excerpt([items[position] for position in sorted(kept)], len(items))


def title_of(scenario: shape.Scenario) -> str:
    return (scenario.get("step") or scenario["name"]) + (" (retried)" if scenario["retried"] else "")


def went_wrong(scenario: shape.Scenario) -> bool:
    return scenario["verdict"] not in (Verdict.PASSED, Verdict.SKIPPED)


def has_failed(progress: shape.Progress) -> bool:
    return progress["phase"] == Phase.FAILED


class Contents:
    def __init__(self, report: shape.Report) -> None:
        self.report = report
        scenarios = report["scenarios"]
        self.all_workflows = [each for each in (report.get("workflow"), *report.get("otherWorkflows", ())) if each]
        self.workflows = excerpt(self.all_workflows, MOST_SECTIONS, has_failed)
        self.scenarios = excerpt(scenarios, MOST_ROWS, went_wrong)

        self.diagnosed = excerpt([each for each in scenarios if "diagnosis" in each], MOST_SECTIONS, went_wrong)

        targets = [(each, target) for each in scenarios for target in each["targets"]]
        self.targets = excerpt(targets, MOST_ROWS, lambda row: went_wrong(row[0]) and not _recovered(row[1]))

        checks = [(each, check) for each in scenarios for check in each["checks"]]
        self.checks = excerpt(checks, MOST_ROWS, lambda row: not row[1]["passed"])

        loads = [(each, load) for each in scenarios if (load := each["load"])]
        self.loads = excerpt(loads, MOST_SECTIONS, lambda row: went_wrong(row[0]) or not row[1]["keptRate"])

    def steps(self, workflow: shape.Workflow) -> Excerpt[shape.Progress]:
        return excerpt(workflow["templateStatuses"], MOST_ROWS, has_failed)

    def outages(self, load: shape.Load) -> Excerpt[shape.Outage]:
        longest = max((each["seconds"] for each in load["outages"]), default=0)
        return excerpt(load["outages"], MOST_SECTIONS, lambda each: each["seconds"] == longest)

    def moments(self) -> Iterator[float | None]:
        """Those that the time axis must reach."""
        for each in (self.report, *self.all_workflows, *self.report["scenarios"]):
            yield from (moment(each["startTime"]), moment(each["endTime"]))
        for scenario in self.report["scenarios"]:
            yield from (each["at"] + each["seconds"] for each in scenario["timeline"]["requests"][-1:])


def _recovered(target: shape.Target) -> bool:
    return target["recoveredAfterSeconds"] is not None
