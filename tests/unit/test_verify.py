import json

import pytest

from krkn_plugins.packaging.labels import labels_of
from krkn_plugins.packaging.verify.labels import check_labels

FIELD = {"name": "a", "variable": "A", "type": "string", "description": "d", "short_description": "s"}


def findings(*fields, **labels):
    given = labels_of("Killing") | {"krknctl.input_fields": json.dumps(fields)}
    given |= {f"krknctl.{key.replace('_global', '.global')}": value for key, value in labels.items()}
    return list(check_labels({key: value for key, value in given.items() if value is not None}))


@pytest.mark.parametrize(
    ("change", "problem", "breaks"),
    [
        ({"default": 1}, "`default` of field 1 is not a string", True),
        ({"extra": []}, "`extra` of field 1 is not a string", True),
        ({"type": "integer"}, "type is not known", True),
        ({"short_description": ""}, "has no short_description", True),
        ({"name": "dry-run"}, "keeps that flag", True),
        ({"name": "private-registry-token"}, "keeps that flag", True),
        ({"variable": "PORT"}, "clients or scripts set", True),
        ({"required": "yes"}, "not a Go boolean", True),
        ({"type": "number", "default": ""}, "breaks krknctl", True),
        ({"type": "group", "default": "x"}, "breaks krknctl", True),
        ({"type": "number", "default": "one"}, "should be a number", True),
        ({"type": "enum", "allowed_values": "a,b"}, "has no separator", True),
        ({"validator": "^a+$", "default": ""}, "default should match", True),
        ({"validator": "^(?!a)b$"}, "not RE2", True),
        ({"validator": "^(?i)a$"}, "JavaScript", True),
        ({"validator": "^[[:alpha:]]$"}, "JavaScript", True),
        ({"validator": r"^\pL$"}, "JavaScript", True),
        ({"validator": "a+"}, "any part", False),
        ({"type": "boolean", "default": "True"}, "misread", False),
        ({"type": "file", "mount_path": "/a"}, "console cannot pass", False),
        ({"group": "g"}, "no group g", False),
        ({"mutually_excludes": "a"}, "names no variable", False),
    ],
)
def test_each_trap_of_a_field(change, problem, breaks):
    [finding] = findings(FIELD | change)

    assert (problem in finding.problem, finding.breaks) == (True, breaks), finding


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        ({"title_global": None}, "no label krknctl.title.global"),
        ({"title": 'a "b"'}, "double quote"),
        ({"has_rollback": "yes"}, "Go boolean"),
        ({"is_a_scenario": None}, "will not list it"),
        ({"input_fields": "{}"}, "not a JSON array"),
        ({"input_fields": "[" * 10**5 + "]"}, "not a JSON array"),
        ({"input_fields": " " * 2**21}, "limit of 1 MiB"),
    ],
)
def test_each_trap_of_a_label(labels, problem):
    [finding] = findings(**labels)

    assert problem in finding.problem


def test_what_is_right_draws_nothing_and_a_repeated_name_does():
    assert findings(FIELD | {"validator": r"^\\pL(?:a|b)$", "type": "String"}) == []
    assert [each.problem for each in findings(FIELD, FIELD | {"variable": "B"})] == ["2 fields have the name a"]
