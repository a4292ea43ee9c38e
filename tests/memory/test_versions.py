"""A run takes the images of its own version, and finds those of another before any change."""

import json

import pytest

from krkn_plugins.controller.reconciler import reconcile
from krkn_plugins.controller.settings import Settings
from krkn_plugins.launch.preview import preview
from krkn_plugins.model.errors import ChaosError, LoginNeeded, Unreachable
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.release import STARTER_VARIABLE, VERSION, VERSION_LABEL
from krkn_plugins.plugin.image_run import run_image
from krkn_plugins.workflow.runners.images import Images
from tests.memory.documents import WEB, chain, killing, network_loss, scale_down, scenario
from tests.memory.registry import THIS_VERSION, digest_of
from tests.memory.world import bundle_of

REPOSITORY = "registry.invalid/chaos"
FIRST_RELEASE = {"krknctl.title.global": "krkn-plugins"}
FROM_CLUSTER = scale_down() | {"load": {"url": "http://web/", "rate": 10, "from": "cluster"}}
GRPC = scale_down() | {"load": {"url": "grpc://web:80/shop.Cart/Add", "rate": 10, "from": "cluster"}}
NODE_STRESS = scenario("NodeStress", nodeNames=["node1"], cpu=50, duration="3s")


def only_has(world, tag, labels):
    world.registry.labels |= {tag: labels, f"{tag}-{VERSION}": None}


def images_started(world):
    specs = [each.after["spec"] for each in world.store.history if each.plural == "pods" and each.after]
    containers = [each for spec in specs for each in (*spec["containers"], *spec.get("ephemeralContainers", ()))]
    return {each["image"] for each in containers if each.get("image", "").startswith(REPOSITORY)}


@pytest.mark.parametrize(
    ("document", "tag", "options"),
    [
        (network_loss(), "network-loss", {}),
        (NODE_STRESS, "node-stress", {"allow_node_faults": True}),
        (FROM_CLUSTER, "scale-down", {}),
        (GRPC, "clients", {}),
        (scenario("Audit", prove=True), "audit", {}),
        (scenario("Audit", prove=True), "clients", {}),
        (chain(killing(), network_loss()), "network-loss", {}),
        (chain(killing(), scale_down()), "scale-down", {"runner": "pod"}),
    ],
)
def test_an_image_of_another_version_is_refused_before_any_write(world, document, tag, options):
    world.deploy()
    only_has(world, tag, FIRST_RELEASE)
    writes = len(world.store.history)

    run = world.run(document, **options)

    run.ends("failed", f"{REPOSITORY}:{tag} is of version 0.1.0, and this is krkn-plugins {VERSION}")
    assert f"images build {tag} --repository {REPOSITORY} --push" in run.report["message"]
    assert world.store.history[writes:] == []


@pytest.mark.parametrize(
    ("labels", "saying"),
    [({VERSION_LABEL: "9.0.0"}, "use krkn-plugins 9.0.0"), ({}, "is no image of krkn-plugins"), (None, "404")],
)
def test_the_run_and_its_plan_say_what_the_tag_holds(world, labels, saying):
    world.deploy()
    only_has(world, "network-loss", labels)

    world.run(network_loss()).ends("failed", saying)

    [step] = preview(bundle_of(network_loss()), RunOptions(repository=REPOSITORY), world.cluster.api).steps
    assert saying in step.problems[0]


@pytest.mark.parametrize("runner", ["local", "pod"])
@pytest.mark.parametrize("plain", [{VERSION_LABEL: "9.0.0"}, None])
def test_once_the_plain_tag_has_moved_on_the_version_tag_is_run(world, runner, plain):
    world.deploy()
    world.registry.labels["network-loss"] = plain

    world.run(network_loss(), runner=runner).ends("passed")

    assert images_started(world) == {f"{REPOSITORY}:network-loss-{VERSION}@{digest_of(THIS_VERSION)}"}


@pytest.mark.parametrize("runner", ["local", "pod"])
@pytest.mark.parametrize("error", [Unreachable("no answer"), LoginNeeded("401"), ChaosError("503")])
def test_where_only_the_nodes_read_the_registry_they_are_asked_for_the_version_tag(world, runner, error):
    world.deploy()
    world.registry.error = error

    run = world.run(chain(network_loss(), scenario("PodFreeze", matchers=WEB, duration="1s")), runner=runner)

    run.ends("passed")
    assert images_started(world) == {f"{REPOSITORY}:{tag}-{VERSION}" for tag in ("network-loss", "pod-freeze")}
    assert f"left to the nodes: {error}" in json.dumps(run.report)
    assert not any(tag.startswith("pod-freeze") for tag in world.registry.asked)


def test_a_run_that_starts_no_image_asks_no_registry(world):
    world.deploy()

    world.run(killing()).ends("passed")
    world.run(network_loss(), dry_run=True).wait()

    assert world.registry.asked == []


@pytest.mark.parametrize(("earlier", "is_kept"), [(THIS_VERSION | {"build": "1"}, True), (FIRST_RELEASE, False)])
def test_a_continued_run_keeps_its_image_only_if_that_is_of_this_version(world, earlier, is_kept):
    world.registry.labels[digest_of(earlier)] = earlier
    pins = {f"{REPOSITORY}:network-loss": digest_of(earlier)}
    images = Images(world.cluster.api, RunOptions(repository=REPOSITORY), "shop", pins)

    image = images.of(bundle_of(network_loss()).scenarios[0])

    assert image.digest == digest_of(earlier if is_kept else THIS_VERSION)


def controlled(world):
    world.store.create("serviceaccounts", "shop", {"metadata": {"name": "krkn-plugins"}})
    world.store.create("chaosworkflows", "shop", chain(killing()))
    reconcile(world.cluster.api, Settings(RunOptions(repository=REPOSITORY, pull_secret="login"), ()), "shop", "drill")
    return world.store.get("chaosworkflows", "shop", "drill")["status"]


def test_the_controller_starts_no_pod_from_an_image_of_another_version(world):
    only_has(world, "workflow", FIRST_RELEASE)

    status = controlled(world)

    assert (status["phase"], images_started(world)) == ("Failed", set())
    assert f"is of version 0.1.0, and this is krkn-plugins {VERSION}" in status["message"]


def test_a_controller_that_cannot_read_the_registry_names_its_version_to_the_node_and_the_image(world):
    world.registry.error = LoginNeeded("401")

    [container] = world.store.get("pods", "shop", controlled(world)["pod"])["spec"]["containers"]

    assert container["image"] == f"{REPOSITORY}:workflow-{VERSION}"
    assert {"name": STARTER_VARIABLE, "value": VERSION} in container["env"]


@pytest.mark.parametrize("started_by", ["STEP_RUN_ID", "KRKN_PLUGINS_RUN_ID"])
@pytest.mark.parametrize(("given", "named"), [({}, "0.1.0"), ({STARTER_VARIABLE: "9.0.0"}, "9.0.0")])
def test_an_image_refuses_a_starter_of_another_version(world, capsys, caplog, started_by, given, named):
    variables = {"KRKN_PLUGINS_KIND": "Killing", started_by: "0123456789ab", **given}

    assert run_image(variables, lambda: None) == 2
    assert f"of version {VERSION}, and krkn-plugins {named} started it" in capsys.readouterr().err + caplog.text
