"""Finds an app's HTTP entry points, and its dependencies from the connections that its pods really make."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from krkn_plugins.audit.app import App, Dependency, Entry, may_speak_http
from krkn_plugins.audit.component import Answer
from krkn_plugins.audit.plan import WATCH, Step
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.reading import service_at
from krkn_plugins.middleware.support.probes import Probe, Reading
from krkn_plugins.middleware.support.readers import Read
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json, Pod

_REQUEST_INTERVAL = 0.1
_HEALTH_PATHS = ("/healthz", "/health", "/readyz")
_DNS_PORT = 53


def discover(app: App, actions: PlannedActions) -> None:
    urls = actions.plan.urls
    app.entries = [_entry_at(app, url) for url in urls] or _answering(app, actions)
    probes = {each.url: _get(each.url) for each in app.entries}
    interval = max(_REQUEST_INTERVAL, len(probes) / actions.plan.rate)
    with actions.reading(list(probes.values()), interval) as read:
        _watch(app, actions)
        for url, reading in _readings(probes if urls else {}, read, actions):
            if reading.holds:
                _note_answer(app, url, is_health_check=False)
    if not urls:
        app.entries = _outermost(app)


def _entry_at(app: App, url: str) -> Entry:
    service = service_at(app, urlsplit(url).hostname or "")
    return Entry(url, tuple(each.name for each in app.behind(service)) if service else ())


def _get(url: str) -> Probe:
    """Like the load, it follows no redirect to another origin, which the plan may not list."""
    request = {"url": url, "followRedirects": "sameOrigin"}
    return Probe.model_validate({"name": "entry", "type": "http", "from": "cluster", "timeout": "2s", "http": request})


def _readings(probes: dict[str, Probe], read: Read, actions: PlannedActions) -> Iterator[tuple[str, Reading]]:
    for url, probe in probes.items():
        with suppress(ChaosError):
            yield url, actions.context.cancel.interruptible(partial(read, probe))


def _answering(app: App, actions: PlannedActions) -> list[Entry]:
    """Of each Service, the first address that answers a GET with 200. A broken `/` stays, to fail the control."""
    ports = [each for each in app.http_ports(list(app.components.values())) if each.origin in actions.plan.origins]
    paths = {each.origin: dict.fromkeys(("/", *_probed_paths(app, each.service), *_HEALTH_PATHS)) for each in ports}
    probes = {origin + path: _get(origin + path) for origin in paths for path in paths[origin]}
    with actions.reading(list(probes.values()), None) as read:
        readings = dict(_readings(probes, read, actions))
    answering = {url for url, each in readings.items() if each.holds}
    broken = {url for url, each in readings.items() if each.status and each.status >= 500}
    entries: dict[str, Entry] = {}
    for port in ports:
        working = [path for path in paths[port.origin] if port.origin + path in answering]
        for path in working:
            _note_answer(app, port.origin + path, is_health_check=path != "/")
        if working:
            path = "/" if f"{port.origin}/" in broken else working[0]
            entry = replace(_entry_at(app, port.origin + path), is_health_check=path != "/")
            entries.setdefault(port.service["metadata"]["name"], entry)
    return list(entries.values())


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


def _outermost(app: App) -> list[Entry]:
    """Those that users are likely to call: no other entry leads to them."""
    kept: list[Entry] = []
    for entry in sorted(app.entries, key=lambda each: -len(app.reached_from(each.workloads))):
        if not any(app.reached_from(each.workloads).issuperset(entry.workloads) for each in kept):
            kept.append(entry)
    return kept


def _watch(app: App, actions: PlannedActions) -> None:
    components = [each for each in app.components.values() if Step(each.name, WATCH) in actions.plan.steps]
    if not (record := actions.watch(components)):
        return
    if not record.hits:
        app.why_unwatched = f"the pods' connections: {record.message}"
        app.unread.append(app.why_unwatched)
    flows = {each.target.name: json.loads(each.effect.detail) for each in record.hits if each.effect}
    for component in components:
        component.watched = any(pod.name in flows for pod in component.pods)
    add_connections(app, flows)


def add_connections(app: App, flows: dict[str, list[tuple[str, str, int, int]]]) -> None:
    """`flows` has, by pod, each way, other end, called port and number of connections."""
    pods = {pod.name: pod for component in app.components.values() for pod in component.pods if not pod.host_network}
    by_address = {address: pod for pod in pods.values() for address in pod.addresses}
    called, weights = Counter[str](), Counter[tuple[int, str]]()
    every = sorted(((name, each) for name in flows for each in flows[name]), key=lambda each: each[1][0] == "in")
    for name, (way, address, port, number) in every:
        other = by_address.get(address)
        if way == "in":
            called[name] += number
        if way == "out" and port != _DNS_PORT:
            caller, found = pods[name], _called(app, pods[name], address, port, other)
        elif way == "in" and other:
            # A brief connection may leave a trace only at the end that closed it.
            caller, found = other, _called_pod(app, other, pods[name], port)
        else:
            continue
        weights.update({(app.dependencies.index(each), caller.name): number for each in found})
    for (position, pod), _ in weights.most_common():
        app.dependencies[position].seen_on.append(pod)
    app.busy_pods = [name for name, _ in called.most_common()]


def _called(app: App, caller: Pod, address: str, port: int, callee: Pod | None) -> list[Dependency]:
    assert caller.owner
    if callee:
        return _called_pod(app, caller, callee, port)
    if service := service_at(app, address):
        ports = [each for each in service["spec"].get("ports", ()) if each["port"] == port]
        return [found for each in ports for found in app.through(caller.owner.name, service, each)]
    return [app.add(Dependency(caller.owner.name, address, port, {"cidrs": [address], "ports": [port]}, port == 80))]


def _called_pod(app: App, caller: Pod, callee: Pod, port: int) -> list[Dependency]:
    assert caller.owner and callee.owner
    if caller.owner == callee.owner:
        return []
    component, numbers = app.components[callee.owner.name], dict(callee.named_ports)
    routes = [
        (service, each)
        for service in component.services
        for each in service["spec"].get("ports", ())
        if numbers.get(target := each.get("targetPort", each["port"]), target) == port
    ]
    known = {each.service for each in app.dependencies if each.caller == caller.owner.name}
    if routes:
        service, own = min(routes, key=lambda each: each[0]["metadata"]["name"] not in known)
        return [each for each in app.through(caller.owner.name, service, own) if each.callee == component.name]
    peers = {"podSelector": str(component.selector), "ports": [port]}
    return [app.add(Dependency(caller.owner.name, component.name, port, peers, may_speak_http({"port": port})))]
