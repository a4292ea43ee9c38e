"""The whole opening. It is made from the JSON report's typed fields, and claims only what those show."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from krkn_plugins.model.events import BEFORE_FAULT_CHECK
from krkn_plugins.model.measurements import Limit
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.model.words import printable
from krkn_plugins.report import shape
from krkn_plugins.report.html.contents import Excerpt, excerpt
from krkn_plugins.report.html.units import shortened
from krkn_plugins.report.opening import findings
from krkn_plugins.report.opening.actions import Step, steps_of, what_was_done
from krkn_plugins.report.opening.harm import what_became_of_data, what_users_saw, worst_failures
from krkn_plugins.report.opening.phrases import amount, listed, named, sentence
from krkn_plugins.report.opening.run import RunFacts, faults_of, name_of

_MOST_STEPS = 60
_LONGEST_SENTENCE = 700
_BREACHES: dict[str, str] = {
    Limit.ERROR_RATE: "too many requests failed",
    Limit.P99: "answers were too slow",
    Limit.OUTAGE: "an outage lasted too long",
    Limit.COMMAND: "the test command failed",
    BEFORE_FAULT_CHECK: "the app was failing before the fault",
    Limit.LOST: "data was lost",
    Limit.SECONDS_LOST: "data was lost",
    Limit.DUPLICATED: "data was stored twice",
    Limit.UNEXPECTED: "data was stored that should not have been",
}


@dataclass(frozen=True)
class Part:
    label: str
    text: str
    commands: tuple[str, ...] = ()


@dataclass(frozen=True)
class Opening:
    name: str
    lead: str
    parts: list[Part]
    steps: Excerpt[Step]


def opening_of(report: shape.Report) -> Opening:
    run = RunFacts(report)
    lead, is_explained = _lead(run)
    parts = [
        Part("What is left", _text(_what_is_left(run))),
        Part("Why", "" if is_explained else _text(_messages(run))),
        Part("What was done", _text(_what_was_done(run))),
        Part("What was found", _text(findings.what_the_audit_found(run) if run.is_audit else ())),
        Part("What users would have seen", _text(what_users_saw(run))),
        Part("Was data lost?", _text(what_became_of_data(run))),
        Part("What was not covered", _text(_not_covered(run))),
        Part("What to do next", _text(_what_next(run)), _commands(run)),
    ]
    if is_explained and run.verdict != Verdict.DIRTY and not run.workflows:
        parts.append(Part("In detail", _text(_messages(run))))
    steps = [Step(_text([each.name]), each.result, _text([each.text])) for each in steps_of(run)]
    name = listed(each["name"] for each in run.workflows or run.own)
    if run.is_audit and not (run.plain or run.workflows):
        name += f" of {listed(each['namespace'] for each in run.own)}"
    shown = excerpt(steps, _MOST_STEPS, lambda each: each.went_wrong)
    return Opening(_text([name]), _text([lead]), [each for each in parts if each.text], shown)


def _text(sentences: Iterable[str]) -> str:
    """One line. The messages that it quotes say `tick`, which a reader from outside does not know."""
    whole = " ".join(shortened(printable(each), _LONGEST_SENTENCE) for each in sentences)
    return re.sub(r"(\b(?:\d+|the|first|last) )tick(?=s?(?:[ :;,.]|$))", r"\1round", whole)


def _messages(run: RunFacts) -> list[str]:
    """A workflow's message names its step, and tells of a rollback that failed."""
    stopped = [each["message"] for each in run.workflows if each["phase"] in (Phase.FAILED, Phase.ABORTED)]
    is_whole_run = len(run.workflows) == 1 and all("step" in each for each in run.own)
    return [each.rstrip(".") + "." for each in (stopped if stopped and is_whole_run else [run.report["message"]])]


def _lead(run: RunFacts) -> tuple[str, bool]:
    """The first sentence, and whether it does without the run's message."""
    if run.verdict == Verdict.DIRTY:
        return "This run could not undo all that it did, so a fault may still be in place.", True
    if run.is_dry:
        is_fine = run.verdict in (Verdict.PASSED, Verdict.SKIPPED)
        ending = "" if is_fine else ", and it did not go through"
        return f"This was a dry run{ending}. It changed nothing, and did not test the app.", is_fine
    if run.verdict == Verdict.ABORTED:
        return "This run was stopped early, so it is not a complete test.", False
    if run.verdict == Verdict.INCONCLUSIVE:
        return "This run is inconclusive, so it does not show that the app copes.", False
    if run.verdict == Verdict.FAILED:
        return _of_failure(run)
    if run.verdict == Verdict.PASSED:
        return _of_pass(run), True
    if findings.only_read(run) and not run.plain:
        return "This audit only read the app's configuration, so it has proved nothing.", True
    if run.may_have_faults:
        return "Part of this run was skipped, so it is not a complete test.", False
    return "This run injected no fault, so it did not test the app.", False


def _of_failure(run: RunFacts) -> tuple[str, bool]:
    breaches = [
        _BREACHES[each["name"]] if _is_a_limit(each) else f"the check {each['name']} failed"
        for each in run.failed_checks
    ]
    if proved := run.findings("proved"):
        return f"The audit proved {findings.weaknesses(len(proved))}.", not run.plain
    steps = [step for each in run.workflows for step in each["templateStatuses"] if step["phase"] == Phase.FAILED]
    where = f" at {named('step', (each['name'] for each in steps))}" if steps else ""
    if not (run.may_have_faults or any(each.get("rolledBack") for each in run.workflows)):
        return f"This run was refused or failed{where} before any fault, so it did not test the app.", False
    if breaches:
        return f"The test failed{where}: {listed(breaches)}.", not run.workflows
    return f"The run failed{where}.", False


def _of_pass(run: RunFacts) -> str:
    if run.search:
        return findings.where_the_limit_lies(run.search)
    if run.is_audit and not run.plain:
        return "The audit proved no weakness."
    if not run.may_have_faults:
        return "The run passed, but it injected no fault."
    if run.lost:
        return "The test passed, but data was lost."
    if not run.loaded:
        return "The test passed, but it did not measure what users would have seen."
    if failures := worst_failures(run):
        return f"The test passed, although {failures}."
    return "The test passed, and none of its traffic failed."


def _what_is_left(run: RunFacts) -> Iterator[str]:
    if run.verdict != Verdict.DIRTY:
        return
    # A workflow's own message tells of what it held or rolled back, and repeats that of one step.
    messages = [each["message"] for each in run.own if each["verdict"] == Verdict.DIRTY]
    ends = (each["message"] for each in run.workflows if each["phase"] == Phase.FAILED)
    messages += [end for end in ends if not any(map(end.endswith, messages))]
    different = list(dict.fromkeys(messages or [run.report["message"]]))
    yield from (each.rstrip(".") + "." for each in different[:5])
    if different[5:]:
        yield f"The JSON report has {len(different) - 5:,} more."


def _what_was_done(run: RunFacts) -> Iterator[str]:
    yield from what_was_done(run)
    if run.is_audit:
        yield from findings.what_the_audit_did(run)
    if run.search:
        yield from findings.what_the_search_did(run, run.search)
        if run.verdict != Verdict.PASSED and run.search["trials"]:
            yield findings.where_the_limit_lies(run.search)


def _not_covered(run: RunFacts) -> Iterator[str]:
    said = [*_gaps_of_scenarios(run), *_gaps_of_measurements(run)]
    if run.is_audit:
        said = [*findings.what_the_audit_left_open(run), *said]
    elif run.search:
        said += findings.what_the_search_left_open(run.search)
    elif run.may_have_faults:
        said.append("No other fault was tried.")
    else:
        said.append("How the app copes with a fault was not tested.")
    yield from said


def _gaps_of_scenarios(run: RunFacts) -> Iterator[str]:
    steps = (step for each in run.workflows for step in each["templateStatuses"])
    if unrun := [each["name"] for each in steps if each["phase"] in (Phase.PENDING, Phase.SKIPPED)]:
        yield sentence(f"{named('step', unrun)} did not run")
    if run.unaccounted:
        yield f"There is no record of the faults of {listed(map(name_of, run.unaccounted))}."
    hitting = [each for each in run.plain if faults_of(each)]
    if run.loaded and (unloaded := [name_of(each) for each in hitting if not each["load"]]):
        yield f"No test traffic was sent by {listed(unloaded)}."
    if run.writes and (unread := [name_of(each) for each in hitting if "writes" not in each]):
        yield f"Loss of data was not checked in {listed(unread)}."
    effects = ((target["name"], target.get("effect")) for each in hitting for target in each["targets"])
    if idle := [name for name, effect in effects if effect and not effect["observed"]]:
        yield f"The fault had no measured effect on {listed(idle)}."
    passed = [each for each in hitting if each["load"] and each["verdict"] == Verdict.PASSED]
    if unlimited := [name_of(each) for each in passed if not any(map(_is_a_limit, each["checks"]))]:
        yield f"The traffic of {listed(unlimited)} had no limits to keep, and may have missed the fault."
    unharmed = (each for each in passed if each["load"] and each["load"].get("showsNoFault"))
    if targets := [target["name"] for each in unharmed if name_of(each) not in unlimited for target in each["targets"]]:
        yield "The fault did not show in the test traffic."
        yield f"Either the app hid it, or that traffic does not need {listed(targets)}."
    if tolerant := [name_of(each) for each in passed if name_of(each) not in unlimited and _allows_any_errors(each)]:
        yield f"No limit was set on how much of the traffic of {listed(tolerant)} may fail."


def _allows_any_errors(scenario: shape.Scenario) -> bool:
    limits = {each["name"] for each in scenario["checks"] if _is_a_limit(each)}
    return limits.isdisjoint((Limit.ERROR_RATE, Limit.OUTAGE, Limit.COMMAND))


def _is_a_limit(check: shape.Check) -> bool:
    return check["type"] == "load" and check["name"] in _BREACHES


def _gaps_of_measurements(run: RunFacts) -> Iterator[str]:
    loads = [load for each in run.measured if (load := each["load"])]
    if not all(each["keptRate"] for each in loads):
        yield "The test traffic could not keep its rate, so its figures may say more about its sender than the app."
    if not all(each.get("complete", True) for each in loads):
        yield "Some results of the test traffic are missing, so more may have failed."
    if untested := [what for each in run.writes for what in each["notTested"]]:
        yield f"The check of the data does not cover {' or '.join(dict.fromkeys(untested))}."
    if omitted := sum(each["omitted"] for each in run.own):
        older = amount(omitted, "older entry", "older entries")
        yield f"The report leaves out {older}, so an earlier recovery may have been slower."


def _what_next(run: RunFacts) -> Iterator[str]:
    if run.verdict == Verdict.DIRTY:
        yield "Lift what is left now, by running this on the same cluster. Put back by hand whatever it cannot undo."
    elif run.is_dry and run.verdict in (Verdict.PASSED, Verdict.SKIPPED):
        yield "If that is what you intend, run it again without the dry run."
    elif run.is_audit and (advice := list(findings.what_follows_the_audit(run))) and _is_decided_by_audit(run):
        yield from advice
    elif run.verdict == Verdict.PASSED:
        yield _after_a_pass(run)
    elif run.verdict == Verdict.FAILED and run.may_have_faults:
        yield from _after_a_failure(run)
    else:
        yield "See to the reason above, and run it again."


def _is_decided_by_audit(run: RunFacts) -> bool:
    return any(each["kind"] == "Audit" and each["verdict"] == run.verdict for each in run.own)


def _after_a_pass(run: RunFacts) -> str:
    if run.search:
        return findings.what_follows_the_search(run.search)
    if run.lost:
        return "Decide whether that loss of data is acceptable, since the test allows it."
    if run.plain and not run.may_have_faults:
        return "To test the app, run a scenario that injects a fault."
    if run.plain and not run.loaded:
        return "Add test traffic (a load) to the scenario, to learn what users would see."
    if run.plain and worst_failures(run):
        return "Decide whether those failures are acceptable, since the test allows them."
    return "Run it again whenever the app or its configuration changes."


def _after_a_failure(run: RunFacts) -> Iterator[str]:
    causes = [each["diagnosis"]["cause"] for each in run.plain if "diagnosis" in each and not each["retried"]]
    if cause := next(filter(None, causes), None):
        yield sentence(f"the likely cause: {cause}")
    if any(each["name"] in (Limit.LOST, Limit.SECONDS_LOST) for each in run.failed_checks):
        yield "Make the app confirm a write only once it is safely stored, and run the test again."
    else:
        yield f"{'Fix that' if cause else 'Find and fix the cause'}, and run the test again."


def _commands(run: RunFacts) -> tuple[str, ...]:
    if run.verdict != Verdict.DIRTY:
        return ()
    namespaces = [each["namespace"] for each in run.own if each["verdict"] == Verdict.DIRTY]
    # What a workflow held is recorded in the namespaces of its steps.
    if any(each["phase"] == Phase.FAILED for each in run.workflows):
        namespaces += [each["namespace"] for each in run.own if "step" in each]
    namespaces = namespaces or [each["namespace"] for each in run.workflows]
    return tuple(f"krkn-plugins recover -n {each}" for each in dict.fromkeys(namespaces))
