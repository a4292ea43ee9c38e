"""Workloads of any kind and shape for an audit to read. No controller stands behind them."""

from krkn_plugins.audit.kind import Audit
from krkn_plugins.cluster.view import ClusterView

OPT_OUT = {"annotations": {"krkn-plugins/opt-out": "true"}}


def add_workload(world, name, replicas=3, kind="Deployment", container=(), pod=(), spec=(), metadata=(), ports=()):
    labels = {"app": name}
    pod_spec = {"containers": [{"name": "app", "image": "shop/app:1", **dict(container)}], **dict(pod)}
    template = {"metadata": {"labels": labels}, "spec": pod_spec}
    own = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template, **dict(spec)}
    owner = {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}
    world.store.on_write = []
    world.put({"kind": kind, "metadata": {"name": name, "namespace": "shop", **dict(metadata)}, "spec": own})
    for number in range(replicas):
        world.put(
            {
                "kind": "Pod",
                "metadata": {"name": f"{name}-{number}", "namespace": "shop", "labels": labels, **owner},
                "spec": pod_spec | {"nodeName": "node1"},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            }
        )
    if ports:
        add(world, "services", name, {"selector": labels, "ports": list(ports)})


def add(world, plural, name, spec, **metadata):
    world.store.create(plural, "shop", {"metadata": {"name": name, **metadata}, "spec": spec})


def mounting(path="/data", **source):
    """The arguments of a workload with one volume."""
    return {
        "container": {"volumeMounts": [{"name": "data", "mountPath": path}]},
        "pod": {"volumes": [{"name": "data", **source}] if source else []},
        "spec": {} if source else {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]},
    }


def read(world, **fields):
    """The app, and the audit that read it."""
    audit = Audit.model_validate({"when": "once", "prove": True} | fields)
    return audit.read(ClusterView(world.cluster.api, "shop")), audit
