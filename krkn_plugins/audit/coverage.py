"""What an audit exercised, and what keeps it from speaking for the rest. No I/O."""

from collections.abc import Iterator, Sequence

from krkn_plugins.audit.app import App, Dependency
from krkn_plugins.audit.component import Component
from krkn_plugins.model.words import some

_NAMED = 12


def why_unexercised(app: App, component: Component, dependency: Dependency | None = None) -> str | None:
    """Why requests that succeed under a fault on it would say nothing of it."""
    if app.shows(component.name, dependency):
        return None
    name = component.name
    if not component.services:
        return f"{name} has no Service, so no request shows whether it does its work; check that by other means"
    if dependency and app.shows(name):
        return f"the requests did not make {name} call {dependency.callee}; name one that does with --url"
    return f"the requests did not reach {name}; name one that does with --url"


def unchecked_callers(app: App, disturbed: Component, dependency: Dependency | None) -> Iterator[Dependency]:
    """The calls that a trial has broken, and whose recovery no request would show."""
    for each in [dependency] if dependency else app.dependencies:
        is_hit = each is dependency or each.callee == disturbed.name
        is_in_use = each.seen_on or not app.components[each.caller].services
        if is_hit and is_in_use and not app.shows(each.caller, each):
            yield each


def what_was_sent(app: App, rate: int, unreached: Sequence[str]) -> str:
    """The first words of a summary."""
    real = [each.shown for each in app.entries if not each.is_health_check]
    refused = f" ({some(app.refusals, 3)})" if app.refusals else ""
    if not real:
        only = "only health checks answered" if app.entries else "no entry point answered"
        return f"No real request was sent, since {only}{refused}, so no workload was exercised."
    sent, reached = f"Sent GET {some(real, 3)}, {rate} a second.", some(sorted(app.exercised), _NAMED)
    if not unreached:
        return f"{sent} That reached {reached or 'no workload that was watched'}."
    not_cleared = f"{some(unreached, _NAMED)}, which this audit therefore cannot clear{refused}"
    return (
        f"{sent} That reached {reached}, but not {not_cleared}."
        if reached
        else f"{sent} That did not reach {not_cleared}."
    )
