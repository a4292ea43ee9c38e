"""No key of another tool's file is dropped in silence."""

import pytest

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.model.errors import InputError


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
