"""The shell steps of the workflow that publishes, with a stand-in for the command."""

import os
import subprocess

import pytest
import yaml

from krkn_plugins.model.pod_state import with_advice
from krkn_plugins.model.release import VERSION
from tests.command import ROOT

STEPS = yaml.safe_load((ROOT / ".github/workflows/publish.yml").read_text())["jobs"]["publish"]["steps"]
REFUSE, BUILD = (each["run"] for each in STEPS if "krkn-plugins " in each.get("run", ""))


def run(script, command, **variables):
    text = f"krkn-plugins() {{ {command}; }}\n{script}"
    return subprocess.run(["bash", "-ec", text], env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize(("tag", "status"), [("v0.2.0", 0), ("v0.2.1", 1), ("v0.2.0-rc1", 1), ("v*", 1)])
def test_only_the_tag_of_the_packages_version_is_published(tag, status):
    assert run(REFUSE, "echo krkn-plugins, version 0.2.0", GITHUB_REF_NAME=tag).returncode == status


@pytest.mark.parametrize("key", ["private", ""])
def test_a_fork_pushes_to_its_own_repository_and_is_told_if_nothing_is_signed(tmp_path, key):
    fork = {"REGISTRY": "ghcr.io", "GITHUB_REPOSITORY": "Team/Chaos", "GITHUB_REF_NAME": "v0.2.0"}

    said = run(BUILD, 'echo "$@"', COSIGN_PRIVATE_KEY=key, RUNNER_TEMP=str(tmp_path), **fork).stdout

    assert "build --repository ghcr.io/team/chaos --push" in said
    assert "controller ghcr.io/team/chaos/controller:0.2.0 --push" in said
    assert (said.count("--sign-key"), "::warning::" in said) == ((2, False) if key else (0, True))


def test_a_node_that_finds_no_version_tag_is_explained():
    assert "no image of version" in with_advice(f'failed to pull "r.invalid/a:audit-{VERSION}": not found')
    assert "no image of version" not in with_advice('failed to pull "r.invalid/a:audit": not found')
