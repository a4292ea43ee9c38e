"""What one of ChaosCenter's workflows comes to, and what is refused in one."""

import pytest

from tests.memory.argo import CLEANUP, call, checker, cron, dag, experiment, install, kill, shell, steps, workflow
from tests.memory.other_tools import engine
from tests.unit.loading import refusal
from tests.unit.test_litmus_files import annotated, convert, only, text_of

A, B, C = kill("a"), kill("b"), kill("c")


def before_a(template):
    return workflow(steps([template["name"]], ["a"]), template, A)


def order_of(document):
    return {each["name"]: each.get("dependencies", []) for each in only(document)["spec"]["templates"]}


@pytest.mark.parametrize(
    ("document", "order"),
    [
        (workflow(steps(["c"], ["a", "b"], ["cleanup"]), A, B, C, CLEANUP), {"c": [], "a": ["c"], "b": ["c"]}),
        (
            workflow(steps(["inner", "c"], ["a"]), steps(["a"], ["b"], name="inner"), A, B, C),
            {"a": [], "b": ["a"], "c": [], "a-2": ["b", "c"]},
        ),
        (
            workflow(
                dag(
                    call("c", depends="cleanup && b.Succeeded"),
                    call("cleanup", dependencies=["a", "b"]),
                    call("a"),
                    call("b"),
                ),
                *(A, B, C, CLEANUP),
            ),
            {"a": [], "b": [], "c": ["a", "b"]},
        ),
        (workflow(dag(call("a"), call("b", depends="a"), call("c"), target="b"), A, B, C), {"a": [], "b": ["a"]}),
        (workflow(steps(["a"]), A, B, onExit="b", parallelism=1), {"a": [], "b": ["a"]}),
    ],
)
def test_the_engines_keep_their_order(document, order):
    assert order_of(document) == order


@pytest.mark.parametrize("rest", [shell("rest", "sleep 90"), {"name": "rest", "suspend": {"duration": "90"}}])
def test_a_wait_between_engines_is_kept(rest):
    found = only(workflow(steps(["a"], ["rest"], ["b"]), A, B, rest))["spec"]["templates"]
    assert [each.get("delay") for each in found] == [None, {"duration": "1m30s"}, None]


def test_parameters_reach_the_engine():
    template = kill("kill", "{{inputs.parameters.app}}", PODS_AFFECTED_PERC="{{ inputs.parameters.share }}")
    template["inputs"]["parameters"] = [{"name": "app"}, {"name": "share", "default": "30"}]
    arguments = {"parameters": [{"name": "app", "value": "{{workflow.parameters.app}}"}]}

    found = only(workflow(steps([call("kill", arguments=arguments)]), template, parameters={"app": "cart"}))

    assert (found["scenario"]["matchers"]["labels"], found["scenario"]["count"]) == ("app=cart", "30%")


def test_the_installed_experiment_stands_between_the_engine_and_the_code():
    installed = experiment("gentle", "./experiments -name pod-delete", TOTAL_CHAOS_DURATION=99, TARGET_PODS="web-1")
    template = checker("run", engine("gentle", TOTAL_CHAOS_DURATION=40))

    found = only(workflow(steps(["install"], ["run"], ["cleanup"]), install(installed), template, CLEANUP))

    wanted = {"repeatFor": "40s", "matchers": {"podNames": ["web-1"]}, "strategy": "delete", "repeatEvery": "10s"}
    assert (found["kind"], wanted.items() <= found["scenario"].items()) == ("Killing", True)


def test_an_install_from_the_hub_gives_the_stock_defaults():
    url = "https://hub.litmuschaos.io/api/chaos/2.14.0?file=charts/generic/experiments.yaml"
    output = convert(before_a(shell("install", f"kubectl apply -f {url} -n litmus | sleep 30")))
    assert ("the stock defaults are taken" in output, "force-delete" in output, "delay" in output) == (
        True,
        True,
        False,
    )


def test_a_cron_workflow_keeps_its_schedule_and_its_zone():
    document = cron(before_a(install(experiment("pod-delete"))), timezone="Asia/Tokyo")
    assert only(document)["scenario"]["cron"] == "CRON_TZ=Asia/Tokyo 0 3 * * *"


@pytest.mark.parametrize(
    "document", [workflow(A, suspend=True), workflow(A, shutdown="Stop"), cron(workflow(A), suspend=True)]
)
def test_a_suspended_workflow_is_paused(document):
    assert only(document)["scenario"]["paused"] is True


def doubling(levels):
    return [steps([f"t{each + 1}"], [f"t{each + 1}"], name=f"t{each}") for each in range(levels)]


REFERRING = checker("a", annotated(engine("pod-delete"), probeRef='[{"name":"health","mode":"SOT"}]'))
DEPLOYER = {"name": "deploy", "container": {"image": "litmuschaos/litmus-app-deployer", "args": ["-app=shop"]}}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (workflow(REFERRING), "raw.data:5: metadata.annotations.probeRef: names probes"),
        (before_a(DEPLOYER), "deploy is not one of Litmus's own steps"),
        (before_a(shell("x", "kubectl delete chaosengine a && kubectl delete pod b")), "x is not one of"),
        (before_a(shell("x", "kubectl delete chaosengine,pods --all")), "x is not one of"),
        (before_a(shell("x", "kubectl apply -f https://example.com/experiment.yaml")), "what it does is not known"),
        (before_a(shell("x", "kubectl apply -f /tmp/ --context other", experiment("a"))), "x is not one of"),
        (before_a(shell("x", "echo $(curl web)")), "x is not one of"),
        (before_a({"name": "x", "script": {"source": "true"}}), "x is not one of"),
        (before_a({"name": "x", "suspend": {}}), "waits for a person"),
        (before_a(install(engine("pod-delete"))), "applies this ChaosEngine"),
        (before_a(install(experiment("pod-delete", "./mine"))), "program of its own"),
        (workflow(steps([call("a", when="1 == 2")]), A), "steps[0][0].when: decides"),
        (workflow(steps([call("a", withItems=[1, 2])]), A), "withItems"),
        (workflow(steps([call("a", wen="1 == 2")]), A), "unknown key"),
        (workflow(steps(["a", "cleanup"]), A, CLEANUP), "deletes engines"),
        (workflow(dag(call("a"), call("cleanup")), A, CLEANUP), "deletes engines"),
        (workflow(dag(call("a"), call("b", depends="a.Failed")), A, B), "depends"),
        (workflow(dag(call("a", depends="b"), call("b", depends="a")), A, B), "circle"),
        (workflow(steps(["a", "b"]), A, B, parallelism=1), "parallelism"),
        (workflow(A, activeDeadlineSeconds=5), "activeDeadlineSeconds"),
        (workflow(A, synchronization={"mutex": {"name": "a"}}), "synchronization"),
        (workflow(kill("a", "{{workflow.parameters.app}}")), "{{workflow.parameters.app}} has no value"),
        (workflow(kill("a", "{{=1 + 1}}")), "has no value"),
        (workflow(checker("a", engine("pod-delete", spec={"engineStat": "stop"}))), "did you mean engineState"),
        (workflow(steps(["main"])), "contains itself"),
        (workflow(CLEANUP), "leads to no ChaosEngine"),
        (workflow(*doubling(30), shell("t30", "true")), "limit of 5,000 steps"),
        (workflow(kill("a", "{{workflow.parameters.x}}" * 999), parameters={"x": "x" * 9999}), "passes 4 MiB"),
        (cron(workflow(steps(["a"], ["b"]), A, B)), "from a CronJob"),
        (cron(workflow(A), when="false"), "spec.when"),
        (cron(workflow(A), timezone="Tokyo"), "spec.timezone: 'Tokyo' is not a time zone"),
        (cron(workflow(A), timezone="UTC", schedule="TZ=Asia/Tokyo 0 3 * * *"), "keep one"),
        (workflow(A) | {"kind": "WorkflowTemplate"}, "give a Workflow or a CronWorkflow"),
    ],
)
def test_a_refusal_names_its_cause(document, said):
    message = refusal(text_of(document))
    assert (message.startswith("file.yaml:"), said in message) == (True, True), message


def test_one_refusal_names_every_step_that_cannot_run():
    message = refusal(text_of(workflow(steps(["deploy"], ["a"]), DEPLOYER, REFERRING)))
    assert ["deploy is not" in message, "health (SOT)" in message] == [True, True]
