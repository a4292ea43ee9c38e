"""A printed command does no harm to a healthy app. In doubt, there is only advice."""

import json
import shlex
from dataclasses import replace

import pytest

from krkn_plugins.audit.app import Dependency
from krkn_plugins.audit.component import Answer
from krkn_plugins.audit.findings import suspicions_of, weakness_as_json
from tests.memory.documents import scenario
from tests.memory.namespaces import add, add_workload, mounting, read

UDP, HTTP = {"port": 8125, "protocol": "UDP"}, {"port": 80, "targetPort": 8080}
GRPC = {"port": 9090, "name": "grpc"}


def command_for(world, rule, prepare=lambda app: None):
    """Its words, or None for advice alone."""
    app, audit = read(world, rules=rule, workloads="it")
    prepare(app)
    [finding] = (weakness_as_json([each]) for each in suspicions_of(app, audit))
    return None if finding["fix"] == finding["advice"] else shlex.split(finding["fix"])


def spec_for(*arguments):
    words = command_for(*arguments)
    return words and json.loads(words[-1])["spec"]


def container_for(*arguments):
    spec = spec_for(*arguments)
    return spec and spec["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(("context", "named"), [("staging eu", "staging eu"), (None, "YOUR_CONTEXT")])
def test_a_command_names_the_context_and_the_namespace(world, context, named):
    world.cluster.api.connection = replace(world.cluster.api.connection, context=context)
    add_workload(world, "it")

    assert command_for(world, "no-budget")[:5] == ["kubectl", "--context", named, "-n", "shop"]


@pytest.mark.parametrize("ports", [[HTTP], [UDP], [UDP, HTTP], [GRPC, HTTP]])
def test_a_services_port_is_not_taken_to_be_open(world, ports):
    add_workload(world, "it", ports=ports)

    assert command_for(world, "no-readiness") is None


@pytest.mark.parametrize("rule", ["no-readiness", "hung-pod-serves"])
def test_a_probe_sends_the_request_that_was_answered(world, rule):
    add_workload(world, "it", ports=[GRPC, HTTP])

    def prepare(app):
        app.components["it"].answers.append(Answer("it:80", 8080, "/healthz", is_health_check=True))

    assert container_for(world, rule, prepare)["readinessProbe"]["httpGet"] == {
        "path": "/healthz",
        "port": 8080,
        "httpHeaders": [{"name": "Host", "value": "it:80"}],
    }


@pytest.mark.parametrize(
    ("probe", "port"),
    [
        ({"httpGet": {"port": 8081}}, 8081),
        ({"grpc": {"port": 9090}}, 9090),
        ({"httpGet": {"host": "elsewhere", "port": 81}}, None),
        ({"exec": {"command": ["check"]}}, None),
    ],
)
def test_a_liveness_probe_keeps_the_port_that_it_had(world, probe, port):
    add_workload(world, "it", ports=[HTTP] if "exec" in probe else [UDP, HTTP], container={"livenessProbe": probe})

    def prepare(app):
        app.add(Dependency("it", "db", 5432, {}))

    container = container_for(world, "liveness-needs-dependency", prepare)

    assert (container and container["livenessProbe"]["tcpSocket"]["port"]) == port


@pytest.mark.parametrize(
    ("shape", "is_patched"),
    [
        ({}, True),
        ({"kind": "StatefulSet", **mounting()}, True),
        ({"kind": "StatefulSet", "replicas": 2, **mounting()}, False),
        ({"kind": "StatefulSet", **mounting(emptyDir={})}, False),
        (mounting(persistentVolumeClaim={"claimName": "data"}), False),
        (mounting(emptyDir={}), False),
        (mounting("/var/cache/nginx", emptyDir={}), True),
        ({"spec": {"strategy": {"type": "Recreate"}}}, False),
        ({"kind": "DaemonSet"}, True),
        ({"kind": "DaemonSet", "replicas": 1}, False),
        ({"kind": "DaemonSet", "spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": "70%"}}}}, False),
        ({"metadata": {"ownerReferences": [{"kind": "Shop", "name": "main", "controller": True}]}}, False),
    ],
)
def test_no_command_starts_a_rollout_that_could_do_harm(world, shape, is_patched):
    probed = shape.get("container", {}) | {"livenessProbe": {"tcpSocket": {"port": 8080}}}
    add_workload(world, "it", ports=[HTTP], **shape | {"container": probed})

    assert bool(command_for(world, "no-readiness")) == is_patched


@pytest.mark.parametrize(
    ("shape", "spec"),
    [
        ({}, {"replicas": 2}),
        ({"ports": [{"port": 6379}]}, None),
        ({"container": {"image": "postgres:16"}}, None),
        ({"kind": "StatefulSet"}, None),
        (mounting("/var/lib/files", hostPath={}), None),
        ({"spec": {"strategy": {"type": "Recreate"}}}, None),
        ({"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}, None),
    ],
)
def test_a_second_replica_is_only_for_what_can_have_one(world, shape, spec):
    add_workload(world, "it", 1, **shape)

    assert spec_for(world, "one-replica") == spec


@pytest.mark.parametrize(("replicas", "is_patched"), [(1, False), (2, True)])
def test_a_pod_that_runs_alone_is_not_rolled_beside_another(world, replicas, is_patched):
    add_workload(world, "it", replicas, spec={"strategy": {"type": "Recreate"}})

    assert bool(command_for(world, "rollout-gap")) == is_patched


@pytest.mark.parametrize(
    ("most", "owners", "spec"),
    [
        (1, [], {"minReplicas": 2, "maxReplicas": 2}),
        (9, [], {"minReplicas": 2, "maxReplicas": 9}),
        (9, [{"kind": "ScaledObject", "name": "it", "controller": True}], None),
    ],
)
def test_an_autoscaler_stays_valid_and_its_owner_is_named(world, most, owners, spec):
    add_workload(world, "it", 1)
    scaler = {"scaleTargetRef": {"kind": "Deployment", "name": "it"}, "minReplicas": 1, "maxReplicas": most}
    add(world, "horizontalpodautoscalers", "it", scaler, ownerReferences=owners)

    [finding] = suspicions_of(*read(world, rules="one-replica"))

    assert spec_for(world, "one-replica") == spec
    assert ("ScaledObject it" in weakness_as_json([finding])["advice"]) == bool(owners)


@pytest.mark.parametrize(("oldest", "grace"), [("v1.30.0", 35), ("v1.29.9-eks-1", None), ("v1.9.0", None)])
def test_a_sleep_hook_needs_every_node_to_know_it(world, oldest, grace):
    for node, version in (("node1", "v1.34.1"), ("node2", oldest)):
        world.store.patch("nodes", None, node, {"status": {"nodeInfo": {"kubeletVersion": version}}})
    add_workload(world, "it", ports=[HTTP])

    spec = spec_for(world, "ungraceful-stop")

    assert (spec and spec["template"]["spec"]["terminationGracePeriodSeconds"]) == grace


@pytest.mark.parametrize(
    ("shape", "is_patched"),
    [({}, True), ({"replicas": 1}, False), ({"kind": "StatefulSet", **mounting(emptyDir={})}, False)],
)
def test_a_budget_is_loosened_only_where_a_pod_can_be_spared(world, shape, is_patched):
    add_workload(world, "it", **shape)
    add(world, "poddisruptionbudgets", "it", {"selector": {"matchLabels": {"app": "it"}}, "maxUnavailable": 0})

    assert bool(command_for(world, "blocking-budget")) == is_patched


@pytest.mark.parametrize("rule", ["no-budget", "blocking-budget"])
def test_no_budget_is_made_to_cover_a_finished_job(world, rule):
    add_workload(world, "it")
    if rule == "blocking-budget":
        add(world, "poddisruptionbudgets", "it", {"selector": {"matchLabels": {"app": "it"}}, "minAvailable": 3})
    metadata = {"name": "migrate", "namespace": "shop", "labels": {"app": "it"}}
    world.put({"kind": "Pod", "metadata": metadata, "spec": {}, "status": {"phase": "Succeeded"}})

    assert command_for(world, rule) is None


def test_no_rollout_is_printed_for_what_the_app_did_not_get_over(world):
    world.store.patch("nodes", None, "node1", {"status": {"nodeInfo": {"kubeletVersion": "v1.34.1"}}})
    for name, ready_after in (("sound", 0), ("weak", 500)):
        world.deploy(name, ready_after=ready_after)
        add(world, "services", name, {"selector": {"app": name}, "clusterIP": "None", "ports": [HTTP]})

    run = world.run(
        scenario("Audit", prove=True, rules="ignores-sigterm,ungraceful-stop", recoveryTimeout="10s")
    ).wait()

    fixes = {each["workload"]: each["fix"] for each in run.report["findings"] if each["rule"] == "ungraceful-stop"}
    assert (fixes["sound"].startswith("kubectl"), fixes["weak"].startswith("kubectl")) == (True, False)


def test_no_pod_is_given_a_second_budget(world):
    add_workload(world, "it")
    add_workload(world, "canary")
    world.store.patch("pods", "shop", "canary-0", {"metadata": {"labels": {"app": "it"}}})
    assert command_for(world, "no-budget") is None

    world.store.patch("pods", "shop", "it-0", {"metadata": {"labels": {"role": "primary"}}})
    add(world, "poddisruptionbudgets", "primary", {"selector": {"matchLabels": {"role": "primary"}}})
    assert suspicions_of(*read(world, rules="no-budget", workloads="it")) == []
