"""Stands in for the client of a registry."""

from hashlib import sha256

from krkn_plugins.model.errors import NotInRegistry
from krkn_plugins.model.release import VERSION, VERSION_LABEL
from krkn_plugins.registry.client import ImageFacts

THIS_VERSION = {VERSION_LABEL: VERSION}


def digest_of(labels):
    return f"sha256:{sha256(repr(labels).encode()).hexdigest()}"


class Registry:
    def __init__(self):
        self.labels = {}
        """By tag, or None for one that it lacks. Any other tag is an image of this version."""
        self.error = None
        self.next_errors = []
        self.asked = []

    def inspect(self, image):
        self.asked.append(image.tag)
        if self.next_errors:
            raise self.next_errors.pop()
        if self.error:
            raise self.error
        labels = self.labels.get(image.digest or image.tag, THIS_VERSION)
        if labels is None:
            raise NotInRegistry(f"cannot read {image}: 404")
        return ImageFacts(image.digest or digest_of(labels), labels)
