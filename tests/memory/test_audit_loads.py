"""Audits that send the user's own load, or find more than a GET of `/`."""

import json
from collections import deque
from unittest.mock import patch
from urllib.parse import urlsplit

import pytest
import yaml

from krkn_plugins.base import clock
from krkn_plugins.load.command import here
from krkn_plugins.load.command.runs import Ran
from krkn_plugins.middleware.support import probes
from krkn_plugins.middleware.support.fetch import Reply
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.command_line import CommandLine, audit, findings
from tests.memory.servers import Call, Server
from tests.memory.shop import Shop, faults
from tests.memory.test_journeys import images_of_agents, put_secret, tags_of_agents
from tests.memory.world import bundle_of

JOURNEY = """
url: http://api:8080
variables: {password: {secret: app, key: PASSWORD}}
login: [{method: POST, path: /login, body: {password: "{{password}}"}, capture: {token: $.token}}]
headers: {Authorization: "Bearer {{token}}"}
steps:
  - {name: order, method: POST, path: /orders, body: {n: 1}, capture: {order: $.id}}
  - {name: shipped, path: "/orders/{{order}}", expect: {json: {$.shipped: true}}, within: %s}
"""
CALLS = ("--rules", "no-reconnect,no-timeout", "--allow-outage")


class Orders(Shop):
    """Its API needs a login. Each order gives every worker a job, and only `worker` ships it."""

    def __init__(self, world, api_calls=Call("db"), worker_calls=Call("db"), workers=1, more=()):  # noqa: B008
        worker = Server("worker", workers, (worker_calls,), has_service=False, readiness=None)
        super().__init__(world, Server("api", 1, (api_calls,)), worker, Server("db"), *more)
        put_secret(world, PASSWORD="canary")
        self.methods, self._shipped, self._waiting, self._others = set(), [], deque(), [each.name for each in more]
        world.sender.serve = self._answer

    def _answer(self, request):
        self.methods.add(request.method)
        path = urlsplit(request.url).path
        if path == "/login":
            return (Answer(), '{"token": "canary2"}') if b"canary" in request.body else (Answer(401), "")
        if request.headers.get("Authorization") != "Bearer canary2":
            return Answer(200 if path == "/healthz" else 401), ""
        if path == "/orders":
            if (answer := self.get("http://api:8080/")).status == 200:
                self._waiting.append(len(self._shipped))
                self._shipped.append(False)
                list(map(self.work, self._others))
            return answer, json.dumps({"id": len(self._shipped) - 1})
        while self._waiting and self.work("worker"):
            self._shipped[self._waiting.popleft()] = True
        return Answer(), json.dumps({"shipped": self._shipped[int(path.rpartition("/")[2])]})


@pytest.fixture
def journey(tmp_path):
    def write(text=JOURNEY % "10s"):
        (tmp_path / "journey.yaml").write_text(text)
        return "--load", tmp_path / "journey.yaml"

    return write


@pytest.mark.parametrize("workers", [1, 2])
def test_a_journey_proves_what_only_it_can_show_and_its_proofs_fail_again(world, journey, tmp_path, workers):
    Orders(world, Call("db", timeout=99), Call("db", reconnects=False), workers)

    run = audit(world, *journey(), *CALLS, "--save", tmp_path / "proofs").ends("failed")

    assert findings(run, "proved") == {("no-timeout", "api"), ("no-reconnect", "worker")}
    assert run.report["coverage"][0]["summary"].startswith(
        "The audit sent the journey at http://api:8080, 10 a second. That reach"
    )
    proofs = sorted((tmp_path / "proofs").iterdir())
    assert "canary" not in json.dumps([run.report, run.log, *(each.read_text() for each in proofs)])
    again = CommandLine(world, "run", tmp_path / "proofs").ends("failed", "1 proved")
    # They take turns, so neither blames its own workload for the other's fault.
    first, second = (each for each in again.report["scenarios"] if each["kind"] == "Audit")
    assert (first["endTime"] <= second["startTime"], again.report["warnings"]) == (True, [])
    assert findings(again, "proved") == findings(run, "proved")


@pytest.mark.parametrize("within", ["10s", "60s"])
def test_the_fixed_twin_passes_however_long_its_journey_may_wait(world, journey, within):
    Orders(world)

    run = audit(world, *journey(JOURNEY % within), *CALLS).ends("passed")

    assert findings(run, "not-reproduced") == {
        ("no-timeout", "api"),
        ("no-reconnect", "api"),
        ("no-reconnect", "worker"),
    }
    assert {each["need"] for each in run.report["dependencies"]} == {"hard"}
    assert len(images_of_agents(world)) == 1


def test_a_worker_that_the_journey_does_not_wait_for_is_not_cleared(world, journey):
    Orders(world, more=[Server("mailer", 1, (Call("db", reconnects=False),), has_service=False, readiness=None)])

    run = audit(world, *journey(), *CALLS).ends("inconclusive", "mailer")

    assert findings(run, "not-tried") == {("no-reconnect", "mailer")}


def test_a_journey_with_no_within_clears_no_worker(world, journey):
    Orders(world, worker_calls=Call("db", reconnects=False))

    run = audit(world, *journey(JOURNEY.rpartition("  - {name: shipped")[0]), *CALLS).ends("inconclusive", "`within`")

    assert findings(run, "not-tried") == {("no-reconnect", "worker")}


@pytest.mark.parametrize(
    ("first", "patience", "status"), [("GET", 99, "proved"), ("GET", 6, "not-reproduced"), ("POST", 99, "not-tried")]
)
def test_a_step_that_fails_in_time_does_not_clear_a_later_one(world, journey, first, patience, status):
    shop = Shop(world, Server("api", 1, (Call("db", timeout=999),)), Server("db"))

    def answer(url):
        found, deadline = shop.get("http://api:8080/"), 6 if url.endswith("browse") else patience
        return found if found.seconds < deadline else Answer(504, deadline)

    world.sender.script = answer
    steps = f"url: http://api:8080\nsteps: [{{method: {first}, path: /browse}}, {{method: POST, path: /checkout}}]"

    run = audit(world, *journey(steps), "--rules", "no-timeout", "--allow-outage").wait()

    assert findings(run, status) == {("no-timeout", "api")}


@pytest.mark.parametrize(
    ("steps", "status"),
    [
        ("{path: /once}, {path: /storm}", "proved"),
        ("{path: /once, within: 900ms}", "not-tried"),
        ("{path: /once, capture: {x: $.x}}, {path: '/storm/{{x}}'}", "not-tried"),
        ("{path: /once}, {path: /once}", "not-reproduced"),
    ],
)
def test_a_retry_storm_is_neither_hidden_nor_made_by_the_journey(world, journey, steps, status):
    shop = Shop(world, Server("api", 1, (Call("db"),)), Server("db"))

    def answer(request):
        tries = (shop.get("http://api:8080/") for _ in range(20 if "storm" in request.url else 1))
        return next((each for each in tries if each.status == 200), Answer(502)), '{"x": 1}'

    world.sender.serve = answer

    run = audit(world, *journey(f"url: http://api:8080\nsteps: [{steps}]"), "--rules", "retry-storm", "--allow-outage")

    assert findings(run.wait(), status) == {("retry-storm", "api")}


def test_saved_proofs_that_are_plain_scenarios_take_turns(world, tmp_path):
    Shop(world, Server("api", 1, (Call("db", timeout=99), Call("cache", timeout=99))), Server("db"), Server("cache"))
    audit(world, "--rules", "no-timeout", "--allow-outage", "--save", tmp_path).ends("failed")

    first, second = CommandLine(world, "run", tmp_path).ends("failed").report["scenarios"]

    assert first["kind"] == second["kind"] == "NetworkPartition"
    assert first["endTime"] <= second["startTime"]


def test_a_command_that_waits_neither_proves_nor_clears_a_missing_timeout(world):
    shop = Shop(world, Server("api", 1, (Call("db", timeout=2),)), Server("db"))

    def tries_until_it_works(words, timeout, abandon):
        while (answer := shop.get("http://api:8080/")).status != 200:
            clock.sleep(answer.seconds)
        return Ran(0, "")

    with patch.object(here, "run_here", tries_until_it_works):
        run = audit(world, "--check", "./smoke", "--rules", "no-timeout", "--allow-outage").ends("inconclusive")

    assert findings(run, "not-tried") == {("no-timeout", "api")}


@pytest.mark.parametrize(
    ("load", "flags", "rate"),
    [
        ("{url: 'http://api', vus: 200, steps: [{method: POST, path: /}]}", ["--rate", 20], 20),
        ("{url: 'http://api', vus: 200, steps: [{method: POST, path: /}]}", [], 10),
        ("{url: 'http://api', rate: 3, requests: {method: POST}}", ["--rate", 20], 3),
        ("{url: 'grpc://api:1/shop.Orders/Create'}", [], 10),
    ],
)
def test_a_write_goes_at_the_rate_that_was_given_or_else_gently(world, load, flags, rate):
    Orders(world)

    run = CommandLine(world, "audit", "-n", "shop", "--prove", "--load", load, *flags, typed="n\n").wait()

    assert (f"up to {rate} times a second" in run.plan[0], "may change the app's data" in run.plan[1]) == (True, True)


def test_a_load_that_is_too_slow_to_tell_clears_nothing(world, journey):
    Orders(world)

    run = audit(world, *journey(JOURNEY % "10s" + "rate: 0.5\n"), *CALLS).ends("inconclusive")

    assert ("no-reconnect", "api") in findings(run, "not-tried")


def test_the_plan_names_each_request_and_nothing_is_sent_unless_it_is_agreed(world, journey):
    shop = Orders(world)

    run = audit(world, *journey(f"load:{(JOURNEY % '10s').replace(chr(10), chr(10) + '  ')}"), typed="n\n").wait()

    assert run.plan[:4] == [
        "Send the journey at http://api:8080 up to 10 times a second from a pod of its own: POST /orders, "
        "GET /orders/{{order}} (repeated for up to 10s).",
        "Log each of 10 users in before each trial, and again after a 401: POST /login.",
        "Where a step gets a server's error or no answer while a dependency is silent or fails, go on with the steps "
        "that need nothing from it, but with no write after one that failed.",
        "Its POST requests may change the app's data, and the audit does not undo that.",
    ]
    assert (run.exit_status, shop.methods) == (2, set())


def test_a_journey_that_does_not_work_ends_the_audit_before_any_pod_is_touched(world, journey):
    Orders(world)

    run = audit(world, *journey(JOURNEY.replace("$.id", "$.number") % "10s"), *CALLS)

    run.ends("inconclusive", "the step order failed")
    assert not world.cluster.effects


def test_a_bad_file_is_named_with_its_line(world, journey):
    run = audit(world, *journey(JOURNEY.replace("{{order}}", "{{ordr}}") % "10s")).wait()

    assert (run.exit_status, "journey.yaml:8: steps[1].path: {{ordr}} is not defined" in run.log) == (2, True)


def test_an_audit_that_only_reads_sends_no_load(world, journey):
    shop = Orders(world)

    CommandLine(world, "audit", "-n", "shop", *journey()).ends("skipped")

    assert (shop.methods, images_of_agents(world)) == (set(), [])


def test_an_app_that_asks_for_a_login_gets_only_gets_and_a_valid_journey_to_start_from(world):
    shop = Orders(world)

    run = audit(world, *CALLS).ends("inconclusive")

    load = yaml.safe_load(run.report["coverage"][0]["starterLoad"])
    assert (load["url"], shop.methods) == ("http://api:8080", {"GET"})
    assert bundle_of(
        {"kind": "Audit", "metadata": {"name": "a", "namespace": "shop"}, "scenario": {"when": "once"}, "load": load}
    )


@pytest.mark.parametrize("flags", [[], ["--url", "http://web:8080/"]])
def test_a_page_that_leads_to_a_login_clears_nothing(world, flags):
    Shop(world, Server("web"))

    def fetch(request, *_):
        return Reply(200, "", None) if request.url.endswith("/login") else Reply(302, "", "/login")

    with patch.object(probes, "fetch", fetch):
        run = audit(world, "--rules", "no-timeout", *flags).ends("inconclusive", "http://web:8080/ led to a login page")

    assert "starterLoad" in run.report["coverage"][0]


def test_the_gets_of_an_openapi_document_are_entry_points(world):
    shop = Shop(world, Server("api", calls=(Call("db", timeout=99),)), Server("db"))
    document = json.dumps({"openapi": "3.0.0", "paths": {"/items": {"get": {}, "post": {}}, "/reset": {"get": {}}}})
    sent = set()

    def answer(url):
        sent.add(path := urlsplit(url).path)
        return shop.get(url.removesuffix("items")) if path == "/items" else Answer(200 if "openapi" in path else 404)

    world.sender.script, world.sender.serve = answer, lambda request: (answer(request.url), document)

    run = audit(world, "--rules", "no-timeout", "--workloads", "api").ends("failed")

    assert (run.report["coverage"][0]["entryPoints"], "/reset" in sent) == (["http://api:8080/items"], False)


@pytest.mark.parametrize(("methods", "verdict"), [([], "inconclusive"), (["/shop.Cart/Get"], "passed")])
def test_a_grpc_server_is_found_and_its_health_check_alone_clears_nothing(world, methods, verdict):
    shop = Shop(world, Server("cart", port=50051, calls=(Call("db"),)), Server("db", port=6379))
    world.sender.grpc_urls["grpc://cart:50051"] = [f"grpc://cart:50051{each}" for each in ("", *methods)]
    world.sender.script = lambda url: shop.get(f"http://cart:50051/{'healthz' * ('Cart' not in url)}")

    run = audit(world, "--rules", "no-timeout").ends(verdict)

    assert run.report["coverage"][0]["entryPoints"] == world.sender.grpc_urls["grpc://cart:50051"][-1:]
    assert tags_of_agents(world) == ["audit", "clients"]


@pytest.mark.parametrize(
    ("call", "proved"),
    [(Call("db"), set()), (Call("db", reconnects=False), {"no-reconnect"})],
)
def test_a_check_is_the_audits_load_and_its_proof_needs_it_again(world, tmp_path, call, proved):
    shop = Shop(world, Server("api", 1, (call,)), Server("db"))

    def run_here(words, timeout, abandon):
        status, seconds = shop.get("http://api:8080/")
        clock.sleep(min(seconds, 15))
        return Ran(int(status != 200), "")

    with patch.object(here, "run_here", run_here):
        run = audit(world, "--check", "./smoke canary", *CALLS, "--save", tmp_path).ends(
            "failed" if proved else "passed"
        )
        assert {rule for rule, _ in findings(run, "proved")} == proved
        for proof in tmp_path.iterdir():
            assert "canary" not in proof.read_text()
            done = len(faults(world))
            CommandLine(world, "run", proof).ends("failed", "give it again with --check")
            assert len(faults(world)) == done
            CommandLine(world, "run", proof, "--check", "./smoke").ends("failed", "1 proved")
