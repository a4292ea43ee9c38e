import pytest

from tests.unit.loading import KILLING, load, refusal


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
    assert ["no workflow uses spare" in each for each in bundle.warnings] == [True]
