"""Patch and Create, as another package's kind would use them."""

from dataclasses import replace

import pytest

from krkn_plugins import CONFIG_MAPS, NODES, WORKLOADS, ChaosError, Create, Kind, Patch, Plan, Resource, Undo
from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.policy import Policy, PolicySpec
from krkn_plugins.testing.memory.api import How
from tests.memory.world import Run

POLICIES = Resource("networking.k8s.io", "networkpolicies", "NetworkPolicy")
DATA = {"url": "db:5432", "mode": "fast"}
DENY = {"metadata": {"name": "deny"}, "spec": {"podSelector": {}}}


@pytest.fixture(autouse=True)
def settings(world):
    world.store.create("configmaps", "shop", {"metadata": {"name": "settings"}, "data": DATA})


def data(world):
    return world.store.get("configmaps", "shop", "settings")["data"]


def run_of(world, actions_from, options=None, **limits):
    class Own(Kind):
        undo = Undo.AT_END

        def plan(self, view, rng):
            return Plan(actions_from(view), hold=30)

        def permissions(self):
            return set()

    policies = [Policy("limits", PolicySpec(enforcement="Enforce", **limits))]
    run = Run(world, Bundle([Scenario("test", "shop", Own(when="once"))], policies), options or RunOptions())
    world.sleep(1)
    return run


def corrupt(view, **values):
    values = values or {"url": "nowhere", "mode": None, "added": "yes"}
    return [
        Patch(CONFIG_MAPS, view.get(CONFIG_MAPS, "settings"), {("data", key): each for key, each in values.items()})
    ]


def create(view):
    return [Create(POLICIES, DENY)]


@pytest.mark.parametrize("end", ["itself", "kill"])
def test_both_are_undone(world, end):
    run = run_of(world, lambda view: [*corrupt(view), *create(view)])
    assert (data(world), len(world.store.list("networkpolicies"))) == ({"url": "nowhere", "added": "yes"}, 1)

    if end == "kill":
        run.kill()
        world.sleep(20)
        assert world.recover().wait().exit_status == 0
    else:
        assert all(each["liftedAt"] for each in run.ends("passed", "hit 2 targets").targets)

    assert (data(world), world.store.list("networkpolicies"), world.traces()) == (DATA, [], [])


def test_a_patch_is_undone_only_where_it_still_stands(world):
    run = run_of(world, corrupt)

    world.store.patch("configmaps", "shop", "settings", {"data": {"url": "theirs", "other": "theirs"}})

    run.ends("dirty", "someone else changed data.url")
    assert (data(world), world.traces()) == ({"url": "theirs", "other": "theirs", "mode": "fast"}, [])


def test_a_map_is_replaced_and_restored_as_a_whole(world):
    run = run_of(
        world, lambda view: [Patch(CONFIG_MAPS, view.get(CONFIG_MAPS, "settings"), {("data",): {"only": "this"}})]
    )
    assert data(world) == {"only": "this"}

    run.ends("passed")

    assert data(world) == DATA


def test_a_second_patch_cannot_take_the_first_for_the_original(world):
    first = run_of(world, corrupt)

    run_of(world, lambda view: corrupt(view, url="elsewhere")).ends("failed", "another fault")

    first.ends("passed")
    assert data(world) == DATA


def test_a_patch_that_changes_nothing_is_no_fault(world):
    run_of(world, lambda view: corrupt(view, url=DATA["url"])).ends("skipped", "would change nothing")


def test_a_patched_workload_must_recover(world):
    world.deploy(ready_after=200)
    deployments = WORKLOADS["Deployment"]

    run = run_of(world, lambda view: [Patch(deployments, view.get(deployments, "web"), {("spec", "replicas"): 1})])

    run.ends("failed", "did not recover within 2m")


def test_an_object_that_was_there_is_not_deleted(world):
    world.store.create("networkpolicies", "shop", DENY)

    run_of(world, create).ends("failed", "already exists")

    assert (len(world.store.list("networkpolicies")), world.traces()) == (1, [])


@pytest.mark.parametrize("put_back", [False, True])
def test_one_that_someone_deletes_is_inconclusive_and_theirs_stays(world, put_back):
    run = run_of(world, create)

    world.store.delete("networkpolicies", "shop", "deny")
    if put_back:
        world.store.create("networkpolicies", "shop", DENY)

    run.ends("inconclusive", "someone else undid the create")
    assert len(world.store.list("networkpolicies")) == put_back


@pytest.mark.parametrize(("seconds", "verdict"), [(0, "passed"), (30, "failed"), (100, "dirty")])
def test_a_creation_with_no_answer_is_never_left_behind(world, seconds, verdict):
    world.fail("create", "networkpolicies", How.LATE, seconds=seconds)

    assert len(run_of(world, create).ends(verdict).targets) == 1

    world.sleep(100)
    world.recover().wait()
    assert (world.store.list("networkpolicies"), world.traces()) == ([], [])


def test_every_action_of_a_plan_is_judged(world):
    run = run_of(world, lambda view: [*corrupt(view), *create(view)], action_limits={"allowedActions": ["patch"]})

    assert run.ends("failed", "create is not among allowedActions").targets == []


def test_the_pods_that_it_affects_are_guarded(world):
    world.deploy()

    def cut_off(view):
        return [replace(each, affects=view.pods()) for each in create(view)]

    run_of(world, cut_off, protected_resources={"labels": {"app": "web"}}).ends("failed", "is protected")
    run_of(world, cut_off, target_limits={"maxTargets": 2}).ends("failed", "3 targets")


def test_the_flag_for_nodes_is_needed_whatever_the_kind_declares(world):
    def label(view):
        return [Patch(NODES, view.get(NODES, "node1"), {("metadata", "labels", "name"): "other"})]

    run_of(world, label).ends("failed", "--allow-node-faults")
    run_of(world, label, RunOptions(allow_node_faults=True)).ends("passed")

    assert world.store.get("nodes", None, "node1")["metadata"]["labels"] == {"name": "node1"}


@pytest.mark.parametrize(
    ("resource", "name", "values", "why"),
    [
        (Resource("", "secrets", "Secret"), "login", {("data", "key"): "x"}, "a Secret is refused"),
        (CONFIG_MAPS, "krkn-plugins-stop", {("data", "key"): "x"}, "kept for runs"),
        (CONFIG_MAPS, "settings", {"data.key": "x"}, "a tuple of keys"),
        (CONFIG_MAPS, "settings", {("metadata", "labels"): {}}, "could not be undone"),
        (CONFIG_MAPS, "settings", {("immutable",): True}, "could not be undone"),
        (CONFIG_MAPS, "settings", {("data", "url", "deeper"): "x"}, "not a map"),
        (CONFIG_MAPS, "settings", {("data",): {}, ("data", "url"): "x"}, "inside another"),
    ],
)
def test_what_could_not_be_undone_is_refused(resource, name, values, why):
    with pytest.raises(ChaosError, match=why):
        Patch(resource, {"metadata": {"name": name}, "data": DATA}, values)


@pytest.mark.parametrize(("added", "left"), [({}, None), ({"theirs": "yes"}, {"theirs": "yes"})])
def test_maps_that_a_patch_created_go_with_it_unless_others_use_them(world, added, left):
    paths = {("extra", "inner", "one"): "1", ("extra", "inner", "two"): "2"}
    run = run_of(world, lambda view: [Patch(CONFIG_MAPS, view.get(CONFIG_MAPS, "settings"), paths)])

    world.store.patch("configmaps", "shop", "settings", {"extra": added})

    run.ends("passed")
    assert world.store.get("configmaps", "shop", "settings").get("extra") == left
