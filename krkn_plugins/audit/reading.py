"""Reads a namespace for an audit. It never asks for a Secret."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeVar

from krkn_plugins.audit.app import App
from krkn_plugins.audit.component import Component, leads_to, selects
from krkn_plugins.audit.declared import add_declared
from krkn_plugins.audit.declared import service_at as service_at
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

    add_declared(app, config_map)
    return app


def _oldest_kubelet(nodes: Sequence[Node]) -> tuple[int, int] | None:
    """No API server is older than one of its kubelets."""
    versions = (re.match(r"v([0-9]+)\.([0-9]+)", each.version) for each in nodes)
    return min(((int(each[1]), int(each[2])) for each in versions if each), default=None)
