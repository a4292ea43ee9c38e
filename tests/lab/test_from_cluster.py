"""Load and probes that leave from a pod, and probes that run in one."""

import json
import signal
from statistics import median

import pytest

from tests.command import eventually
from tests.lab.servers import serve_app
from tests.lab.space import WEB

FROM_CLUSTER = {"from": "cluster"}


def agents(space):
    return [each for each in space.get("pods")["items"] if each["metadata"]["name"].startswith("krkn-agent-")]


def tcp(name, port):
    return {"name": name, "type": "tcp", "tcp": {"host": "web", "port": port}, "timeout": "2s"} | FROM_CLUSTER


def command(name, *words):
    return {"name": name, "type": "exec", "exec": {"labelSelector": "app=web", "command": words}, "timeout": "10s"}


def test_the_pod_is_restricted_is_no_victim_and_needs_only_the_least_role(space, repository):
    serve_app(space, replicas=1)
    before = space.pods()
    space.kubectl("label", "namespace", space.name, "pod-security.kubernetes.io/enforce=restricted")
    load = {"url": "http://web:8080/?key=planted", "vus": 1, "maxErrorRate": 0} | FROM_CLUSTER
    document = space.document("GorillaKill", matchers={"labels": "!none"}, recoveryTimeout=0) | {"load": load}
    flags = ["--repository", repository, "--kubeconfig", space.least_account(space.file(document))]

    run = space.run(document, flags=flags).until_it_says("starts the pod")
    assert "planted" not in json.dumps(eventually(lambda: agents(space)))

    # The namespace now refuses the app's own pods, so the app stays down.
    assert run.ends(1).victims == list(before)
    assert "a new pod could not start" in run.scenario["diagnosis"]["cause"]
    assert run.scenario["load"]["before"]["requests"] > 0 < run.scenario["load"]["total"]["errors"]
    assert agents(space) == []
    eventually(lambda: not space.get("secrets")["items"])
    assert space.traces() == []


def test_the_pod_ends_by_itself_when_its_run_is_killed_and_recover_removes_it(space, repository):
    serve_app(space, replicas=1)
    load = {"url": "http://web:8080/", "vus": 1, "duration": "1h"} | FROM_CLUSTER
    run = space.run(
        space.document("Killing", matchers=WEB, wait="30m") | {"load": load}, flags=["--repository", repository]
    )

    run.until_it_says("load starts").signal(signal.SIGKILL)

    eventually(lambda: agents(space)[0]["status"]["phase"] == "Succeeded")
    space.steer("recover").ends(0)
    assert (agents(space), space.traces()) == ([], [])


def test_tcp_and_exec_probes_can_pass_and_fail(space, repository):
    serve_app(space, replicas=1)
    good = [tcp("open", 8080), command("text", "test", "$(false); x", "=", "$(false); x")]
    bad = [tcp("closed", 8081), command("exits", "sh", "-c", "echo broken >&2; exit 3"), command("absent", "nothing")]

    def document(*probes):
        return space.document("DevDemo") | {"steadyState": {"before": list(probes)}}

    flags = ["--repository", repository, "--kubeconfig", space.least_account(space.file(document(*good)))]

    assert [each["passed"] for each in space.run(document(*good), flags=flags).ends(0).scenario["checks"]] == [True] * 2
    for probe, why in zip(bad, ("did not accept", "exited with 3: broken", "is nothing in the image"), strict=True):
        assert why in space.run(document(probe), flags=flags).ends(1).scenario["message"]
    assert (agents(space), space.traces()) == ([], [])


def test_an_abort_condition_is_watched_from_the_cluster(space, repository):
    serve_app(space, replicas=1)
    condition = tcp("serves", 8080) | {"interval": "1s"}
    document = space.document("ScaleDown", matchers=WEB, replicas=0, duration="10m") | {"abortConditions": [condition]}

    run = space.run(document, flags=["--repository", repository]).ends(1)

    assert (run.report["verdict"], run.victims, space.replicas()) == ("aborted", ["web"], 1), run.output
    assert (agents(space), space.traces()) == ([], [])


@pytest.mark.timing("a sending pod that is short of CPU falls below its share of the rate")
def test_pods_share_a_rate(space, repository):
    serve_app(space, replicas=1)
    load = {"url": "tcp://web:8080", "rate": 30, "pods": 3, "duration": "8s"} | FROM_CLUSTER

    run = space.run(space.document("DevDemo") | {"load": load}, flags=["--repository", repository]).ends(0)

    assert median(each["requests"] for each in run.scenario["timeline"]["requests"]) in (7, 7.5, 8)


def test_pods_see_one_outage_together(space, repository):
    serve_app(space, replicas=1)
    load = {"url": "tcp://web:8080", "rate": 30, "pods": 3, "maxOutage": "1m", "requests": {"timeout": "1s"}}
    document = space.document("ScaleDown", matchers=WEB, replicas=0, duration="5s") | {"load": load | FROM_CLUSTER}

    run = space.run(document, flags=["--repository", repository]).until_it_says("scale Deployment")
    assert len(agents(space)) == 3
    run.ends(0)

    assert run.scenario["load"]["complete"]
    assert max(each["seconds"] for each in run.scenario["load"]["outages"]) > 2
    assert agents(space) == []
    assert space.traces() == []
