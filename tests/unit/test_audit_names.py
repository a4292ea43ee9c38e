"""A new rule or kind must need no change in the audit's shared code."""

import re

import pytest

from krkn_plugins.audit.rule import all_rules
from krkn_plugins.installed_kinds import all_kinds
from tests.command import ROOT

SHARED = {each.name: each.read_text() for each in (ROOT / "krkn_plugins/audit").glob("*.py")}


def files_with(pattern):
    return {name for name, text in SHARED.items() if re.search(pattern, text)}


@pytest.mark.parametrize("rule", all_rules())
def test_no_shared_file_names_a_rule(rule):
    assert files_with(rf"\b({rule.name}|{rule.__name__})\b") == set()


def test_only_the_makers_of_trials_name_a_kind_by_text():
    names = "|".join(each.__name__ for each in all_kinds())
    assert files_with(rf"[\"']({names})[\"']") == {"trial.py"}
