"""The first sentences of a trend, for someone who was not there."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report.html.units import shortened
from krkn_plugins.report.opening.phrases import amount, listed, sentence, were
from krkn_plugins.report.trend.findings import GONE, Finding
from krkn_plugins.report.trend.history import History, Series, day
from krkn_plugins.report.trend.runs import DUPLICATED, LOST

_NAMED, _LONGEST_QUOTE = 2, 200
_STALE = timedelta(days=7)


def opening(history: History) -> dict[str, str]:
    """Paragraphs by their headings."""
    paragraphs = {
        "Period": _period(history),
        "Worse": [*_changed(history, for_the_worse=True), *_new(history.findings)],
        "Better": [*_changed(history, for_the_worse=False), *_gone(history)],
        "Data": _data(history),
        "Still open": _open(history),
        "Accepted": _accepted(history),
        "Not covered": _uncovered(history),
        "Next": [_next(history)],
    }
    said = {heading: " ".join(sentences) for heading, sentences in paragraphs.items()}
    if any(each.judged[1:] for each in history.series) or any(each[1:] for each in history.audits.values()):
        said["Worse"] = said["Worse"] or "Nothing that was measured got worse beyond noise."
    elif not (said["Worse"] or said["Better"]):
        said["Period"] += " Nothing has been judged twice yet, so no change can show."
    return {heading: text for heading, text in said.items() if text}


def lead(history: History) -> str:
    worse = sum(bool(each.changes[True]) and not each.is_failing for each in history.series)
    counts = (
        (len(history.failing), "scenario is failing", "scenarios are failing"),
        (worse, "scenario has got worse", "scenarios have got worse"),
        (len(history.having("proved")), "proved weakness is still open", "proved weaknesses are still open"),
        (len(history.retried), "scenario passed only on a retry", "scenarios passed only on a retry"),
    )
    trouble = listed(amount(*each) for each in counts if each[0])
    harm = _harm(history.harming_data)
    if said := [sentence(each) for each in (trouble, harm and f"the latest checks of data found {harm}") if each]:
        return " ".join(said)
    if not any(each.judged for each in history.series):
        return "No run has passed or failed, so these reports do not show how the app copes with a fault."
    if history.unread or history.having("suspected") or any(_uncovered(history)):
        return "Nothing is known to be failing, but not everything is settled."
    return "Everything that was tried passed in its latest run."


def _harm(series: Sequence[Series]) -> str:
    nouns = {LOST: "lost write", DUPLICATED: "duplicated write"}
    counts = {noun: int(sum(each.last(figure) for each in series)) for figure, noun in nouns.items()}
    return listed(amount(count, noun) for noun, count in counts.items() if count)


def _names(things: Iterable[object]) -> str:
    return listed(map(str, things), _NAMED)


def _quoted(text: str) -> str:
    return shortened(text, _LONGEST_QUOTE).rstrip(".") + "."


def _weaknesses(findings: Sequence[Finding]) -> str:
    return amount(len(findings), "weakness", "weaknesses")


def _period(history: History) -> Iterator[str]:
    first, last = day(history.runs[0].start), day(history.runs[-1].start)
    when = f"on {first}" if first == last else f"from {first} to {last}"
    places = _names(sorted({*(each.place for each in history.series), *history.audits}))
    yield f"This covers {amount(len(history.runs), 'run')} {when} (UTC){f', in {places}' if places else ''}."
    if history.clusters > 1:
        yield f"Their {history.clusters:,} clusters are kept apart; --one-cluster takes them for one."
    if dry := sum(each.is_dry for each in history.runs):
        yield f"The verdicts of {amount(dry, 'dry run')} are left out."
    if history.copies:
        yield f"{amount(history.copies, 'file repeats', 'files repeat')} another, and did not count."
    if history.unread:
        yield f"{amount(len(history.unread), 'file')} could not be read, so runs may be missing."


def _changed(history: History, for_the_worse: bool) -> Iterator[str]:
    changed = [each for each in history.series if each.changes[for_the_worse]]
    for series in changed[:_NAMED]:
        yield f"{series}: {', and '.join(series.changes[for_the_worse][:2])}."
    if others := changed[_NAMED:]:
        yield f"It is {'worse' if for_the_worse else 'better'} for {_names(others)} too."


def _new(findings: Sequence[Finding]) -> Iterator[str]:
    if new := [each for each in findings if each.is_open and each.is_new]:
        yield f"Since the first audit, {_weaknesses(new)} came up or came back: {_names(new)}."
    old = [each for each in findings if each.status == "proved" and not each.is_new]
    if proved := [each for each in old if each.proved_at != each.spells[0].came]:
        yield f"{amount(len(proved), 'suspicion')} {were(len(proved))} proved: {_names(proved)}."


def _gone(history: History) -> Iterator[str]:
    if gone := history.having(GONE):
        yield f"{_weaknesses(gone)} {were(len(gone))} cleared: {_names(gone)}."


def _data(history: History) -> Iterator[str]:
    checks = [(series, each) for series in history.series for each in series.having(LOST)]
    if losses := [(series, each) for series, each in checks if each.figures[LOST]]:
        total = int(sum(each.figures[LOST] for _, each in losses))
        series, last = max(losses, key=lambda each: each[1].at)
        lost = f"{amount(total, 'acknowledged test write')} {were(total)} lost"
        yield f"{lost}, in {len(losses):,} of {amount(len(checks), 'check')}."
        since = sum(each.at > last.at for each in series.having(LOST))
        after = f", which has lost none in {amount(since, 'check')} since" if since else ""
        yield f"The last loss was on {day(last.at)}, in {series}{after}."
    elif checks:
        yield f"No acknowledged test write was lost in {amount(len(checks), 'check')}."
    else:
        yield "No run could show lost writes, so it is not known whether a fault would lose any."


def _open(history: History) -> Iterator[str]:
    if history.failing:
        yield f"{_names(history.failing)} failed when last judged."
    for status in ("proved", "suspected"):
        if found := history.having(status):
            yield f"{_weaknesses(found)} {were(len(found))} {status}, and not cleared since: {_names(found)}."
    if history.stranded:
        yield "What was found on an unnamed cluster stays open, since a later audit may be of another one."
        yield "Give those reports with only their own cluster's, or leave them out."
    if history.retried:
        yield f"{_names(history.retried)} needed a retry to pass."


def _accepted(history: History) -> Iterator[str]:
    if accepted := history.having("ignored"):
        yield f"{_weaknesses(accepted)} {were(len(accepted))} accepted, not fixed: {_names(accepted)}."


def _uncovered(history: History) -> Iterator[str]:
    end = history.runs[-1].start
    if unjudged := [each for each in history.series if not each.latest.is_judged and not each.is_audit]:
        yield f"The latest run gave no answer for {_names(f'{each} ({each.latest.verdict})' for each in unjudged)}."
    if stale := [each for each in history.series if end - each.latest.at > _STALE]:
        yield f"The period's last {_STALE.days} days have no run of {_names(stale)}."
    if unchecked := [each for each in history.series if each.having(LOST) and LOST not in each.latest.figures]:
        yield f"The latest run of {_names(unchecked)} could not show lost writes."
    passed = [each for each in history.series if each.has_passed and each.latest.kind]
    dropped = [f"{each} ({listed(each.dropped_checks)})" for each in passed if each.dropped_checks]
    if dropped:
        yield f"The latest run passed without what had failed before, for {_names(dropped)}."
    for why in dict.fromkeys(each.why_no_fix for each in passed if each.why_no_fix):
        yield f"The latest run of {_names(each for each in passed if each.why_no_fix == why)} passed, but {why}."
    for doubt in dict.fromkeys(each.latest.doubt for each in passed if each.latest.doubt):
        yield f"The latest run of {_names(each for each in passed if each.latest.doubt == doubt)} {doubt}."
    lacking = {place: lacks for place in history.audits if (lacks := list(_lacks_of_audit(place, history)))}
    for place in list(lacking)[:_NAMED]:
        yield f"The latest audit of {place} {listed(lacking[place])}."
    if others := list(lacking)[_NAMED:]:
        yield f"The audits of {_names(others)} have gaps too."


def _lacks_of_audit(place: str, history: History) -> Iterator[str]:
    audit = history.audits[place][-1]
    if audit.flaw or not audit.has_faults:
        yield audit.flaw or ("only read the specs" if audit.only_read else "injected no fault")
    if untried := sum(each.status == "not-tried" for each in audit.listed.values()):
        yield f"did not try {amount(untried, 'suspicion')}"
    still_open = [each for each in history.findings if each.place == place and each.is_open]
    if unsettled := sum(each.marks[-1][1] != each.status for each in still_open):
        yield f"did not settle {amount(unsettled, 'open weakness', 'open weaknesses')}"
    for gap in audit.gaps[:1]:
        yield f"says that {shortened(gap, _LONGEST_QUOTE)}"


def _next(history: History) -> str:
    for series in history.series:
        if series.latest.verdict is Verdict.DIRTY:
            return f"The latest run of {series} may have left a fault behind. Run krkn-plugins recover there."
    # A loss comes first.
    for series in sorted(history.failing, key=lambda it: not it.last(LOST)):
        return f"Find out why {series} failed. It said: {_quoted(series.judged[-1].message)}"
    wanted = [each for each in history.findings if each.is_open]
    if wanted and wanted[0].status == "proved":
        return f"Start with {wanted[0]}. {_quoted(wanted[0].shown['advice'])} Then audit it again, with --prove."
    for series in history.harming_data:
        return f"Decide whether the app can afford the {_harm([series])} of {series}. If not, fix it."
    for series in history.retried:
        return f"Find out why {series} needed a retry."
    for series in history.series:
        if series.changes[True]:
            return f"Find out what changed for {series}."
    if any(history.audits[each.place][-1].only_read for each in wanted):
        return "Audit with --prove, to settle the suspicions."
    if wanted:
        return f"Decide on the suspicions that no trial has settled, such as {wanted[0]}."
    if history.unread or any(_uncovered(history)):
        return "Look at what was not covered or could not be read, before you rely on these results."
    if not any(each.judged for each in history.series):
        return "Run a scenario with a real fault."
    if not any(each.having(LOST) for each in history.series):
        return "Nothing that was tried needs a fix. To see whether data is safe, have a load check its writes."
    return "Nothing that was tried needs a fix."
