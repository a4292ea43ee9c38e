"""What an audit exercised, and what keeps it from speaking for the rest. No I/O."""

from collections.abc import Iterator

from krkn_plugins.audit.app import App, Dependency
from krkn_plugins.audit.component import Component
from krkn_plugins.model.words import some

WAIT_FOR_IT = "give --load a journey whose `within` step waits for its work"
_ADVICE = "name one that does with --url or --load, or raise --rate if its other users send far more"


def why_unexercised(app: App, component: Component, dependency: Dependency | None = None) -> str | None:
    """Why requests that succeed under a fault on it would say nothing of it."""
    if app.shows(component.name, dependency):
        return None
    name = component.name
    if any(each.reach.may_show(name, dependency) for each in app.real_entries):
        return f"the load makes {name} work, but was not seen to wait for it under any fault; {WAIT_FOR_IT}"
    if not (component.services or app.shows(name)):
        return f"{name} has no Service, so no request shows whether it does its work; {WAIT_FOR_IT}"
    if dependency and app.shows(name):
        return f"the requests did not make {name} call {dependency.callee}; {_ADVICE}"
    return f"the requests did not reach {name}; {_ADVICE}"


def unchecked_callers(app: App, disturbed: Component, dependency: Dependency | None) -> Iterator[Dependency]:
    """The calls that a trial has broken, and whose recovery no request would show."""
    for each in [dependency] if dependency else app.dependencies:
        is_hit = each is dependency or each.callee == disturbed.name
        is_in_use = each.seen_on or not app.components[each.caller].services
        if is_hit and is_in_use and not app.shows(each.caller, each):
            yield each


def maybe_static(app: App) -> list[Component]:
    """Those that answered with no call, though a Secret may name what their real work needs."""
    callers = {each.caller for each in app.exercised_calls}
    names = sorted(app.exercised - callers)
    return [
        each for each in map(app.components.__getitem__, names) if each.has_secret_settings and not each.keeps_state
    ]


def refusals_in_brackets(app: App) -> str:
    return f" ({some(app.refusals, 3)})" if app.refusals else ""
