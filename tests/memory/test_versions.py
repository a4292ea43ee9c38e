"""A run takes the images of its own version, and finds those of another before any change."""

import json
from base64 import b64encode
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from krkn_plugins.base import extras
from krkn_plugins.cli.main import main
from krkn_plugins.controller.reconciler import reconcile
from krkn_plugins.controller.settings import Settings
from krkn_plugins.launch.preview import preview
from krkn_plugins.load.clients.redis import RedisClient
from krkn_plugins.model.errors import ChaosError, LoginNeeded, Unreachable
from krkn_plugins.model.input_fields import SCENARIO_LABEL
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.release import STARTER_VARIABLE, VERSION, VERSION_LABEL
from krkn_plugins.plugin.image_run import run_image
from krkn_plugins.registry import client, signatures
from krkn_plugins.workflow.runners import pull_check
from krkn_plugins.workflow.runners.images import Images
from tests.memory.documents import WEB, chain, killing, network_loss, policy, scale_down, scenario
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
        (scenario("Audit", prove=True, url=["grpc://web:80"]), "clients", {}),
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
    assert ("pod-freeze" in world.registry.asked) is not isinstance(error, Unreachable)
    assert len(pulling_pods(world)) == 2
    assert world.leftovers() == []


def pulling_pods(world):
    made = [each.after for each in world.store.history if each.plural == "pods" and each.after and not each.before]
    return [pod["spec"] for pod in made if pod["spec"]["containers"][0].get("command") == ["true"]]


def only_nodes_read(world, lacking="", waiting="ErrImagePull", **deployed):
    """The pods of the tag that is lacking wait for that reason."""
    world.deploy(**deployed)
    world.registry.error, kubelet = LoginNeeded("401"), world.cluster.kubelet
    start = kubelet._start_pod

    def start_or_wait(address, pod, *more):
        [container] = pod["spec"]["containers"]
        if container.get("image") != f"{REPOSITORY}:{lacking}-{VERSION}":
            return start(address, pod, *more)
        status = {"name": container["name"], "state": {"waiting": {"reason": waiting}}}
        return kubelet._set(address, containerStatuses=[status])

    kubelet._start_pod = start_or_wait


def plan_of(world, *documents, **options):
    return preview(bundle_of(*documents), RunOptions(repository=REPOSITORY, **options), world.cluster.api)


LATER = chain(killing(), network_loss())
PROBE = {"name": "up", "type": "http", "from": "cluster", "http": {"url": "http://web"}}
PROBE_AFTER = killing() | {"steadyState": {"after": [PROBE]}}


@pytest.mark.parametrize(
    ("documents", "tag", "options"),
    [
        ([LATER], "network-loss", {}),
        ([chain(killing(), scale_down())], "scale-down", {"runner": "pod"}),
        ([chain(killing(), NODE_STRESS)], "node-stress", {"allow_node_faults": True}),
        ([killing() | {"metadata": {"name": "first", "namespace": "shop"}}, GRPC], "clients", {}),
        ([PROBE_AFTER], "killing", {}),
        ([scenario("Audit", prove=True)], "audit", {}),
    ],
)
def test_an_image_that_the_nodes_cannot_pull_is_found_before_the_first_fault(world, documents, tag, options):
    only_nodes_read(world, tag)
    image = f"{REPOSITORY}:{tag}-{VERSION}"

    world.run(*documents, **options).ends("failed", f"the nodes cannot pull {image}: ErrImagePull")

    assert (world.cluster.effects, world.leftovers()) == ([], [])


def test_a_plan_lists_the_pod_that_pulls_and_neither_it_nor_a_dry_run_nor_a_lone_fault_starts_one(world, monkeypatch):
    monkeypatch.setattr(Images, "needs_login", lambda *_: False)
    only_nodes_read(world)

    plan = plan_of(world, LATER)
    world.run(LATER, dry_run=True, runner="pod").wait()
    world.run(network_loss()).ends("passed")

    assert f"nodes can pull {REPOSITORY}:network-loss-{VERSION}" in plan.steps[1].guards[-1]
    assert "left to the nodes" in plan.warnings[0]
    assert pulling_pods(world) == []


def give_login(world, pods, login):
    for name in pods:
        world.store.patch("pods", "shop", name, {"spec": {"imagePullSecrets": [{"name": login}]}})


@pytest.mark.parametrize(
    ("apps", "logins"),
    [(["web"], [[], ["a"]]), (["web", "db", "web"], [[], ["a"], ["b"]]), (["later"], [["a", "b"]])],
)
def test_an_injector_is_pulled_once_with_each_set_of_logins_that_its_targets_have(world, apps, logins):
    only_nodes_read(world)
    give_login(world, world.cluster.ready_pods("shop", "web")[:2], "a")
    give_login(world, world.deploy("db"), "b")

    world.run(chain(killing(), *(network_loss(matchers={"deploymentName": each}) for each in apps))).wait()

    assert sorted([each["name"] for each in pod["imagePullSecrets"]] for pod in pulling_pods(world)) == logins


def test_an_image_is_pulled_in_each_namespace_that_needs_it(world):
    only_nodes_read(world)
    world.deploy(namespace="other")

    world.run(network_loss(), network_loss(namespace="other")).ends("passed")

    assert len(pulling_pods(world)) == 2


def test_a_run_that_may_not_create_pods_and_its_plan_warn(world, monkeypatch):
    only_nodes_read(world)
    monkeypatch.setattr(pull_check, "missing_rights", lambda *_: ["create pods"])
    warning = f"whether the nodes can pull {REPOSITORY}:network-loss-{VERSION}: the check needs the right to create"

    assert warning in json.dumps(world.run(LATER).ends("passed").report)
    monkeypatch.setattr(Images, "needs_login", lambda *_: False)
    assert warning in plan_of(world, LATER).warnings[-1]
    assert pulling_pods(world) == []


ALWAYS = {"name": "freeze", "schedule": "* * * * *", "duration": "1h", "timezone": "UTC"}


@pytest.mark.parametrize(
    ("policies", "saying"),
    [
        ([], "opts out"),
        ([policy(protectedResources={"namespaces": ["sh*"]})], "is protected"),
        ([policy(timeWindows={"blocked": [ALWAYS]})], "blocked window"),
    ],
)
def test_no_pod_pulls_in_a_namespace_that_the_guards_close(world, monkeypatch, policies, saying):
    monkeypatch.setattr(Images, "needs_login", lambda *_: False)
    only_nodes_read(world)
    if not policies:
        world.store.patch("namespaces", None, "shop", {"metadata": {"annotations": {"krkn-plugins/opt-out": "true"}}})

    world.run(LATER, *policies).ends("failed", saying)

    assert pulling_pods(world) == []
    assert not any("can pull" in line for step in plan_of(world, LATER, *policies).steps for line in step.guards)


def test_a_pod_that_waits_for_another_reason_says_nothing_about_the_image(world):
    only_nodes_read(world, "network-loss", "ContainerCreating")

    assert "not known whether the nodes can pull" in json.dumps(world.run(LATER).ends("passed").report)
    assert world.leftovers() == []


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_pod_that_pulls_is_removed_when_its_run_is_ended(world, is_killed):
    only_nodes_read(world, "network-loss", "ContainerCreating")
    run = world.run(LATER)
    world.until(lambda: pulling_pods(world))

    if is_killed:
        run.kill()
        world.recover(wait=True).wait()
    else:
        run.signal().ends("aborted")

    assert [each["terminationGracePeriodSeconds"] for each in pulling_pods(world)] == [0]
    assert (world.cluster.effects, world.leftovers()) == ([], [])


@pytest.mark.parametrize(("failures", "tag"), [(1, "network-loss"), (12, "pod-freeze")])
def test_a_passing_failure_of_the_registry_leaves_the_check_on(world, failures, tag):
    world.deploy()
    world.registry.next_errors = [ChaosError("503")] * failures
    only_has(world, tag, FIRST_RELEASE)

    run = world.run(chain(network_loss(), scenario("PodFreeze", matchers=WEB, duration="1s")))

    run.ends("failed", f"{tag} is of version 0.1.0")


@pytest.mark.parametrize("runner", ["local", "pod"])
@pytest.mark.parametrize(
    ("data", "saying"),
    [
        (None, "there is no pull secret login in namespace shop"),
        ({}, "has no valid .dockerconfigjson"),
        ({".dockerconfigjson": b64encode(b"[]").decode()}, "has no valid .dockerconfigjson"),
    ],
)
def test_a_missing_or_invalid_pull_secret_is_refused(world, runner, data, saying):
    world.deploy()
    if data is not None:
        world.store.create("secrets", "shop", {"metadata": {"name": "login"}, "data": data})

    world.run(FROM_CLUSTER, runner=runner, pull_secret="login").ends("failed", saying)

    assert images_started(world) == set()


@pytest.mark.parametrize("key", [".dockerconfigjson", ".dockercfg", None])
def test_a_404_is_final_only_if_the_pull_secret_could_be_read(world, key):
    only_has(world, "killing", None)
    if key:
        world.store.create("secrets", "shop", {"metadata": {"name": "login"}, "data": {key: b64encode(b"{}").decode()}})
    else:
        world.fail("get", "secrets", error=403)

    plan = plan_of(world, killing(), runner="pod", pull_secret="login")

    assert "404" in (plan.steps[0].problems if key else plan.warnings)[0]


def test_an_audit_that_may_not_need_the_clients_goes_on_without_stale_ones(world):
    only_has(world, "clients", FIRST_RELEASE)
    images = Images(world.cluster.api, RunOptions(repository=REPOSITORY), "shop", {})

    pins = images.further_ones_of(bundle_of(scenario("Audit", prove=True)).scenarios[0])

    assert pins == {f"{REPOSITORY}:clients": ""}
    assert "clients is of version 0.1.0" in images.warnings[0]


@pytest.mark.parametrize(
    ("runner", "has_extra", "saying"),
    [
        ("local", False, "needs the extra `clients`"),
        ("pod", True, "a step's image has no client for redis://; give it `from: cluster`"),
        ("docker", False, "a step's image has no client for redis://; give it `from: cluster`"),
    ],
)
def test_a_run_and_its_plan_refuse_a_load_that_would_lack_its_library(world, monkeypatch, runner, has_extra, saying):
    world.deploy()
    monkeypatch.setenv("DOCKER_HOST", "tcp://127.0.0.1:1")
    monkeypatch.setattr(extras, "find_spec", lambda _: has_extra)
    document = killing() | {"load": {"url": "redis://127.0.0.1:1/0"}}

    with patch("krkn_plugins.load.client.find_client", lambda _: RedisClient):
        assert saying in str(world.run(document, runner=runner).wait().error)
        assert saying in plan_of(world, document, runner=runner).steps[0].problems[0]


@pytest.mark.parametrize(
    ("plain", "has_own", "shown"),
    [("9.0.0", True, VERSION), (None, True, VERSION), ("9.0.0", False, "9.0.0")],
)
def test_describe_shows_the_image_that_a_run_would_take(world, monkeypatch, plain, has_own, shown):
    def labels(version):
        return {"krknctl.title": "Killing", "krknctl.description": "", SCENARIO_LABEL: "[]", VERSION_LABEL: version}

    world.registry.labels["killing"] = labels(plain) if plain else None
    world.registry.labels[f"killing-{VERSION}"] = labels(VERSION) if has_own else None
    monkeypatch.setattr(client, "RegistryClient", lambda _: world.registry)

    assert f"version {shown}," in CliRunner().invoke(main, f"describe killing --repository {REPOSITORY}").output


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


def test_a_continued_run_whose_image_was_purged_takes_the_tag_if_that_is_signed(world, monkeypatch):
    class Key:
        def require_signature(self, registry, image):
            raise ChaosError(f"{image} is not signed")

    monkeypatch.setattr(signatures, "PublicKey", lambda _: Key())
    world.registry.labels[purged := digest_of("purged")] = None
    pins, [step] = {f"{REPOSITORY}:network-loss": purged}, bundle_of(network_loss()).scenarios
    options = RunOptions(repository=REPOSITORY)
    images = Images(world.cluster.api, options, "shop", pins)

    assert images.of(step).digest == digest_of(THIS_VERSION)
    assert "in place of the image that it began with" in images.warnings[0]
    with pytest.raises(ChaosError, match=f"{digest_of(THIS_VERSION)} is not signed"):
        Images(world.cluster.api, options.model_copy(update={"verify_key": "key"}), "shop", pins).of(step)


def controlled(world, pull_secret="login"):
    world.store.create("serviceaccounts", "shop", {"metadata": {"name": "krkn-plugins"}})
    world.store.create("chaosworkflows", "shop", chain(killing()))
    reconcile(
        world.cluster.api, Settings(RunOptions(repository=REPOSITORY, pull_secret=pull_secret), ()), "shop", "drill"
    )
    return world.store.get("chaosworkflows", "shop", "drill")["status"]


def test_the_controller_starts_no_pod_from_an_image_of_another_version(world):
    only_has(world, "workflow", FIRST_RELEASE)

    status = controlled(world)

    assert (status["phase"], images_started(world)) == ("Failed", set())
    assert f"is of version 0.1.0, and this is krkn-plugins {VERSION}" in status["message"]


@pytest.mark.parametrize(("secret", "started"), [("login", {f"{REPOSITORY}:workflow-{VERSION}"}), (None, set())])
def test_a_404_is_final_for_the_controller_only_if_the_nodes_get_no_pull_secret(world, secret, started):
    only_has(world, "workflow", None)

    controlled(world, secret)

    assert images_started(world) == started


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
