import json

import pytest

from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Phase
from krkn_plugins.workflow.conditions import Condition
from tests.command import krkn_plugins
from tests.unit.loading import KILLING, load, only, refusal


def workflow(*templates):
    lines = "".join(f"    - {each}\n" for each in templates)
    return f"kind: ChaosWorkflow\nmetadata: {{name: drill, namespace: shop}}\nspec:\n  templates:\n{lines}"


def pause(name, *after):
    return f"{{name: {name}, type: delay, delay: {{duration: 1s}}, dependencies: [{', '.join(after)}]}}"


@pytest.mark.parametrize(
    ("templates", "expected"),
    [
        ([pause("a", "b"), pause("b", "a")], "in a cycle: a -> b -> a"),
        ([pause("a", "a")], "in a cycle: a -> a"),
        (
            [pause("first"), pause("b", "frist")],
            "file.yaml:6: spec.templates[1].dependencies[0]: no template is named frist",
        ),
        ([pause("a"), pause("a")], "file.yaml:6: spec.templates[1].name: a is used twice"),
        (["{name: g, type: parallel, parallel: {templates: [a]}}", pause("a", "g")], "in a cycle"),
        (["{name: g, type: parallel, parallel: {templates: [b]}}"], "parallel.templates[0]: no template is named b"),
        (
            [pause("a"), "{name: c, type: condition, dependencies: [a], condition: {expression: 'true', ifTrue: a}}"],
            "cycle",
        ),
        (["{name: a, type: experiment, image: 'Not An Image'}"], "is not an image"),
        (["{name: a, type: delay, delay: {duration: '${pause}'}}"], "delay.duration: no parameter is named pause"),
        ([pause(f"s{index}") for index in range(5001)], "the limit is 5,000"),
        ([{}] * 10_001, "over 10,000 templates"),
        (["{name: a, type: delay}"], "needs exactly one of: delay"),
        (["{name: a, type: delay, experimentRef: {name: b}}"], "experimentRef: does not belong"),
        (["{name: a, type: experiment, experimentRef: {name: gone}}"], "no document is named gone"),
        (
            ["{name: a, type: experiment, experiment: {kind: DevDemo, scenario: {wiat: 1}}}"],
            "experiment.scenario.wiat",
        ),
    ],
)
def test_a_broken_graph_is_refused_by_name(templates, expected):
    assert expected in refusal(workflow(*templates))


def test_beside_a_workflow_documents_are_only_its_steps():
    used = KILLING.replace(", namespace: shop", "")
    unused = KILLING.replace("churn", "spare")

    bundle = load("---\n".join([workflow("{name: a, type: experiment, experimentRef: {name: churn}}"), used, unused]))

    assert [each.name for each in bundle.runnables] == ["drill"]
    assert [(each.name, each.namespace) for each in bundle.scenarios] == [("churn", "shop")]
    assert ["no workflow uses spare" in each for each in bundle.left_out] == [True]


def branching(expression):
    condition = {"name": "check", "type": "condition", "condition": {"expression": expression}}
    return workflow(pause("my-step"), json.dumps(condition)) + "  parameters: [{name: max-loss, default: 3}]\n"


@pytest.mark.parametrize(
    ("expression", "holds"),
    [
        ("templates.my-step.phase == 'Completed'", True),
        ("templates['my-step'].phase in ['Failed', 'Aborted']", False),
        ("int(parameters.max-loss) - 1 > 1 && templates.my-step.message.contains('fine')", True),
        ("'templates.my-step' == 'templates.my' + '-step'", True),
        ("templates.exists(name, templates[name].phase == 'Failed')", False),
    ],
)
def test_conditions(expression, holds):
    condition = only(branching(expression)).graph.nodes["check"].condition

    assert condition.holds({"my-step": Status(Phase.COMPLETED, "fine"), "check": Status()}) is holds


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("templates.my-stop.phase == 'Completed'", "did you mean my-step?"),
        ("templates.my-step.phase == 'Complete'", "did you mean Completed?"),
        ("templates.my-step.phase == Completed", "put text in quotes"),
        ("true || templates.my-step.state == 'x'", "a template has no state"),
        ("parameters.loss == '1'", "no parameter is named loss"),
        ("templates.my-step.phase", "true or false"),
        ("templates.my-step.phase = 'Failed'", "is not valid CEL"),
        ("nothing(1)", "cannot be worked out"),
        ("true && " * 1000 + "true", "at most 4096"),
    ],
)
def test_a_bad_condition_is_refused(expression, expected):
    message = refusal(branching(expression))

    assert message.startswith("file.yaml:6: spec.templates[1].condition.expression: ")
    assert expected in message


def with_parameter(declared):
    step = "{name: a, type: experiment, experimentRef: {name: churn}}"
    killing = KILLING.replace("{app: cart}", "{app: '${app}'}")
    return f"{workflow(step)}  parameters: [{{name: app, {declared}}}]\n---\n{killing}"


@pytest.mark.parametrize(
    ("declared", "settings", "app"),
    [("default: a", {}, "a"), ("default: a, value: b", {}, "b"), ("default: a, value: b", {"app": "no"}, "no")],
)
def test_set_beats_value_beats_default(declared, settings, app):
    [scenario] = load(with_parameter(declared), settings=settings).scenarios

    assert str(scenario.spec.matchers.labels) == f"app={app}"


def test_a_parameter_stays_text_and_must_be_known():
    assert "is not a label's value" in refusal(with_parameter("default: a"), settings={"app": "x'}, dryRun: {a: '"})
    assert "did you mean app?" in refusal(with_parameter("default: a"), settings={"ap": "x"})
    assert "give --set app=VALUE" in refusal(with_parameter(""))


def test_a_krknctl_plan_is_a_workflow():
    plan = {
        "_comment": {"_comment": "text"},
        "root": {"image": "example.com/hub:dummy", "name": "dummy", "env": {"END": "${HOME}"}, "_comment": "x"},
        "leaf": {"image": "example.com/hub:pods", "depends_on": "root", "resiliencyWeight": 2},
        "parked": {"image": "example.com/hub:pods"},
    }

    bundle = load(json.dumps(plan))

    [loaded] = bundle.workflows
    assert {name: node.dependencies for name, node in loaded.graph.nodes.items()} == {"root": (), "leaf": ("root",)}
    assert loaded.experiments["root"].template.env == {"END": "${HOME}"}
    assert "parked" in bundle.warnings[0]
    assert "leaf.depends_on: no template is named root" in refusal(json.dumps({"leaf": plan["leaf"]}))


def test_mermaid_keeps_names_as_text():
    drawn = krkn_plugins("plan", "-", "-o", "mermaid", stdin=workflow(pause("'a\"]; <b>'"), pause("z", "'a\"]; <b>'")))

    assert drawn.ends(0).output.splitlines()[1:] == [
        '  w0s0(["a#34;#93;#59; #60;b#62;: 1s"])',
        '  w0s1(["z: 1s"])',
        "  w0s0 --> w0s1",
    ]


@pytest.mark.parametrize("decoy", ["// 1)\n", "'''')''' != '' && ", "r'\\' != ')' && "])
def test_a_bracket_in_a_comment_or_string_hides_no_loop(decoy):
    with pytest.raises(ValueError, match="nest fewer loops"):
        Condition(f"[1,2,3,4,5,6,7,8,9].all(x, {decoy}" * 7 + "true" + ")" * 7, [], {})
