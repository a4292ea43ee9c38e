"""What another package installs is refused by name if it does not load."""

from importlib.metadata import EntryPoint

import pytest

from krkn_plugins import installed_kinds
from krkn_plugins.audit import rule
from krkn_plugins.documents import middlewares
from krkn_plugins.documents.formats import registry
from krkn_plugins.model.errors import InputError


@pytest.mark.parametrize(
    ("module", "find", "named"),
    [
        (installed_kinds, lambda: installed_kinds.installed_kind("broken"), "kind broken (no_such:Broken)"),
        (middlewares, lambda: middlewares.find_middleware("broken"), "middleware broken (no_such:Broken)"),
        (registry, registry._readers.__wrapped__, "reader no_such:Broken"),
        (rule, rule.all_rules, "rule broken (no_such:Broken)"),
    ],
)
def test_one_that_does_not_load_is_named(monkeypatch, module, find, named):
    point = EntryPoint("broken", "no_such:Broken", module.ENTRY_POINT_GROUP)
    monkeypatch.setattr(module, "entry_points", lambda group: [point])
    monkeypatch.setattr(middlewares, "middleware_homes", middlewares.middleware_homes.__wrapped__)

    with pytest.raises(InputError) as refused:
        find()

    assert str(refused.value).startswith(f"the installed {named} does not load: ModuleNotFoundError")
