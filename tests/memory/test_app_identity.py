"""An injector with no capability runs as its container's user, also where only the image names that."""

import pytest

from krkn_plugins.testing.memory.kubelet import IMAGE_IDENTITY
from tests.memory.documents import WEB, scenario

VOLUME = {
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    "containers": [{"name": "app", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}],
}


def added_to(world, pod):
    """The command and the security context of each ephemeral container."""
    containers = world.store.get("pods", "shop", pod)["spec"]["ephemeralContainers"]
    return {each["args"][0]: each["securityContext"] for each in containers}


def enforce(world, level):
    labels = {"pod-security.kubernetes.io/enforce": level}
    world.store.patch("namespaces", None, "shop", {"metadata": {"labels": labels}})


@pytest.mark.parametrize(
    ("kind", "fields", "security"),
    [
        ("ContainerKill", {}, {}),
        ("ContainerKill", {"signal": "SIGKILL"}, {"runAsUser": 1001}),
        ("PodFreeze", {"duration": "5s"}, {}),
        ("DiskFill", {"duration": "5s", "path": "/data", "size": "1M"}, {}),
    ],
)
def test_under_restricted_it_takes_the_user_and_group_of_the_process(world, kind, fields, security):
    enforce(world, "restricted")
    [pod] = world.deploy(replicas=1, securityContext={"runAsNonRoot": True, **security}, **VOLUME)

    world.run(scenario(kind, matchers=WEB, **fields)).ends("passed")

    added = added_to(world, pod)
    assert "{runAsUser}:{runAsGroup}".format(**added["inject"]) == IMAGE_IDENTITY
    assert all(each["runAsNonRoot"] and not each["capabilities"]["add"] for each in added.values())


def test_a_user_that_the_pod_names_is_not_looked_for(world):
    enforce(world, "restricted")
    [pod] = world.deploy(replicas=1, securityContext={"runAsUser": 7})

    world.run(scenario("ContainerKill", matchers=WEB)).ends("passed")

    assert (added_to(world, pod)["inject"]["runAsUser"], "identify" in added_to(world, pod)) == (7, False)
