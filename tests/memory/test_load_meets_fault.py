"""A limit judges only the load, so a pass needs the load itself to have met the fault."""

from itertools import count

import pytest

from krkn_plugins.testing.memory.sender import Answer
from tests.memory.documents import WEB, scenario
from tests.memory.test_effects import lose_readiness, regain_readiness

DELAYS = ("NetworkDelay", {"latency": "300ms"})


def during_the_fault(world, answer, every=1):
    numbers = count()

    def script(url):
        in_place = any(not each.ended_at for each in world.cluster.effects if each.name.startswith("web"))
        return answer if in_place and next(numbers) % every == 0 else Answer()

    world.sender.script = script


def run(world, fault, origin="here", limits=(("maxErrorRate", "20%"),), **more):
    load = {"url": "http://web/", "rate": 20, "from": origin, **dict(limits)}
    return world.run(scenario(fault[0], matchers=WEB, duration="10s", **fault[1], **more) | {"load": load})


@pytest.fixture
def pod(world):
    return world.deploy(replicas=1)[0]


@pytest.mark.parametrize(("answer", "verdict"), [(Answer(seconds=0.3), "passed"), (Answer(503), "failed")])
def test_a_load_that_suffered_is_an_effect(world, pod, answer, verdict):
    world.cluster.kubelet.idle_pods = {pod}
    during_the_fault(world, answer)

    effect = run(world, DELAYS).ends(verdict).targets[0]["effect"]

    assert effect["observed"]
    assert effect["suffered"] == "the load suffered meanwhile"


def test_a_load_that_suffered_before_the_fault_too_is_no_effect(world, pod):
    world.cluster.kubelet.idle_pods, numbers = {pod}, count()
    world.sender.script = lambda url: Answer(seconds=0.005 if next(numbers) % 3 else 0.3)

    assert not run(world, DELAYS).ends("inconclusive", "had no effect").targets[0]["effect"]["observed"]


@pytest.mark.parametrize(("answer", "verdict"), [(Answer(), "inconclusive"), (Answer(seconds=0.3), "passed")])
def test_lost_readiness_alone_does_not_show_that_the_load_met_the_fault(world, pod, answer, verdict):
    world.cluster.kubelet.idle_pods = {pod}
    during_the_fault(world, answer)
    started = run(world, DELAYS)
    world.until_effects()
    world.sleep(2)

    lose_readiness(world, pod)
    world.sleep(2)
    regain_readiness(world, pod)

    assert started.ends(verdict).targets[0]["effect"]["observed"]
    assert "no effect" not in started.output
