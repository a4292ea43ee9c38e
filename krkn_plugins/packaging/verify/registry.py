"""The way that a registry serves an image to Krkn's clients."""

from collections.abc import Iterator

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.packaging.verify.finding import Finding
from krkn_plugins.registry.client import RegistryClient
from krkn_plugins.registry.reference import Reference

_WAYS_OUT = "use a registry that converts to schema 1, a later client, or `krkn-plugins run`"


def check_registry(client: RegistryClient, image: Reference) -> Iterator[Finding]:
    try:
        if image.tag and not client.serves_labels_as_schema_1(image):
            problem = f"{image.registry} serves no schema 1 manifest with its labels"
            yield Finding(f"{problem}, and so krknctl 0.12 and the Krkn operator crash on it", _WAYS_OUT, breaks=False)
    except ChaosError as error:
        yield Finding(f"it is not known whether Krkn's clients can read it: {error}", "check the login", breaks=False)
