import json
import signal
from itertools import count

import pytest

from tests.command import ROOT, eventually
from tests.lab.controller import build_controller
from tests.lab.proxy import through
from tests.lab.space import REGISTRY, WEB, experiment, shell
from tests.lab.thorough import thorough_but

LONG_OUTAGE = {"matchers": WEB, "replicas": 1, "duration": "1h"}


def start_outage(space, flags=()):
    return space.inject("ScaleDown", **LONG_OUTAGE, flags=flags).until_it_says("scale Deployment web")


def dead_outage(space):
    space.deploy(replicas=2)
    start_outage(space).signal(signal.SIGKILL).ends(-signal.SIGKILL)
    space.age_leases()


def record_of(space):
    [stored] = space.get("configmaps", "--selector", "krkn-plugins/record=undo")["items"]
    return stored["metadata"], json.loads(stored["data"]["record.json"])


def store(space, metadata, record):
    space.kubectl("delete", "configmap", metadata["name"], "--ignore-not-found")
    space.apply("v1", "ConfigMap", metadata["name"], metadata["labels"], data={"record.json": json.dumps(record)})


def test_a_scale_down_holds_and_is_undone(space):
    space.deploy(replicas=2)

    run = space.inject("ScaleDown", matchers=WEB, replicas=0, duration="5s")
    eventually(lambda: not space.pods())

    [target] = run.ends(0).scenario["targets"]
    assert (len(space.pods()), space.traces()) == (2, [])
    assert target["liftedAt"] > target["at"]
    order = [write[:2] for write in space.writes() if write[1] != "leases"]
    assert order == [
        ("create", "configmaps"),
        ("patch", "deployments"),
        ("patch", "deployments"),
        ("delete", "configmaps"),
    ]


def test_a_workload_that_is_deleted_meanwhile_has_not_recovered(space):
    space.deploy(replicas=1)
    run = space.inject("ScaleDown", matchers=WEB, replicas=0, duration="1m").until_it_says("scale Deployment")

    space.kubectl("delete", "deployment", "web")

    assert "went away" in run.ends(1).scenario["message"]


def test_a_short_scale_down_whose_pods_outlive_it_is_no_pass(space):
    spec = space.workload_spec("web", 1)
    pod = spec["template"]["spec"]
    pod["terminationGracePeriodSeconds"] = 10
    pod["containers"][0]["command"] = ["httpd", "-f", "-p", "8080"]  # As PID 1, it ignores SIGTERM.
    space.deploy(**spec)

    run = space.inject("ScaleDown", matchers=WEB, replicas=0, duration="1s").ends(0)

    assert run.report["verdict"] == "inconclusive"
    assert "were still running after the fault" in run.scenario["message"]


def test_it_never_scales_up(space):
    space.deploy(replicas=1)

    assert space.inject("ScaleDown", **LONG_OUTAGE | {"replicas": 3}).ends(0).report["verdict"] == "skipped"
    assert space.writes("deployments") == []


def test_sigterm_undoes_and_tells_the_operator(space):
    space.deploy(replicas=2)

    run = start_outage(space).signal(signal.SIGTERM).ends(1)

    assert (run.report["verdict"], space.replicas(), space.traces()) == ("aborted", 2, [])
    assert "\nCANCELLATION_CLEANUP outcome=complete\n" in run.output


def test_a_scale_down_that_is_reverted_names_who_did_it(space):
    space.deploy(replicas=2)
    run = start_outage(space)

    space.kubectl("patch", "deployment/web", "--field-manager=gitops", "-p", '{"spec":{"replicas":2}}')

    assert "gitops undid the scale" in run.ends(0).scenario["message"]
    assert (run.report["verdict"], space.traces()) == ("inconclusive", [])


def test_someone_elses_change_is_reported_and_stays(space):
    space.deploy(replicas=2)
    run = start_outage(space)

    space.kubectl("scale", "deployment/web", "--replicas=0")

    assert "someone else set its replicas to 0" in run.signal(signal.SIGTERM).ends(1).scenario["message"]
    assert (run.report["verdict"], space.replicas(), space.traces()) == ("dirty", 0, [])
    assert "CANCELLATION_CLEANUP outcome=failed detail=" in run.output


def test_a_second_scale_down_cannot_take_the_fault_for_the_original(space):
    space.deploy(replicas=2)
    first = start_outage(space)

    assert "another fault of this kind" in space.inject("ScaleDown", **LONG_OUTAGE | {"replicas": 0}).ends(1).output
    first.signal(signal.SIGTERM).ends(1)
    assert (space.replicas(), space.traces()) == (2, [])


def test_undo_goes_on_past_a_failure_and_recover_finishes_it(space, proxy):
    space.deploy(replicas=1)
    space.deploy("db", replicas=1, kind="StatefulSet")
    matchers = {**WEB, "statefulsetName": "db"}
    run = space.inject("ScaleDown", matchers=matchers, replicas=0, duration="1h", flags=through(space, proxy))
    run.until_it_says("scale StatefulSet")

    proxy.interfere = lambda request: "statefulsets" in request.path and request.answer(403, {"message": "no"})

    assert "scale of StatefulSet db is not undone" in run.signal(signal.SIGTERM).ends(1).scenario["message"]
    assert (run.report["verdict"], space.replicas()) == ("dirty", 1)
    space.steer("recover").ends(0)
    assert (space.get("statefulset", "db")["spec"]["replicas"], space.traces()) == (1, [])


def test_a_change_whose_answer_was_lost_is_still_undone(space, proxy):
    space.deploy(replicas=2)
    patches = count()

    def lose_the_first(request):
        if request.command == "PATCH" and "deployments" in request.path and next(patches) == 0:
            request.forward().drain_conn()
            return True
        return False

    proxy.interfere = lose_the_first
    space.inject("ScaleDown", **LONG_OUTAGE | {"duration": "1ms"}, flags=through(space, proxy)).ends(0)

    assert (space.replicas(), space.traces()) == (2, [])


def taints(node):
    found = json.loads(shell("kubectl", "get", "node", node, "-o", "json"))
    return found["spec"].get("taints", []), found["metadata"]["labels"]


def test_a_taint_comes_and_goes_and_spares_one_that_was_there(space):
    def mine(node):
        return [(each.get("value"), each["effect"]) for each in taints(node)[0] if each["key"] == space.name]

    scenario = {
        "names": "node1,node2",
        "key": space.name,
        "value": "new",
        "effect": "PreferNoSchedule",
        "duration": "1h",
    }
    assert "--allow-node-faults" in space.inject("NodeTaint", **scenario).ends(2).output
    shell("kubectl", "taint", "node", "node1", f"{space.name}=old:PreferNoSchedule")

    run = space.inject("NodeTaint", **scenario, flags=["--allow-node-faults"]).until_it_says("taint Node node2")
    during = mine("node1"), mine("node2")
    run.signal(signal.SIGINT).ends(1)
    after = mine("node1"), mine("node2")

    shell("kubectl", "taint", "node", "node1", f"{space.name}-")
    assert during == ([("old", "PreferNoSchedule")], [("new", "PreferNoSchedule")])
    assert after == ([("old", "PreferNoSchedule")], [])


@pytest.mark.parametrize("kind", thorough_but(["ScaleDown", "NodeTaint", "Killing"], "ScaleDown"))
def test_recover_restores_the_start_after_sigkill_at_each_write(space, proxy, kind):
    space.deploy(replicas=2)
    scenario = {
        "ScaleDown": LONG_OUTAGE | {"duration": "1ms"},
        "NodeTaint": {"names": "node1", "key": space.name, "effect": "PreferNoSchedule", "duration": "1ms"},
        "Killing": {"matchers": WEB, "minAvailable": 1},
    }[kind]
    flags = [*through(space, proxy), "--allow-node-faults"]

    for fatal in count():
        writes, started = count(), []

        def kill_once_written(request, fatal=fatal, writes=writes, started=started):
            if request.command == "GET" or "accessreviews" in request.path or next(writes) != fatal:
                return False
            request.forward().drain_conn()
            started[0].popen.kill()
            return True

        proxy.interfere = kill_once_written
        started.append(run := space.inject(kind, **scenario, recoveryTimeout=0, flags=flags))
        if run.popen.wait(60) != -signal.SIGKILL:
            break
        space.age_leases()
        space.steer("recover").ends(0)
        assert (space.replicas(), space.traces()) == (2, []), f"after write {fatal}"
        assert not any(mark in json.dumps(taints("node1")) for mark in (space.name, run.run_id))
        space.ready(2)

    run.ends(0)
    assert fatal >= 5


def test_a_run_is_left_alone_until_it_has_been_silent_for_15_seconds(space):
    space.deploy(replicas=2)
    run = start_outage(space)

    status = json.loads(space.steer("status", "-o", "json").ends(0).output)
    assert [each["state"] for each in status["runs"]] == ["live"]
    assert [(each["action"], each["name"]) for each in status["faults"]] == [("scale", "web")]
    assert "left alone" in space.steer("recover").ends(0).output
    assert space.replicas() == 1

    run.signal(signal.SIGKILL)
    eventually(lambda: " dead " in space.steer("status").ends(0).output)
    rivals = [space.steer("recover") for _ in range(3)]
    assert sum("undid the scale" in each.ends(0).output for each in rivals) == 1
    assert (space.replicas(), space.traces()) == (2, [])


def test_a_new_run_first_lifts_a_dead_ones_fault(space):
    dead_outage(space)

    assert "undid the scale" in space.inject("Killing", matchers=WEB).ends(0).output
    assert (space.replicas(), space.traces()) == (2, [])


def test_a_run_that_was_taken_over_injects_no_more(space):
    space.deploy(replicas=1)
    run = space.inject("Killing", matchers=WEB, wait="1h", interval="2h").until_it_says("starts")

    run.signal(signal.SIGSTOP)
    space.age_leases()
    space.steer("recover").ends(0)

    assert "the loss of its lease" in run.signal(signal.SIGCONT).ends(1).scenario["message"]
    assert space.writes("pods") == []


def test_a_forged_record_moves_nothing(space):
    dead_outage(space)
    space.deploy("other", replicas=1)
    metadata, genuine = record_of(space)
    other = {"kind": "Deployment", "name": "other", "uid": space.get("deployment", "other")["metadata"]["uid"]}

    for forgery, status in [({"before": 0}, 1), ({"action": "delete"}, 1), ({"target": other}, 0)]:
        store(space, metadata, genuine | {"change": genuine["change"] | forgery})
        space.steer("recover").ends(status)
        assert (space.replicas(), space.replicas("other")) == (1, 1)

    store(space, metadata, genuine)
    space.steer("recover").ends(0)
    assert space.replicas() == 2


@pytest.mark.thorough
def test_the_cron_job_recovers(space, restricted):
    build_controller()
    dead_outage(space)
    shell("cp", "-r", ROOT / "deploy/recover", space.folder)
    settings = space.folder / "recover/kustomization.yaml"
    text = settings.read_text().replace("namespace: shop", f"namespace: {space.name}")
    settings.write_text(text.replace("registry.example.com/chaos-", f"{REGISTRY}/"))

    space.kubectl("apply", "-k", settings.parent)
    space.kubectl("create", "job", "now", "--from", "cronjob/chaos-recover")

    eventually(lambda: space.replicas() == 2 and not space.traces(), 180)


def start_outage_in_a_container(space, repository):
    space.deploy(replicas=2)
    workflow = space.workflow(experiment(space.name, "ScaleDown", **LONG_OUTAGE))
    run = space.run(workflow, flags=["--runner", "docker", "--repository", repository])
    run.until_it_says("scale Deployment web")
    return run, shell("docker", "ps", "--quiet", "--filter", f"name={space.name}").strip()


def test_a_workflow_lifts_the_fault_of_a_killed_step(space, repository):
    run, container = start_outage_in_a_container(space, repository)

    shell("docker", "kill", container)

    assert (run.ends(1).report["verdict"], space.replicas(), space.traces()) == ("failed", 2, [])


def test_a_live_step_of_a_dead_workflow_is_left_alone(space, repository):
    run, container = start_outage_in_a_container(space, repository)
    run.signal(signal.SIGKILL)

    eventually(lambda: "dead runs in " + space.name + ": 1" in space.steer("recover").ends(0).output)

    assert space.replicas() == 1
    assert "end it with `recover" in space.steer("stop").ends(1).output
    assert space.replicas() == 2
    shell("docker", "rm", "--force", container)
