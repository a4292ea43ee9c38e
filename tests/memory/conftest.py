import pytest

from tests.memory.world import new_world


@pytest.fixture
def world():
    with new_world() as world:
        yield world
