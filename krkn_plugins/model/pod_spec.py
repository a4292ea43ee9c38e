"""What every pod that a run creates has, so that Pod Security `restricted` admits it."""

from krkn_plugins.model.image import IMAGE_UID
from krkn_plugins.model.objects import Json


def restricted_pod_spec(container: Json, grace_seconds: int, pull_secret: str | None) -> Json:
    own = {
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    identity = {"runAsUser": IMAGE_UID, "runAsGroup": IMAGE_UID, "fsGroup": IMAGE_UID, "runAsNonRoot": True}
    return {
        "containers": [container | own],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": grace_seconds,
        "securityContext": {**identity, "seccompProfile": {"type": "RuntimeDefault"}},
        "automountServiceAccountToken": False,
        # A Service named like an input would otherwise set its variable.
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": pull_secret}] if pull_secret else [],
    }
