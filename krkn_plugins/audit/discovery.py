"""Sends requests to each entry point while the pods are watched, to learn the dependencies and what it reaches."""

import json
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from krkn_plugins.audit.app import App, Entry, Reach
from krkn_plugins.audit.component import Component
from krkn_plugins.audit.entry_points import find_entries
from krkn_plugins.audit.plan import ENTRIES_A_WATCH, IDLE_SECONDS, WATCH, Step
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.traffic import Burst, Span, Traffic, Watched
from krkn_plugins.base import clock
from krkn_plugins.injector.effects.watch import Flow

_SLACK_SECONDS = 1


def discover(app: App, actions: PlannedActions) -> None:
    entries, traffic = find_entries(app, actions), Traffic(app)
    components = [each for each in app.components.values() if Step(each.name, WATCH) in actions.plan.steps]
    app.entries = []
    for each in components:
        each.watched = True
    for first in range(0, len(entries) or 1, ENTRIES_A_WATCH):
        app.entries += _with_their_reach(entries[first : first + ENTRIES_A_WATCH], components, traffic, actions)
    if not (actions.plan.urls or actions.plan.loads):
        app.entries = _outermost(app)
    elif not actions.is_a_retest:
        app.entries = [replace(each, is_health_check=True) if _is_a_probes(each, app) else each for each in app.entries]


def _is_a_probes(entry: Entry, app: App) -> bool:
    if not entry.is_a_get:
        return False
    parts = urlsplit(entry.url)
    is_probed = any(parts.path in app.components[each].probed_paths for each in entry.workloads)
    return is_probed and parts.path != "/" and not (parts.query or entry.reach.calls)


def _with_their_reach(
    entries: Sequence[Entry], components: Sequence[Component], traffic: Traffic, actions: PlannedActions
) -> list[Entry]:
    app, idle, bursts = traffic.app, Span(0, 0), dict[Entry, Burst]()

    def send_to_each() -> None:
        nonlocal idle
        began = clock.now()
        # With nothing to send, the time goes to connections that come now and then.
        actions.context.cancel.sleep(IDLE_SECONDS if entries else 2 * IDLE_SECONDS)
        idle = Span(began, clock.now())
        for entry in entries:
            bursts[entry] = Burst(Span(actions.send_burst(entry), clock.now()), actions.plan.burst_seconds(entry))

    record = actions.watch(components, entries, send_to_each)
    if record and not record.hits:
        app.why_unwatched = f"the pods' connections: {record.message}"
        app.unread.append(app.why_unwatched)
    watched = [
        Watched(each.target.name, each.at, [Flow(*flow) for flow in json.loads(each.effect.detail)])
        for each in (record.hits if record else ())
        if each.effect and each.effect.detail
    ]
    until = max((each.span.until for each in bursts.values()), default=idle.until)
    names = {each.pod for each in watched if each.until > until - _SLACK_SECONDS}
    for component in components:
        component.watched &= any(pod.name in names for pod in component.pods)
    if addresses := traffic.outside_addresses(watched):
        hosts = {host for each in components for host in each.hosts}
        hosts |= {
            each["spec"]["externalName"].removesuffix(".") for each in app.services if "externalName" in each["spec"]
        }
        traffic.names = {**actions.names_of(addresses, sorted(hosts)), **traffic.names}
    traffic.add(watched)

    def reach_of(entry: Entry) -> Reach:
        if entry in bursts:
            reach = traffic.reach_of(entry.workloads, idle, bursts[entry])
            return reach._replace(awaits=bool(entry.load and entry.load.waits))
        return Reach(frozenset(entry.workloads))

    return [replace(each, reach=reach_of(each)) for each in entries]


def _outermost(app: App) -> list[Entry]:
    """Those that users are likely to call: no other entry point does all that they do."""

    def covered_by(entry: Entry) -> set[object]:
        unwatched = (each for each in app.reached_from(entry.workloads) if not app.is_watched(each))
        return {*entry.reach.answering, *entry.reach.calls, *unwatched}

    kept, covered = [], set[object]()
    for entry in sorted(app.entries, key=lambda each: (each.is_health_check, -len(covered_by(each)))):
        if not covered.issuperset(entry.workloads if entry.is_health_check else covered_by(entry)):
            kept.append(entry)
            covered |= covered_by(entry)
    return kept
