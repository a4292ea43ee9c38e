"""The pod in which an agent runs."""

from krkn_plugins.cluster.admission import read_admission
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import HEARTBEAT_FILE
from krkn_plugins.model.image import STEP_LABEL
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_spec import restricted_pod_spec

CONTAINER = "agent"
HEARTBEAT_ANNOTATION = "krkn-plugins/heartbeat"
"""The kubelet writes it to HEARTBEAT_FILE whenever the run renews it."""
_GRACE_SECONDS = 45


def agent_manifest(name: str, order: str, has_secret: bool, context: Context) -> Json:
    options, heartbeat = context.options, f"metadata.annotations['{HEARTBEAT_ANNOTATION}']"
    folder, _, file = HEARTBEAT_FILE.rpartition("/")
    container = {
        "name": CONTAINER,
        "image": context.image,
        "imagePullPolicy": "IfNotPresent" if options.own_image else "Always",
        # Kubernetes would expand $(NAME).
        "command": ["krkn-plugins", "agent", order.replace("$", "\\u0024")],
        "envFrom": [{"secretRef": {"name": name}}] if has_secret else [],
        "volumeMounts": [{"name": "heartbeat", "mountPath": folder}],
    }
    admission = read_admission(context.api, context.namespace)
    spec = restricted_pod_spec(container, _GRACE_SECONDS, options.pull_secret, admission) | {
        "volumes": [
            {"name": "heartbeat", "downwardAPI": {"items": [{"path": file, "fieldRef": {"fieldPath": heartbeat}}]}}
        ],
        "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
    }
    # As a step it is never a victim.
    metadata = {"name": name, "labels": {STEP_LABEL: "agent"}, "annotations": {HEARTBEAT_ANNOTATION: "0"}}
    return {"metadata": metadata, "spec": spec}
