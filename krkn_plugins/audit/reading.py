"""Reads a namespace for an audit. It never asks for a Secret."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import TypeVar

from krkn_plugins.audit.app import App
from krkn_plugins.audit.component import Component, leads_to, selects
from krkn_plugins.cluster.resources import (
    AUTOSCALERS,
    BUDGETS,
    CLAIMS,
    CONFIG_MAPS,
    DAEMON_SETS,
    DEPLOYMENTS,
    NODES,
    PODS,
    SERVICES,
    STATEFUL_SETS,
    Permission,
    may,
    may_need,
)
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.model.objects import Json, Node, Workload, by_owner

T = TypeVar("T")

AUDITED = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)
_ZONE_LABEL = "topology.kubernetes.io/zone"
_NAMES_A_HOST = re.compile("host|addr|url|uri|server|service|endpoint|upstream|backend|broker|target", re.IGNORECASE)
_HOST = re.compile(
    r"(?P<before>//|@|/)?(?<![\w.-])(?P<host>[a-z0-9][-a-z0-9.]*)(?![\w.-]|://)(?::(?P<port>[0-9]{1,6}))?"
)


def reading_permissions() -> set[Permission]:
    needed = set[Permission]().union(*(may(each, "list") for each in (*AUDITED, PODS, SERVICES, BUDGETS)))
    return needed.union(
        may_need(CONFIG_MAPS, "get"), *(may_need(each, "list") for each in (AUTOSCALERS, CLAIMS, NODES))
    )


def read_app(view: ClusterView) -> App:
    unread: list[str] = []

    def if_allowed(read: Callable[[], T]) -> T | None:
        try:
            return read()
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            if error.status == 403:
                unread.append(str(error))
            return None

    services, budgets, pods = view.objects(SERVICES), view.objects(BUDGETS), by_owner(view.pods())
    scalers = if_allowed(partial(view.objects, AUTOSCALERS)) or []
    scaled = {tuple(map(each["spec"]["scaleTargetRef"].get, ("kind", "name"))): each for each in scalers}
    components: dict[str, Component] = {}
    workloads = [Workload(each.kind, found) for each in AUDITED for found in view.objects(each)]
    for workload in workloads:
        labels = workload.json["spec"]["template"]["metadata"].get("labels", {})
        own = [pod for pod in pods.get(workload.as_owner, ()) if pod.live]
        labellings = [labels, *(pod.labels for pod in own)]
        component = Component(
            workload,
            own,
            [each for each in services if any(leads_to(each, found) for found in labellings)],
            [each for each in budgets if any(selects(each, found) for found in labellings)],
            scaled.get((workload.kind, workload.name)),
        )
        if component.replicas and components.setdefault(workload.name, component) is not component:
            unread.append(f"{workload.target}, since a {components[workload.name].kind} has the same name")
    nodes = if_allowed(lambda: view.nodes)
    zones = nodes and {
        each.target.name: each.touched.labels.get(_ZONE_LABEL, "") for each in nodes if not each.cordoned
    }
    app = App(
        view.namespace, dict(sorted(components.items())), services, zones or None, unread=unread, pods=view.pods()
    )
    app.context, app.oldest_kubelet = view.context_name, _oldest_kubelet(nodes or [])
    if any(mount.claim or mount.source == "ephemeral" for each in components.values() for mount in each.mounts):
        app.claims = {each["metadata"]["name"]: each for each in if_allowed(partial(view.objects, CLAIMS)) or ()}

    @cache
    def config_map(name: str) -> Json:
        return dict((if_allowed(partial(view.get, CONFIG_MAPS, name)) or {}).get("data", {}))

    hosts = _hosts_of(app)
    for component in app.components.values():
        for key, text in _settings_of(component.pod_spec, config_map):
            _declare(app, component.name, key, text, hosts)
    return app


def _oldest_kubelet(nodes: Sequence[Node]) -> tuple[int, int] | None:
    """No API server is older than one of its kubelets."""
    versions = (re.match(r"v([0-9]+)\.([0-9]+)", each.version) for each in nodes)
    return min(((int(each[1]), int(each[2])) for each in versions if each), default=None)


def _hosts_of(app: App) -> dict[str, Json]:
    found = {}
    for service in app.services:
        name = service["metadata"]["name"]
        for host in (name, f"{name}.{app.namespace}", *service["spec"].get("clusterIPs", ())):
            found[host] = service
    return found


def service_at(app: App, host: str, hosts: dict[str, Json] | None = None) -> Json | None:
    """By any of its names or addresses, or the name of one of its pods."""
    hosts, short = hosts or _hosts_of(app), re.sub(r"\.svc(\..*)?$", "", host)
    return hosts.get(short) or (hosts.get(short.partition(".")[2]) if re.match(r"[^.]+-[0-9]+\.", short) else None)


def _settings_of(pod_spec: Json, config_map: Callable[[str], Json]) -> Iterator[tuple[str, str]]:
    """Each text that configures it, with its key."""
    for container in pod_spec["containers"]:
        words = [*container.get("command", ()), *container.get("args", ())]
        for before, word in zip(["", *words], words, strict=False):
            key, _, value = word.partition("=")
            flag = before if before.startswith("-") else ""
            yield (key, value) if value and word.startswith("-") else (flag, word)
        for variable in container.get("env", ()):
            reference = variable.get("valueFrom", {}).get("configMapKeyRef")
            value = config_map(reference["name"]).get(reference["key"]) if reference else variable.get("value")
            yield variable["name"], value or ""
        for source in container.get("envFrom", ()):
            if "configMapRef" in source:
                yield from config_map(source["configMapRef"]["name"]).items()
    for volume in pod_spec.get("volumes", ()):
        for source in (volume, *volume.get("projected", {}).get("sources", ())):
            if reference := source.get("configMap"):
                wanted = {each["key"] for each in reference.get("items", ())}
                yield from (each for each in config_map(reference["name"]).items() if not wanted or each[0] in wanted)


def _declare(app: App, caller: str, key: str, text: str, hosts: dict[str, Json]) -> None:
    for found in _HOST.finditer(text):
        host, number = found["host"], found["port"] and int(found["port"])
        # A bare word may be anything.
        is_host = number or "." in host or found["before"] or (host == text.strip() and _NAMES_A_HOST.search(key))
        if is_host and found["before"] != "/" and (service := service_at(app, host, hosts)):
            ports = service["spec"].get("ports", [])
            named = [each for each in ports if number in (each["port"], each.get("targetPort"))]
            for port in named if number else ports[:1]:
                for each in app.through(caller, service, port):
                    each.declared = True
