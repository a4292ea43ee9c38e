"""Finds the addresses at which an app answers a request that changes nothing, or takes those of the user."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.component import Answer
from krkn_plugins.audit.declared import service_at
from krkn_plugins.audit.loads import title_of_load
from krkn_plugins.audit.looking import Seen
from krkn_plugins.audit.outcome import unclean_control
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.load.journey.requests import names_of, title_of
from krkn_plugins.middleware.load import Load
from krkn_plugins.middleware.support.probes import Reading
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.secret import shown_url
from krkn_plugins.model.words import some

_ASKS_FOR_A_LOGIN = (401, 403)
_HEALTH_PATHS = ("/healthz", "/health", "/readyz")
_HEALTH_CHECK = re.compile(r"/_*(health(z|y|-?check)?|readyz?|readiness|livez|liveness|ping)/?$", re.IGNORECASE)


def find_entries(app: App, actions: PlannedActions) -> list[Entry]:
    if actions.plan.urls or actions.plan.loads:
        given = [_of_a_load(app, each, actions) for each, _ in actions.plan.loads]
        return [*given, *_given(app, actions.plan.urls, actions)]
    return _answering(app, actions)


def _of_a_load(app: App, load: Load, actions: PlannedActions) -> Entry:
    """It is tried at once, so that a mistake in it costs no watch."""
    steps = zip(names_of([*load.login, *load.steps])[len(load.login) :], load.steps, strict=True)
    entry = Entry(title_of_load(load), (), load=load, steps=tuple(name for name, step in steps if not step.within))
    if why := actions.control(entry).problem:
        raise unclean_control(why)
    if load.command or load.given_url.is_in_the_cluster:
        return entry
    paths = [title_of(each).partition(" ")[2] for each in load.steps] or [""]
    urls = [each if "://" in each else load.shown_url.rstrip("/") + each for each in paths]
    workloads = {name: None for each in urls for name in _entry_at(app, each).workloads}
    is_a_check = all(map(_is_a_health_check, urls)) and not actions.is_a_retest
    return replace(entry, workloads=tuple(workloads), is_health_check=is_a_check)


def _is_a_health_check(url: str) -> bool:
    parts = urlsplit(url)
    if parts.scheme.startswith("grpc"):
        return "/" not in parts.path.strip("/") or parts.path.startswith("/grpc.health.")
    return parts.scheme == "tcp" or bool(_HEALTH_CHECK.search(parts.path))


def _given(app: App, urls: Sequence[str], actions: PlannedActions) -> list[Entry]:
    # A retest repeats the request that gave its proof, whatever that was.
    checks = [] if actions.is_a_retest else list(filter(_is_a_health_check, urls))
    for url, reading in actions.get_once([each for each in urls if Entry(each, ()).is_a_get]).items():
        if reading.is_a_login_page and not actions.is_a_retest:
            checks.append(url)
        if reading.holds and not reading.is_a_login_page:
            _note_answer(app, url, is_health_check=url in checks)
        else:
            _note_refusal(app, shown_url(url), reading, _ASKS_FOR_A_LOGIN)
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
        if not (root := readings[f"{port.origin}/"]).holds or root.is_a_login_page:
            _note_refusal(app, f"{port.origin}/", root, (401,))
        if working:
            path = "/" if (root.status or 0) >= 500 else working[0]
            entry = replace(_entry_at(app, port.origin + path), is_health_check=path != "/" or root.is_a_login_page)
            entries.setdefault(port.service["metadata"]["name"], entry)
    speaking = [each for each in ports if any(readings[each.origin + path].status for path in paths[each.origin])]
    silent = [each for each in actions.plan.grpc_origins if each not in (port.grpc_origin for port in speaking)]
    seen = sorted(actions.look_at([*(each.origin for each in speaking), *silent]), key=lambda each: each.origin)
    return [*entries.values(), *_documented(app, seen, readings, actions), *_of_grpc(app, seen, actions)]


def _documented(app: App, seen: Sequence[Seen], tried: Collection[str], actions: PlannedActions) -> Iterator[Entry]:
    app.logins += (each.login for each in seen if each.login)
    urls = [each.origin + path for each in seen for path in each.paths if not _HEALTH_CHECK.search(path)]
    app.documented = [each for each in urls if each not in tried]
    if app.documented:
        actions.context.recorder.note(f"tries these GETs of OpenAPI documents: {', '.join(app.documented)}")
    for url, reading in actions.get_once(app.documented).items():
        if reading.holds and not reading.is_a_login_page:
            yield _entry_at(app, url)
        else:
            _note_refusal(app, url, reading, _ASKS_FOR_A_LOGIN)


def _of_grpc(app: App, seen: Sequence[Seen], actions: PlannedActions) -> list[Entry]:
    if not (origins := [each.origin for each in seen if each.speaks_http2]):
        return []
    try:
        urls = sorted(actions.grpc_urls_at(origins))
    except ChaosError as error:
        app.why_no_grpc = f"{some(origins, 3)} could not be asked: {error}"
        return []
    for origin in origins:
        silence = f"{origin.replace('grpc', 'http', 1)}/ gave no answer"
        app.refusals = [each for each in app.refusals if each != silence]
        if not any(f"{each}/".startswith(f"{origin}/") for each in urls):
            app.refusals.append(f"{origin} passed no health check")
    return [replace(_entry_at(app, each), is_health_check=_is_a_health_check(each)) for each in urls]


def _note_refusal(app: App, url: str, reading: Reading, asks_for_a_login: Collection[int]) -> None:
    answer = f"answered {reading.status}" if reading.status else "gave no answer"
    app.refusals.append(f"{url} {'led to a login page' if reading.is_a_login_page else answer}")
    if reading.is_a_login_page or reading.status in asks_for_a_login:
        app.protected.append(url)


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
