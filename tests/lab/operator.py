"""A Pod as the Krkn operator makes one."""

import yaml

from tests.command import eventually

_ACCOUNT = "krkn-operator-krkn-scenario-runner"


def run_as_the_operator(space, image, kubeconfig, **variables):
    """Its log, once it has succeeded. The pod's own account could do anything in the namespace, and must go unused."""
    space.apply("v1", "ServiceAccount", _ACCOUNT)
    space.kubectl("create", "rolebinding", _ACCOUNT, "--clusterrole=admin", f"--serviceaccount={space.name}:{_ACCOUNT}")
    space.apply("v1", "ConfigMap", "target", data={"config": yaml.safe_dump(yaml.safe_load(kubeconfig.read_text()))})
    container = {
        "name": "scenario",
        "image": image,
        "imagePullPolicy": "Always",
        "command": ["/bin/bash", "-c", "/home/krkn/run.sh"],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "volumeMounts": [
            {"name": "target", "mountPath": "/home/krkn/.kube/config", "subPath": "config", "readOnly": True},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    }
    spec = {
        "containers": [container],
        "restartPolicy": "Never",
        "serviceAccountName": _ACCOUNT,
        "securityContext": {"runAsUser": 1001, "runAsGroup": 1001, "fsGroup": 1001},
        "volumes": [{"name": "target", "configMap": {"name": "target"}}, {"name": "tmp", "emptyDir": {}}],
    }
    space.apply("v1", "Pod", "krkn-job-1", spec=spec)
    eventually(lambda: space.get("pod", "krkn-job-1")["status"]["phase"] in ("Succeeded", "Failed"), 300)
    log = space.kubectl("logs", "krkn-job-1")
    assert space.get("pod", "krkn-job-1")["status"]["phase"] == "Succeeded", log
    assert [each for each in space.requests() if each["user"]["username"].endswith(_ACCOUNT)] == []
    return log
