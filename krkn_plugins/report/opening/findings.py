"""What an audit or a search did, found and left open."""

from collections.abc import Iterator, Sequence

from krkn_plugins.model.events import NOT_CHECKED
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report import shape
from krkn_plugins.report.opening.actions import what_the_kind_does
from krkn_plugins.report.opening.phrases import amount, listed, named, sentence
from krkn_plugins.report.opening.run import RunFacts


def weaknesses(count: int) -> str:
    return amount(count, "weakness", "weaknesses")


def in_words(findings: Sequence[shape.Finding]) -> str:
    """Such as `a single replica (in cart and db)`."""
    places: dict[str, list[str]] = {}
    for each in findings:
        places.setdefault(each.get("title", each["rule"]), []).append(each["workload"])
    return listed(f"{title} (in {listed(workloads)})" for title, workloads in places.items())


def what_the_audit_did(run: RunFacts) -> Iterator[str]:
    coverage = run.report.get("coverage", ())
    where = named("namespace", (each["namespace"] for each in run.own if each["kind"] == "Audit"))
    examined = f"The audit found {amount(len(run.report.get('workloads', ())), 'workload')} in {where}"
    if run.trials:
        yield f"{examined}, and ran {amount(len(run.trials), 'trial')} with a real fault."
    else:
        yield f"{examined}, and injected no fault."
    if not only_read(run):
        # That data was not checked is said in its own place.
        yield from (each["summary"].removesuffix(f" {sentence(NOT_CHECKED)}") for each in coverage[:3])


def only_read(run: RunFacts) -> bool:
    audits = [each for each in run.own if each["kind"] == "Audit"]
    return run.is_audit and all(each["verdict"] == Verdict.SKIPPED for each in audits)


def what_the_audit_found(run: RunFacts) -> Iterator[str]:
    if proved := run.findings("proved"):
        yield f"It proved {in_words(proved)}."
    if suspected := run.findings("suspected"):
        yield f"It suspects, but has not proved, {in_words(suspected)}."
    if cleared := run.findings("not-reproduced"):
        yield f"{amount(len(cleared), 'possible weakness', 'possible weaknesses')} did not show when tried."
    if not (proved or suspected or cleared):
        yield "It suspects no weakness." if only_read(run) else "No weakness was proved or ruled out."


def what_the_audit_left_open(run: RunFacts) -> Iterator[str]:
    names = {name for each in run.report.get("coverage", ()) for name in each.get("workloads", ())}
    found = run.report.get("workloads", [])
    chosen = [each for each in found if each["name"] in names] if names else found
    if len(chosen) < len(found):
        yield f"The audit was limited to {listed(each['name'] for each in chosen)}."
    if only_read(run):
        yield "Nothing was tried, so a weakness that does not show in the configuration would have been missed."
    else:
        yield from _what_the_trials_left_open(run, chosen)
    if ignored := run.findings("ignored"):
        yield f"It was told to ignore {in_words(ignored)}."
    if rules := sorted({rule for each in run.report.get("coverage", ()) for rule in each["rules"]}):
        which = f" ({listed(rules)})" if len(rules) <= 3 else ""
        yield f"The audit looked for {amount(len(rules), 'sort')} of weakness{which}, and no others."


def _what_the_trials_left_open(run: RunFacts, chosen: Sequence[shape.Workload]) -> Iterator[str]:
    if untried := run.findings("not-tried"):
        yield f"The audit could not try {in_words(untried)}."
    if unreached := [each["name"] for each in chosen if each.get("exercised") is False]:
        yield f"No test traffic was seen to reach {listed(unreached)}."
    if gaps := sum(len(each["gaps"]) for each in run.report.get("coverage", ())):
        yield f"Its coverage has {amount(gaps, 'gap')}, listed below."


def what_follows_the_audit(run: RunFacts) -> Iterator[str]:
    if proved := run.findings("proved"):
        first = proved[0]
        yield f"Start with {first['workload']}{', which has the worst weakness' * (len(proved) > 1)}."
        yield first["advice"]
        yield "Then run the audit again."
    elif only_read(run):
        yield "Run the audit with --prove, which tries each suspicion with a real fault."
    elif run.verdict == Verdict.INCONCLUSIVE:
        yield "See to what was not covered, and run the audit again."
    elif run.findings("suspected"):
        yield "Review what is suspected, since no trial can settle it."


def _value(search: shape.Search, value: float | None) -> str:
    return next((each["shown"] for each in search["trials"] if each["value"] == value), "")


def where_the_limit_lies(search: shape.Search) -> str:
    holds, breaks, field = _value(search, search["holds"]), _value(search, search["breaks"]), search["field"]
    if holds and breaks:
        return f"The app stayed within its limits with {field} at {holds}, and broke them at {breaks}."
    if holds:
        return f"The app stayed within its limits even with {field} at {holds}, the harshest value that gave an answer."
    if breaks:
        return f"The app broke its limits even with {field} at {breaks}, the mildest value that gave an answer."
    return "No limit was found."


def what_the_search_did(run: RunFacts, search: shape.Search) -> Iterator[str]:
    scenario = run.own[0]
    trials = f"{amount(len(search['trials']), 'trial')} of the scenario {scenario['name']}"
    yield f"The search ran {trials} in the namespace {scenario['namespace']}, and varied its {search['field']}."
    yield from what_the_kind_does(scenario["kind"])


def what_the_search_left_open(search: shape.Search) -> Iterator[str]:
    if values := sorted(each["value"] for each in search["trials"]):
        low, high = _value(search, values[0]), _value(search, values[-1])
        tried = f"at {low}" if low == high else f"between {low} and {high}"
        yield f"Only this one fault was tried, and only with {search['field']} {tried}."


def what_follows_the_search(search: shape.Search) -> str:
    if search["holds"] is None:
        return "Search again with milder values, or make the app cope with this fault."
    if search["breaks"] is None:
        return "If harsher values can occur in production, search again with those."
    breaks = _value(search, search["breaks"])
    return sentence(f"if {search['field']} can reach {breaks} in production, make the app cope with that")
