"""The labels, annotations, account and limits of the pods that a run creates."""

import json

import pytest
from pydantic import ValidationError

from krkn_plugins.model.options import RunOptions
from krkn_plugins.testing.memory.store import Refused
from tests.memory.documents import scale_down

LOAD = {"url": "http://web/", "rate": 10, "from": "cluster"}


def created_pods(world, container):
    pods = [each.after for each in world.store.history if each.plural == "pods" and not each.before]
    return [each for each in pods if each["spec"]["containers"][0]["name"] == container]


def demand_limits(world):
    def admit(plural, body):
        if plural == "pods" and body["metadata"]["name"].startswith("krkn-"):
            given = body["spec"]["containers"][0]["resources"].get("limits", {})
            if missing := [f"limits.{name}" for name in ("cpu", "memory") if name not in given]:
                raise Refused(403, f"failed quota: all: must specify {','.join(missing)}")

    world.store.admission.append(admit)


@pytest.mark.parametrize("runner", ["local", "pod"])
def test_the_options_reach_the_agent_as_text(world, runner):
    world.deploy()
    notes = {"example.com/note": 'a, b=c: "{{ x }}" ${HOME} \n é'}
    options = {"agent_labels": "version=1.10,ok=true", "agent_annotations": json.dumps(notes)}

    world.run(scale_down() | {"load": LOAD}, runner=runner, agent_service_account="caller", **options).ends("passed")

    [agent] = created_pods(world, "agent")
    assert agent["metadata"]["labels"].items() >= {"version": "1.10", "ok": "true"}.items()
    assert agent["metadata"]["labels"]["krkn-plugins/step"] == "agent"
    assert agent["metadata"]["annotations"].items() >= notes.items()
    assert agent["spec"]["serviceAccountName"] == "caller"
    assert agent["spec"]["automountServiceAccountToken"] is False
    for pod in (agent, *created_pods(world, "scenario")):
        assert json.loads(pod["metadata"]["annotations"]["proxy.istio.io/config"])["holdApplicationUntilProxyStarts"]


@pytest.mark.parametrize("option", ["agent_labels", "agent_annotations"])
@pytest.mark.parametrize("text", ["krkn-plugins/step=x", "proxy.istio.io/config=x", "a", "a b=c", "{", '{"a": []}'])
def test_the_runs_own_keys_and_malformed_text_are_refused(option, text):
    with pytest.raises(ValidationError):
        RunOptions(**{option: text})


@pytest.mark.parametrize(
    ("plural", "selector"),
    [
        ("services", {"team": "a"}),
        ("replicationcontrollers", {"team": "a"}),
        ("replicasets", {"matchLabels": {"team": "a"}}),
        ("poddisruptionbudgets", {"matchExpressions": [{"key": "team", "operator": "Exists"}]}),
    ],
)
def test_labels_that_something_selects_are_refused(world, plural, selector):
    world.deploy()
    world.store.create(plural, "shop", {"metadata": {"name": "theirs"}, "spec": {"selector": selector}})

    run = world.run(scale_down() | {"load": LOAD}, agent_labels="team=a").ends("failed", "theirs selects team")

    assert created_pods(world, "agent") == []
    assert run.effects == []


def test_a_number_in_json_keeps_its_digits():
    assert RunOptions(agent_labels='{"version": 1.10}').agent_labels == {"version": "1.10"}


def test_a_service_with_no_selector_refuses_no_label(world):
    world.deploy()
    world.store.create("services", "shop", {"metadata": {"name": "outside"}, "spec": {}})

    world.run(scale_down() | {"load": LOAD}, agent_labels="team=a").ends("passed")


@pytest.mark.parametrize(("labels", "verdict"), [(None, "passed"), ("team=a", "failed")])
def test_only_labels_need_the_selectors_to_be_read(world, labels, verdict):
    world.deploy()
    world.fail("list", "replicationcontrollers", error=403)

    world.run(scale_down() | {"load": LOAD}, agent_labels=labels).ends(verdict)


@pytest.mark.parametrize(("origin", "sender"), [("cluster", "agent"), ("here", "scenario")])
@pytest.mark.parametrize(("url", "memory"), [("http://web/", "981Mi"), ("https://web/", "7153Mi")])
def test_a_senders_limits_have_room_for_every_request_that_can_hang(world, origin, sender, url, memory):
    world.deploy()
    demand_limits(world)
    load = LOAD | {"url": url, "from": origin, "requests": {"timeout": "1h"}}

    world.run(scale_down() | {"load": load}, runner="pod").ends("passed")

    [pod] = created_pods(world, sender)
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "1", "memory": memory}
    assert world.traces() == []
