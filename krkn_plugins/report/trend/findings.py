"""When each finding came and went. One has gone only if a later audit looked for it, and cleared it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from krkn_plugins.model.image import AUDIT_KIND
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report import shape
from krkn_plugins.report.compare import statuses_in
from krkn_plugins.report.opening.run import faults_of

GONE, UNSEEN = "cleared", "not-looked-at"
WORST_FIRST = ("proved", "suspected", "not-tried", "ignored", UNSEEN, "not-reproduced", GONE)
# No release has a field for these. Why an audit stopped follows its counts, after a semicolon.
_STOPPED = re.compile(r"\d+ proved[\w ,]*; ")
# Unlike an owner that was left out, such as `Job backup, which...`, this may hide what a rule reads.
_UNREAD = re.compile(r"not looked at: (?![A-Z]\w* \S+, )")


class Weakness(NamedTuple):
    rule: str
    workload: str
    dependency: str | None

    def __str__(self) -> str:
        return f"{self.rule} in {self.workload}" + (f" -> {self.dependency}" if self.dependency else "")


class Listed(NamedTuple):
    status: str
    finding: shape.Finding


@dataclass
class Audit:
    """What one report says of one namespace."""

    namespace: str
    at: datetime
    only_read: bool = False
    has_faults: bool = False
    has_coverage: bool = False
    flaw: str = ""
    """Why it clears nothing."""
    blind_spot: str = ""
    """Why it says nothing of a weakness that it does not list."""
    listed: dict[Weakness, Listed] = field(default_factory=dict)
    rules: set[str] = field(default_factory=set)
    workloads: set[str] = field(default_factory=set)
    """Those that it is known to have looked at."""
    replicas: dict[str, int] = field(default_factory=dict)
    """Of every workload that it found."""
    reached: set[tuple[str, str | None]] = field(default_factory=set)
    """The workloads that it exercised, and their calls."""
    gaps: list[str] = field(default_factory=list)


def audits_in(report: shape.Report, at: datetime) -> list[Audit]:
    own = [each for each in report["scenarios"] if each["kind"] == AUDIT_KIND and not each["retried"]]
    trials = [each for each in report["scenarios"] if "trialOf" in each]
    audits = {each["namespace"]: Audit(each["namespace"], at) for each in own}
    for each in own:
        audit, verdict = audits[each["namespace"]], each["verdict"]
        audit.only_read |= verdict is Verdict.SKIPPED
        if verdict in (Verdict.ABORTED, Verdict.DIRTY) or _STOPPED.match(each["message"]) or "workloads" not in report:
            audit.flaw = "did not finish"
        audit.has_faults = any(faults_of(one) for one in trials if one["namespace"] == audit.namespace)
        if len(own) > 1:
            audit.blind_spot = "shares its report with another audit"
        elif any(map(_UNREAD.match, report.get("warnings", ()))):
            audit.blind_spot = "could not read everything"
    # Of several audits in one report, only a finding's trial tells whose it is.
    anywhere = " or ".join(sorted(audits))
    for key, status, finding in statuses_in(report) if own else ():
        places = {each["namespace"] for each in trials if each["name"] == finding.get("scenario")} & audits.keys()
        place = places.pop() if len(places) == 1 else anywhere
        audit = audits.setdefault(place, Audit(place, at, flaw="does not say which namespace it means"))
        earlier = audit.listed.get(weakness := Weakness(*key))
        if not earlier or WORST_FIRST.index(status) < WORST_FIRST.index(earlier.status):
            audit.listed[weakness] = Listed(status, finding)
    for audit in audits.values():
        _add_coverage(audit, report)
    return list(audits.values())


def _add_coverage(audit: Audit, report: shape.Report) -> None:
    """Where a report does not say what was chosen, only its findings show what was looked at."""
    audit.rules = {each.rule for each in audit.listed}
    audit.workloads = {each.workload for each in audit.listed}
    audit.replicas = {each["name"]: each["replicas"] for each in report.get("workloads", ())}
    for coverage in report.get("coverage", ()):
        if coverage["namespace"] == audit.namespace:
            audit.has_coverage = True
            audit.rules.update(coverage["rules"])
            audit.workloads.update(coverage.get("workloads", ()))
            audit.gaps += coverage["gaps"]
    audit.reached.update((each["name"], None) for each in report.get("workloads", ()) if each.get("exercised"))
    audit.reached.update((each["from"], each["to"]) for each in report.get("dependencies", ()) if each.get("exercised"))


@dataclass
class Spell:
    came: datetime
    went: datetime | None = None


@dataclass
class Finding:
    """One weakness, in every audit of its namespace since the first that proved or suspected it."""

    place: str
    weakness: Weakness
    shown: shape.Finding
    """As it was last proved, or else suspected."""
    was_absent_before: bool = False
    proved_at: datetime | None = None
    note: str = ""
    """How the latest audit left it, unless that found it again."""
    spells: list[Spell] = field(default_factory=list)
    marks: list[tuple[datetime, str]] = field(default_factory=list)
    _status: str = GONE
    _is_accepted: bool = False
    _replicas: int = 0
    _shows_in_reading: bool = False
    _reached: set[tuple[str, str | None]] = field(default_factory=set)

    def __str__(self) -> str:
        _, workload, dependency = self.weakness
        where = f"{workload}'s calls to {dependency}" if dependency else workload
        return f"{self.shown.get('title', self.weakness.rule)} in {where} ({self.place})"

    @property
    def status(self) -> str:
        return "ignored" if self._is_accepted and self._status != GONE else self._status

    @property
    def is_open(self) -> bool:
        return self.status in ("proved", "suspected")

    @property
    def is_new(self) -> bool:
        return len(self.spells) > 1 or self.was_absent_before

    def is_absent_from(self, earlier: Audit) -> bool:
        """Whether that audit would have found it, had it been there."""
        if earlier.flaw:
            return False
        if self.weakness in earlier.listed:
            return earlier.listed[self.weakness].status == "not-reproduced"
        if self.weakness.workload not in earlier.replicas:
            return self.weakness.rule in earlier.rules and not earlier.blind_spot
        return not self._why_unseen(earlier)

    def follow(self, audit: Audit) -> None:
        status, finding = audit.listed.get(self.weakness, (UNSEEN, self.shown))
        if status != UNSEEN:
            self._is_accepted = status == "ignored"
        if status in ("proved", "suspected"):
            self._found(audit, status, finding)
        elif status == "ignored":
            self._left_open("was told to accept it")
        elif status == "not-tried":
            self._left_open(f"did not try it: {finding.get('reason', status)}")
        elif why := audit.flaw or (status == UNSEEN and self._why_unseen(audit)):
            status = UNSEEN
            self._left_open(why)
        else:
            if self._status != GONE:
                self._status, self.spells[-1].went = GONE, audit.at
                self.note = "Nothing suggested it any more." if status == UNSEEN else "A trial did not reproduce it."
            status = GONE
        self.marks.append((audit.at, status))

    def _found(self, audit: Audit, status: str, finding: shape.Finding) -> None:
        if self._status == GONE:
            self.spells.append(Spell(audit.at))
            self._shows_in_reading, self.proved_at = False, None
        self._shows_in_reading |= audit.only_read
        self._replicas = audit.replicas.get(self.weakness.workload, 0)
        if self._status == "proved" and status == "suspected":
            self._left_open("only suspected it")
            return
        self._status, self.shown, self.note = status, finding, ""
        if status == "proved":
            self.proved_at = self.proved_at or audit.at
        _, workload, dependency = self.weakness
        self._reached = {(workload, dependency)} if "scenario" in finding or dependency else set()
        if self._reached and not dependency:
            self._reached |= {each for each in audit.reached if each[0] == workload}

    def _left_open(self, why: str) -> None:
        if self.status != GONE:
            self.note = f"The latest audit {why}."

    def _why_unseen(self, audit: Audit) -> str:
        """Why it means nothing that the audit does not list it."""
        rule, workload, dependency = self.weakness
        if rule not in audit.rules and not audit.has_coverage:
            return "is from a release whose report does not record what it looked for"
        if rule not in audit.rules:
            return f"did not look for {rule}"
        if audit.only_read and not (self._status == "suspected" and self._shows_in_reading):
            return "only read the specs"
        if workload not in audit.workloads:
            return f"does not show that it looked at {workload}"
        # Many rules are silent about a single pod, and a report does not say which. None about a call is.
        if not dependency and audit.replicas.get(workload) == 1 < self._replicas:
            return f"found {workload} scaled down to one replica, where the rule may not apply"
        if audit.blind_spot or audit.only_read:
            return audit.blind_spot
        if missed := sorted(" -> ".join(filter(None, each)) for each in self._reached - audit.reached):
            return f"did not exercise {missed[0]}"
        # With --optional it is always listed, whether fixed or not.
        return "was not told that the dependency is optional" if rule == "hard-dependency" else ""


def follow(place: str, audits: Sequence[Audit]) -> list[Finding]:
    """`audits` are those of one place, oldest first."""
    found: dict[Weakness, Finding] = {}
    for number, audit in enumerate(audits):
        for finding in found.values():
            finding.follow(audit)
        for weakness, (status, shown) in audit.listed.items():
            if status in ("proved", "suspected") and weakness not in found:
                finding = found[weakness] = Finding(place, weakness, shown)
                finding.follow(audit)
                finding.was_absent_before = any(map(finding.is_absent_from, audits[:number]))
    return list(found.values())
