"""The pods that a run creates, under quotas and LimitRanges, and with the user's labels and account."""

import json

import pytest

from tests.command import eventually
from tests.lab.servers import serve_app
from tests.lab.space import experiment

LOAD = {"url": "http://web:8080/", "from": "cluster", "vus": 1, "maxErrorRate": 0}
ROOMY = {"limits.cpu": "2", "limits.memory": "2Gi"}


def guard(space, quota, limit_range=None):
    if limit_range:
        space.apply("v1", "LimitRange", "range", spec={"limits": [{"type": "Container", **limit_range}]})
    space.apply("v1", "ResourceQuota", "quota", spec={"hard": quota})
    eventually(lambda: space.get("resourcequota", "quota").get("status", {}).get("used"))


def own_pod(space, prefix):
    [pod] = eventually(lambda: [p for p in space.get("pods")["items"] if p["metadata"]["name"].startswith(prefix)])
    return pod


def loaded(space):
    return space.document("DevDemo") | {"load": LOAD | {"duration": "2s"}}


@pytest.mark.parametrize(
    ("quota", "limit_range", "limits"),
    [
        (ROOMY, None, {"cpu": "1", "memory": "520Mi"}),
        (ROOMY, {"max": {"memory": "200Mi"}}, {"cpu": "1", "memory": "200Mi"}),
        (ROOMY, {"maxLimitRequestRatio": {"memory": "2"}}, {"cpu": "1", "memory": "520Mi"}),
        (
            {"limits.cpu": "400m", "limits.memory": "256Mi"},
            {"default": {"cpu": "400m", "memory": "256Mi"}, "maxLimitRequestRatio": {"cpu": "8"}},
            {"cpu": "400m", "memory": "256Mi"},
        ),
    ],
    ids=["a quota", "a max", "a ratio", "defaults in a small quota"],
)
def test_the_agent_is_admitted_with_the_least_role(space, repository, quota, limit_range, limits):
    serve_app(space, replicas=1, ready_after=0)
    guard(space, quota, limit_range)
    flags = ["--repository", repository, "--kubeconfig", space.least_account(space.file(loaded(space)))]

    run = space.run(loaded(space), flags=flags)

    assert own_pod(space, "krkn-agent-")["spec"]["containers"][0]["resources"]["limits"] == limits
    assert run.ends(0).scenario["load"]["total"]["requests"] > 0
    assert space.traces() == []


def test_a_quota_with_no_room_is_told_with_the_way_out(space, repository):
    guard(space, {"limits.cpu": "100m"})

    message = space.run(loaded(space), flags=["--repository", repository]).ends(1).scenario["message"]

    assert "exceeded quota" in message
    assert "make room in the quota" in message
    assert space.traces() == []


def test_a_step_pod_is_admitted_and_passes_the_options_to_its_agent(space, repository):
    serve_app(space, replicas=1, ready_after=0)
    guard(space, ROOMY)
    space.apply("v1", "ServiceAccount", "caller")
    step, notes = experiment("look", "DevDemo"), {"note": "$(HOME), $$ {{ x }}: 'y'"}
    step["experiment"]["load"] = LOAD | {"duration": "2s"}
    workflow, labels = space.workflow(step), ["--runner", "pod", "--agent-labels", "version=1.10"]
    flags = [*labels, "--agent-annotations", json.dumps(notes), "--agent-service-account", "caller"]
    flags += ["--repository", repository, "--kubeconfig", space.least_account(space.file(workflow), *labels)]

    run = space.run(workflow, flags=flags)

    step_pod, agent = own_pod(space, "krkn-plugins-look"), own_pod(space, "krkn-agent-")
    run.ends(0)
    assert step_pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "500m", "memory": "512Mi"}
    assert agent["metadata"]["labels"]["version"] == "1.10"
    assert agent["metadata"]["annotations"].items() >= notes.items()
    assert agent["spec"]["serviceAccountName"] == "caller"
    assert [each["name"] for each in agent["spec"]["volumes"]] == ["heartbeat"]


def test_labels_that_a_service_selects_are_refused_before_any_pod_is_made(space, repository):
    serve_app(space, replicas=1, ready_after=0)

    run = space.run(loaded(space), flags=["--repository", repository, "--agent-labels", "app=web"]).ends(1)

    assert "Service web selects app=web" in run.scenario["message"]
    assert space.writes("pods") == []
