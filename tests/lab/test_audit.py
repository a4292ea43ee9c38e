import json
import shlex
import signal

import jsonschema
import pytest
from junitparser import JUnitXml

from tests.command import ROOT
from tests.lab.shop import DEPENDENCIES, JOURNEY, ORDER_WEAKNESSES, deploy_shop
from tests.lab.space import experiment, shell
from tests.lab.test_images import docker_run
from tests.lab.thorough import thorough_but
from tests.lab.twins import CALL_TIMEOUT, PAIRS, Twin, audit, await_service, deploy_pair, proved, search_for_timeout

GENTLY = ("--rate", 40)


@pytest.mark.parametrize("rules", thorough_but(PAIRS, "hung-pod-serves,ungraceful-stop"))
@pytest.mark.timing("the control and the fixed twin must stay free of errors under load")
def test_each_rule_is_proved_on_the_weak_twin_alone(space, repository, rules, request):
    flags = deploy_pair(space, repository, rules)
    # The audit must leave the app working, and a rerun does not forgive a finalizer.
    request.addfinalizer(lambda: await_service(space, "weak"))

    run = audit(space, repository, "--allow-outage", *flags).ends(1, timeout=600)

    assert proved(run) == {(each, "weak") for each in rules.split(",")}, run.output


@pytest.mark.thorough
@pytest.mark.parametrize("rules", ["one-replica", "blocking-budget"])
def test_a_saved_proof_fails_until_the_suggested_fix_is_applied(space, repository, rules):
    flags, folder = deploy_pair(space, repository, rules), space.folder / "proofs"
    junit, page = space.folder / "junit.xml", space.folder / "page.html"
    least = space.least_account(space.file(space.document("Audit", prove=True, allowOutage=True)))
    flags += ["--allow-outage", "--save", folder, "--junit", junit, "--html", page, "--kubeconfig", least]

    run = audit(space, repository, *flags).ends(1, timeout=300)

    jsonschema.validate(run.report, json.loads((ROOT / "scenario-metadata/report.schema.json").read_text()))
    [finding], [proof] = run.report["findings"], folder.iterdir()
    assert f"{rules}: weak" in [case.name for suite in JUnitXml.fromfile(str(junit)) for case in suite if case.result]
    assert finding["advice"] in page.read_text()
    space.command("run", proof, "--repository", repository).ends(1, timeout=300)
    shell(*shlex.split(finding["fix"]))
    await_service(space, "weak")
    space.command("run", proof, "--repository", repository).ends(0, timeout=300)


def test_the_shop_is_only_read_and_then_its_dependencies_are_seen(space, repository, shop_image):
    deploy_shop(space, "weak")
    pods = space.pods()

    image = docker_run(space, f"{repository}:audit", kubeconfig=space.kubeconfig(), NAMESPACE=space.name).ends(0)
    assert "SUSPECTED one-replica in cart" in image.output
    space.command("audit", "-n", space.name, "--prove", "--repository", repository, stdin="n\n").ends(2)
    assert {(each["verb"], each["objectRef"]["resource"] == "secrets") for each in space.requests()} == {
        ("get", False),
        ("list", False),
    }

    run = audit(space, repository, *GENTLY, "--rules", "one-replica,hard-dependency", "--optional", "recommendations")

    assert proved(run.ends(1, timeout=300)) == {("hard-dependency", "front")}, run.output
    seen = {(each["from"], each["to"], each["port"]) for each in run.report["dependencies"] if each["seen"]}
    assert seen == DEPENDENCIES
    # The connections to Redis are kept alive.
    assert all(each["exercised"] for each in (*run.report["dependencies"], *run.report["workloads"]))
    reasons = {each["workload"]: each["reason"] for each in run.report["findings"] if each["rule"] == "one-replica"}
    assert set(reasons) == {"cart", "catalog", "recommendations", "redis"}
    assert all("--allow-outage" in each for each in reasons.values())
    assert space.pods() == pods


@pytest.mark.thorough
def test_an_audit_that_is_stopped_lifts_its_fault_and_starts_no_other(space, repository):
    flags = deploy_pair(space, repository, "no-timeout,hard-dependency,dns-per-request")
    run = audit(space, repository, *flags).until_it_says("connection-reset Pod")

    run.signal(signal.SIGTERM).ends(1)

    assert (run.report["verdict"], space.traces()) == ("aborted", [])
    assert {each["status"] for each in run.report["findings"]} == {"not-tried"}


def test_an_app_that_fails_with_no_fault_gets_none(space, repository):
    """Its health check answers, and `/` does not."""
    Twin({"WORK": "call"}, budget=None).deploy(space, f"{repository}:audit", "weak")
    pods = space.ready(2)

    run = audit(space, repository, *GENTLY, "--rules", "ignores-sigterm").ends(1, timeout=300)

    assert (run.report["verdict"], space.pods()) == ("inconclusive", pods)
    assert "the control was not clean" in run.report["message"]


@pytest.mark.thorough
def test_a_caller_that_keeps_an_evicted_pods_address_is_blamed_and_restored(space, repository):
    image, folder = f"{repository}:audit", space.folder / "proofs"
    Twin(service={"clusterIP": "None"}, spec={"replicas": 1}).deploy(space, image, "backend")
    space.ready(1)
    Twin({"WORK": "call", "PORT": "8080"}).deploy(space, image, "weak")
    await_service(space, "weak")
    flags = ("--rules", "no-reconnect,one-replica", "--allow-outage", "--save", folder)

    run = audit(space, repository, *GENTLY, *flags).ends(1, timeout=400)

    assert ("no-reconnect", "weak") in proved(run), run.output
    await_service(space, "weak")
    space.command("run", folder / "weak-no-reconnect-backend.yaml", "--repository", repository).ends(1, timeout=300)


@pytest.mark.thorough
def test_a_retest_sees_through_a_useless_fix(space, repository):
    useless = {"readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1}}
    Twin({"STARTS_IN": "6"}, useless).deploy(space, f"{repository}:audit", "weak")
    await_service(space, "weak")

    run = audit(space, repository, *GENTLY, "--rules", "no-readiness", "--retest").ends(1, timeout=300)

    assert proved(run) == {("no-readiness", "weak")}, run.output


@pytest.mark.thorough
@pytest.mark.timing("a pod that is short of CPU adds to the latency that breaks a call")
def test_a_search_brackets_the_timeout_of_a_call(space, repository):
    # No value that is tried lies just below the timeout, where a busy machine decides the result.
    run = search_for_timeout(space, repository, "230ms..1200ms").ends(0, timeout=400)

    found = run.report["search"]
    assert found["holds"] <= CALL_TIMEOUT <= 1.1 * found["breaks"] <= 1.4 * found["holds"], run.output


@pytest.mark.thorough
def test_an_audit_is_a_workflows_step_in_a_pod(space, repository):
    deploy_pair(space, repository, "blocking-budget")
    step = experiment("audit", "Audit", prove=True, rules="blocking-budget", rate=20)
    file = space.file(space.workflow(step))
    flags = ("--runner", "pod", "--repository", repository)
    space.least_account(file, *flags[:2])

    run = space.run(space.workflow(step), flags=[*flags, "--service-account", "least"]).ends(1, timeout=400)

    assert (run.phases, proved(run)) == ({"audit": "Failed"}, {("blocking-budget", "weak")}), run.output


@pytest.mark.thorough
@pytest.mark.parametrize(("variant", "weaknesses"), [("weak", ORDER_WEAKNESSES), ("fixed", set())])
@pytest.mark.timing("the control and the fixed twin must stay free of errors under load")
def test_a_journey_shows_the_weaknesses_of_the_shops_orders(space, repository, shop_image, variant, weaknesses):
    deploy_shop(space, variant, with_orders=True)
    flags = ("--load", JOURNEY, "--workloads", "checkout,worker", "--rules", "no-reconnect,no-timeout")

    run = audit(space, repository, "--allow-outage", *flags).ends(int(bool(weaknesses)), timeout=600)

    assert proved(run) == weaknesses, run.output
