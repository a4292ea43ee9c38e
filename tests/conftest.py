import pytest
from hypothesis import settings

pytest_plugins = ["tests.timing"]
pytest.register_assert_rewrite("tests.api_contract", "tests.memory.world")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
