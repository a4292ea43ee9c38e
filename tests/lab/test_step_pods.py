import json

import pytest

from tests.command import eventually
from tests.lab.space import REGISTRY, WEB, experiment, shell


@pytest.fixture
def as_pods(repository):
    return ["--runner", "pod", "--repository", repository]


def test_a_step_is_restricted_pinned_and_acts_as_its_account(space, as_pods):
    space.deploy(replicas=1)
    workflow = space.workflow(experiment("kill", "Killing", wait="2s", matchers=WEB))
    kubeconfig = space.least_account(space.file(workflow), "--runner", "pod")
    enforce = ["label", "namespace", space.name, "pod-security.kubernetes.io/enforce=restricted"]
    space.kubectl(*enforce)

    run = space.run(workflow, flags=[*as_pods, "--service-account", "least", "--kubeconfig", kubeconfig])
    [pod] = eventually(lambda: space.get("pods", "--selector", "krkn-plugins/step")["items"])
    space.kubectl(*enforce[:3], "pod-security.kubernetes.io/enforce-")

    [container] = pod["spec"]["containers"]
    assert "@sha256:" in container["image"]
    assert container["resources"]["requests"]
    assert pod["spec"]["securityContext"]["runAsUser"] == 1001
    run.ends(0)
    [eviction] = [each for each in space.requests() if each["objectRef"].get("subresource") == "eviction"]
    assert eviction["user"]["extra"]["authentication.kubernetes.io/pod-name"] == [pod["metadata"]["name"]]
    assert ("create", "secrets") not in [write[:2] for write in space.writes()]


def test_an_unschedulable_pod_fails_with_the_reason(space, as_pods):
    space.apply(
        "v1",
        "LimitRange",
        "huge",
        spec={"limits": [{"type": "Container", "defaultRequest": {"ephemeral-storage": "900Ti"}}]},
    )

    run = space.run(space.workflow(experiment("look", "DevDemo")), flags=[*as_pods, "--start-timeout", "3s"]).ends(1)

    assert "Unschedulable" in run.scenario["message"]
    eventually(lambda: not space.traces())


def test_an_image_that_the_node_cannot_pull_fails_with_the_kubelets_reason(space, repository, registry_front):
    registry_front.refuse = lambda request: "containerd" in request.headers["User-Agent"]
    flags = ["--runner", "pod", "--repository", repository.replace(REGISTRY, registry_front.host)]

    run = space.run(space.workflow(experiment("look", "DevDemo")), flags=flags).ends(1)

    assert "its pod did not start: ErrImagePull" in run.scenario["message"]
    eventually(lambda: not space.traces())


FIELDS = [
    {"name": "greeting", "variable": "GREETING", "type": "string", "required": "true", "validator": "^[^0-9]+$"},
    {"name": "size", "variable": "SIZE", "type": "Number", "default": "2.5"},
    {"name": "mode", "variable": "MODE", "type": "enum", "allowed_values": "0;3", "separator": ";", "default": "0"},
    {"name": "loud", "variable": "LOUD", "type": "boolean"},
    {"name": "token", "variable": "TOKEN", "type": "string", "secret": "true"},
    {"name": "profile", "variable": "PROFILE", "type": "file", "mount_path": "/etc/profile.yaml"},
    {"name": "blob", "variable": "BLOB", "type": "file_base64", "default": "/etc/hostname"},
    {"name": "extras", "variable": "EXTRAS", "type": "group"},
]
SCRIPT = (
    'echo "[$GREETING|$SIZE|$LOUD|$TOKEN|$PROFILE|$BLOB]"; cat $PROFILE /home/krkn/.kube/config; echo; '
    "echo KRKN_RESILIENCY_REPORT_JSON:{}; exit $MODE"
)


@pytest.fixture
def foreign(space):
    image = f"{REGISTRY}/foreign:{space.name}"
    containerfile = f"FROM {REGISTRY}/lab/web:1\nLABEL krknctl.input_fields='{json.dumps(FIELDS)}'\n"
    shell(
        "docker",
        "build",
        "--network=none",
        "-t",
        image,
        "-",
        stdin=f"{containerfile}CMD {json.dumps(['sh', '-c', SCRIPT])}",
    )
    shell("docker", "push", image)
    return image


@pytest.mark.parametrize("backend", ["docker", "pod"])
def test_anyones_image_gets_checked_inputs(space, foreign, backend):
    (profile := space.folder / "profile").write_text("from a file\n")
    inputs = {
        "greeting": "$(SIZE) $$ hi",
        "loud": "T",
        "token": "hunter2",
        "profile": str(profile),
        "blob": str(profile),
    }

    def attempt(inputs, *flags):
        step = {"name": "theirs", "type": "experiment", "image": foreign, "inputs": inputs}
        return space.run(space.workflow(step), flags=["--runner", backend, *flags])

    refused = attempt({"size": "big", "mode": "1", "greting": "x"}).ends(2).output
    for problem in (
        "size: should be a number",
        "mode: should be one of 0, 3",
        "did you mean greeting?",
        "greeting: is required",
    ):
        assert problem in refused
    assert attempt(inputs, "--dry-run").ends(0).report["verdict"] == "skipped"
    assert space.writes() == []

    output = attempt(inputs).ends(0).output
    assert "[$(SIZE) $$ hi|2.5|T|***|/etc/profile.yaml|ZnJvbSBhIGZpbGUK]" in output
    for said in ("from a file", '"token": "***"', "minAvailable and undo cannot cover"):
        assert said in output
    assert "KRKN_RESILIENCY_REPORT_JSON:{}" not in output
    eventually(lambda: not space.traces())


def test_a_krknctl_plan_runs_as_it_is(space, foreign, repository):
    [victim] = space.deploy(replicas=1)
    plan = {
        "root": {"image": f"{repository}:killing", "env": {"NAMESPACE": space.name, "LABELS": "app=web"}},
        "leaf": {"image": foreign, "env": {"GREETING": "hi", "MODE": "3"}, "depends_on": "root"},
    }
    (file := space.folder / "plan.json").write_text(json.dumps(plan))

    output = space.command("run", file).ends(1).output

    assert victim not in space.pods()
    assert "step leaf is Failed: its container exited with 3" in output
    assert "[hi|||||]" in output


def test_a_registry_that_only_the_nodes_may_read_is_left_to_them(space, repository, registry_front):
    registry_front.refuse = lambda request: "containerd" not in request.headers["User-Agent"]
    flags = ["--repository", repository.replace(REGISTRY, registry_front.host)]
    workflow = space.workflow(experiment("look", "DevDemo"), experiment("look-too", "DevDemo"))
    run = space.run(workflow, flags=["--runner", "pod", *flags]).ends(0)
    assert (run.output.count(", to pull "), "not known whether" in run.output, space.traces()) == (1, False, [])
    assert "is not pinned, and left to the nodes" in run.report["warnings"][0]

    space.deploy(replicas=1)
    file = space.file(space.document("NetworkLoss", matchers=WEB, percent=1, duration="1s"))
    assert "needs imagePullSecrets" in space.command("plan", file, *flags).ends(0).output
    registry_front.refuse = lambda request: True
    assert "needs imagePullSecrets" in space.command("run", file, *flags).ends(1).output
