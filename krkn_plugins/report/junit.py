"""The report of `--junit`: a test case for each scenario, check and workflow."""

from collections.abc import Iterator

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.model.words import printable
from krkn_plugins.report.findings_text import place_of
from krkn_plugins.report.summary import Summary
from krkn_plugins.report.terminal import load_lines

_OF_FINDINGS = {"proved": Verdict.FAILED, "not-reproduced": Verdict.PASSED}


def as_junit(summary: Summary) -> str:
    suite = TestSuite(f"krkn-plugins {summary.run_id}")
    suite.add_testcases(list(_cases(summary)))
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()  # type: ignore[no-untyped-call]
    return str(document.tostring().decode()) + "\n"  # type: ignore[no-untyped-call]


def _cases(summary: Summary) -> Iterator[TestCase]:
    for record in (each for each in summary.scenarios if not each.retried):
        subject, seconds = record.subject, (record.ended_at or record.started_at) - record.started_at
        group, name = f"{subject.namespace}.{subject.kind}", subject.step or subject.name
        case = _case(group, name, record.verdict, record.message, seconds, summary.fails(record))
        if lines := list(load_lines(record)):
            case.system_out = "\n".join(map(printable, lines))
        yield case
        for each in record.sections.get("findings", ()):
            verdict = _OF_FINDINGS.get(each["status"], Verdict.SKIPPED)
            said = f"{each['evidence']}. Fix: {each['fix']}"
            yield _case(
                f"{group}.{name}", f"{each['rule']}: {place_of(each)}", verdict, said, 0, verdict is Verdict.FAILED
            )
        for _, check in record.checks:
            verdict = Verdict.PASSED if check.passed else Verdict.FAILED
            yield _case(f"{group}.{name}", f"{check.type}: {check.name}", verdict, check.message, 0, not check.passed)
    for workflow in summary.workflows.values():
        subject, overall = workflow.subject, workflow.overall
        seconds = overall.ended_at - overall.started_at if overall.ended_at and overall.started_at else 0
        yield _case(
            f"{subject.namespace}.{subject.kind}",
            subject.name,
            workflow.verdict,
            overall.message,
            seconds,
            summary.fails(workflow),
        )


def _case(group: str, name: str, verdict: Verdict, message: str, seconds: float, fails: bool) -> TestCase:
    # XML has no way to hold a control character.
    case = TestCase(printable(name), printable(group), round(seconds, 3))
    if fails or verdict is not Verdict.PASSED:
        result = Error if verdict in (Verdict.ABORTED, Verdict.DIRTY) else Failure if fails else Skipped
        case.result = [result(printable(message), str(verdict))]
    return case
