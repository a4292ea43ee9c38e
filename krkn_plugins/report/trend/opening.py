"""The first sentences of a trend, for someone who was not there."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.model.words import counted, some
from krkn_plugins.report.html.units import shortened
from krkn_plugins.report.trend.findings import GONE, Finding
from krkn_plugins.report.trend.history import JUDGED, History, day
from krkn_plugins.report.trend.runs import LOST

_NAMED, _LONGEST_QUOTE = 3, 200
_STALE = timedelta(days=7)


def opening(history: History) -> dict[str, str]:
    """Paragraphs by their headings."""
    paragraphs = {
        "Period": _period(history),
        "Worse": [*_changed(history, for_the_worse=True), *_new(history.findings)],
        "Better": [*_changed(history, for_the_worse=False), *_gone(history.findings)],
        "Data": _data(history),
        "Still open": _open(history),
        "Not covered": _uncovered(history),
        "Next": [_next(history)],
    }
    said = {heading: " ".join(sentences) for heading, sentences in paragraphs.items()}
    if any(each.judged[1:] for each in history.series) or any(each[1:] for each in history.audits.values()):
        said["Worse"] = said["Worse"] or "Nothing that was measured got worse beyond noise."
    elif not (said["Worse"] or said["Better"]):
        said["Period"] += " Nothing has been judged twice yet, so no change can show."
    return {heading: text for heading, text in said.items() if text}


def _changed(history: History, for_the_worse: bool) -> Iterator[str]:
    changed = [each for each in history.series if each.changes[for_the_worse]]
    for series in changed[:_NAMED]:
        yield f"{series}: {', and '.join(series.changes[for_the_worse][:2])}."
    if others := changed[_NAMED:]:
        yield f"It is {'worse' if for_the_worse else 'better'} for {_names(others)} too."


def _names(things: Iterable[object]) -> str:
    return some(map(str, things), _NAMED)


def _findings(findings: Sequence[Finding]) -> str:
    return _names(f"{each.weakness} ({each.place})" for each in findings)


def _period(history: History) -> Iterator[str]:
    first, last = day(history.runs[0].start), day(history.runs[-1].start)
    when = f"on {first}" if first == last else f"from {first} to {last}"
    places = _names(sorted({*(each.place for each in history.series), *history.audits}))
    yield f"This covers {counted(len(history.runs), 'run')} {when} (UTC){f', in {places}' if places else ''}."
    if dry := sum(each.is_dry for each in history.runs):
        yield f"The verdicts of {counted(dry, 'dry run')} are left out."
    if history.copies:
        yield f"{counted(history.copies, 'file repeats', 'files repeat')} another, and did not count."
    if history.unread:
        yield f"{counted(len(history.unread), 'file')} could not be read, so runs may be missing."


def _new(findings: Sequence[Finding]) -> Iterator[str]:
    new = [each for each in findings if each.status != GONE and (each.spells[1:] or not each.was_there_at_first)]
    if new:
        yield f"{counted(len(new), 'finding')} came after the first audit, or came back: {_findings(new)}."
    old = [each for each in findings if each.was_there_at_first and not each.spells[1:]]
    if proved := [each for each in old if each.status == "proved" and each.proved_at != each.spells[0].came]:
        yield f"{counted(len(proved), 'suspicion was', 'suspicions were')} proved: {_findings(proved)}."


def _gone(findings: Sequence[Finding]) -> Iterator[str]:
    if gone := [each for each in findings if each.status == GONE]:
        yield f"{counted(len(gone), 'finding has', 'findings have')} gone: {_findings(gone)}."


def _data(history: History) -> Iterator[str]:
    checks = [(series, each) for series in history.series for each in series.having(LOST)]
    if losses := [(series, each) for series, each in checks if each.figures[LOST]]:
        total = sum(each.figures[LOST] for _, each in losses)
        series, last = max(losses, key=lambda each: each[1].at)
        lost = counted(int(total), "acknowledged write was", "acknowledged writes were")
        yield f"{lost} lost, in {counted(len(losses), 'check')} of {len(checks)}."
        yield f"The last loss was on {day(last.at)}, in {series}."
        if since := sum(each.at > last.at for each in series.having(LOST)):
            yield f"That has lost none in {counted(since, 'check')} since."
    elif checks:
        yield f"No acknowledged write was lost in {counted(len(checks), 'check')}."
    else:
        yield "No run checked writes under a fault, so it is not known whether any would be lost."


def _open(history: History) -> Iterator[str]:
    if failing := [each for each in history.series if each.is_failing and not each.is_audit]:
        yield f"{_names(failing)} failed when last judged."
    if proved := [each for each in history.findings if each.status == "proved"]:
        yield f"{counted(len(proved), 'finding is', 'findings are')} proved and not cleared: {_findings(proved)}."
    if suspected := [each for each in history.findings if each.status == "suspected"]:
        which = "" if proved else f": {_findings(suspected)}"
        yield f"{counted(len(suspected), 'finding is', 'findings are')} suspected{which}."


def _uncovered(history: History) -> Iterator[str]:
    end = history.runs[-1].start
    if unjudged := [each for each in history.series if each.latest.verdict not in JUDGED and not each.is_audit]:
        yield f"The latest run gave no answer for {_names(f'{each} ({each.latest.verdict})' for each in unjudged)}."
    if stale := [each for each in history.series if end - each.latest.at > _STALE]:
        yield f"The last {_STALE.days} days have no run of {_names(stale)}."
    if unchecked := [each for each in history.series if each.having(LOST) and LOST not in each.latest.figures]:
        yield f"The latest run of {_names(unchecked)} could not show lost writes."
    audits = []
    for place, (*_, audit) in history.audits.items():
        untried = sum(each.status == "not-tried" for each in audit.listed.values())
        unseen = sum(each.place == place and each.status != GONE and bool(each.note) for each in history.findings)
        lacks = [audit.flaw or ("only read the specs" if audit.only_read else "")]
        lacks += [f"did not try {counted(untried, 'suspicion')}" if untried else ""]
        lacks += [f"did not settle {counted(unseen, 'open finding')}" if unseen else ""]
        lacks += [f"says that {shortened(each, _LONGEST_QUOTE)}" for each in audit.gaps[:1]]
        audits += [f"The latest audit of {place} {', and '.join(filter(None, lacks))}."] * any(lacks)
    yield from audits[:_NAMED]
    if audits[_NAMED:]:
        yield f"There are gaps in {counted(len(audits) - _NAMED, 'more audit')}."


def _next(history: History) -> str:
    for series in history.series:
        if series.latest.verdict is Verdict.DIRTY:
            return f"The latest run of {series} may have left a fault behind. Run `krkn-plugins recover` there."
    failing = [each for each in history.series if each.is_failing and not each.is_audit]
    # A loss comes first, and a workflow only repeats what its step says.
    for series in sorted(failing, key=lambda each: (not each.judged[-1].figures.get(LOST), not each.latest.kind)):
        return f"Find out why {series} failed. It said: {shortened(series.judged[-1].message, _LONGEST_QUOTE)}"
    wanted = [each for each in history.findings if each.status != GONE and each.marks[-1][1] != "ignored"]
    for finding in wanted:
        if finding.status == "proved":
            return f"Fix {finding.weakness} ({finding.place}), and run `audit --prove` again. {finding.shown['advice']}"
    for series in history.series:
        if series.changes[True]:
            return f"Find out what changed for {series}."
    if any(history.audits[each.place][-1].only_read for each in wanted):
        return "Run `audit --prove` to settle the suspicions."
    if wanted:
        return f"Decide on the suspicions that no trial has settled, such as {_findings(wanted[:1])}."
    if history.unread or any(_uncovered(history)) or any(each.is_failing for each in history.series):
        return "Look at what was not covered or could not be read, before you rely on these results."
    if not any(each.judged for each in history.series):
        return "Run a scenario with a real fault, since nothing has been tried."
    if not any(each.having(LOST) for each in history.series):
        return "Nothing that was tried needs a fix. To see whether data is safe, give a load `writes`."
    return "Nothing that was tried needs a fix."
