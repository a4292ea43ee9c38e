"""What keeps an audit from passing, though none of its findings says so."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from krkn_plugins.audit.allowed import why_left_alone
from krkn_plugins.audit.app import App, Dependency
from krkn_plugins.audit.coverage import what_was_sent
from krkn_plugins.audit.rule import DependencyRule, all_rules
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.model.words import some
from krkn_plugins.report import shape


def coverage_of(app: App, settings: AuditSettings, unchecked: Sequence[Dependency] | None) -> shape.Coverage:
    """`unchecked` is None if the audit only read."""
    coverage = shape.Coverage(
        namespace=app.namespace,
        summary="Nothing was sent, since this audit only read the specs. With --prove it tries what they suggest.",
        entryPoints=[each.shown for each in app.entries],
        rules=[each.name for each in settings.chosen_rules],
        unchecked=sorted({each.caller for each in unchecked or ()}),
        gaps=[],
    )
    if unchecked is not None:
        exercised = app.exercised
        own = [name for name, each in app.components.items() if not why_left_alone(each, settings)]
        unreached = [name for name in own if name not in exercised]
        coverage["summary"] = what_was_sent(app, settings.rate, unreached)
        coverage["gaps"] = [*_unsent(app, settings, unreached), *_unchecked(app, settings, unchecked)]
        if app.unexamined and not settings.workloads:
            coverage["gaps"].append(
                f"it did not look at {'; '.join(app.unexamined[:3])}; --workloads limits the audit to the others"
            )
    return coverage


def _unsent(app: App, settings: AuditSettings, unreached: Sequence[str]) -> Iterator[str]:
    if app.why_unwatched:
        yield f"not looked at: {app.why_unwatched}"
    refused = f" ({some(app.refusals, 3)})" if app.refusals else ""
    # What a workload calls shows only under load, so such a rule has nothing to suspect in one that was idle.
    rules = [each for each in settings.chosen_rules if issubclass(each, DependencyRule)]
    unknown = [
        name for name in unreached if not all(settings.why_ignored(each.name, app.components[name]) for each in rules)
    ]
    if app.entries and not app.real_entries:
        yield f"only health checks answered, such as {app.entries[0].shown}{refused}, so name a real request with --url"
    elif unknown:
        sent = some((each.shown for each in app.real_entries), 3)
        lack = f"the requests to {sent} did not reach" if sent else "no entry point answered, so nothing reached"
        yield f"{lack} {some(unknown, 8)}{refused}; name more with --url, or leave those out with --workloads"
    if any(each.only_optional for each in rules):
        called = {name for each in app.dependencies for name in (each.callee, each.service)}
        if uncalled := [each for each in settings.optional if each not in called]:
            yield f"no call to the optional {some(uncalled)} was seen; name a request that makes one with --url"


def _unchecked(app: App, settings: AuditSettings, calls: Sequence[Dependency]) -> Iterator[str]:
    rule = next(each.name for each in all_rules() if each.stuck_caller_limits)
    callees = defaultdict[str, dict[str, None]](dict)
    for each in calls:
        if not settings.why_ignored(rule, app.components[each.caller]):
            callees[each.caller][each.callee] = None
    for caller, called in callees.items():
        why = "no request needs that" if app.components[caller].services else "it has no Service"
        disturbed = f"{caller} is unchecked: trials disturbed its calls to {some(called)}, and since {why}"
        yield f"{disturbed}, nothing shows whether it recovered; see to that, and then give --ignore {rule}:{caller}"
