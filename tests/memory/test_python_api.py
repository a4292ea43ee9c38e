"""`krkn_plugins.run` and `krkn_plugins.fault`."""

import json
from unittest.mock import patch

import pytest

import krkn_plugins
from krkn_plugins.python_api import background
from tests.memory.documents import WEB, killing, scenario

SQUEEZE = {"namespace": "shop", "matchers": WEB, "replicas": 1, "duration": "5m"}


@pytest.fixture(autouse=True)
def connected(world):
    world.deploy()
    with patch.object(background, "connect"), patch.object(background, "HttpApi", lambda _: world.cluster.api):
        yield


def ready(world):
    return len(world.cluster.ready_pods("shop", "web"))


def test_the_block_runs_once_the_fault_is_felt_and_ends_it(world):
    with krkn_plugins.fault("ScaleDown", **SQUEEZE) as held:
        began = world.clock.now()
        assert (world.replicas(), ready(world)) == (1, 1)
        with pytest.raises(krkn_plugins.ChaosError, match="no report until"):
            _ = held.report
        world.sleep(2)

    assert world.clock.now() - began < 30
    assert (held.report.passed, held.report["verdict"], ready(world), world.traces()) == (True, "passed", 3, [])


def test_the_block_waits_for_pods_that_are_slow_to_exit(world):
    world.cluster.kubelet.exit_seconds = 20

    with krkn_plugins.fault("ScaleDown", **SQUEEZE) as held:
        assert len(world.store.list("pods")) == 1
        world.sleep(2)

    assert held.report


@pytest.mark.parametrize(
    ("exit_seconds", "duration", "verdict"),
    [
        (20, "1s", "inconclusive"),
        (20, "2s", "inconclusive"),
        (20, "10s", "inconclusive"),
        (20, "25s", "passed"),
        (1.5, "1s", "passed"),
    ],
)
def test_a_scale_down_is_not_felt_while_its_pods_still_run(world, tmp_path, exit_seconds, duration, verdict):
    world.cluster.kubelet.exit_seconds = exit_seconds
    (file := tmp_path / "a.yaml").write_text(
        json.dumps(scenario("ScaleDown", matchers=WEB, replicas=1, duration=duration))
    )

    report = krkn_plugins.run(file)

    assert (report.verdict, bool(report)) == (verdict, verdict == "passed")


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        (AssertionError, "failed"),
        (pytest.fail.Exception, "failed"),
        (KeyboardInterrupt, "aborted"),
        (SystemExit, "aborted"),
    ],
)
def test_whatever_ends_the_block_lifts_the_fault_and_is_raised_again(world, error, verdict):
    with pytest.raises(error), krkn_plugins.fault("ScaleDown", **SQUEEZE) as held:
        world.sleep(2)
        raise error

    assert (held.report.verdict, world.replicas(), world.traces()) == (verdict, 3, [])


@pytest.mark.parametrize("seconds", [0, 2, 60])
@pytest.mark.parametrize(
    ("kind", "fields"),
    [("ScaleDown", SQUEEZE | {"duration": "10s"}), ("Killing", {"namespace": "shop", "matchers": WEB})],
)
def test_a_block_that_raises_is_a_failure_in_every_report(world, tmp_path, kind, fields, seconds):
    files = {key: tmp_path / key for key in ("junit", "report", "html")}

    with pytest.raises(ValueError, match="no tea"), krkn_plugins.fault(kind, **fields, **files) as held:
        world.sleep(seconds)
        raise ValueError("no tea")

    said = "the `with` block raised ValueError: no tea"
    assert (held.report.verdict, held.report.message, held.report.exit_status) == ("failed", said, 1)
    assert json.loads(files["report"].read_text()) == held.report
    assert 'failures="1"' in files["junit"].read_text()
    assert "ValueError: no tea" in files["html"].read_text()
    assert (ready(world), world.traces()) == (3, [])


def test_a_stop_does_not_wait_for_a_block_that_outlasts_its_kill(world):
    warned = pytest.warns(krkn_plugins.FaultWarning, match="aborted")
    with warned, krkn_plugins.fault("Killing", namespace="shop", matchers=WEB):
        world.sleep(30)
        assert world.stop().wait().exit_status == 0


def test_a_block_that_outlasts_its_fault_is_no_pass(world):
    warned = pytest.warns(krkn_plugins.FaultWarning, match="ended before the `with` block did")
    with warned, krkn_plugins.fault("ScaleDown", **SQUEEZE | {"duration": "5s"}) as held:
        world.sleep(60)
        assert world.replicas() == 3

    assert (held.report.verdict, held.report.passed) == ("inconclusive", False)


def test_a_fault_that_someone_reverts_is_no_pass(world):
    with pytest.warns(krkn_plugins.FaultWarning, match="undid"), krkn_plugins.fault("ScaleDown", **SQUEEZE) as held:
        world.scale(3)
        world.sleep(5)

    assert held.report.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"matchers": {"labels": {"app": "none"}}}, "no target"),
        ({"min_available": 3}, "Ready"),
        ({"dry_run": True}, "dry"),
    ],
)
def test_the_block_does_not_run_without_its_fault(world, fields, why):
    refused = pytest.raises(krkn_plugins.ChaosError, match=f"not put in place: .*{why}")
    with refused, krkn_plugins.fault("Killing", **{"namespace": "shop", "matchers": WEB} | fields):
        pytest.fail("it ran")

    assert world.cluster.effects == []


@pytest.mark.parametrize(
    ("kind", "fields", "says"),
    [
        ("Kiling", {}, "did you mean Killing"),
        ("Killing", {"minAvailble": 1}, "minAvailble: unknown key"),
        ("Killing", {"minAvailable": None}, "minAvailable: has no value"),
        ("Killing", {"matchers": {"labels": {"app": object()}}}, "should be text"),
        ("Killing", {"interval": "1m"}, "once"),
        ("Killing", {"runner": "pod"}, "runner"),
        ("Killing", {"namespace": "Not One"}, "namespace: "),
        ("Killing", {"repositry": "x"}, "did you mean repository"),
        ("Killing", {"dry_run": None}, "dry_?[rR]un: "),
        (3, {}, "3 is not a kind"),
        ("Audit", {}, "no fault of its own"),
    ],
)
def test_bad_keywords_are_named(world, kind, fields, says):
    keywords = {"namespace": "shop", "matchers": WEB} | fields
    with pytest.raises(krkn_plugins.InputError, match=says), krkn_plugins.fault(kind, **keywords):
        pytest.fail("it ran")


@pytest.mark.parametrize("error", [None, AssertionError])
def test_a_fault_that_stays_is_raised(world, error):
    with pytest.raises(krkn_plugins.ChaosError, match="recover"), krkn_plugins.fault("ScaleDown", **SQUEEZE):
        world.fail("patch", "deployments", times=10_000)
        if error:
            raise error

    assert world.replicas() == 1


@pytest.mark.parametrize(
    ("path", "keywords", "says"),
    [(["a"], {}, "each path"), ("a", {"parameters": ["a=1"]}, "a dict"), ("a", {"dry_run": None}, "is None")],
)
def test_run_names_a_bad_argument(path, keywords, says):
    with pytest.raises(krkn_plugins.InputError, match=says):
        krkn_plugins.run(path, **keywords)


def test_run_takes_a_namespace_parameters_and_flags(world, tmp_path, capsys):
    document = killing(count="${victims}")
    del document["metadata"]["namespace"]
    (file := tmp_path / "drill.yaml").write_text(json.dumps(document))

    report = krkn_plugins.run(file, namespace="shop", parameters={"victims": 2}, seed=7, report=tmp_path / "r.json")

    assert (report.passed, report["seed"], len(world.cluster.effects)) == (True, 7, 2)
    assert json.loads((tmp_path / "r.json").read_text()) == report
    assert capsys.readouterr().out == ""


def test_run_returns_a_failure(world, tmp_path):
    (file := tmp_path / "drill.yaml").write_text(json.dumps(killing(matchers={"labels": {"app": "none"}})))

    report = krkn_plugins.run(str(file), run_for="1m")

    assert (report.verdict, report.exit_status, report.passed) == ("failed", 1, False)
