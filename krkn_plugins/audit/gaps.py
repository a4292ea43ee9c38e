"""What keeps an audit from passing, though none of its findings says so."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from krkn_plugins.audit.allowed import why_left_alone
from krkn_plugins.audit.app import App, Dependency
from krkn_plugins.audit.component import Component
from krkn_plugins.audit.coverage import WAIT_FOR_IT, maybe_static, refusals_in_brackets
from krkn_plugins.audit.rule import DependencyRule, Rule, name_of_the_stuck_caller_rule
from krkn_plugins.audit.sent import what_was_sent
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.starter import starter_load
from krkn_plugins.model.words import some
from krkn_plugins.report import shape

_NAME_ONE = "name a real request with --url or --load"
_LEAVE_OUT = "name only the other workloads with --workloads"


def coverage_of(app: App, settings: AuditSettings, unchecked: Sequence[Dependency] | None) -> shape.Coverage:
    """`unchecked` is None if the audit only read."""
    coverage = shape.Coverage(
        namespace=app.namespace,
        summary="Nothing was sent, since this audit only read the specs. With --prove it tries what they suggest.",
        entryPoints=[each.shown for each in app.entries],
        rules=[each.name for each in settings.chosen_rules],
        workloads=list(settings.workloads or app.components),
        unchecked=sorted({each.caller for each in unchecked or ()}),
        gaps=[],
    )
    if unchecked is not None:
        exercised = app.exercised
        own = [each for each in app.components.values() if not why_left_alone(each, settings)]
        unreached = [each.name for each in own if each.name not in exercised]
        coverage["summary"] = what_was_sent(app, settings, unreached)
        if app.protected:
            coverage["starterLoad"] = starter_load(app)
        coverage["gaps"] = [*_unsent(app, settings, own), *_unchecked(app, settings, unchecked), *app.wrong_writes]
        if unfit := [each for each in settings.rules if each not in coverage["rules"]]:
            coverage["gaps"].append(
                f"{some(unfit)} can be tried only with a journey that has `writes`; give it with --load"
            )
        if app.unexamined and not settings.workloads:
            coverage["gaps"].append(
                f"it did not look at {'; '.join(app.unexamined[:3])}; --workloads limits the audit to the others"
            )
    return coverage


def _unsent(app: App, settings: AuditSettings, own: Sequence[Component]) -> Iterator[str]:
    refused, exercised = refusals_in_brackets(app), app.exercised
    rules = [each for each in settings.chosen_rules if issubclass(each, DependencyRule)]

    def lacking(components: Iterable[Component], rules: Sequence[type[Rule]]) -> str:
        names = (each.name for each in components if not all(settings.why_ignored(one.name, each) for one in rules))
        return some(list(names), 8)

    if settings.loads and not app.entries:
        return  # The load did not work, as the verdict says.
    if app.why_no_grpc:
        yield app.why_no_grpc
    if app.why_unwatched:
        yield f"not looked at: {app.why_unwatched}"
    elif unwatched := lacking((each for each in own if not each.watched), rules):
        why = "as for a pod on its node's network, or when a connection to the cluster breaks"
        yield f"the connections of {unwatched} could not be watched, {why}; run it again, or {_LEAVE_OUT}"
    # What a workload calls shows only under load, so such a rule has nothing to suspect in one that was idle.
    unreached = [each for each in own if each.name not in exercised]
    if app.entries and not app.real_entries and (rules or any(each.needs_load for each in settings.chosen_rules)):
        yield f"only health checks answered, such as {app.entries[0].shown}{refused}, so {_NAME_ONE}"
    elif servers := lacking((each for each in unreached if each.services), rules):
        sent = some((each.shown for each in app.real_entries), 3)
        lack = f"the requests to {sent} did not reach" if sent else "no entry point answered, so nothing reached"
        advice = "name more with --url or --load"
        if any(each.command for each in settings.loads):
            lack, advice = f"{sent} was not seen to reach", "let it call the app many times a second"
        yield f"{lack} {servers}{refused}; {advice}, or {_LEAVE_OUT}"
    if static := lacking((each for each in maybe_static(app) if each in own and not settings.names_its_traffic), rules):
        yield f"{static} has settings from a Secret, but called nothing for `/`; {_NAME_ONE}"
    need_load = [each for each in rules if each.needs_load]
    if workers := lacking((each for each in unreached if not each.services), need_load):
        yield f"no Service leads to {workers}, so no request shows its work; {WAIT_FOR_IT}, or {_LEAVE_OUT}"
    if any(each.only_optional for each in rules):
        called = {name for each in app.dependencies for name in (each.callee, each.service)}
        if uncalled := [each for each in settings.optional if each not in called]:
            yield f"no call to the optional {some(uncalled)} was seen; make one with --url or --load"


def _unchecked(app: App, settings: AuditSettings, calls: Sequence[Dependency]) -> Iterator[str]:
    rule = name_of_the_stuck_caller_rule()
    callees = defaultdict[str, dict[str, None]](dict)
    for each in calls:
        if not settings.why_ignored(rule, app.components[each.caller]):
            callees[each.caller][each.callee] = None
    for caller, called in callees.items():
        why = "no request needs that" if app.components[caller].services else "it has no Service"
        if any(each.reach.may_show(caller, None) and not each.reach.shows(caller, None) for each in app.entries):
            why = "no trial on it showed that the load waits for it"
        disturbed = f"{caller} is unchecked: trials disturbed its calls to {some(called)}, and since {why}"
        yield f"{disturbed}, nothing shows whether it recovered; see to that, and then give --ignore {rule}:{caller}"
