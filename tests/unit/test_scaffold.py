import pytest

from krkn_plugins.model.errors import InputError
from krkn_plugins.packaging.scaffold import class_name_for, write_package


@pytest.mark.parametrize("given", ["NodeKill", "node-kill", "node_kill", "nodeKill"])
def test_any_spelling_names_the_kind(given):
    assert class_name_for(given) == "NodeKill"


@pytest.mark.parametrize("given", ["killing", "Workflow", "Plan", "None", "SynFlood", "../x", "1a", "a b", "é", ""])
def test_a_name_that_would_not_work_is_refused(given):
    with pytest.raises(InputError):
        class_name_for(given)


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("mine")

    with pytest.raises(InputError, match="is not empty"):
        write_package("NodeKill", tmp_path)

    assert (tmp_path / "README.md").read_text() == "mine"
