import json

from tests.lab.servers import PASSWORD, free_port, grafana, http_server, prometheus, serve_app
from tests.lab.space import WEB


def check(query, operator="sup", threshold=0, **more):
    return {"name": query, "query": query, "wait": "100ms", "operator": operator, "threshold": threshold, **more}


def probe(probe_type, **block):
    return {"name": probe_type, "type": probe_type, probe_type: block}


def outcomes(run):
    return {each["name"]: each["passed"] for each in run.scenario["checks"]}


def test_every_series_must_pass_and_neither_nan_nor_no_data_does(space):
    specs = [
        check("up"),
        check("demo_stock"),
        check("0/0", "neq"),
        check("missing_metric", "eq"),
        check("allowed_to_be_missing", onNoData="pass"),
    ]
    with prometheus(space.folder, serve_app(space, replicas=1)) as url:
        document = space.document("DevDemo") | {"testing": {"client": "prometheus", "specs": specs}}
        run = space.run(document, env={"PROMETHEUS_URL": url}).ends(1)

        typo = probe("prometheus", url=url, query="typo", condition={"operator": ">", "threshold": 0}, onNoData="fail")
        assert "no data" in space.run(space.document("DevDemo") | {"abortConditions": [typo]}).ends(1).report["message"]

        through_proxy = {"client": "grafana", "specs": check("up", datasourceId="main")}
        with grafana(url, "planted", "main") as front:
            document = space.document("DevDemo") | {"testing": through_proxy}
            space.run(document, env={"GRAFANA_URL": front, "GRAFANA_TOKEN": "planted"}).ends(0)
            refused = space.run(document, env={"GRAFANA_URL": front, "GRAFANA_TOKEN": "planted-wrong"}).ends(1)

    assert [name for name, passed in outcomes(run).items() if passed] == ["up", "allowed_to_be_missing"]
    assert len(outcomes(run)) == len(specs)
    assert "login is missing or wrong" in refused.output
    assert "planted" not in refused.output


def test_a_bad_login_certificate_or_query_fails_before_the_first_fault(space):
    with prometheus(space.folder, serve_app(space, replicas=1), guarded=True) as url:
        good = {"client": "prometheus", "url": url, "username": "sre", "password": PASSWORD, "specs": check("1")}
        good["ca"] = {"file": str(space.folder / "ca.pem")}

        def run(**changes):
            return space.run(space.document("Killing", matchers=WEB) | {"testing": good | changes}, flags=["--debug"])

        assert "401" in run(password="wrong").ends(1).output
        assert "certificate verify failed" in run(ca=None).ends(1).output
        assert "parse error" in run(specs=check("sum(")).ends(1).output
        assert space.writes() == []
        passed = run().ends(0)

    assert PASSWORD not in passed.output + json.dumps(passed.report)


def test_an_unhealthy_start_injects_nothing(space):
    space.deploy(replicas=1)
    for before in (
        probe("k8s", resource="Pod", labelSelector="app=web", condition={"minReady": 2}),
        probe("http", url=f"http://127.0.0.1:{free_port()}/"),
    ):
        run = space.run(space.document("Killing", matchers=WEB) | {"steadyState": {"before": [before]}}).ends(1)
        assert "not steady before" in run.scenario["message"]
    assert space.writes("pods") == []


def test_a_refused_connection_after_the_fault_means_not_yet(space):
    answers = probe("http", url=f"http://{serve_app(space, replicas=1, ready_after=3)}/", expectedBody="^ok")
    document = space.document("GorillaKill", strategy="force-delete", recoveryTimeout=0, matchers=WEB)
    ready = probe("k8s", resource="pods", condition={"minReady": 1})
    nobody = probe("http", url=f"http://127.0.0.1:{free_port()}/")

    run = space.run(document | {"steadyState": {"before": [answers], "after": [ready, answers]}}).ends(0)
    never = space.run(document | {"steadyState": {"after": [nobody], "recoveryTimeout": "1s"}}).ends(1)

    assert [each["passed"] for each in run.scenario["checks"]] == [True, True, True]
    assert "not steady within 1s" in never.scenario["message"]


def test_a_prometheus_abort_condition_lifts_a_long_fault_early(space):
    with prometheus(space.folder, serve_app(space, replicas=2)) as url:
        down = probe("prometheus", url=url, query="max_over_time(up[3s])", condition={"operator": "==", "threshold": 0})
        document = space.document("ScaleDown", replicas=0, duration="10m", matchers=WEB)
        run = space.run(document | {"abortConditions": [down | {"action": "rollback"}]}).ends(1)

    assert (run.report["verdict"], outcomes(run), run.victims) == ("aborted", {"prometheus": False}, ["web"])
    assert (space.replicas(), space.traces()) == (2, [])


def test_a_breach_starts_no_new_fault(space):
    space.deploy(replicas=1)
    with http_server(lambda _: (500, "")) as url:
        document = space.document("Killing", interval="1s", matchers=WEB)
        for expected in (200, 500):
            conditions = [probe("http", url=url, expectedStatus=expected)]
            beside = space.document("Killing", "beside", wait="20s", matchers=WEB)
            assert space.run(document | {"abortConditions": conditions}, beside).ends(1).report["verdict"] == "aborted"

    assert space.writes("pods") == []
