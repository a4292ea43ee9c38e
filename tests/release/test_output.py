"""What programs read: the JSON report, and the event lines of a step."""

import json
from types import SimpleNamespace

import jsonschema
import pytest

from krkn_plugins.model.event_lines import from_line, to_line
from krkn_plugins.packaging.schema import report_schema
from tests.release.files import read_json, read_lines, without_additions

MARKER = "KRKN_PLUGINS_EVENT:"


def keys_of(schema, root, path=""):
    """By their path in a report, since the names of the definitions are nobody's concern."""
    if "$ref" in schema:
        yield from keys_of(root["$defs"][schema["$ref"].rpartition("/")[2]], root, path)
    for each in schema.get("anyOf", ()):
        yield from keys_of(each, root, path)
    if "items" in schema:
        yield from keys_of(schema["items"], root, f"{path}[]")
    for key, each in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from keys_of(each, root, f"{path}.{key}")


def test_the_schema_accepts_a_released_report():
    jsonschema.validate(read_json("report.json"), report_schema())


def test_the_schema_has_every_released_key():
    schema = report_schema()

    assert set(read_lines("report-keys.txt")) - set(keys_of(schema, schema)) == set()


def content_of(line):
    assert line.startswith(MARKER)
    return json.loads(line.removeprefix(MARKER))


@pytest.mark.parametrize("line", read_lines("events.txt"), ids=lambda line: content_of(line)["type"])
def test_an_event_line_is_read_and_written_again_with_nothing_lost(line):
    at, fact = from_line(line)

    again = to_line(SimpleNamespace(at=at, fact=fact))

    assert without_additions(content_of(again), content_of(line)) == content_of(line)
