"""For the tests of a kind. It needs pytest."""

import pytest

pytest.register_assert_rewrite("krkn_plugins.testing.contract")

from krkn_plugins.testing.contract import KindContract  # noqa: E402
from krkn_plugins.testing.sandbox import Sandbox  # noqa: E402

__all__ = ["KindContract", "Sandbox"]
