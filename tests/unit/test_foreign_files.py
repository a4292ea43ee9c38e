"""A file that is not read is refused for what it is, and no key of a ChaosExperiment is dropped in silence."""

import json

import pytest

from krkn_plugins.cli.converting import converted
from krkn_plugins.documents.reader import read_bytes
from tests.unit.loading import KILLING, refusal


@pytest.mark.parametrize(
    ("document", "what"),
    [
        ({"title": "a", "method": [], "configuration": {"image": "a"}}, "a Chaos Toolkit experiment"),
        ({"target": {"type": "Random"}, "command": {"type": "cpu", "args": []}}, "a Gremlin attack"),
        ({"name": "a", "hypothesis": "b", "graph": {"nodes": {}}}, "a Gremlin scenario"),
        ({"config": {"runStrategy": {}}, "scenarios": [{"name": "a", "steps": []}]}, "a PowerfulSeal policy"),
        ({"config": {}, "podScenarios": [{"name": "a"}]}, "a PowerfulSeal policy"),
        ({"apiVersion": "chaosblade.io/v1alpha1", "kind": "ChaosBlade", "spec": {}}, "a ChaosBlade experiment"),
        ({"actions": {"a": {"actionId": "aws:eks:pod-delete"}}, "stopConditions": []}, "an AWS FIS experiment"),
        ({"apiVersion": "apps/v1", "kind": "Deployment"}, "a Kubernetes object, Deployment of apps/v1"),
        ({"apiVersion": "rollouts.kruise.io/v1beta1", "kind": "Rollout", "spec": {}}, "a Kubernetes object, Rollout"),
        ({"apiVersion": "v1", "kind": "ServiceAccount"}, "a Kubernetes object, ServiceAccount"),
        ({"apiVersion": "v1", "kind": "Config", "clusters": [], "contexts": []}, "a kubeconfig"),
    ],
)
def test_a_foreign_file_is_named(document, what):
    message = refusal(json.dumps(document))
    assert (message.startswith("file.yaml:1: "), what in message) == (True, True), message


def test_our_own_document_with_a_wrong_version_is_not_called_foreign():
    assert "apiVersion: 'v1' is not known" in refusal(f"apiVersion: v1\n{KILLING}")


def experiment(metadata=None, target=None, **spec):
    target = {"kind": "Pod", "labelSelector": {"app": "web"}} | (target or {})
    spec = {"target": target, "action": {"type": "pod-kill"}, "duration": "1s"} | spec
    return json.dumps({"kind": "ChaosExperiment", "metadata": {"name": "a"} | (metadata or {}), "spec": spec})


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (experiment(rollback={"timeout": "1m"}), "# spec.rollback.timeout: is ignored"),
        (experiment(execution={"parallelism": 1}), "# spec.execution.parallelism: is ignored"),
        (experiment(target={"names": ["web-1"]}), "# spec.target.labelSelector: is ignored"),
        (experiment(action={"type": "pod-kill", "duration": "2s"}), "# spec.duration: is ignored"),
        (experiment({"kubeconfig": "staging"}), "kubeconfig: staging"),
        (experiment({"namespaces": ["a", "b"]}), "namespaces: [a, b]"),
        (experiment({"namespacePattern": "^a"}), "namespacePattern: ^a"),
    ],
)
def test_convert_keeps_or_names_each_key_of_an_experiment(text, kept):
    assert kept in converted(read_bytes(text.encode(), "file.yaml"), None)


def test_an_aborted_experiment_is_refused():
    assert "is aborted" in refusal(experiment({"annotations": {"chaosplane.io/abort": "true"}}), "shop")
