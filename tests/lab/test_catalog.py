import json
import os
import subprocess
import threading
from base64 import b64encode

import pytest
import yaml

from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.release import VERSION, VERSION_LABEL
from krkn_plugins.packaging.labels import labels_of
from tests.command import eventually, krkn_plugins
from tests.lab.copies import copy, publish
from tests.lab.servers import PASSWORD, PASSWORD_HASH, free_port, text_at
from tests.lab.space import REGISTRY, WEB, experiment, shell


def listed(repository, *flags, **settings):
    run = krkn_plugins("list", "--repository", repository, "-o", "json", *flags, **settings).ends(0)
    return {each["tag"]: each for each in json.loads(run.output)}


def test_a_repository_describes_itself(repository):
    def inputs(*flags):
        described = json.loads(krkn_plugins("describe", "NetworkDelay", "-o", "json", *flags).ends(0).output)
        return {(each["name"], each["variable"], each.get("default")) for each in described["inputs"]}

    assert {each["kind"] for each in listed(repository).values()} == set(image_kinds())
    assert inputs("--repository", repository) == inputs()


def test_only_scenarios_are_listed_and_a_broken_one_with_its_reason(space):
    good = labels_of("Killing")
    publish(space.name, "loud", good | {"krknctl.description": "\x1b[31mred\x1b]0;title\x07\rtext"})
    publish(space.name, "broken", good | {"krknctl.input_fields": '[{"name": 1}]'})
    publish(space.name, "base", {"krknctl.title.global": "base"})
    publish(space.name, "tool", good | {"krknctl.is_a_scenario": "False"})
    publish(space.name, f"sha256-{'0' * 64}.sig", good)
    repository = f"{REGISTRY}/{space.name}"

    found = listed(repository)

    assert (list(found), found["loud"]["description"]) == (["broken", "loud"], "red text")
    assert "`name` of field 1 is not a string" in found["broken"]["problem"]
    for tag, reason in {"broken": "not a string", "base": "not a Krkn scenario", "none": "404"}.items():
        [line] = krkn_plugins("describe", tag, "--repository", repository).ends(1).output.splitlines()
        assert reason in line


def test_a_run_takes_the_image_of_its_version_from_a_repository_of_several(space, repository):
    own, built = f"{REGISTRY}/{space.name}", repository.removeprefix(f"{REGISTRY}/")
    (space.folder / "Dockerfile").write_text(f"FROM {repository}:dev-demo\nLABEL {VERSION_LABEL}=9.0.0\n")
    shell("docker", "build", "--tag", f"{own}:dev-demo", space.folder)
    shell("docker", "push", f"{own}:dev-demo")

    def run(runner):
        return space.run(space.document("DevDemo"), flags=["--runner", runner, "--repository", own])

    for runner in ("docker", "pod"):
        assert f"is of version 9.0.0, and this is krkn-plugins {VERSION}" in run(runner).ends(1).report["message"]
    assert space.writes() == []
    digest = copy(f"{built}:dev-demo-{VERSION}", f"{space.name}:dev-demo-{VERSION}")

    assert run("docker").ends(0).scenario["image"] == f"{own}:dev-demo-{VERSION}@{digest}"
    [entry] = listed(own).values()
    assert (entry["tag"], entry["version"], entry["otherVersions"]) == ("dev-demo", "9.0.0", [VERSION])


def test_a_hundred_tags_are_read_at_once(space, registry_front):
    for number in range(100):
        publish(space.name, f"t{number}", labels_of("DevDemo"))
    together = threading.Barrier(100, timeout=9)

    def hold_until_all_have_asked(request):
        if "/manifests/" in request.path:
            together.wait()

    registry_front.interfere = hold_until_all_have_asked

    assert [each["kind"] for each in listed(f"{registry_front.host}/{space.name}").values()] == ["DevDemo"] * 100


def test_a_malformed_challenge_is_one_line(registry_front):
    registry_front.interfere = lambda request: request.answer(
        401, headers={"WWW-Authenticate": 'Bearer realm="http://["'}
    )

    assert len(krkn_plugins("list", "--repository", f"{registry_front.host}/a").ends(1).output.splitlines()) == 1


def test_an_unreachable_registry_is_one_line():
    [line] = krkn_plugins("list", "--repository", f"127.0.0.1:{free_port()}/a").ends(1).output.splitlines()

    assert "Connection refused" in line


@pytest.fixture
def guarded_registry(tmp_path):
    """A second real registry on the lab's images, behind a password."""
    host = f"127.0.0.1:{free_port()}"
    (tmp_path / "htpasswd").write_text(f"sre:{PASSWORD_HASH}\n")
    config = {
        "version": 0.1,
        "http": {"addr": host},
        "storage": {"filesystem": {"rootdirectory": f"{os.environ['LAB_STATE']}/registry"}},
        "auth": {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}},
    }
    (tmp_path / "registry.yaml").write_text(yaml.safe_dump(config))
    with subprocess.Popen(
        ["docker-registry", "serve", tmp_path / "registry.yaml"], stderr=subprocess.DEVNULL
    ) as server:
        eventually(lambda: text_at(f"http://{host}/") is not None)
        yield host
        server.kill()


def test_discovery_and_a_pod_step_with_a_password(space, repository, guarded_registry):
    private, before = repository.replace(REGISTRY, guarded_registry), space.deploy(replicas=1)
    login = {"auths": {guarded_registry: {"auth": b64encode(f"sre:{PASSWORD}".encode()).decode()}}}
    [line] = krkn_plugins("list", "--repository", private).ends(1).output.splitlines()
    assert "401" in line
    (space.folder / "config.json").write_text(json.dumps(login))
    space.kubectl("create", "secret", "docker-registry", "login", f"--from-file={space.folder / 'config.json'}")

    digest = listed(private, env={"DOCKER_CONFIG": str(space.folder)})["killing"]["digest"]
    flags = ["--runner", "pod", "--repository", private, "--pull-secret", "login"]
    run = space.run(space.workflow(experiment("kill", "Killing", matchers=WEB)), flags=flags).ends(0)

    assert run.scenario["image"] == f"{private}:killing@{digest}"
    assert space.pods().keys().isdisjoint(before)
    assert PASSWORD not in run.output
