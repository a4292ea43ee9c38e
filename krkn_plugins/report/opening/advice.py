"""What to do next."""

from collections.abc import Iterator

from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.report.opening import findings
from krkn_plugins.report.opening.harm import worst_failures
from krkn_plugins.report.opening.phrases import sentence
from krkn_plugins.report.opening.reasons import DATA_WAS_LOST, breaches
from krkn_plugins.report.opening.run import RunFacts


def what_next(run: RunFacts) -> list[str]:
    if run.verdict == Verdict.DIRTY:
        lift = "Lift what is left now, by running this on the same cluster. Put back by hand whatever it cannot undo."
        return [lift]
    if run.is_dry and run.verdict in (Verdict.PASSED, Verdict.SKIPPED):
        return ["If that is what you intend, run it again without the dry run."]
    said = list(_about_harm(run))
    if run.findings("proved") or any(each["kind"] == "Audit" and each["verdict"] == run.verdict for each in run.own):
        said += findings.what_follows_the_audit(run) if run.is_audit else ()
    if run.verdict == Verdict.PASSED:
        return said or [_after_a_pass(run)]
    if run.verdict == Verdict.FAILED and run.may_have_faults:
        return said or ["Find and fix the cause, and run the test again."]
    return said or ["See to the reason above, and run it again."]


def _about_harm(run: RunFacts) -> Iterator[str]:
    """Of the scenarios beside any audit. An attempt that was made again counts too."""
    failed = [each for each in run.plain if each["verdict"] == Verdict.FAILED and run.may_have_faults]
    lost_too_much = breaches(run.plain).startswith(DATA_WAS_LOST)
    causes = (each["diagnosis"]["cause"] for each in failed if "diagnosis" in each)
    if cause := next(filter(None, causes), None):
        yield sentence(f"the likely cause: {cause}")
    if lost_too_much:
        yield "Make the app confirm a write only once it is safely stored, and run the test again."
    elif run.retried and run.verdict == Verdict.PASSED:
        yield "Find out why the earlier attempt did not pass, since a real fault gives no second attempt."
    elif failed:
        yield f"{'Fix that' if cause else 'Find and fix the cause'}, and run the test again."
    allowing = (each for each in run.plain if each["verdict"] == Verdict.PASSED and "writes" in each)
    if not lost_too_much and any(each["writes"]["lost"] for each in allowing):
        yield "Decide whether that loss of data is acceptable, since the test allows it."


def _after_a_pass(run: RunFacts) -> str:
    if run.search:
        return findings.what_follows_the_search(run.search)
    if run.plain and not run.may_have_faults:
        return "To test the app, run a scenario that injects a fault."
    if run.plain and not run.loaded:
        return "Add test traffic (a load) to the scenario, to learn what users would see."
    if run.plain and worst_failures(run):
        return "Decide whether those failures are acceptable, since the test allows them."
    return "Run it again whenever the app or its configuration changes."


def commands(run: RunFacts) -> tuple[str, ...]:
    if run.verdict != Verdict.DIRTY:
        return ()
    namespaces = [each["namespace"] for each in run.own if each["verdict"] == Verdict.DIRTY]
    # What a workflow held is recorded in the namespaces of its steps.
    if any(each["phase"] == Phase.FAILED for each in run.workflows):
        namespaces += [each["namespace"] for each in run.own if "step" in each]
    namespaces = namespaces or [each["namespace"] for each in run.workflows]
    return tuple(f"krkn-plugins recover -n {each}" for each in dict.fromkeys(namespaces))
