"""What an audit really sends and writes, against its plan."""

import json
import re
import shlex
import time

from tests.lab.space import shell
from tests.lab.twins import Twin, audit, await_service, proved

GENTLY = ("--rate", 40)
OPT_OUT = "krkn-plugins/opt-out=true"
_WORDS = {"ephemeralcontainers": "watch the connections", "eviction": "evict one pod", "dry run": "ask in a dry run"}


def done_to_workloads(space, run):
    """By the API server's log. Each is checked against the workload's line of the plan."""
    lines, done = dict(re.findall(r"^  - In (\S+): (.*)$", run.output, re.MULTILINE)), set()
    for request in (each for each in space.requests() if each["verb"] not in ("get", "list", "watch")):
        target = request["objectRef"]
        assert target["resource"] in ("pods", "leases", "configmaps", "secrets", "events")
        name = target.get("name", "krkn-agent")
        if target["resource"] == "pods" and not name.startswith("krkn-agent"):
            workload, how = name.partition("-")[0], target.get("subresource")
            how = "dry run" if how == "eviction" and "dryRun=All" in request["requestURI"] else how
            assert request["verb"] != "delete" and _WORDS.get(how, "") in lines[workload]
            done |= {(workload, how)} if how else set()
    return done


def test_state_and_an_opt_out_are_spared_and_budgets_cost_no_pod(space, repository):
    image = f"{repository}:audit"
    Twin({"LOGS": "yes"}, budget=None, spec={"replicas": 1}).deploy(space, image, "spared")
    Twin({"REDIRECTS_TO": "http://spared/"}, budget={"maxUnavailable": 0}).deploy(space, image, "login")
    space.kubectl("annotate", "deployment", "spared", OPT_OUT)
    space.deploy("store", kind="StatefulSet", podManagementPolicy="Parallel")
    space.deploy("twice", 1)
    for name in ("one", "two"):
        space.kubectl("create", "pdb", name, "--selector=app=twice", "--max-unavailable=1")
    pods = space.ready(7)

    run = audit(space, repository, *GENTLY, "--rules", "no-budget,blocking-budget,one-replica", "--retest").ends(1, 300)

    assert proved(run) == {("no-budget", "store"), ("blocking-budget", "login"), ("blocking-budget", "twice")}
    reasons = {each["workload"]: each.get("reason") for each in run.report["findings"] if each["rule"] == "one-replica"}
    assert "--allow-data-loss" in reasons["store"] and "opts out" in reasons["spared"]
    done = done_to_workloads(space, run)
    assert {each for each in done if each[1] == "dry run"} == {
        (each, "dry run") for each in ("store", "login", "twice")
    }
    assert space.pods() == pods
    assert "spared" not in space.kubectl("logs", "deployment/spared")

    space.kubectl("annotate", "namespace", space.name, OPT_OUT)
    writes = space.writes()
    assert "opts out" in audit(space, repository).ends(1).output
    assert space.writes() == writes


def test_a_redirect_within_the_origin_leads_to_an_entry_point(space, repository):
    Twin({"REDIRECTS_TO": "/home", "LOGS": "yes"}, spec={"replicas": 1}).deploy(space, f"{repository}:audit", "web")
    space.ready(1)

    run = audit(space, repository, *GENTLY, "--rules", "no-budget").ends(0, 300)

    assert "the entry points are: http://web:80/\n" in run.output
    # Discovery asks once, and the control's load asks again and again.
    assert space.kubectl("logs", "deployment/web").count("/home") > 10


def test_a_stuck_caller_outside_the_workloads_is_named_and_not_evicted(space, repository):
    image, page = f"{repository}:audit", space.folder / "page.html"
    backend = Twin({"STARTS_IN": "2"}, {"lifecycle": None}, spec={"replicas": 1}, service={"clusterIP": "None"})
    backend.deploy(space, image, "backend")
    space.ready(1)
    Twin({"WORK": "call", "PORT": "8080"}).deploy(space, image, "cart")
    await_service(space, "cart")
    callers = space.pods("app=cart")
    flags = ("--workloads", "backend", "--rules", "one-replica", "--allow-outage", "--recovery-timeout", "20s")
    outputs = ("--url", "http://cart/?token=S3CRET", "--save", space.folder / "proofs", "--html", page)

    run = audit(space, repository, *GENTLY, *flags, *outputs).ends(1, timeout=400)

    assert done_to_workloads(space, run) == {("backend", "ephemeralcontainers"), ("backend", "eviction")}
    assert space.pods("app=cart") == callers
    assert all(f"Pod {each}" in run.report["message"] for each in callers), run.output
    [proof] = (space.folder / "proofs").iterdir()
    assert "S3CRET" not in run.output + json.dumps(run.report) + page.read_text() + proof.read_text()
    space.command("validate", proof, env={"AUDIT_URL": "http://cart/?token=S3CRET"}).ends(0)
    assert space.traces() == []


def test_a_stop_names_the_pod_that_a_trial_left_failing(space, repository):
    image = f"{repository}:audit"
    Twin(spec={"replicas": 1}).deploy(space, image, "backend")
    await_service(space, "backend")
    Twin({"WORK": "call", "GIVES_UP": "yes", "TIMEOUT": "5"}).deploy(space, image, "weak")
    await_service(space, "weak")
    run = audit(space, repository, *GENTLY, "--workloads", "weak", "--rules", "no-reconnect")
    run.until_it_says("undid the connection-reset")
    time.sleep(5)

    stop = space.command("stop", "-n", space.name).ends(1)

    [[hit]] = (each["targets"] for each in run.ends(1).report["scenarios"] if each["kind"] == "ConnectionReset")
    said = f"Pod {hit['name']} may be left failing"
    assert said in stop.output and said in run.report["message"], run.output


def test_a_printed_probe_leaves_an_app_with_a_udp_port_healthy(space, repository):
    ports = [{"name": "stats", "port": 8125, "protocol": "UDP"}, {"name": "web", "port": 80, "targetPort": 8080}]
    twin = Twin(container={"readinessProbe": None, "lifecycle": None}, spec={"replicas": 1}, service={"ports": ports})
    twin.deploy(space, f"{repository}:audit", "app")
    await_service(space, "app")

    run = audit(space, repository, *GENTLY, "--rules", "no-readiness").ends(0, timeout=300)

    [finding] = run.report["findings"]
    shell(*shlex.split(finding["fix"]))
    await_service(space, "app")
    [container] = space.get("deployment", "app")["spec"]["template"]["spec"]["containers"]
    assert container["readinessProbe"]["httpGet"]["port"] == 8080
