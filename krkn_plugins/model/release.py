"""The release's number, and how an image shows which release it is of."""

from collections.abc import Mapping

VERSION = "0.2.0"
# Not OCI's label for a version, which an image of 0.1.0 may have from its base.
VERSION_LABEL = "krkn-plugins.version"
STARTER_VARIABLE = "KRKN_PLUGINS_STARTER_VERSION"
"""By which a runner or the controller tells an image its own version."""
FIRST_VERSION = "0.1.0"
"""It has neither the label nor the variable."""


def with_version(name: str, version: str = VERSION) -> str:
    """For a plain tag, or an image with one: the name that builds of other releases leave alone."""
    return f"{name}-{version.replace('+', '_')}"


def version_of(labels: Mapping[str, str]) -> str | None:
    """None for an image of another project."""
    if VERSION_LABEL in labels:
        return labels[VERSION_LABEL]
    return FIRST_VERSION if labels.get("krknctl.title.global") == "krkn-plugins" else None
