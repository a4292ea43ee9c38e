"""Reads what a namespace demands of new pods and containers."""

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import NAMESPACES
from krkn_plugins.cluster.transport import ignoring
from krkn_plugins.model.admission import Admission


def read_admission(api: Api, namespace: str) -> Admission:
    """Without the right to read it, the API server's refusal has to say."""
    with ignoring(403):
        return Admission.of(api.get(NAMESPACES, None, namespace)["metadata"])
    return Admission()
