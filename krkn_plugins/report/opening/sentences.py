"""The whole opening. It is made from the JSON report's typed fields, and claims only what those show."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from krkn_plugins.model.measurements import Limit
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.model.words import printable
from krkn_plugins.report import shape
from krkn_plugins.report.html.contents import Excerpt, excerpt
from krkn_plugins.report.html.units import shortened
from krkn_plugins.report.opening import advice, findings
from krkn_plugins.report.opening.actions import Step, steps_of, what_was_done
from krkn_plugins.report.opening.harm import what_became_of_data, what_users_saw, worst_failures
from krkn_plugins.report.opening.phrases import amount, listed, named, sentence
from krkn_plugins.report.opening.reasons import DATA_WAS_LOST, breaches, is_a_limit, messages, plain_reasons, quoted
from krkn_plugins.report.opening.run import RunFacts, faults_of, name_of

_MOST_STEPS = 60
_LONGEST_SENTENCE = 700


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
    if run.lost and not run.search and DATA_WAS_LOST not in lead:
        lead = f"{lead} Data was lost too." if run.verdict == Verdict.DIRTY else f"Data was lost. {lead}"
    reasons = [] if is_explained else list(plain_reasons(run))
    parts = [
        Part("What is left", _text(_what_is_left(run))),
        Part("Why", "" if is_explained else _text(reasons or map(quoted, messages(run)))),
        Part("What was done", _text(_what_was_done(run))),
        Part("What was found", _text(findings.what_the_audit_found(run) if run.is_audit else ())),
        Part("What users would have seen", _text(what_users_saw(run))),
        Part("Was data lost?", _text(what_became_of_data(run))),
        Part("What was not covered", _text(_not_covered(run))),
        Part("What to do next", _text(advice.what_next(run)), advice.commands(run)),
    ]
    # Each step of a workflow gives its own message.
    is_detailed = run.verdict == Verdict.DIRTY or (run.workflows and run.verdict in (Verdict.PASSED, Verdict.SKIPPED))
    if (is_explained or reasons) and not is_detailed:
        parts.append(Part("In detail", _text(messages(run))))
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
    proved = run.findings("proved")
    proof = f"proved {findings.weaknesses(len(proved))}."
    if proved and all(each["verdict"] != Verdict.FAILED for each in run.deciding):
        return f"The audit {proof}", True
    also = f" The audit also {proof}" if proved else ""
    audits = {each.get("step") for each in run.own if proved and each["kind"] == "Audit"}
    steps = (step for each in run.workflows for step in each["templateStatuses"] if step["phase"] == Phase.FAILED)
    names = [each["name"] for each in steps if each["name"] not in audits]
    where = f" at {named('step', names)}" if names else ""
    if not (run.may_have_faults or any(each.get("rolledBack") for each in run.workflows)):
        return f"This run was refused or failed{where} before any fault, so it did not test the app.", False
    if breached := breaches(run.deciding):
        return f"The test failed{where}: {breached}.{also}", True
    return f"The run failed{where}.{also}", False


def _of_pass(run: RunFacts) -> str:
    if run.search:
        return findings.where_the_limit_lies(run.search)
    if run.retried:
        lead = f"The test passed only on a later attempt of {named('step', map(name_of, run.retried))}."
        if breached := breaches(run.retried):
            return f"{lead} In an earlier one, {breached}."
        return sentence(f"{lead} An earlier one did not pass: {run.retried[0]['message']}")
    if run.is_audit and not run.plain:
        if run.trials:
            return "The audit proved no weakness."
        return "The audit passed, but it injected no fault, so it does not show that the app copes."
    if not run.may_have_faults:
        return "The run passed, but it injected no fault."
    if run.lost:
        return f"The test passed, but {DATA_WAS_LOST}."
    if not run.loaded:
        return "The test passed, but it did not measure what users would have seen."
    if failures := worst_failures(run):
        return f"The test passed, although {failures}."
    return "The test passed, and none of its traffic failed."


def _what_is_left(run: RunFacts) -> Iterator[str]:
    if run.verdict != Verdict.DIRTY:
        return
    # A workflow's own message tells of what it held or rolled back, and repeats that of one step.
    left = [each["message"] for each in run.own if each["verdict"] == Verdict.DIRTY]
    ends = (each["message"] for each in run.workflows if each["phase"] == Phase.FAILED)
    left += [end for end in ends if not any(map(end.endswith, left))]
    different = list(dict.fromkeys(left or [run.report["message"]]))
    yield from map(quoted, different[:5])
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
    if run.held_back and (run.workflows or run.own[1:]):
        yield f"No fault was injected by {listed(map(name_of, run.held_back))}, so what that would do was not tested."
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
    if unlimited := [name_of(each) for each in passed if not any(map(is_a_limit, each["checks"]))]:
        yield f"The traffic of {listed(unlimited)} had no limits to keep, and may have missed the fault."
    unharmed = (each for each in passed if each["load"] and each["load"].get("showsNoFault"))
    if targets := [target["name"] for each in unharmed if name_of(each) not in unlimited for target in each["targets"]]:
        yield "The fault did not show in the test traffic."
        yield f"Either the app hid it, or that traffic does not need {listed(targets)}."
    if tolerant := [name_of(each) for each in passed if name_of(each) not in unlimited and _allows_any_errors(each)]:
        yield f"No limit was set on how much of the traffic of {listed(tolerant)} may fail."


def _allows_any_errors(scenario: shape.Scenario) -> bool:
    limits = {each["name"] for each in scenario["checks"] if is_a_limit(each)}
    return limits.isdisjoint((Limit.ERROR_RATE, Limit.OUTAGE, Limit.COMMAND))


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
