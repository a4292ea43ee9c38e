"""Why a run or a step did not pass: in plain words where typed fields tell, and else in its own message."""

import re
from collections.abc import Iterable, Iterator

from krkn_plugins.model.events import ABORT_CHECK, BEFORE_FAULT_CHECK
from krkn_plugins.model.measurements import Limit
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.report import shape
from krkn_plugins.report.opening.phrases import listed, sentence
from krkn_plugins.report.opening.run import RunFacts, failed_checks

DATA_WAS_LOST = "data was lost"
_BREACHES: dict[str, str] = {
    Limit.ERROR_RATE: "too many requests failed",
    Limit.P99: "answers were too slow",
    Limit.OUTAGE: "an outage lasted too long",
    Limit.COMMAND: "the test command failed",
    BEFORE_FAULT_CHECK: "the app was failing before the fault",
    Limit.LOST: DATA_WAS_LOST,
    Limit.SECONDS_LOST: DATA_WAS_LOST,
    Limit.DUPLICATED: "data was stored twice",
    Limit.UNEXPECTED: "data was stored that should not have been",
}


def is_a_limit(check: shape.Check) -> bool:
    return check["type"] == "load" and check["name"] in _BREACHES


def breaches(scenarios: Iterable[shape.Scenario]) -> str:
    """Such as `data was lost and answers were too slow`, with a loss first. Empty if no check failed."""
    said = map(_breach, failed_checks(scenarios))
    return listed(sorted(said, key=lambda each: each != DATA_WAS_LOST))


def _breach(check: shape.Check) -> str:
    if check["type"] == ABORT_CHECK:
        return f"the abort condition {check['name']} fired"
    return _BREACHES[check["name"]] if is_a_limit(check) else f"the check {check['name']} failed"


def plain_reasons(run: RunFacts) -> Iterator[str]:
    checks = failed_checks(each for each in run.report["scenarios"] if not each["retried"])
    if run.verdict == Verdict.ABORTED:
        fired = [each for each in checks if each["type"] == ABORT_CHECK]
        yield from (sentence(f"{_breach(each)}: {each['message']}") for each in fired[:3])
    elif not run.may_have_faults and any(is_a_limit(each) and each["name"] == BEFORE_FAULT_CHECK for each in checks):
        yield "The test traffic did not get good answers even without a fault, so none was injected."
    elif run.verdict == Verdict.INCONCLUSIVE and not run.plain:
        for each in run.findings("not-tried")[:3]:
            yield sentence(f"a suspicion about {each['workload']} was not tried: {each.get('reason', '')}")


def messages(run: RunFacts) -> list[str]:
    """A workflow's message names its step, and tells of a rollback that failed."""
    stopped = [each["message"] for each in run.workflows if each["phase"] in (Phase.FAILED, Phase.ABORTED)]
    is_whole_run = len(run.workflows) == 1 and all("step" in each for each in run.own)
    return [each.rstrip(".") + "." for each in (stopped if stopped and is_whole_run else [run.report["message"]])]


def quoted(message: str) -> str:
    """A message as a sentence. A name or a setting at its start keeps its case."""
    return sentence(message if re.match(r"[a-z]+ |[A-Z0-9]", message) else f"the run reported: {message}")
