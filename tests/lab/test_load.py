import json
import signal
import time
from datetime import datetime

import jsonschema
import pytest
from junitparser import JUnitXml

from tests.command import ROOT, eventually
from tests.lab.servers import free_port, http_server, polling, serve_app, text_at
from tests.lab.space import WEB, experiment
from tests.lab.test_images import docker_run
from tests.lab.twins import Twin, await_service


def load(url, duration, requests=None, **limits):
    requests = {"method": "GET", "url": url, "timeout": "1s", **(requests or {})}
    return {"vus": 2, "duration": duration, "requests": requests, **limits}


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.timing("the load must keep its rate, and stay under an error rate with a timeout of 1s")
def test_killing_one_of_three_passes(space):
    url = f"http://{serve_app(space, drain_seconds=8)}/"
    document = space.document("Killing", wait="1s", matchers=WEB) | {"load": load(url, None, maxErrorRate="5%")}

    run = space.run(document).ends(0)

    jsonschema.validate(run.report, json.loads((ROOT / "scenario-metadata/report.schema.json").read_text()))
    traffic = run.scenario["load"]
    assert traffic["before"]["requests"] > 0 < traffic["during"]["requests"]
    assert (traffic["after"]["requests"] > 0, traffic["total"]["cutOff"], traffic["keptRate"]) == (True, 0, True)
    assert [each["ready"] for each in run.scenario["timeline"]["ready"]] == [3, 3, 2, 3]
    [event] = space.get("events", "--field-selector=reason=ChaosInjected")["items"]
    assert [event["involvedObject"]["name"]] == run.victims


@pytest.mark.timing("two observers must date the outage within a second")
def test_killing_all_fails_with_the_outage_that_a_poller_saw(space):
    url, junit = f"http://{serve_app(space, ready_after=3)}/", space.folder / "junit.xml"
    document = space.document("GorillaKill", wait="1s", matchers=WEB) | {"load": load(url, None, maxOutage="1s")}

    with polling(url) as failures:
        run = space.run(document, flags=["--junit", junit]).ends(1)

    outages = run.scenario["load"]["outages"]
    assert "maxOutage is breached" in run.scenario["message"]
    assert moment(outages[0]["startTime"]) == pytest.approx(min(failures), abs=1)
    assert moment(outages[-1]["endTime"]) == pytest.approx(max(failures), abs=1)
    [suite] = JUnitXml.fromfile(str(junit))
    assert {case.name: case.is_passed for case in suite} == {"test": False, "load: maxOutage": False}


def test_a_dry_run_sends_no_request(space):
    seen = []
    with http_server(lambda request: (seen.append(request), (200, ""))[1]) as url:
        space.run(space.document("DevDemo") | {"load": load(url, "3s")}, flags=["--dry-run"]).ends(0)

    assert seen == []


@pytest.mark.timing("it counts the requests of three seconds")
def test_a_stalled_server_gets_the_same_rate_and_every_answer_is_awaited(space):
    seen = []

    def stall(request):
        seen.append((request.command, request.headers["X-Key"], request.headers["Content-Type"], request.body))
        time.sleep(1)
        return 200, ""

    with http_server(stall) as url:
        requests = {"method": "PUT", "body": "{}", "headers": {"X-Key": "planted"}, "timeout": "30s"}
        document = space.document("DevDemo") | {"load": load(url, "3s", requests, maxErrorRate=0, maxP99="500ms")}
        run = space.run(document).ends(1)

    total = run.scenario["load"]["total"]
    assert set(seen) == {("PUT", "planted", "application/json", b"{}")}
    assert len(seen) == pytest.approx(60, abs=10)
    assert (total["errors"], total["cutOff"], total["p50"] >= 1) == (0, 0, True)
    assert {each["name"]: each["passed"] for each in run.scenario["checks"]} == {"maxErrorRate": True, "maxP99": False}


def test_metrics_have_chaos_zookoos_names_and_no_secret(space):
    space.deploy(replicas=1)
    address = f"127.0.0.1:{free_port()}"
    with http_server(lambda _: (200, "")) as url:
        # With no duration, the load covers the recovery however slow the machine is.
        document = space.document("Killing", interval="1m", matchers=WEB) | {"load": {"url": f"{url}/?key=planted"}}
        run = space.run(document, flags=["--log-format", "json"], env={"METRICS_ADDR": address})
        assert "tick 1 passed" in run.until_it_says("tick 1 ").output
        page = eventually(lambda: text_at(f"http://{address}/metrics"))

    module = f'kind="Killing",name="test",namespace="{space.name}"'
    for line in (
        f'chaos_module_info{{{module},schedule_type="periodic",schedule_value="1m0s"}} 1.0',
        f'chaos_module_runs_total{{{module},status="success"}} 1.0',
        f"chaos_pods_affected_total{{{module}}} 1.0",
        f"chaos_recovery_duration_seconds_count{{{module}}} 1.0",
        f'chaos_load_requests_total{{method="GET",name="test",namespace="{space.name}",status="2xx",url="{url}/"}}',
    ):
        assert line in page
    logged = [json.loads(line) for line in run.output.splitlines()]
    assert {"FaultInjected", "TargetRecovered"} <= {each.get("event") for each in logged}
    assert "planted" not in page + run.signal(signal.SIGTERM).ends(0).output + json.dumps(run.report)


def test_a_step_takes_its_load_and_secrets_to_any_runner(space, runner):
    step = experiment("look", "DevDemo")
    url = f"http://{serve_app(space, replicas=1)}/?key=planted"
    step["experiment"]["load"] = load(url, "1s", {"headers": {"X-Key": {"env": "KEY"}}, "timeout": "10s"})

    run = space.run(space.workflow(step), flags=[*runner, "--debug"], env={"KEY": "planted"}).ends(0)

    assert run.scenario["load"]["total"]["requests"] > 0 == run.scenario["load"]["total"]["errors"]
    assert "planted" not in run.output + json.dumps(run.report)


def test_an_image_takes_a_block_as_an_input_and_prints_one_score(space, repository):
    statuses = iter([200])
    with http_server(lambda _: (next(statuses, 503), "")) as url:
        block = json.dumps(load(url, "1s", maxErrorRate=0.5))
        run = docker_run(space, f"{repository}:dev-demo", NAMESPACE=space.name, LOAD=block).ends(1)

    _, line = run.output.split("KRKN_RESILIENCY_REPORT_JSON:")
    score = {"scenarios": {"dev-demo": 0}, "resiliency_score": 0, "passed_slos": 0, "total_slos": 2}
    assert json.loads(line.splitlines()[0]) == score


def test_limits_do_not_pass_on_a_burst_that_missed_the_fault(space):
    space.deploy(replicas=1)
    with http_server(lambda request: (time.sleep(2 * (request.path == "/slow")), (200, ""))[1]) as url:
        slow = {"before": [{"name": "slow", "type": "http", "http": {"url": f"{url}/slow"}}]}
        blocks = {"load": load(url, "1s", maxErrorRate=0), "steadyState": slow}
        run = space.run(space.document("Killing", matchers=WEB) | blocks).ends(1)

    assert (run.report["verdict"], "ended before the fault began" in run.scenario["message"]) == ("inconclusive", True)


def test_a_signal_does_not_discard_a_breach(space):
    seen = []
    with http_server(lambda request: (seen.append(request), (500 if seen[1:] else 200, ""))[1]) as url:
        run = space.run(space.document("DevDemo", interval="1h") | {"load": load(url, "10m", maxOutage="500ms")})
        eventually(lambda: len(seen) > 40)
        assert "maxOutage is breached" in run.signal(signal.SIGTERM).ends(1).scenario["message"]


def test_a_url_that_does_not_work_gets_no_fault(space):
    before = space.deploy(replicas=1)
    with http_server(lambda _: (503, "")) as url:
        for given, cause in ((url, "503"), (f"http://127.0.0.1:{free_port()}/", "connection refused")):
            run = space.run(space.document("Killing", matchers=WEB) | {"load": given}).ends(1)

            assert all(each in run.scenario["message"] for each in ("no fault was injected", cause))
    assert space.pods() == before


@pytest.mark.parametrize(("heals_after", "status", "said"), [(8, 0, "passed"), (900, 1, "did not recover")])
def test_the_load_waits_for_an_app_that_is_still_failing(space, heals_after, status, said):
    space.deploy(replicas=2)
    broken_until = [0]

    with http_server(lambda _: (503 if time.monotonic() < broken_until[0] else 200, "")) as url:
        document = space.document("ScaleDown", matchers=WEB, replicas=1, duration="2s")
        run = space.run(document | {"load": {"url": url, "vus": 2}})
        eventually(lambda: space.replicas() == 1)
        broken_until[0] = time.monotonic() + heals_after

        assert said in run.ends(status).output
    assert run.report["verdict"] == ("failed" if status else "passed")


@pytest.mark.parametrize(("kind", "pinned"), [("Killing", True), ("Rollout", True), ("Rollout", False)])
@pytest.mark.timing("it limits the error rate with a timeout of 2s")
def test_the_load_meets_the_exit_of_a_pod_that_outlives_its_replacement(space, repository, kind, pinned):
    """Behind a headless Service, the caller keeps the address of the pod itself."""
    image, slow_to_stop = f"{repository}:audit", {"lifecycle": {"preStop": {"sleep": {"seconds": 10}}}}
    service, port = ({"clusterIP": "None"}, "8080") if pinned else ({}, "80")
    Twin({}, slow_to_stop, {"terminationGracePeriodSeconds": 20}, {"replicas": 1}, None, service=service).deploy(
        space, image, "backend"
    )
    space.ready(1)
    Twin({"WORK": "call", "PORT": port, "TIMEOUT": "2"}, spec={"replicas": 1}).deploy(space, image, "caller")
    await_service(space, "caller")
    requests = {"url": "http://caller/", "from": "cluster", "vus": 1, "maxErrorRate": "20%"}
    document = space.document(kind, matchers={"deploymentName": "backend"}) | {"load": requests}

    run = space.command("run", space.file(document), "--repository", repository).ends(int(pinned), timeout=300)

    assert ("maxErrorRate is breached" in run.output) == pinned
