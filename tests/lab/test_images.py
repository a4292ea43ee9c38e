import json
import os
import re
import secrets
import signal
from base64 import b64encode

import pytest
import urllib3

from krkn_plugins.packaging.image_engine import ImageEngine
from krkn_plugins.packaging.labels import FROM_BASE, label_instructions
from krkn_plugins.packaging.verify.image import check_image
from tests.command import ROOT, Process, eventually, krkn_plugins
from tests.lab.space import OFFLINE, REGISTRY, WEB, delay, experiment, shell

MOUNT = "/home/krkn/.kube/config"


def docker_run(space, image, *flags, kubeconfig=None, **variables):
    """With a kubeconfig that only some other user may read."""
    if kubeconfig is None:
        kubeconfig = space.kubeconfig()
        kubeconfig.chmod(0o600)
        os.chown(kubeconfig, 4242, 4242)
    settings = [part for name, value in variables.items() for part in ("-e", f"{name}={value}")]
    mount = ["-v", f"{kubeconfig}:{MOUNT}:ro"] if kubeconfig else []
    return Process("docker", "run", "--rm", "--network", "host", *mount, *settings, *flags, image)


def encoded(space, *documents):
    return b64encode(space.file(*documents).read_bytes()).decode()


def test_variables_and_a_private_kubeconfig_kill_a_pod(space, repository):
    before = space.deploy(replicas=2)
    canary = space.deploy("canary", replicas=1, labels={"canary": "no"})

    variables = {
        "NAMESPACE": space.name,
        "LABELS": "!canary",
        "COUNT": "100%",
        "MIN_AVAILABLE": 1,
        "POD_NAME": "",
    }
    run = docker_run(space, f"{repository}:killing", **variables).ends(0)

    [victim] = before.keys() - space.pods().keys()
    assert f"evict Pod {victim}: recovered after" in run.output
    assert space.pods("app=canary") == canary


def test_it_drops_root_and_ends_on_a_signal(space, repository):
    name = f"test-{secrets.token_hex(4)}"
    run = docker_run(space, f"{repository}:dev-demo", "--name", name, NAMESPACE=space.name, WAIT_SECONDS=3600)
    run.until_it_says("found 0 pods")

    assert "Uid:\t1001\t1001\t1001\t1001" in shell("docker", "exec", name, "cat", "/proc/1/status")
    shell("docker", "stop", "--time", 60, name)
    assert "aborted" in run.ends(1).output


@pytest.mark.parametrize("tag", ["gorilla-kill", "rollout"])
def test_it_runs_as_1001_on_a_read_only_root(space, repository, tag):
    before = space.deploy(replicas=1)
    flags = ["--user", "1001:1001", "--read-only", "--tmpfs", "/tmp"]
    variables = {"NAMESPACE": space.name, "DEPLOYMENT_NAME": "web"}

    docker_run(space, f"{repository}:{tag}", *flags, kubeconfig=os.environ["KUBECONFIG"], **variables).ends(0)

    assert space.ready(1) != before


@pytest.mark.parametrize("socket", [True, False])
def test_the_workflow_image_runs_a_document(space, repository, socket):
    before = space.deploy(replicas=1)
    workflow = space.workflow(delay("pause", "0s"), experiment("kill", "Killing", after=["pause"], matchers=WEB))
    flags = (
        ["-v", os.environ["DOCKER_HOST"].removeprefix("unix://") + ":/var/run/docker.sock"]
        if socket
        else ["-e", "RUNNER=local"]
    )
    workflow["spec"]["templates"][1] |= {"name": space.name}
    since = shell("date", "+%s").strip()

    run = docker_run(space, f"{repository}:workflow", *flags, DOCUMENT=encoded(space, workflow)).ends(0)

    assert "Completed 2/2" in run.output
    assert space.pods().keys().isdisjoint(before)
    started = shell("docker", "events", "--since", since, "--until", "0s", "--filter", "event=start")
    assert (f"krkn-plugins-{space.name}" in started) == socket


def test_each_kubeconfig_mistake_has_its_message(space, repository):
    private = space.kubeconfig()
    private.chmod(0o600)

    def attempt(kubeconfig, *flags):
        return docker_run(space, f"{repository}:dev-demo", *flags, kubeconfig=kubeconfig, NAMESPACE="a").ends(2).output

    assert "does not exist" in attempt(False)
    assert "is a directory" in attempt(space.folder / "mistyped")
    assert "cannot be read by uid 1001" in attempt(private, "--user", "1001")


def test_a_bad_variable_or_an_argument_is_refused(space, repository):
    image = f"{repository}:killing"

    refusals = {
        "LABELS: '*'": docker_run(space, image, NAMESPACE=space.name, LABELS="*"),
        "not arguments": Process("docker", "run", "--rm", "--network", "none", image, "--dry-run"),
    }
    for reason, run in refusals.items():
        assert reason in run.ends(2).output
        assert run.output.count('KRKN_RESILIENCY_REPORT_JSON:{"scenarios": {"killing": 0}') == 1


def test_the_guides_plan_runs_a_mounted_workflow_as_krknctl_starts_it(space, repository):
    before = space.deploy(replicas=1)
    guide = (ROOT / "docs/guides/krknctl.md").read_text()
    [node] = (
        each["game-day"] for each in map(json.loads, re.findall(r"(?s)```json\n(.*?)```", guide)) if "game-day" in each
    )
    [mount] = node["volumes"].values()
    declared = json.loads((ROOT / "scenario-metadata/workflow.json").read_text())
    assert mount in [each.get("mount_path") for each in declared if each["type"] == "file"]
    file = space.file(space.workflow(experiment("kill", "Killing", matchers=WEB)))
    file.chmod(0o600)

    run = docker_run(space, f"{repository}:workflow", "-v", f"{file}:{mount}", **node.get("env", {})).ends(0)

    assert space.pods().keys().isdisjoint(before)
    assert re.findall(r'"resiliency_score": (\d+)', run.output) == ["100"]


def test_either_builder_gives_the_same_labels_and_leaves_no_tag(repository):
    said = []
    engine = ImageEngine(lambda _tag, line: said.append(line))
    text, tag = f"{FROM_BASE}{label_instructions('Killing', False)}", f"builders:{secrets.token_hex(3)}"

    def labelled(base):
        image = engine.label(tag, text, {"BASE": base, "REPOSITORY": "a/b"}, engine.platform_of(base))
        assert check_image(engine.client, image, starts_it=False) == []
        config = engine.find(image)["Config"]
        return config["Labels"], config["Env"], config["Entrypoint"], engine.layers_of(image)

    with engine.named(engine.find(f"{repository}:killing")["Id"], "builders") as base:
        by_buildkit = labelled(base)
        assert not any(line.startswith("Step") for line in said)
        engine._buildkit.params["version"] = "refused"
        assert labelled(base) == by_buildkit
    assert any("without BuildKit" in line for line in said)
    assert engine.find(base) is None


def test_a_build_that_is_terminated_leaves_no_temporary_tag(repository):
    def temporary_tags():
        return set(shell("docker", "images", "krkn-plugins-base:building-*", "--format", "{{.Tag}}").split())

    name = f"{REGISTRY}/ended-{secrets.token_hex(3)}"
    build = krkn_plugins("images", "build", "--repository", name, *OFFLINE).until_it_says(f"tagged {name}")
    in_use = temporary_tags()

    build.signal(signal.SIGTERM).ends(128 + signal.SIGTERM)

    # Some may belong to the builds of other tests.
    eventually(lambda: not in_use & temporary_tags())


def test_a_file_is_found_in_an_image_whoever_may_read_it(repository):
    engine, image = ImageEngine(print), f"{repository}:killing"
    assert [engine.has_file(image, path) for path in ("/root/.profile", "/home/krkn/kraken/absent")] == [True, False]


def test_labels_are_in_the_config_and_in_the_history_that_krknctl_reads(repository):
    url = f"http://{REGISTRY}/v2/{repository.partition('/')[2]}/manifests/killing"
    history = [json.loads(each["v1Compatibility"]) for each in urllib3.request("GET", url).json()["history"]]
    commands = [" ".join(each.get("container_config", {}).get("Cmd") or []) for each in history]
    labels = json.loads(shell("docker", "inspect", f"{repository}:killing"))[0]["Config"]["Labels"]

    fields = next(command for command in commands if "LABEL krknctl.input_fields=" in command)
    expected = json.loads((ROOT / "scenario-metadata/killing.json").read_text())
    assert json.loads(fields[fields.index("[") : fields.rindex("]") + 1]) == expected
    assert json.loads(labels["krknctl.input_fields"]) == expected
    for key in (
        "title",
        "description",
        "input_fields",
        "title.global",
        "description.global",
        "input_fields.global",
    ):
        assert sum(f"LABEL krknctl.{key}=" in command for command in commands) == 1


def test_a_runner_in_a_pod_spares_itself(space, repository):
    space.bare_pod("other", {"app": "any"})
    space.apply("v1", "ServiceAccount", "runner")
    space.kubectl("create", "rolebinding", "runner", "--clusterrole=admin", f"--serviceaccount={space.name}:runner")
    variables = {"NAMESPACE": space.name, "LABELS": "app=any", "IN_CLUSTER": "true"}
    environment = [{"name": name, "value": value} for name, value in variables.items()]
    container = {
        "name": "run",
        "image": f"{repository}:gorilla-kill",
        "imagePullPolicy": "Always",
        "env": environment,
    }
    spec = {
        "containers": [container],
        "serviceAccountName": "runner",
        "restartPolicy": "Never",
        "hostname": "alias",
    }

    space.apply("v1", "Pod", "runner", {"app": "any"}, spec=spec)

    eventually(lambda: space.get("pod", "runner")["status"]["phase"] in ("Succeeded", "Failed"), 180)
    assert space.writes("pods") == [("delete", "pods", "other")], space.kubectl("logs", "runner")


@pytest.mark.parametrize(("origin", "source"), [("wheel", "file://"), ("git", "git+file://")], ids=["wheel", "git"])
def test_an_installed_copy_runs_an_audit_and_a_scenario(space, origin, source):
    if "INSTALLED_COPIES" not in os.environ:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make test` installs the copies")
    before = space.deploy(replicas=1)
    space.apply("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": 8080}]})
    prefix = f"{os.environ['INSTALLED_COPIES']}/{origin}"

    def command(*arguments):
        return Process(f"{prefix}/bin/krkn-plugins", *arguments, cwd=space.folder, env={"PYTHONPATH": ""})

    audit = command("audit", "-n", space.name, "--html=audit.html")
    assert "SUSPECTED one-replica in web" in audit.ends(0).output
    refused = command("run", space.file(space.document("Killing", matchers=WEB, load={"url": "grpc://127.0.0.1:1"})))
    assert f"pip install 'krkn-plugins[clients] @ {source}" in refused.ends(2).output
    assert space.pods().keys() == {*before}
    command("run", space.file(space.document("Killing", matchers=WEB))).ends(0)

    assert shell("find", prefix, "-name", "krkn_lib") == ""
    # Python 3.11 adds pip and setuptools to an environment, and uv does not.
    assert int(shell("du", "-s", "--block-size=MB", prefix).partition("MB")[0]) + 28 < 160
    assert space.pods().keys().isdisjoint(before)
    [packaged] = shell("find", prefix, "-path", "*/packaging/context/run.sh").split()
    assert shell("cat", packaged) == (ROOT / "run.sh").read_text()


@pytest.mark.parametrize(("tag", "not_for_it"), [("killing", ["grpc_calls"]), ("clients", [])])
def test_every_module_and_every_zipped_library_loads_in_an_image(repository, tag, not_for_it):
    script = """
import importlib, pkgutil, sys, zipfile, zoneinfo, certifi, krkn_plugins
for each in pkgutil.walk_packages(krkn_plugins.__path__, "krkn_plugins."):
    if not {"__main__", "controller", "testing", *sys.argv[1:]} & {*each.name.split(".")}:
        importlib.import_module(each.name)
for name in {each.partition("/")[0] for each in zipfile.ZipFile("/opt/krkn-plugins/rarely-used.zip").namelist()}:
    importlib.import_module(name)
zoneinfo.reset_tzpath([])
print(zoneinfo.ZoneInfo("Europe/Paris"), importlib.import_module("cel").evaluate("1 + 1"))
"""
    path = "PYTHONPATH=/opt/krkn-plugins:/opt/krkn-plugins/rarely-used.zip"
    container = ("docker", "run", "--rm", "--network=none", "-e", path, "--entrypoint=python3", f"{repository}:{tag}")

    assert Process(*container, "-c", script, *not_for_it).ends(0).output == "Europe/Paris 2\n"
