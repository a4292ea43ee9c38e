"""Large workflows, and input past a limit."""

import json

import pytest

from krkn_plugins.testing.memory.api import MemoryApi
from tests.memory.documents import chain, scenario
from tests.unit.loading import load, refusal


def looks(steps):
    return chain(*[scenario("DevDemo", wait="1s")] * steps)


def test_a_step_of_a_large_workflow_writes_little_and_loses_nothing(world, monkeypatch):
    sent, patch = [], MemoryApi.patch

    def noting(api, resource, namespace, name, merge, dry_run=False):
        sent.extend(len(json.dumps(merge)) for _ in range("workflow" in name))
        return patch(api, resource, namespace, name, merge, dry_run)

    monkeypatch.setattr(MemoryApi, "patch", noting)
    first = world.run(looks(150))
    world.sleep(100.5)
    first.kill()
    done = [name for name, step in world.progress().checkpoint.steps.items() if step.phase == "Completed"]
    assert 95 <= len(done) <= 100
    assert set(world.progress().history) == set(done)

    second = world.run(looks(150), **{"continue": "drill"}).wait()

    assert [each["verdict"] for each in second.report["scenarios"]][: len(done) + 1] == ["passed"] * len(done) + [
        "failed"
    ]
    assert sorted(sent)[len(sent) // 2] < max(sent) / 2


def conditions(expression, count=1, delays=1):
    document = chain(*["0s"] * delays)
    condition = {"type": "condition", "condition": {"expression": expression, "ifTrue": "end"}}
    document["spec"]["templates"] += [{"name": f"c{number}", **condition} for number in range(count)]
    document["spec"]["templates"].append({"name": "end", "type": "delay", "delay": {"duration": "0s"}})
    return json.dumps(document)


@pytest.mark.parametrize(
    "text",
    [
        conditions("".join(f"[1,2,3,4,5,6,7,8,9].all({name}," for name in "abcdefghi") + "true" + ")" * 9),
        conditions("size(['a']" + ".map(x, x + x)" * 40 + ") > 0"),
        conditions("templates.all(a, templates.all(b, true))", delays=1000),
        conditions("size(templates) > 0", count=2000),
        f"[{'0,' * 600_000}0]",
    ],
    ids=["nested", "doubling", "squared", "many", "values"],
)
def test_what_would_take_too_long_is_refused(text):
    assert "the limit of" in refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        conditions("size(templates) > 0", count=200),
        conditions("templates.all(a, true) && templates.exists(b, templates[b].phase in ['Failed'])", delays=2000),
    ],
    ids=["many", "large"],
)
def test_ordinary_loops_are_taken(text):
    assert load(text).workflows
