"""What an audit and a search make of a trial's record, and what a rule may ask of them."""

from dataclasses import replace
from types import SimpleNamespace
from typing import ClassVar

import pytest
import yaml

from krkn_plugins.audit import rule as rules
from krkn_plugins.audit.public import Fix, Limits, Rule, Suspicion, Trial, evict, on_one_pod
from krkn_plugins.audit.search import as_search
from krkn_plugins.middleware.support import fetch, probes
from krkn_plugins.model.options import RunOptions
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.documents import killing, scenario
from tests.memory.test_audit import expose
from tests.memory.test_load import IN_A_POD, edit_logs, load
from tests.memory.test_load_meets_fault import ADDRESS, report_spared
from tests.memory.world import Run, bundle_of


class Evicts(Rule):
    name = "evicts"
    severity = 1

    def suspect(self, component):
        yield Suspicion(component)

    def trial(self, suspicion):
        return evict(suspicion.component)

    def judge(self, suspicion, outcome):
        return outcome.failures() and str(outcome.failures())

    def fix(self, suspicion):
        return Fix("None.")


@pytest.fixture
def audit(world, monkeypatch):
    """Runs an audit of `web` with one more rule installed."""
    world.deploy(ready_after=3)
    expose(world, "web", "10.96.0.1")

    def run(rule, **fields):
        point = SimpleNamespace(name=rule.name, value=f"{__name__}:{rule.__name__}", load=lambda: rule)
        monkeypatch.setattr(rules, "entry_points", lambda group: [point])
        return world.run(scenario("Audit", prove=True, rules=rule.name, rate=10, **fields)).wait()

    return run


def fails_while_a_pod_is_away(world):
    world.sender.script = lambda url: Answer(503 if len(world.cluster.ready_pods("shop", "web")) < 3 else 200)


def trials_of(run):
    """Those that hit a pod, after the watch."""
    return [each["kind"] for each in run.report["scenarios"] if "trialOf" in each and each["targets"]][1:]


def burn(suspicion):
    return on_one_pod("burn CPU in web", suspicion.component, "CpuStress")


class Confirms(Evicts):
    def further_trials(self, suspicion):
        return [burn(suspicion)]

    def confirm(self, suspicion, outcome, further):
        return f"after {further[0].record.subject.kind}"


def test_a_further_trial_is_planned_and_runs_only_to_confirm_evidence(world, audit):
    assert trials_of(audit(Confirms).ends("passed")) == ["Killing"]

    fails_while_a_pod_is_away(world)
    run = audit(Confirms).ends("failed")

    assert trials_of(run) == ["Killing", "CpuStress"]
    assert run.report["findings"][0]["evidence"] == "after CpuStress"


def test_evidence_that_is_not_confirmed_is_no_proof(world, audit):
    class Denies(Confirms):
        def confirm(self, suspicion, outcome, further):
            return None

    fails_while_a_pod_is_away(world)

    assert audit(Denies).report["findings"][0]["status"] == "not-reproduced"


def test_a_further_trial_that_the_settings_refuse_leaves_the_suspicion_untried(audit):
    class Restarts(Confirms):
        def further_trials(self, suspicion):
            return [Trial("restart web", suspicion.component, "Rollout", pods=3)]

    assert trials_of(audit(Restarts).ends("inconclusive", "needs --allow-outage")) == []


@pytest.mark.parametrize(("rule", "status"), [(Confirms, "proved"), (Evicts, "not-tried")])
def test_a_judge_may_start_a_trial_itself_only_if_the_plan_lists_it(audit, rule, status):
    class StartsOne(rule):
        def judge(self, suspicion, outcome):
            return f"{outcome.report['message']}, {outcome.slices()[0]['errors']}, {self.run(burn(suspicion)).effect}"

    assert audit(StartsOne).report["findings"][0]["status"] == status


@pytest.mark.parametrize(
    ("given", "kind", "saved"),
    [
        (Limits(error_rate=0.07), "Killing", {"maxErrorRate": "7%"}),
        ({"maxErrorRate": "1%"}, "Killing", {"maxErrorRate": "1%"}),
        ({"maxOutage": "500ms"}, "Killing", {"maxOutage": "500ms"}),
        ({"maxP99": "1ms", "maxOutage": "2m"}, "Killing", {"maxP99": "1ms", "maxOutage": "2m"}),
        (Limits(error_rate=0.5), "Audit", {}),
        ({"maxOutage": "1m"}, "Audit", {}),
        (None, "Audit", {}),
    ],
)
def test_a_proof_is_its_trial_only_if_that_clearly_broke_the_limits(world, audit, tmp_path, given, kind, saved):
    class Limited(Evicts):
        limits: ClassVar = given

    fails_while_a_pod_is_away(world)
    audit(Limited, save=str(tmp_path)).ends("failed")

    proof = yaml.safe_load((tmp_path / "web-evicts.yaml").read_text())
    assert proof["kind"] == kind
    assert {key: value for key, value in proof.get("load", {}).items() if key.startswith("max")} == saved
    assert world.run(proof).ends("failed").exit_status == 1


def test_a_trial_whose_errors_were_lost_clears_nothing(world, audit):
    fails_while_a_pod_is_away(world)
    edit_logs(world, lambda line: "" if "503" in line else line)

    run = audit(Evicts).ends("inconclusive", "a part of the load's results was lost")

    assert run.report["findings"][0]["status"] == "not-tried"


def test_a_control_whose_results_were_lost_ends_the_audit_and_evicts_nothing(world, audit):
    def is_lost(line):
        return any(each.action == "remove" for each in world.cluster.effects) and "2xx" in line and next(turns) % 2

    turns = iter(range(10**6))
    edit_logs(world, lambda line: "" if is_lost(line) else line)

    run = audit(Evicts).ends("inconclusive", "could not show the app's health")

    assert trials_of(run) == ["Killing"]


def test_a_control_that_is_not_clean_says_why_once(world, audit):
    world.sender.script = lambda url: Answer(503 if url.endswith("/") else 200)

    run = audit(Evicts).ends("inconclusive", "the control was not clean: GET http://web:80/ gave only 503")

    assert trials_of(run) == []


@pytest.mark.parametrize(("location", "verdict"), [("/home", "passed"), ("http://other/home", "inconclusive")])
def test_a_redirect_leads_to_an_entry_point_only_within_its_origin(audit, monkeypatch, location, verdict):
    asked = set()

    def answer(request, tls, timeout, follow):
        assert not follow
        asked.add(request.url)
        status = 302 if request.url.endswith("/") else 200 if request.url.endswith("/home") else 404
        return fetch.Reply(status, "", location)

    monkeypatch.setattr(probes, "fetch", answer)

    audit(Evicts).ends(verdict)

    assert all(each.startswith("http://web:80/") for each in asked)


def search_in(world):
    bundle = bundle_of(killing() | load(maxErrorRate="1%", **IN_A_POD))
    bundle = replace(bundle, runnables=[as_search(bundle.scenarios[0], "count=1..2")])
    return Run(world, bundle, RunOptions(repository="registry.invalid/chaos")).wait()


def test_a_search_takes_no_trial_with_lost_errors_for_one_that_holds(world):
    world.deploy(ready_after=3)
    fails_while_a_pod_is_away(world)
    edit_logs(world, lambda line: "" if "503" in line else line)

    found = search_in(world).ends("inconclusive").report["search"]

    assert [each["outcome"] for each in found["trials"]] == ["unclear", "unclear"]


def test_a_search_repeats_a_trial_whose_load_kept_its_fault_from_starting(world):
    def answer(url):
        loads.update(each["metadata"]["name"] for each in world.store.list("pods", "shop", labelSelector="!app"))
        return Answer(503 if len(loads) == 2 else 200)

    loads, world.sender.script = set(), answer
    world.deploy()

    found = search_in(world).ends("passed").report["search"]

    assert [each["outcome"] for each in found["trials"]] == ["unclear", "holds", "holds"]


def test_a_trial_whose_load_missed_the_fault_clears_nothing(world, audit):
    class FailsAnotherPath(Evicts):
        def trial(self, suspicion):
            return on_one_pod("fail web", suspicion.component, "HttpFault", port=80, status=503, path="/other")

    world.sender.source = ADDRESS
    report_spared(world, {pod: {ADDRESS: 200} for pod in world.cluster.ready_pods("shop", "web")})

    audit(FailsAnotherPath).ends("inconclusive", "shows no trace")
