"""Short ways to write ChaosCenter's workflows."""

import yaml

from tests.memory.other_tools import engine

HOME = "{{workflow.parameters.adminModeNamespace}}"


def _artifact(name, document):
    return {"name": name, "path": f"/tmp/{name}.yaml", "raw": {"data": yaml.safe_dump(document, width=1000)}}


def shell(name, script, *documents):
    container = {"name": "", "image": "litmuschaos/k8s:2.11.0", "command": ["sh", "-c"], "args": [script]}
    artifacts = [_artifact(f"file{number}", each) for number, each in enumerate(documents)]
    return {"name": name, "inputs": {"artifacts": artifacts}, "outputs": {}, "container": container}


def install(*documents):
    return shell("install", f"kubectl apply -f /tmp/ -n {HOME} && sleep 30", *documents)


CLEANUP = shell("cleanup", "kubectl delete chaosengine -l workflow_run_id={{workflow.uid}} -n " + HOME)


def experiment(name, runs=None, **variables):
    definition = {
        "scope": "Namespaced",
        "image": "litmuschaos/go-runner:3.16.0",
        "command": ["/bin/bash"],
        "args": ["-c", runs or f"./experiments -name {name}"],
        "env": [{"name": key, "value": str(value)} for key, value in variables.items()],
    }
    top = {"apiVersion": "litmuschaos.io/v1alpha1", "kind": "ChaosExperiment", "description": {"message": "Text"}}
    return top | {"metadata": {"name": name}, "spec": {"definition": definition}}


def checker(name, document):
    metadata = {"generateName": name, "namespace": HOME, "labels": {"workflow_run_id": "{{ workflow.uid }}"}}
    metadata["annotations"] = document["metadata"].get("annotations", {"probeRef": ""})
    container = {
        "image": "docker.io/litmuschaos/litmus-checker:2.11.0",
        "args": [f"-file=/tmp/{name}.yaml", "-saveName=/tmp/engine-name"],
    }
    inputs = {"artifacts": [_artifact(name, document | {"metadata": metadata})]}
    return {"name": name, "inputs": inputs, "metadata": {"labels": {"weight": "10"}}, "container": container}


def kill(name, app=None, **variables):
    """It kills one pod of the app of its own name, and waits 10 s."""
    info = {"appns": "shop", "applabel": f"app={app or name}", "appkind": "deployment"}
    variables = {"TOTAL_CHAOS_DURATION": 10, "CHAOS_INTERVAL": 10} | variables
    return checker(name, engine("pod-delete", spec={"appinfo": info}, **variables))


def call(name, **fields):
    return {"name": name, "template": name, "arguments": {}, **fields}


def steps(*rows, name="main"):
    return {"name": name, "steps": [[call(each) if isinstance(each, str) else each for each in row] for row in rows]}


def dag(*tasks, **fields):
    return {"name": "main", "dag": {"tasks": list(tasks), **fields}}


def workflow(*templates, parameters=None, **fields):
    values = {"adminModeNamespace": "litmus"} | (parameters or {})
    spec = {
        "entrypoint": templates[0]["name"],
        "arguments": {"parameters": [{"name": key, "value": value} for key, value in values.items()]},
        "serviceAccountName": "argo-chaos",
        "podGC": {"strategy": "OnWorkflowCompletion"},
        "templates": list(templates),
    }
    metadata = {"name": "drill", "namespace": "litmus", "creationTimestamp": None, "labels": {"infra_id": "1"}}
    top = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": metadata}
    return top | {"spec": spec | fields, "status": {"startedAt": None}}


def cron(inner, **fields):
    spec = {"schedule": "0 3 * * *", "concurrencyPolicy": "Forbid", "startingDeadlineSeconds": 0}
    return inner | {"kind": "CronWorkflow", "spec": spec | {"workflowSpec": inner["spec"]} | fields}
