"""Finds the addresses at which an app answers a GET."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.component import Answer
from krkn_plugins.audit.declared import service_at
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.middleware.support.probes import Reading
from krkn_plugins.model.objects import Json
from krkn_plugins.model.secret import shown_url

_HEALTH_PATHS = ("/healthz", "/health", "/readyz")
_HEALTH_CHECK = re.compile(r"/_*(health(z|y|-?check)?|readyz?|readiness|livez|liveness|ping)/?$", re.IGNORECASE)


def find_entries(app: App, actions: PlannedActions) -> list[Entry]:
    if actions.plan.urls:
        return _given(app, actions.plan.urls, actions)
    return _answering(app, actions)


def _given(app: App, urls: Sequence[str], actions: PlannedActions) -> list[Entry]:
    # A retest repeats the request that gave its proof, whatever that was.
    checks = [] if actions.is_a_retest else [each for each in urls if _HEALTH_CHECK.search(urlsplit(each).path)]
    for url, reading in actions.get_once(urls).items():
        if reading.holds:
            _note_answer(app, url, is_health_check=url in checks)
        else:
            app.refusals.append(_refusal(shown_url(url), reading))
    return [replace(_entry_at(app, url), is_health_check=url in checks) for url in urls]


def _answering(app: App, actions: PlannedActions) -> list[Entry]:
    """Of each Service, the first address that answers a GET with 200. A broken `/` stays, to fail the control."""
    ports = [each for each in app.http_ports(list(app.components.values())) if each.origin in actions.plan.origins]
    paths = {each.origin: dict.fromkeys(("/", *_probed_paths(app, each.service), *_HEALTH_PATHS)) for each in ports}
    readings = actions.get_once([origin + path for origin in paths for path in paths[origin]])
    entries: dict[str, Entry] = {}
    for port in ports:
        working = [path for path in paths[port.origin] if readings[port.origin + path].holds]
        for path in working:
            _note_answer(app, port.origin + path, is_health_check=path != "/")
        if not (root := readings[f"{port.origin}/"]).holds:
            app.refusals.append(_refusal(f"{port.origin}/", root))
        if working:
            path = "/" if (root.status or 0) >= 500 else working[0]
            entry = replace(_entry_at(app, port.origin + path), is_health_check=path != "/")
            entries.setdefault(port.service["metadata"]["name"], entry)
    return list(entries.values())


def _refusal(url: str, reading: Reading) -> str:
    return f"{url} answered {reading.status}" if reading.status else f"{url} gave no answer"


def _entry_at(app: App, url: str) -> Entry:
    service = service_at(app, urlsplit(url).hostname or "")
    return Entry(url, tuple(each.name for each in app.behind(service)) if service else ())


def _note_answer(app: App, url: str, is_health_check: bool) -> None:
    """Only if it is known which workload and port gave it, and a probe could send the same."""
    parts = urlsplit(url)
    service = service_at(app, parts.hostname or "")
    is_plain = parts.scheme == "http" and not (parts.query or parts.username)
    if not (service and is_plain and len(behind := app.behind(service)) == 1):
        return
    for port in service["spec"].get("ports", ()):
        is_called = port["port"] == (parts.port or 80) and port.get("protocol", "TCP") == "TCP"
        if is_called and (number := behind[0].number_of(port)):
            behind[0].answers.append(Answer(parts.netloc, number, parts.path or "/", is_health_check))


def _probed_paths(app: App, service: Json) -> Iterator[str]:
    for component in app.behind(service):
        if path := component.container.get("readinessProbe", {}).get("httpGet", {}).get("path"):
            yield "/" + path.removeprefix("/")
