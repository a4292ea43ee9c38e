"""Whole runs with a journey, a value from a Secret, or a command."""

import json
from base64 import b64encode
from unittest.mock import patch
from urllib.parse import urlsplit

import jsonschema
import pytest
from junitparser import JUnitXml

from krkn_plugins.base import clock
from krkn_plugins.load.command import here
from krkn_plugins.load.command.runs import Ran
from krkn_plugins.registry.reference import Reference
from krkn_plugins.testing.memory.sender import Answer
from tests.command import ROOT
from tests.memory.command_line import CommandLine
from tests.memory.documents import WEB, chain, policy, scale_down, scenario

JOURNEY = {
    "url": "http://web",
    "login": [{"name": "login", "method": "POST", "path": "/login", "capture": {"token": "$.token"}}],
    "headers": {"Authorization": "Bearer {{token}}"},
    "steps": [
        {"name": "browse", "path": "/"},
        {"name": "checkout", "method": "POST", "path": "/orders", "expect": {"json": {"$.ok": True}}},
    ],
}
IN_A_POD = {"from": "cluster"}


def serve(world, checkout):
    """Returns the requests that come."""
    seen = []

    def answer(request):
        seen.append(request)
        path = urlsplit(request.url).path
        return checkout(request) if path == "/orders" else (Answer(), '{"token": "canary-token"}')

    world.sender.serve = answer
    return seen


def put_secret(world, **values):
    data = {key: b64encode(value.encode()).decode() for key, value in values.items()}
    world.store.create("secrets", "shop", {"metadata": {"name": "app"}, "data": data})


@pytest.mark.parametrize("origin", [{}, IN_A_POD | {"pods": 2}])
def test_every_report_shows_that_browsing_survived_and_checkout_did_not(world, tmp_path, origin):
    world.deploy()
    serve(world, lambda request: (Answer(), json.dumps({"ok": world.replicas() == 3, "why": "<b>no stock"})))
    files = {"junit": str(tmp_path / "junit.xml"), "html": str(tmp_path / "page.html")}

    run = world.run(scale_down("5s") | {"load": JOURNEY | origin | {"maxErrorRate": "1%"}}, **files)

    run.ends("failed", "journeys failed during the fault, and the limit is 1.00%; the step checkout failed")
    jsonschema.validate(run.report, json.loads((ROOT / "scenario-metadata/report.schema.json").read_text()))
    load = run.report["scenarios"][0]["load"]
    login, browse, checkout = load["steps"]
    assert (login["total"]["requests"], browse["total"]["errors"], browse["firstError"]) == (10, 0, None)
    assert 45 <= checkout["during"]["errors"] == load["during"]["errors"] <= 55
    assert load["total"]["requests"] == browse["total"]["requests"]
    assert browse["total"]["p50"] < load["total"]["p50"]
    [case, _] = next(iter(JUnitXml.fromfile(files["junit"])))
    for text in (run.output, case.system_out):
        assert f"checkout: {checkout['during']['requests']} requests, {checkout['during']['errors']} failed" in text
    assert "&lt;b&gt;no stock" in (page := (tmp_path / "page.html").read_text())
    assert "<td>browse</td>" in page


def test_a_journey_that_fails_with_no_fault_gets_none_and_says_what_came_back(world):
    world.deploy()
    serve(world, lambda request: (Answer(422), "quantity is missing"))

    run = world.run(scale_down() | {"load": JOURNEY | IN_A_POD})

    run.ends("failed", "no fault was injected, since the journey at http://web did not work: the step checkout failed")
    assert run.report["message"].endswith("it answered 422: quantity is missing")
    assert not run.effects


@pytest.mark.parametrize(("within", "verdict"), [("20s", "passed"), ("2s", "failed")])
def test_work_may_wait_for_a_fault_as_long_as_within_says(world, within, verdict):
    world.deploy()
    serve(world, lambda request: (Answer(), json.dumps({"ok": world.replicas() == 3})))
    steps = [JOURNEY["steps"][1] | {"method": "GET", "within": within}]

    world.run(scale_down("8s") | {"load": JOURNEY | {"steps": steps, "maxErrorRate": 0}}).ends(verdict)


def test_journeys_that_still_wait_at_the_end_are_awaited_and_judged(world):
    world.deploy()
    serve(world, lambda request: (Answer(), json.dumps({"ok": not world.cluster.effects})))
    steps = [JOURNEY["steps"][1] | {"method": "GET", "within": "3m"}]

    run = world.run(scale_down() | {"load": JOURNEY | IN_A_POD | {"steps": steps, "rate": 1, "maxErrorRate": 0}})

    assert (run.ends("failed", "after 3m").report["scenarios"][0]["load"]["complete"], world.leftovers()) == (True, [])


def test_neither_a_secrets_value_nor_a_captured_one_gets_out(world, tmp_path):
    world.deploy()
    put_secret(world, PASSWORD="canary-password", URL="http://canary-host")

    def checkout(request):
        echo = f"{request.url} {request.body.decode()} {request.headers['Authorization'].split()[1]}"
        return (Answer(), '{"ok": true}') if world.replicas() == 3 else (Answer(500), f"broken for {echo}")

    seen = serve(world, checkout)
    steps = [JOURNEY["steps"][1] | {"body": ["{{p}}", "{{token}}"]}]
    load = JOURNEY | IN_A_POD | {"url": {"secret": "app", "key": "URL"}, "steps": steps, "maxErrorRate": 0}
    load["variables"] = {"p": {"secret": "app", "key": "PASSWORD"}}

    with patch.object(world.cluster.api, "get", wraps=world.cluster.api.get) as get:
        run = world.run(scale_down() | {"load": load}, markdown=str(tmp_path / "summary.md"))
        run.ends("failed", "broken for")

    assert (seen[-1].url, json.loads(seen[-1].body)) == (
        "http://canary-host/orders",
        ["canary-password", "canary-token"],
    )
    assert run.report["scenarios"][0]["load"]["url"] == "the URL in the Secret app/URL"
    written = [each.after for each in world.store.history if each.plural != "secrets"]
    assert "broken for" in (summary := (tmp_path / "summary.md").read_text())
    assert "canary" not in json.dumps([run.report, run.output, written, summary])
    assert not [each for each in get.call_args_list if each.args[0].plural == "secrets"]


def images_of_agents(world):
    made = (each.after for each in world.store.history if each.plural == "pods" and not each.before)
    return [each["spec"]["containers"][0]["image"] for each in made if "krkn-agent" in each["metadata"]["name"]]


def tags_of_agents(world):
    return [Reference.parse(each).tag for each in images_of_agents(world)]


@pytest.mark.parametrize(
    ("url", "tags"), [("http://web/", ["scale-down"] * 2), ("grpc://web:1", ["scale-down", "clients"])]
)
def test_a_url_in_a_secret_gets_the_image_that_its_scheme_needs(world, url, tags):
    world.deploy()
    put_secret(world, URL=url)

    world.run(scale_down() | {"load": IN_A_POD | {"url": {"secret": "app", "key": "URL"}}}).ends("passed")

    assert tags_of_agents(world) == tags


def test_a_command_in_an_image_needs_the_action_image_of_a_policy(world):
    world.deploy()
    document = scale_down() | {"load": {"image": "127.0.0.1:1/smoke", "command": ["true"]}}

    run = world.run(document, policy(actionLimits={"allowedActions": ["ScaleDown"]}))

    run.ends("failed", "image is not among allowedActions")
    assert (run.effects, images_of_agents(world)) == ([], [])


@pytest.fixture
def check(world, tmp_path):
    """Runs a document with --check. `command` gives the seconds that one run takes, and its exit status."""

    def run(document, command, *flags):
        def run_here(words, timeout, abandon):
            seconds, status = command()
            clock.sleep(min(seconds, timeout))
            return Ran(status if seconds <= timeout else None, "first\nTOKEN=canary\nthe last words\n")

        world.deploy()
        (path := tmp_path / "file.json").write_text(json.dumps(document))
        with patch.object(here, "run_here", run_here):
            return CommandLine(world, "run", path, "--check", "./smoke.sh --token canary", *flags).wait()

    return run


def test_one_failure_of_a_check_fails_the_run_with_its_status_and_output(world, check, tmp_path):
    statuses = iter([3])

    run = check(
        scale_down(), lambda: (0.3, next(statuses, 0) if world.replicas() < 3 else 0), "--junit", tmp_path / "j"
    )

    run.ends("failed", "the command smoke.sh failed in 1 of")
    assert run.report["message"].endswith("after the fault began: the last words")
    command = run.report["scenarios"][0]["command"]
    assert (command["exitStatus"], command["output"]) == (3, "first\nTOKEN=***\nthe last words")
    assert "it first exited with 3" in (tmp_path / "j").read_text()
    assert "canary" not in run.log + json.dumps(run.report)


def test_a_check_that_fails_at_first_lets_no_fault_in(world, check):
    check(scale_down(), lambda: (0.1, 7)).ends(
        "failed", "no fault was injected, since the command smoke.sh exited with 7"
    )

    assert not world.cluster.effects


def test_a_check_that_hangs_fails(world, check):
    run = check(scale_down("10s"), lambda: (99 if world.replicas() < 3 else 0.1, 0), "--check-timeout", "2s")

    run.ends("failed", "was ended after its --check-timeout of 2s")


@pytest.mark.parametrize(("breaks_it", "verdict"), [(False, "passed"), (True, "failed")])
def test_a_check_that_outlasts_the_fault_runs_once_more_after_it(world, check, breaks_it, verdict):
    run = check(scale_down(), lambda: (45, int(breaks_it and bool(world.cluster.effects) and world.replicas() == 3)))

    assert run.ends(verdict).report["scenarios"][0]["command"]["runs"] >= 3
    assert ("spanned the fault, and none began in it" in run.report["message"]) == (verdict == "passed")


@pytest.mark.parametrize(("seconds", "verdict"), [(0.001, "inconclusive"), (0.3, "passed")])
def test_a_fault_that_falls_between_two_runs_of_a_check_is_no_pass(world, check, seconds, verdict):
    document = scenario("NetworkDelay", matchers=WEB, latency="1s", duration="10ms")

    run = check(document, lambda: (seconds, 0)).ends(verdict)

    assert ("no run of the command smoke.sh was under way" in run.report["message"]) == (verdict == "inconclusive")


@pytest.mark.parametrize(("status", "answer", "said"), [(1, Answer(), "smoke.sh"), (0, Answer(503), "maxErrorRate")])
def test_a_check_and_a_documents_own_load_are_both_judged(world, check, status, answer, said):
    world.sender.script = lambda url: answer if world.replicas() < 3 else Answer()
    document = scale_down() | {"load": {"url": "http://web/", "rate": 20, "maxErrorRate": 0}}

    run = check(document, lambda: (0.2, status if world.replicas() < 3 else 0)).ends("failed", said)

    assert run.report["scenarios"][0]["load"]["url"] == "http://web/"


def test_a_check_goes_around_each_step_of_a_workflow(world, check):
    check(chain("1s", scale_down()), lambda: (0.2, int(world.replicas() < 3))).ends("failed", "smoke.sh failed")


def test_a_dry_run_runs_no_check(check):
    check(scale_down(), lambda: pytest.fail("it ran"), "--dry-run").ends("skipped")


@pytest.mark.parametrize(
    ("flags", "problem"), [(["--runner", "pod"], "a check runs on this machine"), (["--check", "b"], "is given twice")]
)
def test_a_check_that_could_not_run_as_asked_is_refused(check, flags, problem):
    run = check(scale_down(), lambda: pytest.fail("it ran"), *flags)

    assert (run.exit_status, problem in run.log) == (2, True)
