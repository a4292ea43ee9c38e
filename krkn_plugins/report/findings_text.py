"""An audit's part of the terminal summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from krkn_plugins.model.objects import Json
from krkn_plugins.model.words import counted, some

_SCREEN_LINES = 40
_BELONGINGS = {"services": "Service", "budgets": "budget", "autoscalers": "autoscaler"}


def place_of(finding: Json) -> str:
    callees = some(finding.get("dependencies", ()))
    return f"{finding['workload']} -> {callees}" if callees else str(finding["workload"])


def audit_lines(sections: Mapping[str, Sequence[Json]]) -> Iterator[str]:
    """It leaves out detail until it fits on a screen."""
    findings, [coverage] = sections.get("findings", ()), sections["coverage"]
    listing, told = list(_listing(sections)), list(_findings(findings, in_full=True))
    rest = [*_untried(findings), *_gaps(coverage)]
    if len(told) + len(rest) > _SCREEN_LINES:
        told = list(_findings(findings, in_full=False))
    if len(listing) + len(told) + len(rest) > _SCREEN_LINES:
        listing = [_totals(sections)]
    yield from (coverage["summary"], "", *listing, *told, *rest, "")
    if starter := coverage.get("starterLoad"):
        yield from (
            "The app asks for a login. Save this as journey.yaml, fill it in, and give --load journey.yaml:",
            "",
        )
        yield from (*starter.splitlines(), "")


def _listing(sections: Mapping[str, Sequence[Json]]) -> Iterator[str]:
    yield "Workloads"
    for each in sections["workloads"]:
        parts = (f"{word} {', '.join(each[key])}" for key, word in _BELONGINGS.items() if each[key])
        yield f"  {each['kind']} {each['name']}: {', '.join([counted(each['replicas'], 'replica'), *parts])}"
    yield from ["", "Dependencies"] if sections.get("dependencies") else ()
    for each in sections.get("dependencies", ()):
        facts = [word for word in ("declared", "seen", "exercised") if each[word]]
        facts += [each["need"]] * (each["need"] != "unknown")
        yield f"  {each['from']} -> {each['to']}:{each['port']} ({', '.join(facts)})"


def _totals(sections: Mapping[str, Sequence[Json]]) -> str:
    needs = Counter(each["need"] for each in sections.get("dependencies", ()))
    known = ", ".join(f"{needs[each]} {each}" for each in ("hard", "soft") if needs[each])
    dependencies = counted(needs.total(), "dependency", "dependencies") + f" ({known})" * bool(known)
    totals = f"It has {counted(len(sections['workloads']), 'workload')} and {dependencies}."
    return f"{totals} --html and --report list them, and give each finding with its own fix."


def _findings(findings: Sequence[Json], in_full: bool) -> Iterator[str]:
    groups = defaultdict[tuple[str, str], list[Json]](list)
    for each in findings:
        if each["status"] in ("proved", "suspected"):
            groups[each["status"].upper(), each["rule"]].append(each)
    yield from [""] * (bool(groups) and not in_full)
    for (status, rule), group in groups.items():
        first = group[0]
        if in_full:
            yield ""
            for each in group:
                yield f"{status} {rule} in {place_of(each)}: {each['evidence']}."
                lines = (each["advice"], each["fix"])
                yield from (f"  {line}" for line in dict.fromkeys(lines) if each is first or line != first["advice"])
        else:
            which = f" in {first['workload']}," if group[1:] else ""
            yield f"{status} {rule} in {some((each['workload'] for each in group), 6)}:{which} {first['evidence']}."
            yield f"  {first['advice']}"


def _untried(findings: Sequence[Json]) -> Iterator[str]:
    for status, heading in (("not-tried", "Not tried"), ("ignored", "Ignored")):
        by_rule = defaultdict[str, list[Json]](list)
        for each in findings:
            if each["status"] == status:
                by_rule[each["rule"]].append(each)
        # Rules that say the same share a line.
        rules = defaultdict[tuple[str, str], list[str]](list)
        for rule, group in by_rule.items():
            others = len({each["reason"] for each in group}) - 1
            reason = group[0]["reason"]
            if others:
                reason = f"in {group[0]['workload']}, {reason} (and {counted(others, 'other reason')})"
            rules[some((each["workload"] for each in group), 6), reason].append(rule)
        yield from ["", heading] if rules else ()
        yield from (f"  {', '.join(names)} in {places}: {reason}" for (places, reason), names in rules.items())


def _gaps(coverage: Json) -> Iterator[str]:
    yield from ["", "Not covered"] if coverage["gaps"] else ()
    yield from (f"  {each}" for each in coverage["gaps"][:5])
