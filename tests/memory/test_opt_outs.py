"""An opt-out holds for every kind, wherever it is written."""

import pytest

from tests.memory.documents import WEB, killing, network_loss, policy, scenario, taint

OPT_OUT = {"metadata": {"annotations": {"krkn-plugins/opt-out": "true"}}}
BY_LABEL = {"labels": "app=web"}
FROM_A_POD = {"load": {"url": "http://web/", "from": "cluster"}}


@pytest.mark.parametrize(
    "document",
    [
        killing(),
        killing(matchers=BY_LABEL, count="100%", oneAtATime=True),
        scenario("GorillaKill", matchers=BY_LABEL),
        network_loss(matchers=BY_LABEL),
        scenario("PodFreeze", matchers=WEB, duration="3s"),
        scenario("ContainerKill", matchers=WEB),
        scenario("NodeDrain"),
        taint(effect="NoExecute"),
    ],
    ids=lambda each: each["kind"],
)
def test_a_workloads_opt_out_spares_its_pods_from_every_kind(world, document):
    world.deploy()
    world.store.patch("deployments", "shop", "web", OPT_OUT)

    assert world.run(document, allow_node_faults=True).ends("skipped", "Deployment web opts out").effects == []


@pytest.mark.parametrize("seed", range(4))
def test_the_count_is_drawn_from_the_other_workloads(world, seed):
    world.deploy("web", 5)
    others = world.deploy("api", 2)
    world.store.patch("deployments", "shop", "web", OPT_OUT)

    run = world.run(killing(matchers={"labels": "app"}, count=2), seed=seed).ends("passed")

    assert sorted(each.name for each in run.effects) == sorted(others)


def test_a_whole_nodes_drain_leaves_them_in_another_namespace(world):
    world.deploy("web", 2)
    world.deploy("web", 2, "other")
    world.store.patch("deployments", "other", "web", OPT_OUT)

    run = world.run(scenario("NodeDrain", cordon=True, nodeNames=["node1"]), allow_node_faults=True).ends("passed")

    assert {each.namespace for each in run.effects if each.action == "remove"} == {"shop"}


def test_a_cron_jobs_opt_out_spares_the_pods_of_its_jobs(world):
    def owned_by(kind, name):
        return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}

    world.store.create("cronjobs", "shop", {"metadata": {"name": "backup"} | OPT_OUT["metadata"]})
    world.store.create("jobs", "shop", {"metadata": {"name": "backup-1"} | owned_by("CronJob", "backup")})
    metadata = {"name": "backup-1-a", "labels": {"app": "backup"}} | owned_by("Job", "backup-1")
    world.store.create("pods", "shop", {"metadata": metadata, "spec": {"containers": [{"name": "app"}]}})
    world.until(lambda: world.cluster.ready_pods("shop", "backup"))

    world.run(killing(matchers={"labels": "app=backup"})).ends("skipped", "CronJob backup opts out")


def test_an_opt_out_that_may_not_be_read_is_not_taken_to_be_absent(world):
    world.deploy()
    world.fail("get", "deployments", error=403)

    assert world.run(killing(matchers=BY_LABEL)).ends("failed", "cannot get deployments web").effects == []


def test_an_opt_out_that_comes_while_an_image_is_pulled_is_heeded(world):
    world.deploy()
    world.cluster.kubelet.pull_seconds = [20]
    run = world.run(network_loss())
    world.sleep(10)

    world.store.patch("deployments", "shop", "web", OPT_OUT)

    assert run.wait().effects == []


@pytest.mark.parametrize("document", [killing() | FROM_A_POD, scenario("Audit", prove=True)], ids=["load", "audit"])
@pytest.mark.parametrize("by_policy", [False, True])
def test_no_pod_is_started_in_a_closed_namespace(world, document, by_policy):
    world.deploy()
    if not by_policy:
        world.store.patch("namespaces", None, "shop", OPT_OUT)
    world.sleep(1)
    before = len(world.store.history)

    run = world.run(document, *[policy(protectedResources={"namespaces": ["sh*"]})] * by_policy)

    run.ends("failed", "is protected" if by_policy else "the namespace shop opts out")
    assert {each.plural for each in world.store.history[before:]} == {"leases"}
