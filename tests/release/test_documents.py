"""A run is continued, and a run key repeated, only if the same files still have the same digest."""

import json

import pytest

from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.launch.continuation import digest_of
from tests.release.files import GOLDEN, read_json

PARSED = {f"documents/{name}": each for name, each in read_json("parsed.json").items()}
PARSED |= {f"13cda98/proofs/{name}": each for name, each in read_json("13cda98/parsed.json").items()}


def parts_of(name):
    bundle = assemble(read_paths([str(GOLDEN / name)]))
    return [*bundle.runnables, *bundle.policies]


@pytest.mark.parametrize("name", PARSED)
def test_a_file_parses_to_the_same_documents(name):
    assert json.loads(json.dumps([each.as_document() for each in parts_of(name)])) == PARSED[name]["documents"]


@pytest.mark.parametrize("name", PARSED)
def test_a_file_has_the_same_digest(name):
    assert digest_of(*parts_of(name)) == PARSED[name]["digest"]
