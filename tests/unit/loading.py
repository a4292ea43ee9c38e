from textwrap import dedent

import pytest

from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.model.errors import InputError

KILLING = """\
kind: Killing
metadata: {name: churn, namespace: shop}
scenario:
  interval: 1m
  matchers:
    labels: {app: cart}
"""


def load(text, namespace=None, settings=None):
    content = text if isinstance(text, bytes) else dedent(text).encode()
    return assemble(read_bytes(content, "file.yaml"), namespace, settings)


def only(text):
    [runnable] = load(text).runnables
    return runnable


def refusal(text, namespace=None, settings=None):
    with pytest.raises(InputError) as caught:
        load(text, namespace, settings)
    return str(caught.value)
