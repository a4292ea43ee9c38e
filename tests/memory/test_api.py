import pytest

from tests.api_contract import ApiContract


class TestInMemory(ApiContract):
    @pytest.fixture
    def api(self, world):
        return world.cluster.api

    @pytest.fixture
    def namespace(self):
        return "shop"

    @pytest.fixture
    def deploy(self, world):
        return lambda replicas: world.deploy(replicas=replicas)
