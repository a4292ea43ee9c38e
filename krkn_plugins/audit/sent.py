"""The first words of an audit's summary: what it sent, and what that reached."""

from collections.abc import Iterator, Sequence

from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.coverage import maybe_static, refusals_in_brackets
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.model.words import some

_NAMED = 12


def what_was_sent(app: App, settings: AuditSettings, unreached: Sequence[str]) -> str:
    real, has_urls, refused = app.real_entries, settings.names_its_traffic, refusals_in_brackets(app)
    if not app.entries and settings.loads:
        return "The load did not get through, so no workload was exercised."
    if not real:
        only = "only health checks answered" if app.entries else "no entry point answered"
        return f"No real request was sent, since {only}{refused}, so no workload was exercised."
    reached, missed = some(sorted(app.exercised), _NAMED), some(unreached, _NAMED)
    if has_urls and app.refusals:
        # A URL that the user gave counts for the workloads behind it, whatever it answers.
        result = f"That was meant for {reached or 'the app'}, but {some(app.refusals, 3)}."
        if missed:
            result += f" It did not reach {missed}. What was not reached cannot be cleared."
    elif not missed:
        result = f"That reached {reached or 'no workload that was watched'}."
    else:
        result = f"That reached {reached}, but not {missed}" if reached else f"That did not reach {missed}"
        result += f"{refused}. What was not reached cannot be cleared."
    if static := some(each.name for each in maybe_static(app) if not has_urls):
        result += f" No call from {static} followed, so this may be a static page in front of the real work."
    if others := [each for each in app.documented if each not in (entry.url for entry in real)]:
        result += f" To find that out, it also sent these GETs of OpenAPI documents: {some(others, _NAMED)}."
    if any(each.writing_methods and not each.writes for each in settings.loads):
        result += " Durability was not checked, since the load has no `writes`."
    return f"The audit sent {' and '.join(_sent(real, settings))}. {result}"


def _sent(entries: Sequence[Entry], settings: AuditSettings) -> Iterator[str]:
    for entry in entries:
        if entry.load:
            yield entry.shown + f", {settings.rate_of(entry.load):g} a second" * (not entry.load.command)
    for what, is_a_get in (("GET", True), ("gRPC", False)):
        if urls := [each.shown for each in entries if not each.load and each.is_a_get is is_a_get]:
            yield f"{what} {some(urls, 3)}, {settings.rate} a second"
