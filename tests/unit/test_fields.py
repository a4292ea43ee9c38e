"""No key of another tool's file is dropped in silence."""

from pathlib import Path

import pytest

from krkn_plugins import Port
from krkn_plugins.documents.formats import registry
from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Flow, Step, in_turn
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.values import Amount, Duration, Size
from tests.unit.loading import KILLING, only, refusal


def fields(data):
    return Fields(data, lambda path: ".".join(map(str, path)), [])


def test_the_root_answers_for_every_block_that_came_from_it():
    top = fields({"spec": {"items": [{"size": 1}, {"size": 2, "colour": "red"}]}})
    assert [each.get("size", int) for each in top.block("spec").blocks("items")] == [1, 2]
    with pytest.raises(InputError, match=r"spec\.items\.1\.colour: unknown key"):
        top.refuse_unread()
    top.block("spec").blocks("items")[1].harmless("colour", why="it is only shown")
    top.refuse_unread()
    assert top.notes == []


def test_an_adopted_map_is_answered_for_too():
    top = fields({})
    top.adopt(fields({"FORCE": "true"}))
    with pytest.raises(InputError, match="FORCE: unknown key"):
        top.refuse_unread()


def test_to_see_that_a_key_is_there_is_not_to_read_it():
    top = fields({"port": 80})
    assert "port" in top
    with pytest.raises(InputError, match="port: cannot be honoured"):
        top.refuse_unread()


def test_a_second_spelling_of_a_key_is_not_passed_over():
    top = fields({"podName": "a", "pod_name": "b"})
    assert top.text("podName") == "a"
    with pytest.raises(InputError, match="pod_name: is given twice, also as podName"):
        top.refuse_unread()


def test_what_is_left_out_is_told_and_covers_its_block():
    top = fields({"logs": {"level": "debug", "file": "x"}})
    top.block("logs").text("level")
    top.left_out("logs", "absent", why="is not written here")
    top.refuse_unread()
    assert top.notes == ["logs: is not written here"]


def test_one_refusal_names_every_key_that_cannot_be_honoured():
    top = fields({"body": "x", "colour": "red", "spec": {"tls": {"key": "k"}, "size": 1}})
    top.refuse_later("body", "absent", why="has no equivalent")
    top.block("spec").refuse_later("tls", why="has no equivalent")
    with pytest.raises(InputError) as caught:
        top.refuse_unread()
    assert [each.partition(":")[0] for each in caught.value.problems] == ["body", "colour", "spec.tls", "spec.size"]


@pytest.mark.parametrize("digits", [30, 400, 5000])
@pytest.mark.parametrize(
    ("sort", "unit"), [(int, ""), (float, ""), (Duration, "h"), (Size, "T"), (Amount, ""), (Port, "")]
)
def test_a_huge_number_is_refused_briefly_and_by_name(digits, sort, unit):
    with pytest.raises(InputError, match=r"^length: .{10,150}$"):
        fields({"length": "9" * digits + unit}).get("length", sort)


def test_a_duration_that_a_reader_computed_too_long_is_refused_when_it_is_read():
    with pytest.raises(ValueError, match="longer than the limit"):
        Duration.parse(str(Duration(2**63)))


def steps(count, **settings):
    return [Step("kill", "Killing", settings, fields({})) for _ in range(count)]


def test_two_large_groups_in_a_row_are_linked_through_one_step():
    first, second = steps(1000), steps(1000)
    flow = Flow("test", in_turn([first, second]), [])
    [join] = {earlier for each in second for earlier in each.after}
    assert (join.after, join.fields, len({each.name for each in flow.steps})) == (first, {"duration": 0}, 2001)


def test_a_large_step_cannot_be_repeated_without_end():
    with pytest.raises(InputError, match="limit of 1 MiB"):
        Flow("test", steps(1000, names=["web"] * 1000), [])


def test_a_huge_whole_number_in_our_own_document_is_refused():
    load = f"load: {{vus: {'9' * 400}, duration: 1s, requests: {{url: 'http://web/'}}}}"
    assert "load.vus: is too large a number" in refusal(KILLING + load)


def test_a_map_can_be_ended_by_itself():
    top = fields({"rank": 1, "colour": "red"})
    with pytest.raises(InputError, match="colour: unknown key"):
        top.finish("rank", strictly=True)
    top.finish("colour")


def test_the_reader_in_the_manual_works(monkeypatch):
    page = (Path(__file__).parents[2] / "docs/guides/moving.md").read_text()
    example = {}
    exec(page.partition("```python")[2].partition("```")[0], example)
    monkeypatch.setattr(registry, "_readers", lambda: [example["read"]])
    text = "{apiVersion: zoo.test/v1, kind: Monkey, namespace: shop, victims: app=web, owner: a}"
    assert (only(text).kind, only(text).namespace) == ("Killing", "shop")
    assert "spare: unknown key" in refusal(text.replace("owner", "spare"))
