"""The report of `--markdown`: the opening, and an audit's findings, short enough for a pull request's comment."""

import re
from collections.abc import Iterable, Iterator

from krkn_plugins.model.words import printable
from krkn_plugins.report import shape
from krkn_plugins.report.findings_text import place_of
from krkn_plugins.report.html.units import elapsed, shortened, utc
from krkn_plugins.report.opening.phrases import sentence
from krkn_plugins.report.opening.sentences import opening_of

# GitHub takes 65,536 characters in a comment, and a team may add its own lines.
_MOST_BYTES = 50_000
_MOST_ENTRIES = 10
_LONGEST_TEXT = 500
_HEADINGS = {"proved": "Proved", "suspected": "Suspected", "not-tried": "Not tried"}
# GitHub and GitLab find mentions, references, emoji, maths and links after they have read the Markdown,
# so no backslash stops them. They leave code alone.
_STILL_ALIVE = re.compile(r"[@#$]|:\S|[!%~&]\w|\w\.[^\W\d]|www\.|\bGH-\d|//", re.IGNORECASE)


def as_markdown(report: shape.Report) -> str:
    footer = f"{utc(report['startTime'])}, took {elapsed(report['startTime'], report['endTime'])}"
    lines, size = [], 0
    for line in _lines(report):
        if (size := size + len(line.encode()) + 1) > _MOST_BYTES:
            lines += ["", "The rest is too long for this summary."]
            break
        lines.append(line)
    return "\n".join([*lines, "", f"{footer}, run {_code(report['runId'])}, seed {report['seed']}.", ""])


def _lines(report: shape.Report) -> Iterator[str]:
    opening = opening_of(report)
    yield from (f"## {report['verdict'].capitalize()}: {_text(opening.name)}", "", _text(opening.lead), "")
    for part in opening.parts:
        yield f"- **{part.label}{':' * (not part.label.endswith('?'))}** {_text(part.text)}"
        yield from (f"  - {_code(each)}" for each in part.commands)
    steps = [f"- {_code(each.name)} **{each.result}**. {_text(each.text)}".rstrip() for each in opening.steps.shown]
    yield from _section("Steps" if "workflow" in report else "Scenarios", steps, opening.steps.total)
    for status, heading in _HEADINGS.items():
        found = [each for each in report.get("findings", ()) if each["status"] == status]
        found.sort(key=lambda each: -each["severity"])
        yield from _section(heading, [_finding(each) for each in found[:_MOST_ENTRIES]], len(found))
    gaps = [gap for each in report.get("coverage", ()) for gap in each["gaps"]]
    for heading, word, texts in (
        ("Gaps in coverage", "Gap", gaps),
        ("Warnings", "Warning", report.get("warnings", [])),
    ):
        yield from _section(heading, [f"- {word}: {_quoted(each)}" for each in texts[:_MOST_ENTRIES]], len(texts))


def _section(heading: str, entries: list[str], total: int) -> Iterable[str]:
    rest = [f"- The JSON report has {total - len(entries):,} more."] if total > len(entries) else []
    return ["", f"### {heading}", "", *entries, *rest] if entries else []


def _finding(finding: shape.Finding) -> str:
    evidence = finding.get("reason", "") if finding["status"] == "not-tried" else finding["evidence"]
    entry = f"- {_code(finding['rule'])} in {_code(place_of(dict(finding)))}: {_quoted(evidence.rstrip('.') + '.')}"
    if finding["status"] == "not-tried":
        return entry
    entry += f" **Fix:** {_quoted(sentence(finding['advice']))}"
    # A command that was cut short could do something else.
    if finding["fix"] != finding["advice"] and len(finding["fix"]) <= _LONGEST_TEXT:
        entry += f"\n  - {_code(finding['fix'])}"
    return entry


def _quoted(text: str) -> str:
    return _text(shortened(printable(text), _LONGEST_TEXT))


def _text(text: str) -> str:
    """For printable text that does not start a line, unless with words of our own."""
    return re.sub(r"\S+", lambda found: _word(found[0]), text)


def _word(word: str) -> str:
    core = word.rstrip(".,;:)")
    if _STILL_ALIVE.search(core):
        return _code(core) + word[len(core) :]
    return re.sub(r"[\\`*_\[\]<>&|~]", r"\\\g<0>", word)


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * (len(fence) > 1)
    return f"{fence}{space}{text}{space}{fence}"
