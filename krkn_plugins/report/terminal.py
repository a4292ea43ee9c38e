"""The summary that ends a run, and the tables of listings."""

from collections.abc import Iterator, Sequence
from itertools import islice

from krkn_plugins.model.events import NOT_CHECKED, Durability
from krkn_plugins.model.image import score_line
from krkn_plugins.model.latency import Traffic
from krkn_plugins.model.status import progress_of
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.model.words import counted, printable
from krkn_plugins.report.findings_text import audit_lines
from krkn_plugins.report.log_lines import sentence
from krkn_plugins.report.scenario_record import Hit, ScenarioRecord
from krkn_plugins.report.summary import Summary
from krkn_plugins.report.writes import lines_of

_TARGETS_SHOWN = 20
_OUTPUT_LINES = 10


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def as_text(summary: Summary) -> str:
    return "\n".join(map(printable, _lines(summary)))


def resiliency_line(summary: Summary, tag: str) -> str:
    """The score for krknctl and the Krkn operator. Each verdict and each check is one objective."""
    records = [each for each in summary.scenarios if not each.retried]
    verdicts = [*(each.verdict for each in records), *(each.verdict for each in summary.workflows.values())]
    # An inconclusive scenario has met none: its checks were untried.
    tried = (each for each in records if each.verdict is not Verdict.INCONCLUSIVE)
    passed = verdicts.count(Verdict.PASSED) + sum(each.checks_passed for each in tried)
    total = len(verdicts) + sum(each.checks_made for each in records)
    for record in records:
        if record.verdict is Verdict.SKIPPED and "coverage" in record.sections:
            # An audit that only read: in place of its verdict, each rule in each workload is one.
            sections = record.sections
            judged = len(sections["workloads"]) * len(sections["coverage"][0]["rules"])
            passed += judged - sum(each["status"] == "suspected" for each in sections.get("findings", ()))
            total += judged - 1
    return score_line(tag, passed, total)


def _lines(summary: Summary) -> Iterator[str]:
    for record in summary.scenarios:
        subject = record.subject
        yield from audit_lines(record.sections) if "coverage" in record.sections else ()
        verdict = "retried" if record.retried else record.verdict
        yield f"{verdict:<8} {subject.kind} {subject.namespace}/{subject.name}: {record.message}"
        for hit in islice(record.hits, _TARGETS_SHOWN):
            yield f"{'':<8}   {hit.action} {hit.target}: {_outcome(hit)}" + f" ({hit.detail})" * bool(hit.detail)
        if (more := len(record.hits) - _TARGETS_SHOWN) > 0:
            yield f"{'':<8}   and {more} more"
        yield from (f"{'':<8}   {line}" for line in _evidence(record))
    for workflow in summary.workflows.values():
        subject, overall = workflow.subject, workflow.overall
        state = f"{overall.phase} {progress_of(workflow.steps)}, {overall.message}"
        yield f"{workflow.verdict:<8} {subject.kind} {subject.namespace}/{subject.name}: {state}"
    yield f"Run {summary.run_id} {summary.verdict} (seed {summary.seed})"


def _outcome(hit: Hit) -> str:
    facts = [f"undone after {hit.lifted_at - hit.at:.2f}s"] if hit.lifted_at else []
    if hit.lifted_at and hit.effect and hit.effect.unit != "seconds held":
        facts.insert(0, str(hit.effect))
    if hit.recovery:
        facts.append(f"recovered after {hit.recovery.seconds:.2f}s")
    return ", ".join(facts) or ("dry run" if hit.dry_run else "not seen to recover")


def _evidence(record: ScenarioRecord) -> Iterator[str]:
    if record.image:
        yield f"image {record.image}"
    yield from load_lines(record)
    if record.outages:
        longest = max(seconds for _, seconds in record.outages)
        yield f"{counted(len(record.outages), 'outage')}, the longest {longest:.2f}s"
    # The latest of each, and any failure before it.
    for check in {(each.type, each.name, each.passed): each for _, each in record.checks}.values():
        yield f"{check.type} {check.name} {'passed' if check.passed else 'failed'}: {check.message}"
    if found := record.diagnosis:
        yield from (*found.errors, *found.restarts, *found.readiness, *(f"Event on {each}" for each in found.events))
        yield from (f"not looked at: {each}" for each in found.unread)
        if found.cause:
            yield f"Likely cause: {found.cause}."


def load_lines(record: ScenarioRecord) -> Iterator[str]:
    if record.failover:
        yield f"failover: {sentence(record.failover[1])}"
    if load := record.load:
        for stage, traffic in load.stages.items():
            if traffic.latencies:
                yield f"load {stage}: {_figures(traffic, load.noun)}"
            for name, stages in load.steps.items():
                if (step := stages[stage]).latencies:
                    yield f"  {name}: {_figures(step, 'requests')}" + f"; {step.first_error}" * bool(step.first_error)
        if not load.kept_rate:
            yield "load: the generator could not keep its rate, so some latency is its own"
        if load.durability is Durability.NOT_CHECKED and NOT_CHECKED not in record.message:
            yield NOT_CHECKED
    if record.writes:
        yield from lines_of(record.writes, [hit.at for hit in record.hits])
    if (ran := record.command) and ran.failures and ran.output:
        yield f"the output of {ran.name} ended with:"
        yield from (f"  {line}" for line in ran.output.splitlines()[-_OUTPUT_LINES:])


def _figures(traffic: Traffic, noun: str) -> str:
    return f"{traffic.requests} {noun}, {traffic.errors} failed, p99 {(traffic.percentile(0.99) or 0) * 1000:.0f}ms"
