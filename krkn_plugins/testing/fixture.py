"""The pytest plugin with the fixture `chaos`."""

import os
from collections.abc import Iterator
from contextlib import closing

import pytest

from krkn_plugins.cluster.access import connect
from krkn_plugins.model.options import Access
from krkn_plugins.testing.sandbox import Sandbox

_IDLE_IMAGE = "registry.k8s.io/pause:3.10"


@pytest.fixture
def chaos() -> Iterator[Sandbox]:
    """A new namespace. The context must be named, since the current one may be production's."""
    if not (context := os.environ.get("CHAOS_TEST_CONTEXT")):
        pytest.skip("CHAOS_TEST_CONTEXT names no cluster")
    connection = connect(Access(context=context), os.environ)
    with closing(Sandbox(connection, os.environ.get("CHAOS_TEST_IMAGE") or _IDLE_IMAGE)) as sandbox:
        yield sandbox
