"""A namespace of the lab, seen from outside the product: through kubectl and the audit log."""

import json
import os
import ssl
import subprocess
from base64 import b64decode
from functools import cache
from itertools import count
from pathlib import Path

import urllib3
import yaml

from tests.command import ROOT, eventually, krkn_plugins

REGISTRY = os.environ.get("LAB_REGISTRY")
WEB_IMAGE = f"{REGISTRY}/lab/web:1"
OFFLINE = ("--base", f"{REGISTRY}/lab/python:3.11", "--wheelhouse", ROOT / "build/wheelhouse")
WRITES = {"create", "update", "patch", "delete", "deletecollection"}


def shell(*arguments, stdin=None):
    done = subprocess.run(list(map(str, arguments)), input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@cache
def api_server():
    config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cadata=b64decode(cluster["certificate-authority-data"]).decode())
    return urllib3.connection_from_url(
        cluster["server"], ssl_context=tls, maxsize=32, headers={"Authorization": f"Bearer {token}"}
    )


def read(path, **query):
    """For what tests poll: starting kubectl each time would take a core."""
    answer = api_server().request("GET", path, fields=query)
    assert answer.status == 200, answer.data
    return answer.json()


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def pod_spec(ready_after=0):
    container = {"name": "web", "image": WEB_IMAGE}
    if ready_after:
        probe = {"tcpSocket": {"port": 8080}, "initialDelaySeconds": ready_after, "periodSeconds": 1}
        container["readinessProbe"] = probe
    return {
        "containers": [container],
        "terminationGracePeriodSeconds": 2,
        "automountServiceAccountToken": False,
    }


class Space:
    def __init__(self, name, folder):
        self.name = name
        self.folder = folder
        self.processes = []
        self.as_admitted = lambda spec: spec
        """What this sort of namespace makes of a pod's spec."""
        self._numbers = count()

    def kubectl(self, *arguments, stdin=None):
        return shell("kubectl", "--namespace", self.name, *arguments, stdin=stdin)

    def get(self, *arguments):
        root = {"pod": "/api/v1", "serviceaccount": "/api/v1", "deployment": "/apis/apps/v1"}.get(
            noun := arguments[0].removesuffix("s")
        )
        if root and len(arguments) <= 2:
            return read("/".join((root, "namespaces", self.name, f"{noun}s", *arguments[1:])))
        return json.loads(self.kubectl("get", *arguments, "-o", "json"))

    def apply(self, api_version, kind, name, labels=None, **body):
        manifest = {
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name, "labels": labels},
            **body,
        }
        self.kubectl("apply", "-f", "-", stdin=json.dumps(manifest))

    def workload_spec(self, name, replicas, labels=None, ready_after=0):
        template = {
            "metadata": {"labels": {"app": name, **(labels or {})}},
            "spec": self.as_admitted(pod_spec(ready_after)),
        }
        return {"selector": {"matchLabels": {"app": name}}, "template": template, "replicas": replicas}

    def deploy(self, name="web", replicas=3, kind="Deployment", labels=None, ready_after=0, **spec):
        spec = self.workload_spec(name, replicas, labels, ready_after) | spec
        if kind == "DaemonSet":
            del spec["replicas"]
        self.apply("apps/v1", kind, name, spec=spec)
        return self.ready(replicas, f"app={name}")

    def bare_pod(self, name, labels):
        self.apply("v1", "Pod", name, labels, spec=pod_spec())
        eventually(lambda: is_ready(self.get("pod", name)))

    def pods(self, selector=""):
        """Names to UIDs, of the Ready ones."""
        pods = read(f"/api/v1/namespaces/{self.name}/pods", labelSelector=selector)["items"]
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in pods if is_ready(pod)}

    def ready(self, number, selector=""):
        return eventually(lambda: len(pods := self.pods(selector)) == number and pods)

    def forbid_new_pods(self):
        self.apply("v1", "ResourceQuota", "full", spec={"hard": {"pods": "0"}})
        eventually(lambda: self.get("resourcequota", "full").get("status", {}).get("used"))

    def requests(self):
        """What the product asked of the API server in this namespace."""
        with Path(os.environ["LAB_AUDIT_LOG"]).open() as log:
            entries = [json.loads(line) for line in log if f'"{self.name}"' in line and line.endswith("\n")]
        return [each for each in entries if each.get("userAgent", "").startswith("krkn-plugins")]

    def writes(self, resource=None):
        changes = [(each["verb"], each["objectRef"]) for each in self.requests() if each["verb"] in WRITES]
        return [
            (verb, "/".join(filter(None, (ref["resource"], ref.get("subresource")))), ref.get("name"))
            for verb, ref in changes
            if resource == ref["resource"] or (resource is None and ref["resource"] != "events")
        ]

    def replicas(self, name="web"):
        return self.get("deployment", name)["spec"]["replicas"]

    def traces(self):
        """Whatever the product has left: Leases, ConfigMaps and stamps. A workflow's progress is meant to stay."""
        objects = [
            each["metadata"] for each in self.get("leases,configmaps,secrets,pods,deployments,replicasets")["items"]
        ]
        objects = [each for each in objects if not each["name"].startswith("krkn-plugins-workflow-")]
        keys = [
            key for each in objects for key in (each["name"], *each.get("labels", ()), *each.get("annotations", ()))
        ]
        return [key for key in keys if key.startswith("krkn-plugins") and key != "krkn-plugins/opt-out"]

    def age_leases(self, run=""):
        """Stands in for the 15 s after which a silent run is dead."""
        for name in self.kubectl(
            "get", "leases", "--selector", run and f"krkn-plugins/run={run}", "-o", "name"
        ).split():
            self.kubectl("patch", name, "--type=merge", "-p", '{"spec":{"renewTime":"2020-01-01T00:00:00.000000Z"}}')

    def steer(self, command, *flags):
        return self.command(command, "-n", self.name, *flags)

    def file(self, *documents):
        path = self.folder / f"file-{next(self._numbers)}.yaml"
        path.write_text(yaml.safe_dump_all(documents))
        return path

    def kubeconfig(self, server=None, token=None, **user):
        config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
        if server:
            config["clusters"][0]["cluster"] = {"server": server}
        if token:
            config["users"][0]["user"] = {"token": token}
        if user:
            config["users"][0]["user"] = user
        return self.file(config)

    def account(self, name, rules):
        """A kubeconfig with exactly these rights in the namespace."""
        rbac = "rbac.authorization.k8s.io/v1"
        self.apply("v1", "ServiceAccount", name)
        self.apply(rbac, "Role", name, rules=rules)
        self.kubectl("create", "rolebinding", name, "--role", name, "--serviceaccount", f"{self.name}:{name}")
        return self.kubeconfig(token=self.kubectl("create", "token", name).strip())

    def least_account(self, file, *flags):
        """A kubeconfig with exactly what `rbac` prints for the file."""
        self.apply("v1", "ServiceAccount", "least")
        roles = self.command("rbac", file, "--service-account", f"{self.name}:least", *flags).ends(0).output
        shell("kubectl", "apply", "-f", "-", stdin=roles)
        return self.kubeconfig(token=self.kubectl("create", "token", "least").strip())

    def document(self, kind, name="test", **scenario):
        schedule = {} if scenario.keys() & {"interval", "cron"} else {"when": "once"}
        return {
            "kind": kind,
            "metadata": {"name": name, "namespace": self.name},
            "scenario": schedule | scenario,
        }

    def workflow(self, *templates, **spec):
        metadata = {"name": "drill", "namespace": self.name}
        return {"kind": "ChaosWorkflow", "metadata": metadata, "spec": {"templates": list(templates), **spec}}

    def command(self, *arguments, **settings):
        self.processes.append(krkn_plugins(*arguments, **settings))
        return self.processes[-1]

    def run(self, *documents, flags=(), **settings):
        report = self.folder / f"report-{next(self._numbers)}.json"
        return self.command("run", self.file(*documents), "--report", report, *flags, report=report, **settings)

    def inject(self, kind, *, flags=(), **scenario):
        return self.run(self.document(kind, **scenario), flags=flags)


WEB = {"deploymentName": "web"}


def experiment(name, kind, after=(), **scenario):
    inline = {"kind": kind, "scenario": scenario}
    return {"name": name, "type": "experiment", "dependencies": list(after), "experiment": inline}


def delay(name, duration, after=()):
    return {"name": name, "type": "delay", "dependencies": list(after), "delay": {"duration": duration}}


def rule(resource, *verbs, group=""):
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


def gate(name, after=(), **suspend):
    return {"name": name, "type": "suspend", "dependencies": list(after), "suspend": suspend}
