"""What Krkn's files hit, and when."""

import pytest

from tests.memory.other_tools import kill_pods


@pytest.mark.parametrize(
    ("config", "fewest_ready"), [({}, 2), ({"namespace_pattern": "sho.*"}, 2), ({"execution": "parallel"}, 0)]
)
def test_pods_are_killed_together_only_if_the_file_says_so(world, config, fewest_ready):
    world.deploy(replicas=3)
    effects = world.run(kill_pods(kill=3, **config)).ends("passed").effects
    assert (len(effects), min(each.ready_left for each in effects)) == (3, fewest_ready)


def test_a_failure_ends_its_file(world):
    world.deploy(replicas=2)
    assert world.run(kill_pods(kill=3) + kill_pods()).ends("failed").effects == []


def test_an_outage_cuts_both_directions_at_once_on_one_pod(world):
    world.deploy(replicas=4)
    config = {"namespace": "shop", "label_selector": "app=web", "ingress_ports": [80], "egress_ports": [53]}

    first, second = world.run([{"id": "pod_network_outage", "config": config}]).ends("passed").effects

    assert (first.name, first.ended_at > second.at) == (second.name, True)


def test_each_interface_of_one_pod_is_shaped_at_once(world):
    world.deploy(replicas=4)
    entry = {"id": "pod_network_chaos", "namespace": "shop", "label_selector": "app=web", "instance_count": 1}
    entry |= {"test_duration": 20, "execution": "parallel", "ingress": False, "egress": True}

    effects = world.run([entry | {"interfaces": ["eth0", "net1"], "latency": "50ms"}]).ends("passed").effects

    first, second = effects
    assert (first.name, first.ended_at > second.at) == (second.name, True)
