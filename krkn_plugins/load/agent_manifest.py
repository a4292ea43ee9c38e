"""The pod in which an agent runs."""

from krkn_plugins.cluster.admission import read_admission
from krkn_plugins.cluster.resources import SELECTING_PODS
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import HEARTBEAT_FILE
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import STEP_LABEL
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_spec import AWAIT_SIDECAR, restricted_pod_spec
from krkn_plugins.model.selectors import Selector

CONTAINER = "agent"
HEARTBEAT_ANNOTATION = "krkn-plugins/heartbeat"
"""The kubelet writes it to HEARTBEAT_FILE whenever the run renews it."""
GRACE_SECONDS = 45
# As a step it is never a victim.
_OWN_LABELS = {STEP_LABEL: "agent"}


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
    spec = restricted_pod_spec(container, GRACE_SECONDS, options.pull_secret, admission) | {
        "volumes": [
            {"name": "heartbeat", "downwardAPI": {"items": [{"path": file, "fieldRef": {"fieldPath": heartbeat}}]}}
        ],
        "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
        "serviceAccountName": options.agent_service_account,
    }
    annotations = (options.agent_annotations or {}) | AWAIT_SIDECAR | {HEARTBEAT_ANNOTATION: "0"}
    return {"metadata": {"name": name, "labels": _labels(context), "annotations": annotations}, "spec": spec}


def _labels(context: Context) -> dict[str, str]:
    """Refuses those by which it would get the app's traffic, be adopted as a replica, or count in a budget."""
    if not context.options.agent_labels:
        return _OWN_LABELS
    labels = context.options.agent_labels | _OWN_LABELS
    for resource in SELECTING_PODS:
        for found in context.api.list(resource, context.namespace, dict).items:
            selector = Selector.from_data(found["spec"].get("selector") or {})
            if selector.matches(labels) and not selector.matches(_OWN_LABELS):
                who = f"{resource.kind} {found['metadata']['name']}"
                raise ChaosError(f"{who} selects {selector}, and so the agent's pod too; give other --agent-labels")
    return labels
