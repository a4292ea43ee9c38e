import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.command import ROOT, eventually
from tests.lab.conftest import once
from tests.lab.controller import GROUP, HOME, REACHABLE_REGISTRY, Applied, admit, deploy_controller
from tests.lab.space import WEB, delay, experiment, gate, read, shell

HOLD = experiment("hold", "ScaleDown", matchers=WEB, replicas=0, duration="1h")
KILL = experiment("kill", "Killing", matchers=WEB)


@pytest.fixture(scope="session")
def controller(tmp_path_factory, repository):
    flags = (f"--repository={repository}", "--plain-http", f"--allow-image={REACHABLE_REGISTRY}/tested:dev-*")
    once(tmp_path_factory, "controller", lambda: deploy_controller(tmp_path_factory.mktemp("controller"), *flags))


@pytest.fixture
def admitted(space, controller):
    admit(space.name)
    return space


def evictions(space):
    return [each for each in space.writes("pods") if each[1] == "pods/eviction"]


def test_it_runs_pauses_and_completes_through_restarts_of_both(admitted):
    space, before = admitted, admitted.deploy(replicas=2)
    workflow = Applied(space, KILL, gate("first", ["kill"]), gate("second", ["first"]), delay("rest", "1s", ["second"]))

    def listed():
        header, row = map(str.split, space.kubectl("get", "chaosworkflows").splitlines())
        assert header == ["NAME", "PHASE", "PROGRESS", "AGE"]
        return row[1:3]

    workflow.reaches("Running").reaches("Paused")
    assert listed() == ["Paused", "1/4"]
    edit = ["kubectl", "-n", space.name, "patch", "chaosworkflow/drill", "--type=merge", "-p", '{"spec":{"x":1}}']
    assert "its spec cannot change" in subprocess.run(edit, capture_output=True, text=True, check=False).stderr

    shell("kubectl", "-n", HOME, "delete", "pods", "--all", "--wait=false")
    space.kubectl("delete", "pod", workflow.status["pod"], "--wait=false")
    workflow.annotate("chaosplane.io/resume")
    eventually(
        lambda: (
            workflow.phases["second"] == "Paused"
            and "resum" not in str(workflow.read()["metadata"]["annotations"].keys())
        ),
        240,
    )
    assert listed() == ["Paused", "2/4"]
    space.steer("resume", "drill").ends(0)
    space.kubectl("wait", "chaosworkflow/drill", "--for=condition=Available", "--timeout=120s")

    assert listed() == ["Completed", "4/4"]
    assert (len(evictions(space)), len(before.keys() - space.pods().keys())) == (1, 1)
    eventually(lambda: "finalizers" not in workflow.read()["metadata"])
    users = {
        each["user"]["username"] for each in space.requests() if each["objectRef"].get("subresource") == "eviction"
    }
    assert users == {f"system:serviceaccount:{space.name}:krkn-plugins"}


def test_a_step_outlives_the_crash_of_its_workflow_and_an_annotation_aborts_it(admitted):
    space = admitted
    space.deploy(replicas=1)
    workflow = Applied(space, HOLD, KILL | {"dependencies": ["hold"]})
    eventually(lambda: space.replicas() == 0, 240)
    mark = f"KRKN_PLUGINS_RUN_ID={workflow.status['runId']}".encode()
    [process] = [each for each in Path("/proc").glob("[0-9]*/environ") if mark in _bytes_of(each)]

    os.kill(int(process.parent.name), signal.SIGKILL)
    eventually(lambda: workflow.status.get("crashes") == 1)
    eventually(
        lambda: any("adopts" in space.kubectl("logs", name) for name in space.pods("krkn-plugins/step=workflow")), 240
    )
    assert (space.replicas(), workflow.phases["hold"]) == (0, "Running")
    workflow.annotate("chaosplane.dev/abort")

    assert "chaosplane.dev/abort" in workflow.reaches("Aborted").status["message"]
    assert (space.replicas(), len(space.writes("deployments")), evictions(space)) == (1, 2, [])
    eventually(lambda: "abort" not in str(workflow.read()["metadata"]["annotations"].keys()))


def _bytes_of(path):
    try:
        return path.read_bytes()
    except OSError:
        return b""


@pytest.mark.parametrize("cascade", ["background", "foreground"])
def test_deletion_lifts_the_fault_first(admitted, cascade):
    space = admitted
    space.deploy(replicas=1)
    Applied(space, HOLD, KILL | {"dependencies": ["hold"]})
    eventually(lambda: space.replicas() == 0, 240)

    space.kubectl("delete", "chaosworkflow/drill", f"--cascade={cascade}", "--timeout=200s")

    assert (space.replicas(), evictions(space)) == (1, [])
    eventually(lambda: space.traces() == [])


def test_a_deletion_that_the_controller_misses_still_lifts_the_fault(admitted):
    space = admitted
    space.deploy(replicas=1)
    workflow = Applied(space, HOLD, KILL | {"dependencies": ["hold"]})
    eventually(lambda: space.replicas() == 0, 240)
    space.kubectl("patch", "chaosworkflow/drill", "--type=merge", "-p", '{"metadata":{"finalizers":null}}')
    eventually(lambda: workflow.read()["metadata"].get("finalizers"))

    space.kubectl("delete", "rolebinding", "krkn-plugins-pod-starter")
    space.kubectl("delete", "chaosworkflow/drill", "--timeout=200s")

    eventually(lambda: space.replicas() == 1 and not space.pods("krkn-plugins/step"), 240)
    assert evictions(space) == []


def test_a_resume_from_before_its_gate_opens_nothing(admitted):
    workflow = Applied(admitted, delay("rest", "20s"), gate("wait", ["rest"])).reaches("Running")
    admitted.kubectl("delete", "rolebinding", "krkn-plugins-pod-starter")
    eventually(lambda: "cannot follow" in workflow.status["message"])
    workflow.annotate("chaosplane.io/resume")
    eventually(lambda: "Paused" in admitted.steer("status").ends(0).output)

    admit(admitted.name)

    eventually(lambda: "chaosplane.io/resume" not in workflow.read()["metadata"]["annotations"])
    admitted.steer("resume", "drill").ends(0)


def test_it_does_not_hold_up_the_deletion_of_its_namespace(admitted):
    Applied(admitted, gate("wait")).reaches("Paused")

    shell("kubectl", "delete", "namespace", admitted.name, "--timeout=200s")

    assert read(f"/apis/{GROUP}/namespaces/{admitted.name}/chaosworkflows")["items"] == []


def test_it_borrows_no_rights_in_another_namespace(admitted, other_space):
    before = other_space.deploy(replicas=1)
    admit(other_space.name)
    aimed = KILL | {"experiment": KILL["experiment"] | {"metadata": {"namespace": other_space.name}}}

    assert f"pods/eviction in namespace {other_space.name}" in Applied(admitted, aimed).fails()
    assert (other_space.pods(), other_space.writes()) == (before, [])


def test_one_that_is_aborted_before_its_start_stays_so(admitted):
    workflow = admitted.workflow(KILL) | {"apiVersion": GROUP}
    workflow["metadata"]["annotations"] = {"chaosplane.io/abort": "true"}
    admitted.kubectl("create", "-f", admitted.file(workflow))
    admitted.kubectl("wait", "chaosworkflow/drill", "--for=jsonpath={.status.phase}=Aborted", "--timeout=120s")

    edited = Applied(admitted, delay("rest", "0s"))
    edited.annotate("chaosplane.io/resume")

    eventually(lambda: "chaosplane.io/resume" not in edited.read()["metadata"]["annotations"])
    assert (edited.status["phase"], admitted.get("pods")["items"]) == ("Aborted", [])


def test_it_waits_for_room_for_its_pod_and_a_step_that_was_held_back_shows(admitted):
    space = admitted
    space.deploy(replicas=1)
    workflow = Applied(space, experiment("kill", "Killing", matchers=WEB, minAvailable=1), gate("wait", ["kill"]))
    workflow.reaches("Paused")
    space.forbid_new_pods()
    space.kubectl("delete", "pod", workflow.status["pod"])
    eventually(lambda: "exceeded quota" in workflow.status["message"])

    workflow.annotate("chaosplane.io/resume")
    space.kubectl("delete", "resourcequota", "full")

    status = workflow.reaches("Completed").status
    assert (status["verdict"], status["message"]) == ("skipped", "all done, but nothing was injected by kill")


def test_a_namespace_must_opt_in(space, controller):
    assert "has no rights in namespace" in Applied(space, KILL).fails()
    admit(space.name)
    space.kubectl("delete", "serviceaccount", "krkn-plugins")

    assert "has no ServiceAccount krkn-plugins" in Applied(space, KILL, name="second").fails()
    assert space.get("pods")["items"] == []


def test_what_is_refused_says_why_and_starts_once_it_is_mended(admitted):
    image = {"name": "any", "type": "experiment", "image": "${where}/tested:dev-demo"}
    image["inputs"] = {"namespace": admitted.name, "wait": "0s"}
    refused = {
        "did you mean dryRun?": ([experiment("kill", "Killing", matchers=WEB, dryrn=True)], {}),
        "spec.serviceAccountName: unknown key": ([KILL], {"serviceAccountName": "default"}),
        "not on the controller's allowlist": ([image], {"parameters": [{"name": "where", "value": "localhost:1"}]}),
    }
    for cause, (templates, spec) in refused.items():
        workflow = Applied(admitted, *templates, **spec)
        eventually(lambda w=workflow: w.status.get("observedGeneration") == w.read()["metadata"]["generation"])
        assert cause in workflow.fails()
    assert admitted.get("pods")["items"] == []

    mended = Applied(admitted, image, parameters=[{"name": "where", "value": REACHABLE_REGISTRY}])

    eventually(lambda: "runId" in mended.status)
    mended.reaches("Completed")


def test_an_experiment_is_a_definition_until_a_workflow_names_it(admitted):
    space, before = admitted, admitted.deploy(replicas=1)
    target = {"kind": "Pod", "namespace": space.name, "labelSelector": {"matchLabels": {"app": "web"}}}
    step = {"name": "kill", "type": "experiment", "experimentRef": {"name": "kil"}}
    assert "no document is named kil" in Applied(space, step).fails()
    space.apply(
        GROUP, "ChaosExperiment", "kill", spec={"target": target, "action": {"type": "pod-kill"}, "duration": "1s"}
    )
    dry = experiment("kill", "Killing", matchers=WEB, dryRun=True)

    assert "dry run" in Applied(space, dry, name="dry").reaches("Completed").status["message"]
    assert space.pods("app=web") == before

    mended = Applied(space, step | {"experimentRef": {"name": "kill"}})
    eventually(lambda: "runId" in mended.status)
    assert mended.reaches("Completed").status["verdict"] == "passed"
    assert space.pods("app=web").keys().isdisjoint(before)


def test_a_stored_policy_binds_a_run_from_the_command_line(space, controller):
    space.deploy(replicas=1)
    spec = {"enforcement": "Enforce", "scope": {"namespaces": [space.name]}, "targetLimits": {"maxTargets": 0}}
    space.apply(GROUP, "BlastRadiusPolicy", "none", spec=spec)

    assert "maxTargets 0" in space.inject("Killing", matchers=WEB).ends(1).scenario["message"]


def test_the_examples_are_stored_as_they_are_written(space, controller):
    for name in ("game-day", "experiment", "policy"):
        text = (ROOT / f"examples/{name}.yaml").read_text()
        for each in (each for each in yaml.safe_load_all(text) if "spec" in each):
            each |= {"apiVersion": GROUP, "metadata": {"name": "example"}}
            stored = space.kubectl("create", "--dry-run=server", "-o=json", "-f", "-", stdin=json.dumps(each))
            assert json.loads(stored)["spec"] == each["spec"]
