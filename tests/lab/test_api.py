import os

import pytest

from krkn_plugins.cluster.access import connect
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.model.options import Access
from tests.api_contract import ApiContract


class TestInTheLab(ApiContract):
    @pytest.fixture
    def api(self):
        return HttpApi(connect(Access(), os.environ))

    @pytest.fixture
    def namespace(self, space):
        return space.name

    @pytest.fixture
    def deploy(self, space):
        return lambda replicas: list(space.deploy(replicas=replicas))
