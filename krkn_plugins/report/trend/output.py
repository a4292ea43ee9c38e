"""A trend as text and as a page. Both have a row of marks for each verdict, figure and finding."""

import textwrap
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from math import ceil
from typing import NamedTuple, TypeVar

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from krkn_plugins.model.verdicts import Verdict, worst
from krkn_plugins.model.words import counted
from krkn_plugins.report.html import units
from krkn_plugins.report.html.page import as_page_text
from krkn_plugins.report.opening.phrases import sentence
from krkn_plugins.report.shape import WORSE_WHEN_LOWER
from krkn_plugins.report.trend.findings import GONE, UNSEEN, WORST_FIRST, Finding
from krkn_plugins.report.trend.history import History, Series, day, shown
from krkn_plugins.report.trend.opening import lead, opening
from krkn_plugins.report.trend.runs import BROKE, DUPLICATED, HELD, LOST

_MOST_COLUMNS, _FEWEST_DAYS = 45, 7
_ROWS_IN_TEXT, _ROWS_IN_PAGE = 10, 100
_WIDTH, _LABEL_WIDTH = 110, 25
_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.:-=+*#"
_VERDICT_SIGNS = dict(zip(map(str, Verdict), ".s?aFD", strict=True))
_FINDING_SIGNS = {"proved": "P", "suspected": "s", "not-tried": "?", "ignored": "i", UNSEEN: "-", GONE: "."}

T = TypeVar("T")


class Mark(NamedTuple):
    column: int
    state: str
    hint: str
    height: float = 1


class Row(NamedTuple):
    label: str
    marks: list[Mark]
    note: str


class Columns:
    """Days or, for a short period, runs. Where a column has several results, the worst one shows."""

    def __init__(self, history: History) -> None:
        times = sorted({each.start for each in history.runs})
        first, unit = times[0].replace(hour=0, minute=0, second=0, microsecond=0), "run"
        if len({each.date() for each in times}) >= _FEWEST_DAYS:
            days = (times[-1] - first).days + 1
            stride, unit = ceil(days / _MOST_COLUMNS), "day"
            self._starts = [first + timedelta(days=each) for each in range(0, days, stride)]
        else:
            self._starts = times[:: (stride := ceil(len(times) / _MOST_COLUMNS))]
        self.count = len(self._starts)
        self.ends = [day(each) if unit == "day" else _minute(each) for each in (times[0], times[-1])]
        self.meaning = f"Each mark is the worst of {counted(stride, unit)}, oldest first."
        if stride == 1:
            self.meaning = f"Each mark is one {unit}, oldest first."

    def group(self, timed: Iterable[tuple[datetime, T]]) -> dict[int, list[T]]:
        found = defaultdict[int, list[T]](list)
        for at, each in timed:
            found[max(bisect_right(self._starts, at) - 1, 0)].append(each)
        return found


def _minute(at: datetime) -> str:
    return f"{day(at)} {at:%H:%M}"


def _rows_of(series: Series, columns: Columns) -> Iterator[Row]:
    marks = []
    for column, results in columns.group((each.at, each) for each in series.results).items():
        verdict = worst(each.verdict for each in results)
        result = next(each for each in reversed(results) if each.verdict is verdict)
        marks.append(Mark(column, verdict, f"{_minute(result.at)} {verdict}: {units.shortened(result.message, 200)}"))
    counts = Counter(each.verdict for each in series.results)
    yield Row("verdict", marks, ", ".join(f"{counts[each]} {each}" for each in Verdict if counts[each]))
    search = series.latest.search
    for name in series.figures:
        having = series.having(name)
        sign = -1 if name in (HELD, BROKE) and search and search["field"] not in WORSE_WHEN_LOWER else 1
        top, marks = max(each.figures[name] for each in having), []
        for column, results in columns.group((each.at, each) for each in having).items():
            result = max(results, key=lambda each: sign * each.figures[name])
            hint = f"{_minute(result.at)}: {shown(name, result)}"
            marks.append(
                Mark(
                    column,
                    "figure loss" if name in (LOST, DUPLICATED) else "figure",
                    hint,
                    result.figures[name] / (top or 1),
                )
            )
        note = shown(name, series.latest) if name in series.latest.figures else "not measured"
        if series.results[1:] and [shown(name, each) for each in having] == [note] * len(series.results):
            note = f"always {note}"
        elif series.results[1:]:
            worst_one = max(having, key=lambda each: sign * each.figures[name])
            note = f"first {shown(name, having[0])}, worst {shown(name, worst_one)}, latest {note}"
        yield Row(name.removeprefix("the "), marks, note)


def _row_of(finding: Finding, columns: Columns) -> Row:
    marks = []
    for column, seen in columns.group((each[0], each) for each in finding.marks).items():
        # That one audit left it out must not hide what another found.
        at, state = min(seen, key=lambda each: (each[1] == UNSEEN, WORST_FIRST.index(each[1])))
        marks.append(Mark(column, state, f"{_minute(at)}: {state}"))
    spells = [f"came {day(each.came)}" + (f", went {day(each.went)}" if each.went else "") for each in finding.spells]
    return Row("audits", marks, f"{len(spells)} times; last {spells[-1]}" if spells[2:] else "; ".join(spells))


def _latest(series: Series) -> str:
    return f"{series.latest.verdict} on {day(series.latest.at)}" + ", after a retry" * series.latest.was_retried


def as_lines(history: History, only_ascii: bool) -> Iterator[str]:
    columns, bars = Columns(history), _ASCII_BARS if only_ascii else _BARS

    def line(row: Row, signs: dict[str, str]) -> str:
        drawn = {each.column: signs.get(each.state) or bars[ceil(each.height * (len(bars) - 1))] for each in row.marks}
        marks = "".join(drawn.get(each, " ") for each in range(columns.count))
        return f"  {row.label:<{_LABEL_WIDTH}}{marks}  {row.note}"

    def heading(title: str, signs: dict[str, str], rows: Sequence[object]) -> Iterator[str]:
        if rows:
            yield from ("", f"{title}, {' to '.join(dict.fromkeys(columns.ends))}. {columns.meaning}")
            yield "   ".join(f"{sign} {state}" for state, sign in signs.items())
        if len(rows) > _ROWS_IN_TEXT:
            yield f"These are the worst {_ROWS_IN_TEXT} of {len(rows)}. --html shows up to {_ROWS_IN_PAGE}."

    yield from heading("Scenarios", _VERDICT_SIGNS, history.series)
    for series in history.series[:_ROWS_IN_TEXT]:
        yield from ("", f"{series}: {_latest(series)}")
        yield from (line(row, _VERDICT_SIGNS) for row in _rows_of(series, columns))
    yield from heading("Findings", _FINDING_SIGNS, history.findings)
    for finding in history.findings[:_ROWS_IN_TEXT]:
        yield from ("", f"{finding.weakness} ({finding.place}): {finding.status}. {finding.note}".rstrip())
        yield line(_row_of(finding, columns), _FINDING_SIGNS)
    # In a terminal, the end is what stays on the screen.
    yield from ("", lead(history))
    for title, text in opening(history).items():
        yield from textwrap.wrap(f"{title}: {text}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def as_html(history: History) -> str:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(__package__), PackageLoader(units.__package__)]),
        autoescape=True,
        finalize=as_page_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    columns = Columns(history)
    return environment.get_template("trend.html").render(
        history=history,
        lead=lead(history),
        opening=opening(history),
        tone="failed" if history.failing or history.harming_data or history.having("proved") else "skipped",
        columns=columns,
        most=_ROWS_IN_PAGE,
        scenarios=[(each, _latest(each), list(_rows_of(each, columns))) for each in history.series[:_ROWS_IN_PAGE]],
        findings=[(each, _row_of(each, columns)) for each in history.findings[:_ROWS_IN_PAGE]],
        sentence=sentence,
        verdicts=_VERDICT_SIGNS,
        statuses=_FINDING_SIGNS,
    )
