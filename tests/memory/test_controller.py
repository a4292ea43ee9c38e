"""The controller copies a run's own verdict, and never reads a log."""

import pytest

from krkn_plugins.controller.reconciler import reconcile
from krkn_plugins.controller.settings import Settings
from krkn_plugins.model.exit_result import from_text, to_text
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.workflow.resolved import short_id
from tests.memory.documents import chain, scale_down

WORKFLOW = chain(scale_down("1m"))


@pytest.fixture
def run_id(world):
    """Of a workflow that the controller has started. Its pod stays pending, and the test runs it in its place."""
    world.deploy()
    world.store.create("serviceaccounts", "shop", {"metadata": {"name": "krkn-plugins"}})
    stored = world.store.create("chaosworkflows", "shop", WORKFLOW)
    world.cluster.kubelet.run_command = lambda pod, log: world.clock.wait_until(lambda: False)
    status(world)
    return short_id(stored["metadata"]["uid"])


def status(world):
    reconcile(world.cluster.api, Settings(RunOptions(repository="registry.invalid/chaos"), ()), "shop", "drill")
    world.sleep(0.5)
    return world.store.get("chaosworkflows", "shop", "drill")["status"]


def end_the_pod(world, exit_status, message="", phase="Failed"):
    ended = {
        "name": "scenario",
        "restartCount": 0,
        "state": {"terminated": {"exitCode": exit_status, "message": message}},
    }
    world.store.patch("pods", "shop", status(world)["pod"], {"status": {"phase": phase, "containerStatuses": [ended]}})


@pytest.mark.parametrize(
    ("replicas", "phase", "verdict"),
    [(7, "Failed", "dirty"), (3, "Completed", "inconclusive"), (1, "Completed", "passed")],
)
def test_the_verdict_is_the_runs(world, run_id, replicas, phase, verdict):
    run = world.run(WORKFLOW, run_id=run_id)
    world.until_effects()

    world.scale(replicas)

    run.ends(verdict)
    assert (status(world)["phase"], status(world)["verdict"]) == (phase, verdict)


def test_the_pod_gets_the_options_for_agents_in_a_form_that_it_can_read(world):
    world.store.create("serviceaccounts", "shop", {"metadata": {"name": "krkn-plugins"}})
    world.store.create("chaosworkflows", "shop", WORKFLOW)
    notes = {"note": "it's a, b"}
    options = RunOptions(repository="registry.invalid/chaos", agent_labels="team=a", agent_annotations=notes)

    reconcile(world.cluster.api, Settings(options, ()), "shop", "drill")

    [pod] = world.store.list("pods", "shop")
    variables = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0]["env"]}
    read = RunOptions(agent_labels=variables["AGENT_LABELS"], agent_annotations=variables["AGENT_ANNOTATIONS"])
    assert read.agent_labels == {"team": "a"}
    assert read.agent_annotations == notes


def test_giving_up_with_an_open_record_is_dirty(world, run_id):
    run = world.run(WORKFLOW, run_id=run_id)
    world.until_effects()
    run.kill()

    end_the_pod(world, 2)

    assert status(world)["verdict"] == "dirty"
    assert "scale of Deployment web is not undone" in status(world)["message"]


@pytest.mark.parametrize(("verdict", "phase"), [("skipped", "Completed"), ("aborted", "Aborted"), ("failed", "Failed")])
def test_a_pod_that_stored_no_progress_is_judged_by_its_termination_message(world, run_id, verdict, phase):
    world.fail("get", "pods/log", error=AssertionError("the log was read"))

    end_the_pod(world, 1, to_text(Result(Verdict(verdict), "its own words")))

    assert (status(world)["phase"], status(world)["verdict"]) == (phase, verdict)
    assert status(world)["message"].startswith("its own words")


def test_a_meshs_sidecar_neither_confuses_it_nor_outlasts_the_workflow(world, run_id):
    name = status(world)["pod"]
    pod = world.store.get("pods", "shop", name)
    world.store.patch("pods", "shop", name, {"spec": {"containers": [{"name": "proxy"}, *pod["spec"]["containers"]]}})
    assert status(world)["phase"] == "Pending"

    end_the_pod(world, 1, to_text(Result(Verdict.FAILED, "refused")), phase="Running")

    assert status(world)["phase"] == "Failed"
    assert "deletionTimestamp" in world.store.get("pods", "shop", name)["metadata"]


def test_a_long_message_is_cut_to_what_kubernetes_keeps():
    text = to_text(Result(Verdict.FAILED, "é" * 10_000))

    assert len(text.encode()) <= 4096
    assert from_text(text).message.startswith("é" * 500)
