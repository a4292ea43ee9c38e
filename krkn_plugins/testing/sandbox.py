"""A throwaway namespace of a real cluster."""

import json
import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.cluster.resources import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    LEASES,
    NAMESPACES,
    PODS,
    Permission,
    Resource,
)
from krkn_plugins.documents.bundle import Bundle, assemble
from krkn_plugins.documents.definitions import once_by_default
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.faults.base.record import STAMP_PREFIX
from krkn_plugins.launch.run import launch
from krkn_plugins.model.image import RECORD_LABEL
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.options import RunOptions
from krkn_plugins.packaging.rbac import manifests
from krkn_plugins.report.json_report import as_json

_READY_SECONDS = 120


class Sandbox:
    def __init__(self, connection: Connection, image: str) -> None:
        self._api = HttpApi(connection)
        self._image = image
        self._grants: list[tuple[Resource, str]] = []
        self.namespace = f"chaos-test-{secrets.token_hex(4)}"
        self._api.create(NAMESPACES, None, {"metadata": {"name": self.namespace}})

    def deploy(self, name: str, replicas: int = 3) -> set[str]:
        """A Deployment of idle pods with the label `app: NAME`. Returns their names once they are Ready."""
        labels = {"app": name}
        pod = {"containers": [{"name": "app", "image": self._image}], "terminationGracePeriodSeconds": 1}
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        self._api.create(DEPLOYMENTS, self.namespace, {"metadata": {"name": name}, "spec": spec})
        deadline = time.monotonic() + _READY_SECONDS
        while len(ready := self.ready_pods(f"app={name}")) < replicas:
            assert time.monotonic() < deadline, f"{name} is not Ready; can the cluster pull {self._image}?"
            time.sleep(0.2)
        return ready

    def ready_pods(self, selector: str = "") -> set[str]:
        pods = self._api.list(PODS, self.namespace, Pod.from_json, labelSelector=selector).items
        return {pod.name for pod in pods if pod.available}

    def load(self, kind: str, scenario: Json) -> Bundle:
        document = {"kind": kind, "name": "test", "scenario": once_by_default(scenario)}
        return assemble(read_bytes(json.dumps(document, ensure_ascii=False).encode(), "the test"), self.namespace)

    def run(self, kind: str, scenario: Json, rights: Iterable[Permission] | None = None, **options: Any) -> Json:
        """One tick, with only those `rights` if they are given. Returns the scenario's entry in the report.

        `options` are the flags of `run`, such as `dry_run=True`.
        """
        connection = self._api.connection
        if rights is not None:
            connection = replace(connection, act_as=self._account_with(set(rights)), act_as_groups=())
        summary = launch(self.load(kind, scenario), RunOptions(**options).bounded(), HttpApi(connection), Cancel())
        return dict(as_json(summary)["scenarios"][0])

    def leftovers(self) -> list[str]:
        """The Leases, records and stamps that runs have left."""
        found = (
            each
            for resource in (LEASES, CONFIG_MAPS, PODS, DEPLOYMENTS)
            for each in self._api.list(resource, self.namespace, lambda each: each["metadata"]).items
        )
        marks = (RECORD_LABEL, STAMP_PREFIX)
        return [each["name"] for each in found if any(key.startswith(marks) for key in each.get("labels", ()))]

    def close(self) -> None:
        for resource, name in self._grants:
            self._api.delete(resource, None, name, {})
        self._api.delete(NAMESPACES, None, self.namespace, {})

    def _account_with(self, rights: set[Permission]) -> str:
        account = f"least-{secrets.token_hex(4)}"
        for each in manifests({self.namespace: rights}, (self.namespace, account), account):
            local = "namespace" in each["metadata"]
            resource = Resource("rbac.authorization.k8s.io", f"{each['kind'].lower()}s", each["kind"], namespaced=local)
            self._api.create(resource, self.namespace, each)
            self._grants += [] if local else [(resource, each["metadata"]["name"])]
        time.sleep(1)  # The authorizer learns of them by watch.
        return f"system:serviceaccount:{self.namespace}:{account}"
