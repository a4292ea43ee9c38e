"""The controller, deployed from `deploy/` as its docs say."""

import json
import shutil

import yaml

from tests.command import ROOT, eventually, krkn_plugins
from tests.lab.space import OFFLINE, REGISTRY, read, shell

HOME = "krkn-plugins-system"
GROUP = "chaos.chaosplane.io/v1alpha1"
# The lab's registry, under the name that pods can reach too.
REACHABLE_REGISTRY = "10.88.0.1:5000"


def build_controller():
    return krkn_plugins("images", "controller", f"{REGISTRY}/controller", "--push", *OFFLINE).ends(0, timeout=900)


def deploy_controller(folder, *arguments):
    built = build_controller()
    shutil.copytree(ROOT / "deploy", folder / "deploy")
    path = folder / "deploy/kustomization.yaml"
    settings = yaml.safe_load(path.read_text())
    settings["images"][0] |= {"newName": f"{REGISTRY}/controller", "digest": built.output.rpartition("@")[2].strip()}
    [patch] = yaml.safe_load(settings["patches"][0]["patch"])
    settings["patches"][0]["patch"] = json.dumps([patch | {"value": arguments}])
    path.write_text(yaml.safe_dump(settings))
    shell("kubectl", "apply", "-k", path.parent)
    shell("kubectl", "-n", HOME, "rollout", "status", "deployment", "--timeout=300s")


def admit(namespace):
    shell("kubectl", "apply", "-f", "-", stdin=krkn_plugins("manifests", "--for-namespace", namespace).ends(0).output)


class Applied:
    def __init__(self, space, *templates, name="drill", **spec):
        self.space, self.name = space, name
        space.apply(GROUP, "ChaosWorkflow", name, spec={"templates": list(templates), **spec})

    def read(self):
        return read(f"/apis/{GROUP}/namespaces/{self.space.name}/chaosworkflows/{self.name}")

    @property
    def status(self):
        return self.read().get("status", {})

    @property
    def phases(self):
        return {each["name"]: each["phase"] for each in self.status.get("templateStatuses", ())}

    def reaches(self, phase):
        eventually(lambda: self.status.get("phase") in (phase, "Completed", "Failed", "Aborted"), 240)
        assert self.status["phase"] == phase, self.status
        return self

    def fails(self):
        """The cause, as its condition gives it."""
        conditions = {each["type"]: each for each in self.reaches("Failed").status["conditions"]}
        assert conditions["Degraded"]["status"] == "True"
        return conditions["Degraded"]["message"]

    def annotate(self, key):
        self.space.kubectl("annotate", "chaosworkflow", self.name, f"{key}=true")
