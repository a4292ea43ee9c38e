"""A run of the release that was killed during a fault is recovered, or continued, by today's code."""

from datetime import datetime

import pytest

from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.model.options import RunOptions
from tests.memory.world import Run, new_world
from tests.release.files import GOLDEN, read_json, read_lines


@pytest.fixture
def world(name):
    objects = read_json(f"killed/{name}.json")
    [killed_at] = [each["spec"]["renewTime"] for each in objects if each["kind"] == "Lease"]
    with new_world(datetime.fromisoformat(killed_at).timestamp()) as world:
        for each in objects:
            world.put(each)
        yield world


def continued(world, name, workflow):
    bundle = assemble(read_paths([str(GOLDEN / f"killed/{name}.yaml")]))
    return Run(world, bundle, RunOptions(**{"continue": workflow, "allow_node_faults": True}))


def phases(run):
    return [each["phase"] for each in run.report["workflow"]["templateStatuses"]]


@pytest.mark.parametrize("name", ["scale-down"])
def test_the_cut_step_is_lifted_and_the_rest_runs(world, name):
    run = continued(world, name, "squeeze").ends("failed", "the process that died")

    assert phases(run) == ["Completed", "Failed", "Completed"]
    assert (world.replicas(), world.traces(), len(run.targets), run.effects) == (3, [], 1, [])


@pytest.mark.parametrize("name", ["held-taint"])
def test_a_held_fault_stays_until_the_end(world, name):
    run = continued(world, name, "held-taint")

    world.sleep(16)
    assert (run.is_over, len(world.taints())) == (False, 1)

    assert phases(run.ends("passed")) == ["Completed"] * 3
    assert (world.taints(), world.traces()) == ([], [])


@pytest.mark.parametrize("name", ["held-taint"])
def test_one_that_has_gone_fails_the_run(world, name):
    [record] = world.store.list("configmaps", labelSelector="krkn-plugins/record=undo")
    world.store.delete("configmaps", "shop", record["metadata"]["name"])

    assert phases(continued(world, name, "held-taint").ends("failed", "was lifted while"))[-1] == "Pending"


@pytest.mark.parametrize("name", ["scale-down", "held-taint"])
def test_recover_lifts_it(world, name):
    world.sleep(20)

    assert world.recover().wait().exit_status == 0

    assert (world.taints(), world.traces(), world.progress().verdict) == ([], [], "aborted")
    assert name != "scale-down" or world.replicas() == 3


@pytest.mark.parametrize("name", ["network-loss"])
def test_recover_stops_an_injector_with_its_own_image_and_request(world, name):
    [injector] = world.store.get("pods", "shop", "echo")["spec"]["ephemeralContainers"]
    world.cluster.kubelet.log_of("shop", "echo", injector["name"]).extend(read_lines("killed/network-loss.log"))
    world.sleep(20)

    assert world.recover().wait().exit_status == 0

    _, stopper = world.store.get("pods", "shop", "echo")["spec"]["ephemeralContainers"]
    assert (stopper["image"], stopper["args"], world.traces()) == (injector["image"], ["lift", injector["args"][1]], [])


@pytest.mark.parametrize("name", ["network-loss"])
def test_an_injector_with_no_status_is_not_taken_for_one_that_never_started(world, name):
    world.store.patch("pods", "shop", "echo", {"status": {"ephemeralContainerStatuses": None}})
    world.sleep(200)

    assert (world.recover().wait().exit_status, bool(world.traces())) == (1, True)

    world.sleep(600)
    assert (world.recover().wait().exit_status, world.traces()) == (0, [])
