"""Faults on a pod's containers under Pod Security restricted."""

import errno
import socket
import time

from tests.command import eventually
from tests.lab.injectors import ECHO, lift, start
from tests.lab.servers import status_at
from tests.lab.space import WEB_IMAGE, is_ready, pod_spec, shell
from tests.lab.stand_ins import RESTRICTED


def test_stopped_containers_stay_down_whatever_their_probes_do(space, restricted):
    spec = pod_spec(ready_after=1)
    [web] = spec["containers"]
    probe = {"httpGet": {"port": 8080}, "periodSeconds": 1, "initialDelaySeconds": 2, "failureThreshold": 3}
    spec["containers"] = [web | {"livenessProbe": probe}, web | {"name": "side", "command": ["httpd", "-fp", "8081"]}]
    space.apply("v1", "Pod", "echo", spec=space.as_admitted(spec))
    space.ready(1)
    before = space.get("pod", "echo")
    address = before["status"]["podIP"]

    def is_down():
        with socket.socket() as to_web, socket.socket() as to_side:
            errors = {to_web.connect_ex((address, 8080)), to_side.connect_ex((address, 8081))}
        return errors == {errno.ECONNREFUSED} and not is_ready(space.get("pod", "echo"))

    run = space.inject("PodFreeze", matchers=ECHO, stopContainers=True, duration="25s")

    eventually(is_down)
    for _ in range(8):
        time.sleep(1)
        assert is_down()
    assert run.ends(0).report["verdict"] == "passed"
    assert (space.get("pod", "echo")["spec"], space.traces()) == (before["spec"], [])
    assert status_at(address, "/", port=8080) == 200


def test_a_user_that_only_the_image_names_is_found(space, repository, restricted, tmp_path):
    image = f"{repository}:with-a-user"
    (tmp_path / "Dockerfile").write_text(f"FROM {WEB_IMAGE}\nUSER 1234:4321\n")
    shell("docker", "build", "--quiet", "--tag", image, tmp_path)
    shell("docker", "push", "--quiet", image)
    context = {key: value for key, value in RESTRICTED.items() if key != "runAsUser"}
    container = {"name": "web", "image": image, "securityContext": context}
    space.apply("v1", "Pod", "echo", spec=pod_spec() | {"containers": [container]})
    space.ready(1)
    assert "user" not in space.get("pod", "echo")["status"]["containerStatuses"][0]

    assert lift(start(space, repository, "PodFreeze"))["observed"]
    space.inject("ContainerKill", flags=["--repository", repository], matchers=ECHO).ends(0)

    assert space.get("pod", "echo")["status"]["containerStatuses"][0]["restartCount"] == 1
