"""Chooses, among the tags of one of this project's images, the one that is of this release."""

from collections.abc import Callable
from dataclasses import replace

from krkn_plugins.model.errors import ChaosError, LoginNeeded, OtherVersion, Unreachable
from krkn_plugins.model.release import VERSION, version_of, with_version
from krkn_plugins.model.words import printable
from krkn_plugins.registry.reference import Reference
from krkn_plugins.workflow.runners.backend import Image


def version_tag_of(plain: Reference) -> Reference:
    return replace(plain, tag=with_version(str(plain.tag)))


def find_own_version(
    plain: Reference, earlier_digest: str | None, read: Callable[[Reference], Image]
) -> tuple[Reference, Image]:
    """The plain tag comes first, since a build by hand may have moved only that one."""
    # A run that is continued keeps its image, unless another release started it.
    lost = None
    try:
        if earlier_digest and version_of((image := read(plain.pinned(earlier_digest))).labels) == VERSION:
            return plain, image
    except (Unreachable, LoginNeeded):
        raise
    except ChaosError as error:
        lost = error
    others: list[ChaosError] = []
    failures: list[ChaosError] = []
    for reference in (plain, version_tag_of(plain)):
        try:
            image = read(reference)
        except (Unreachable, LoginNeeded):
            raise
        except ChaosError as error:
            failures.append(error)
            continue
        if (version := version_of(image.labels)) == VERSION:
            warning = f"it goes on with {reference}, in place of the image that it began with: {lost}"
            return reference, replace(image, warning=warning) if lost else image
        others.append(_other_version(reference, version, str(plain.tag)))
    raise (others or failures)[0]


def _other_version(image: Reference, version: str | None, kind: str) -> OtherVersion:
    build = f"run `krkn-plugins images build {kind} --repository {image.name} --push`"
    if version is None:
        return OtherVersion(f"refused: {image} is no image of krkn-plugins; for one of version {VERSION}, {build}")
    shown = printable(version[:40])
    return OtherVersion(
        f"refused: {image} is of version {shown}, and this is krkn-plugins {VERSION}; "
        f"{build} with {VERSION}, or use krkn-plugins {shown}"
    )
