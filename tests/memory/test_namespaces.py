"""A scenario that has several namespaces, and what a run leaves out."""

import json
from dataclasses import replace

import pytest

from krkn_plugins.audit.search import as_search
from krkn_plugins.launch.preview import preview
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunOptions
from krkn_plugins.report.junit import as_junit
from tests.command import krkn_plugins
from tests.memory.documents import WEB, chain, killing, network_loss, policy, scale_down, scenario, taint
from tests.memory.world import IN_PODS, Run, bundle_of

MANY = {"allow_many_namespaces": True}
BY_LABEL = {"labels": {"app": "web"}}


@pytest.fixture(autouse=True)
def three_namespaces(world):
    for namespace in "abc":
        world.cluster.add_namespace(namespace)
        world.deploy(replicas=2, namespace=namespace)


def across(document, namespaces="a,b,c", key="namespaces"):
    return document | {"metadata": {"name": "test", key: namespaces}}


def at_most(targets, **spec):
    return policy(targetLimits={"maxTargets": targets}, **spec)


def as_step(document):
    workflow = chain(document, namespace="a")
    workflow["spec"]["templates"][0]["experiment"] = document
    return workflow


@pytest.mark.parametrize(
    ("document", "targets"),
    [
        (killing(count=3), 3),
        (killing(count="50%"), 3),
        (killing(count="100%"), 6),
        (killing(count="100%", minAvailable=1), 3),
        (network_loss(count=4), 4),
        (scale_down(), 3),
        (scenario("Rollout", matchers=WEB), 6),
    ],
)
@pytest.mark.parametrize("runner", [{}, IN_PODS])
def test_max_targets_counts_all_the_namespaces(world, document, targets, runner):
    world.run(across(document), at_most(targets - 1), **MANY, **runner).ends("failed", f"maxTargets {targets - 1}")
    assert world.cluster.effects == []

    world.run(across(document), at_most(targets), **MANY, **runner).ends("passed")


def test_max_targets_holds_for_a_step_of_a_workflow(world):
    world.run(as_step(across(killing(count="100%"))), at_most(5), **MANY).ends("failed", "6 targets are more than")
    assert world.cluster.effects == []


def test_max_targets_is_judged_again_at_each_tick(world):
    run = world.run(across(killing(count="100%", interval="1m")), at_most(6), ticks=2, **MANY)
    world.sleep(30)
    world.scale(3, namespace="c")

    assert len(run.ends("failed", "7 targets are more than maxTargets 6").effects) == 6


def test_pods_that_are_born_during_the_fault_do_not_pass_max_targets(world):
    loss = network_loss("60s", count="100%", minAvailable=1, follow=True)
    run = world.run(across(loss), at_most(3), **MANY)
    world.until_effects(3)
    world.scale(3, namespace="c")

    assert len(run.wait().effects) == 3


@pytest.mark.parametrize(("scope", "hit"), [(["a"], 6), (["a", "shop"], 6), (["[ab]"], 0)])
def test_a_policy_counts_only_the_namespaces_in_its_scope(world, scope, hit):
    run = world.run(across(killing(count="100%")), at_most(2, scope={"namespaces": scope}), **MANY)
    assert len(run.ends("passed" if hit else "failed").effects) == hit


def test_a_policy_that_only_audits_warns_of_the_total(world):
    run = world.run(across(killing(count="100%")), at_most(2, enforcement="Audit"), **MANY).ends("passed")
    assert "6 targets are more than maxTargets 2" in str(run.report["warnings"])


def test_the_trials_of_an_audit_do_not_run_side_by_side_under_max_targets(world):
    world.run(across(scenario("Audit", prove=True)), at_most(1), **MANY).ends("failed", "side by side in a, b, c")
    assert world.cluster.effects == []

    assert "maxTargets" not in world.run(across(scenario("Audit")), at_most(1), **MANY).wait().report["message"]


def test_plan_foresees_the_refusal(world):
    shown = preview(bundle_of(across(killing(count="100%")), at_most(2)), RunOptions(**MANY), world.cluster.api)
    assert (shown.would_start, [each.victims for each in shown.steps]) == (False, [[], [], []])


@pytest.mark.parametrize(
    "document", [taint(count=1), killing(oneAtATime=True), scenario("ZoneOutage", matchers=WEB, duration="3s")]
)
def test_what_a_split_would_multiply_takes_one_namespace(world, document):
    assert "give -n, or name only one" in str(world.run(across(document), allow_node_faults=True, **MANY).wait().error)
    assert world.cluster.effects == []


@pytest.mark.parametrize(("dry_run", "message"), [(False, "hit"), (True, "dry run: would hit")])
def test_the_top_message_counts_all_targets(world, dry_run, message):
    run = world.run(across(killing(count="100%")), dry_run=dry_run, **MANY).wait()
    assert run.report["message"] == f"{message} 6 targets in a, b, c"


def test_the_top_message_of_a_failure_counts_them_too(world):
    run = world.run(killing(namespace="a"), killing(namespace="b"), killing(namespace="shop"))
    run.ends("failed", "in all, hit 2 targets in a, b")


@pytest.mark.parametrize(
    "document",
    [
        across(killing(matchers=BY_LABEL, count="100%"), "a,shpo"),
        across(killing(matchers=BY_LABEL), "shpo"),
        across(scale_down(), "a,shpo"),
        as_step(across(killing(matchers=BY_LABEL), "a,shpo")),
    ],
)
def test_a_namespace_that_does_not_exist_is_refused_before_any_change(world, document):
    writes = len(world.store.history)

    error = world.run(document, **MANY).wait().error

    assert (type(error), str(error)) == (InputError, "test: there is no namespace shpo")
    assert len(world.store.history) == writes


@pytest.mark.parametrize("mistyped", [scenario("DevDemo", "shpo"), killing(namespace="shpo")])
def test_so_is_a_lone_one_in_which_the_run_takes_no_lease(world, mistyped):
    world.run(killing(namespace="a"), mistyped, uncoordinated=True).ends("failed", "there is no namespace shpo")
    assert world.cluster.effects == []


@pytest.mark.parametrize("wrap", [dict, as_step])
@pytest.mark.parametrize("count", [1, "100%"])
def test_a_named_namespace_with_no_match_is_named_and_fails_a_strict_run(world, count, wrap):
    document = wrap(across(killing(matchers=BY_LABEL, count=count), "a,shop"))
    said = "test leaves out shop, where no pod matches"

    strict = world.run(document, strict=True, **MANY).ends("failed", said)
    assert (strict.exit_status, world.cluster.effects) == (1, [])

    assert said in world.run(document, **MANY).ends("passed").report["warnings"]
    assert said in preview(bundle_of(document), RunOptions(**MANY), world.cluster.api).warnings


def test_a_pattern_may_take_in_a_namespace_with_no_match(world):
    run = world.run(across(killing(matchers=BY_LABEL), "^(a|shop)$", "namespacePattern"), strict=True, **MANY)
    assert (run.ends("passed").exit_status, run.report["warnings"]) == (
        0,
        ["test leaves out shop, where no pod matches"],
    )


def searching(world, document):
    probe = {"name": "up", "type": "k8s", "k8s": {"resource": "pods", "condition": {"minReady": 2}}}
    bundle = bundle_of(document | {"steadyState": {"after": [probe]}})
    bundle = replace(bundle, runnables=[as_search(bundle.scenarios[0], "count=1..2")])
    return Run(world, bundle, RunOptions(**MANY)).wait()


def test_a_search_takes_one_namespace(world):
    assert "a search takes one namespace; give -n" in str(searching(world, across(killing())).error)
    assert world.cluster.effects == []


@pytest.mark.parametrize("place", [("b",), ("^b$", "namespacePattern")])
def test_a_search_runs_in_the_one_namespace_that_is_meant(world, place):
    run = searching(world, across(killing(), *place)).ends("passed", "the limits hold up to count 2")
    assert {each.namespace for each in run.effects} == {"b"}


def test_a_scenario_that_no_workflow_uses_fails_a_strict_run(world):
    documents = chain(killing(), namespace="a"), killing(namespace="b", name="gate")

    strict = world.run(*documents, strict=True).ends("failed", "no workflow uses gate")
    assert (strict.exit_status, 'failures="1"' in as_junit(strict.summary), world.cluster.effects) == (1, True, [])

    assert "no workflow uses gate" in str(world.run(*documents).ends("passed").report["warnings"])
    documents[1]["metadata"]["standalone"] = True
    assert len(world.run(*documents, strict=True).ends("passed").effects) == 2


def test_validate_names_what_a_folder_leaves_out(tmp_path):
    (tmp_path / "drill.yaml").write_text(json.dumps(chain(killing())))
    (tmp_path / "gate.yaml").write_text(json.dumps(killing(name="gate")))
    assert (
        f"left out: {tmp_path}/gate.yaml:1: no workflow uses gate" in krkn_plugins("validate", tmp_path).ends(0).output
    )

    (tmp_path / "moved.yaml").symlink_to("nowhere")
    assert "moved.yaml: No such file" in krkn_plugins("validate", tmp_path).ends(2).output
