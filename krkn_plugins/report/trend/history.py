"""The runs in the order of their own times, by scenario and by finding, and what changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from statistics import median

from krkn_plugins.model.image import AUDIT_KIND
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report.compare import FACTOR, LEAST_LATENCY, LEAST_SECONDS, Comparison, compare_searches
from krkn_plugins.report.html import units
from krkn_plugins.report.trend.findings import WORST_FIRST, Audit, Finding, follow
from krkn_plugins.report.trend.runs import BROKE, DUPLICATED, ERRORS, HELD, LOST, Result, Run

_LEAST_CHANGE = {LOST: 0, DUPLICATED: 0, **LEAST_SECONDS, ERRORS: 0.03, **LEAST_LATENCY}


UNNAMED = "an unnamed cluster"


def day(at: datetime) -> str:
    return at.date().isoformat()


@dataclass
class Series:
    """One scenario or workflow in one place. It has at least one result."""

    place: str
    title: str
    results: list[Result]

    def __str__(self) -> str:
        return f"{self.title} in {self.place}"

    @property
    def latest(self) -> Result:
        return self.results[-1]

    @property
    def judged(self) -> list[Result]:
        return [each for each in self.results if each.is_judged]

    @property
    def is_audit(self) -> bool:
        """An audit's verdict depends on what it was asked to try, so only its findings show a change."""
        return self.latest.kind == AUDIT_KIND

    @property
    def has_passed(self) -> bool:
        return self.latest.verdict is Verdict.PASSED

    @property
    def is_failing(self) -> bool:
        return any(each.is_bad for each in self.judged[-1:])

    @cached_property
    def dropped_checks(self) -> list[str]:
        """Those that failed when they were last made, though the latest run passed."""
        checks = {name: passed for each in self.judged for name, passed in each.checks.items()}
        return [
            name for name, passed in checks.items() if not passed and name not in self.latest.checks and self.has_passed
        ]

    @cached_property
    def why_no_fix(self) -> str:
        """Why the latest pass does not answer the last failure."""
        failures = [each for each in self.judged if each.is_bad]
        if not failures or not self.has_passed or self.dropped_checks or self.is_audit:
            return ""
        failed = failures[-1]
        if self._differs_in_workloads(failed):
            return "on other workloads than those that failed"
        for name, value in failed.limited.items():
            if not failed.checks.get(name, True) and self.latest.limited.get(name, value) * FACTOR >= value:
                return f"with no clearly better result than the one that breached {name}"
        return ""

    def _differs_in_workloads(self, earlier: Result) -> bool:
        return bool(earlier.workloads) and earlier.workloads != self.latest.workloads

    @property
    def can_be_better(self) -> bool:
        return self.has_passed and not (self.latest.was_retried or self.dropped_checks or self.why_no_fix)

    def last(self, figure: str) -> float:
        """As it was last measured, or else 0."""
        return sum(each.figures[figure] for each in self.having(figure)[-1:])

    @property
    def figures(self) -> list[str]:
        measured = {name for each in self.results for name in each.figures}
        return [name for name in (*_LEAST_CHANGE, HELD, BROKE) if name in measured]

    def having(self, figure: str) -> list[Result]:
        return [each for each in self.results if figure in each.figures]

    @cached_property
    def changes(self) -> dict[bool, list[str]]:
        """By whether they are for the worse."""
        found = [] if self.is_audit else [*self._of_the_verdict(), *self._of_a_search(), *self._of_figures()]
        return {way: [text for is_worse, text in found if is_worse == way] for way in (True, False)}

    def _of_the_verdict(self) -> Iterator[tuple[bool, str]]:
        judged, is_failing = self.judged, self.is_failing
        alike = list(takewhile(lambda each: each.is_bad == is_failing, reversed(judged)))
        if len(alike) < len(judged) and (is_failing or self.can_be_better):
            before, now = ("pass", "failed") if is_failing else ("fail", "passed")
            yield is_failing, f"it used to {before}, but has {now} since {day(alike[-1].at)}"

    def _of_a_search(self) -> Iterator[tuple[bool, str]]:
        if searches := [each.search for each in self.results if each.search and each.verdict is Verdict.PASSED]:
            compare_searches(searches[0], searches[-1], worse := Comparison())
            compare_searches(searches[-1], searches[0], better := Comparison())
            yield from ((True, each) for each in worse.regressions)
            if better.regressions and self.can_be_better and not worse.regressions and HELD in self.latest.figures:
                yield False, f"the limits now hold up to {shown(HELD, self.latest)}"

    def _of_figures(self) -> Iterator[tuple[bool, str]]:
        for name in (each for each in self.figures if each in _LEAST_CHANGE):
            *earlier, last = self.having(name)
            if name in LEAST_LATENCY:
                earlier = [each for each in earlier if abs(each.rate - last.rate) <= 0.2 * last.rate]
            if earlier:
                # Against the first half, a slow drift shows as well as a jump.
                usual = median(each.figures[name] for each in earlier[: (len(earlier) + 1) // 2])
                low, high = sorted((usual, now_at := last.figures[name]))
                is_worse, is_beyond_noise = now_at > usual, high > max(low * FACTOR, low + _LEAST_CHANGE[name])
                is_comparable = last is self.latest and not self._differs_in_workloads(earlier[0])
                if is_beyond_noise and (is_worse or (self.can_be_better and is_comparable)):
                    moved = f"{'rose' if is_worse else 'fell'} from {_amount(name, usual)} to {_amount(name, now_at)}"
                    yield is_worse, f"{name} {moved}"


def shown(figure: str, result: Result) -> str:
    value = result.figures[figure]
    if result.search and figure in (HELD, BROKE):
        return next((each["shown"] for each in result.search["trials"] if each["value"] == value), f"{value:g}")
    return _amount(figure, value)


def _amount(figure: str, value: float) -> str:
    if figure == ERRORS:
        return "<0.1%" if 0 < value < 0.001 else f"{value:.1%}"
    return f"{value:,.0f}" if figure in (LOST, DUPLICATED) else units.duration(value)


class History:
    def __init__(self, runs: Sequence[Run], unread: Sequence[str], one_cluster: bool) -> None:
        """`unread` has a sentence for each file that could not be read."""
        distinct = {
            (each.id, each.cluster, each.start, each.end, *(one.key for one in each.results)): each for each in runs
        }
        self.runs = sorted(distinct.values(), key=lambda each: (each.start, each.end))
        self.unread, self.copies = unread, len(runs) - len(distinct)
        results = defaultdict[tuple[str, str], dict[tuple[str, datetime], Result]](dict)
        self.audits = defaultdict[str, list[Audit]](list)
        self.clusters = 1 if one_cluster else len({each.cluster for each in runs if each.cluster})
        for run in self.runs:
            where = f" on {run.cluster.removeprefix('https://') or UNNAMED}" if self.clusters > 1 else ""
            for result in run.results:
                # The report of a resumed run repeats the steps that had ended.
                results[result.key.namespace + where, result.key.title][run.id, result.at] = result
            for audit in run.audits:
                self.audits[audit.namespace + where].append(audit)
        self.series = [Series(*key, sorted(each.values(), key=lambda it: it.at)) for key, each in results.items()]
        self.series = [each for each in self.series if not self._is_superseded(each)]
        self.series.sort(key=lambda each: (not each.is_failing, not each.changes[True], each.has_passed, str(each)))
        self.findings = [each for place, audits in self.audits.items() for each in follow(place, audits)]
        self.stranded = [each for each in self.findings if each.is_open and each.place.endswith(UNNAMED)]
        for finding in self.stranded:
            finding.note = f"{finding.note} No audit of a named cluster can clear it.".lstrip()
        self.findings.sort(key=lambda each: (WORST_FIRST.index(each.status), -each.shown["severity"], each.place))

    def _is_superseded(self, series: Series) -> bool:
        """Runs with no name that hit nothing go by their kind alone, so no good run would ever join them."""
        last = series.latest
        if series.title != last.kind or series.is_audit or last.verdict is Verdict.DIRTY:
            return False
        later = (one for each in self.series if each.place == series.place for one in each.judged if one.at > last.at)
        return any(each.kind == last.kind for each in later)

    @property
    def failing(self) -> list[Series]:
        return [each for each in self.series if each.is_failing and not each.judged[-1].is_told_elsewhere]

    @property
    def harming_data(self) -> list[Series]:
        return [each for each in self.series if each.last(LOST) or each.last(DUPLICATED)]

    @property
    def retried(self) -> list[Series]:
        """Without workflows, which only repeat their steps."""
        return [each for each in self.series if each.has_passed and each.latest.was_retried and each.latest.kind]

    def having(self, status: str) -> list[Finding]:
        return [each for each in self.findings if each.status == status]
