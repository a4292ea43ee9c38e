"""What got worse between two reports, beyond what two equal runs differ by."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median
from typing import NamedTuple

from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import AUDIT_KIND
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report import shape
from krkn_plugins.report.writes import worse_writes

LARGEST_REPORT_MIB = 256
# A run gives one value of each, so both a factor and a difference must be passed.
FACTOR = 1.5
LEAST_SECONDS = {
    "the longest outage": 1,
    "the time's worth of failed requests": 1,
    "the slowest recovery": 3,
    "the failover": 3,
}
LEAST_LATENCY = {"the usual latency": 0.025, "the p99 latency": 0.25}
# Fewer slices with errors than this are one burst, and their count says little.
_STEADY_ERRORS = 8
_JUDGED = ("proved", "not-reproduced")


class _Key(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass
class Comparison:
    regressions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Why it would prove nothing to find no regression."""


def compare(old: shape.Report, new: shape.Report) -> Comparison:
    before, after, found = _by_key(old), _by_key(new), Comparison()
    if not (common := [key for key in before if key in after]):
        raise InputError("the two reports have no scenario in common, so they cannot be compared")
    found.regressions += (f"{key} is missing from the new report" for key in before if key not in after)
    found.notes += (f"{key} is new" for key in after if key not in before)
    skipped = [key for key in common if before[key]["verdict"] == after[key]["verdict"] == Verdict.SKIPPED]
    for key in common:
        if key not in skipped:
            _compare_scenario(key, before[key], after[key], found, by_findings="findings" in old and "findings" in new)
            found.doubts += _doubts(key, before[key], after[key], new)
        elif key.kind != AUDIT_KIND:
            (found.doubts if skipped == common else found.notes).append(f"{key} was skipped in both runs")
    found.regressions += dict.fromkeys(
        (*_no_longer_judged(old, new), *_worse_findings(old, new), *_harder_dependencies(old, new))
    )
    if "search" in old:
        compare_searches(old["search"], new.get("search"), found)
    return found


def _by_key(report: shape.Report) -> dict[_Key, shape.Scenario]:
    own = [each for each in report["scenarios"] if not each["retried"] and "trialOf" not in each]
    found: dict[_Key, shape.Scenario] = {}
    for each in own:
        key = _Key(each["kind"], each.get("step") or each["name"])
        found[key._replace(name=f"{each['namespace']}/{key.name}") if key in found else key] = each
    return found


def _compare_scenario(
    key: _Key, old: shape.Scenario, new: shape.Scenario, found: Comparison, by_findings: bool
) -> None:
    was, now = Verdict(old["verdict"]), Verdict(new["verdict"])
    # A run that measured nothing must not read as an improvement.
    judged = (Verdict.PASSED, Verdict.FAILED)
    newly_failed = now is Verdict.FAILED and was is not now and not (by_findings and key.kind == AUDIT_KIND)
    if newly_failed or (now is Verdict.DIRTY and was is not now) or (was in judged and now not in judged):
        found.regressions.append(f"{key} was {was} and is now {now}: {new['message']}")
    if old["load"] and not (new["load"] and new["load"]["during"]["requests"]) and old["load"]["during"]["requests"]:
        found.regressions.append(f"{key} has no load during its fault any more")
    found.regressions += (f"{key}: {each}" for each in worse_writes(old.get("writes"), new.get("writes")))
    earlier, later = figures_of(old), figures_of(new)
    if why := _why_loads_differ(old, new):
        found.notes.append(f"{key}: latencies are not compared, since {why}")
    least = LEAST_SECONDS | ({} if why else LEAST_LATENCY)
    for name, growth in least.items():
        if name in earlier and later.get(name, 0) > max(earlier[name] * FACTOR, earlier[name] + growth):
            found.regressions.append(f"{key}: {name} rose from {earlier[name]:.3g}s to {later[name]:.3g}s")
    rates = [_error_rate(each) for each in (old, new)]
    steady = sum(bool(each["errors"]) for each in new["timeline"]["requests"]) >= _STEADY_ERRORS
    has_outage = any(each["errors"] == each["requests"] > 0 for each in new["timeline"]["requests"])
    if steady and not has_outage and rates[1] > 2 * rates[0] + 0.03:
        found.regressions.append(f"{key}: the error rate rose from {rates[0]:.1%} to {rates[1]:.1%}")


def _doubts(key: _Key, old: shape.Scenario, new: shape.Scenario, report: shape.Report) -> Iterator[str]:
    hitting = [each for each in (old, new) if each["targets"] and not each["dryRun"]]
    for age, each in (("old", old), ("new", new)):
        load = each["load"]
        if load and not load.get("complete", True):
            yield f"the {age} {key} lost a part of its load's results"
        elif hitting and each not in hitting:
            yield f"the {age} {key} injected no fault: {each['message']}"
        elif hitting and load and load["before"]["errors"] > shape.FAILING_ERROR_RATE * load["before"]["requests"]:
            yield f"the load of the {age} {key} was failing before its fault"
        elif "search" in report and each["verdict"] != Verdict.PASSED:
            yield f"the {age} search is {each['verdict']}: {each['message']}"
    # An audit, a search or a check has no fault of its own.
    has_findings = any(each["status"] in _JUDGED for each in report.get("findings", ()))
    if not (hitting or has_findings or "search" in report or Verdict.PASSED in (old["verdict"], new["verdict"])):
        yield f"{key} tried no fault in either run: {new['message']}"


def _error_rate(scenario: shape.Scenario) -> float:
    total = scenario["load"] and scenario["load"]["total"]
    return total["errors"] / max(1, total["requests"]) if total else 0


def figures_of(scenario: shape.Scenario) -> dict[str, float]:
    figures, slices = {}, [each for each in scenario["timeline"]["requests"] if each["requests"]]
    if recoveries := [at for each in scenario["targets"] if (at := each["recoveredAfterSeconds"]) is not None]:
        figures["the slowest recovery"] = max(recoveries)
    if "failover" in scenario and (seconds := scenario["failover"]["seconds"]) is not None:
        figures["the failover"] = seconds
    if load := scenario["load"]:
        figures["the longest outage"] = max((each["seconds"] for each in load["outages"]), default=0)
        figures["the time's worth of failed requests"] = sum(
            each["seconds"] * each["errors"] / each["requests"] for each in slices
        )
        traffic = load["during"] if load["during"]["requests"] else load["total"]
        if traffic["p50"] is not None and traffic["p99"] is not None:
            figures["the usual latency"] = traffic["p50"]
        # One stall moves the p99 of a whole run, so it is taken over many short stretches.
        if tails := [each["p99"] for each in slices if each["p99"] is not None and _is_during(each, scenario)]:
            figures["the p99 latency"] = median(tails)
    return figures


def _is_during(part: shape.RequestSlice, scenario: shape.Scenario) -> bool:
    spans = [(each["at"], each["liftedAt"]) for each in scenario["targets"]]
    held = [[datetime.fromisoformat(at).timestamp() for at in (start, end)] for start, end in spans if start and end]
    return not held or any(start <= part["at"] < end for start, end in held)


def _why_loads_differ(old: shape.Scenario, new: shape.Scenario) -> str | None:
    def rate(scenario: shape.Scenario) -> float:
        slices = scenario["timeline"]["requests"]
        return sum(each["requests"] for each in slices) / (sum(each["seconds"] for each in slices) or 1)

    if not (old["load"] and new["load"]):
        return None
    if not (old["load"]["keptRate"] and new["load"]["keptRate"]):
        return "a load did not keep its rate"
    low, high = sorted((rate(old), rate(new)))
    return "the loads have different rates" if high > 1.2 * low else None


def statuses_in(report: shape.Report) -> Iterator[tuple[tuple[str, str, str | None], str, shape.Finding]]:
    """For each dependency of each finding. An older report has a finding for each of those."""
    for each in report.get("findings", ()):
        named: list[str | None] = [*each.get("dependencies", ())]
        own = dict.fromkeys(named or [each.get("dependency")], each["status"])
        for dependency, status in (*own.items(), *each.get("otherDependencies", {}).items()):
            yield (each["rule"], each["workload"], dependency), status, each


def _no_longer_judged(old: shape.Report, new: shape.Report) -> Iterator[str]:
    """A finding that has gone was fixed in the spec. One that could not be tried says nothing."""
    if old.get("workloads") and not new.get("workloads"):
        yield "the new audit ended before it had any result"
    judged = {key for key, status, _ in statuses_in(old) if status in _JUDGED}
    for key, status, each in statuses_in(new):
        if key in judged and status not in (*_JUDGED, "ignored"):
            why = each.get("reason", "it was only read") if status == each["status"] else f"that is with {key[2]}"
            yield f"{each['rule']} in {each['workload']} is no longer tried: {why}"


def _worse_findings(old: shape.Report, new: shape.Report) -> Iterator[str]:
    earlier = {key: status for key, status, _ in statuses_in(old)}
    for key, now, each in statuses_in(new):
        was = earlier.get(key)
        if (now == "proved" and was != now) or (now == "suspected" and was is None and "findings" in old):
            yield f"{each['rule']} in {each['workload']} is now {now}: {each['evidence']}"


def _harder_dependencies(old: shape.Report, new: shape.Report) -> Iterator[str]:
    soft = {(each["from"], each["to"], each["port"]) for each in old.get("dependencies", ()) if each["need"] == "soft"}
    for each in new.get("dependencies", ()):
        if each["need"] == "hard" and (each["from"], each["to"], each["port"]) in soft:
            yield f"{each['from']} can no longer do without {each['to']}"


def _are_close(first: float, second: float) -> bool:
    return max(first, second) <= min(first, second) * shape.CLOSE_ENOUGH


def compare_searches(old: shape.Search, new: shape.Search | None, found: Comparison) -> None:
    name, trials = old["field"], old["trials"] + (new["trials"] if new else [])
    if not new or new["field"] != name or len({each["shown"].endswith("%") for each in trials}) > 1:
        found.regressions.append(f"the new report has no search over {name} in the same unit")
        return
    shown = {each["value"]: f"{name} {each['shown']}" for each in trials}
    harsher = operator.lt if name in shape.WORSE_WHEN_LOWER else operator.gt
    held, holds, breaks = old["holds"], new["holds"], new["breaks"]
    if held is not None and breaks is not None and not harsher(breaks, held):
        # An app whose true limit is right at a value goes either way there.
        is_close = breaks == held and holds is not None and max(held, holds) < min(held, holds) * shape.CLOSE_ENOUGH
        if not is_close:
            found.regressions.append(f"the limits held up to {shown[held]}, and now break from {shown[breaks]}")
    elif held is None:
        if holds is None or old["breaks"] is None or harsher(old["breaks"], holds):
            found.doubts.append("the limits held nowhere in the old search, so it has no value to fall short of")
    elif holds is None or (harsher(held, holds) and (breaks is None or not _are_close(holds, breaks))):
        found.doubts.append(f"the new search does not show that the limits still hold up to {shown[held]}")
