"""A repository's scenarios, from their labels alone."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.input_fields import GO_BOOLEANS, SCENARIO_LABEL, descriptors_in, read_fields
from krkn_plugins.model.release import version_of, with_version
from krkn_plugins.model.words import without_escapes
from krkn_plugins.registry.client import NotAnImage, RegistryClient
from krkn_plugins.registry.reference import TAG, Reference
from krkn_plugins.registry.session import CONNECTIONS

MOST_TAGS = 5000
_LONGEST_TEXT = 1000
# cosign keeps signatures and attestations under the digest that they are about.
_ATTACHMENT = r"sha256-[0-9a-f]{64}(\.\w+)?"


@dataclass(frozen=True)
class Listed:
    """Its text is safe to print."""

    tag: str
    digest: str | None = None
    title: str = ""
    description: str = ""
    inputs: list[dict[str, str]] = field(default_factory=list)
    problem: str | None = None
    version: str | None = None
    """Of krkn-plugins, if it is one of this project's."""
    other_versions: tuple[str, ...] = ()
    """Those that the repository has under this tag's version tags."""


def read_catalog(client: RegistryClient, repository: Reference) -> list[Listed]:
    tags = sorted({tag for tag in client.tags(repository) if not re.fullmatch(_ATTACHMENT, tag)})
    if len(tags) > MOST_TAGS:
        raise ChaosError(f"{repository.name} has {len(tags):,} tags, and the limit is {MOST_TAGS:,}")
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        found = filter(None, pool.map(partial(_read_or_explain, client, repository), tags))
        return _once_each({each.tag: each for each in found})


def _once_each(by_tag: dict[str, Listed]) -> list[Listed]:
    """A version tag is shown as a version of its plain tag."""
    for each in list(by_tag.values()):
        plain = by_tag.get(each.tag.removesuffix(with_version("", each.version))) if each.version else None
        if plain and plain.tag != each.tag:
            del by_tag[each.tag]
            if each.version and each.version != plain.version:
                by_tag[plain.tag] = replace(plain, other_versions=(*plain.other_versions, each.version))
    return list(by_tag.values())


def read_scenario(client: RegistryClient, repository: Reference, tag: str) -> Listed | None:
    """None for an image that is no scenario."""
    if not re.fullmatch(TAG, tag, re.ASCII):
        raise ChaosError(f"{tag[:200]!r} is not a tag")
    facts = client.inspect(replace(repository, tag=tag))
    labels = facts.labels
    claims = labels.keys() & {"krknctl.title", "krknctl.is_a_scenario", SCENARIO_LABEL}
    if not claims or GO_BOOLEANS.get(labels.get("krknctl.is_a_scenario", "")) is False:
        return None
    title, description = (_shown(labels.get(f"krknctl.{key}", "")) for key in ("title", "description"))
    listed = Listed(tag, facts.digest, title, description, version=_shown(version_of(labels) or "") or None)
    try:
        return replace(listed, inputs=_inputs(labels))
    except ChaosError as error:
        return replace(listed, problem=_shown(str(error)))


def _read_or_explain(client: RegistryClient, repository: Reference, tag: str) -> Listed | None:
    try:
        return read_scenario(client, repository, tag)
    except NotAnImage:
        return None
    except ChaosError as error:
        return Listed(_shown(tag), problem=_shown(str(error)))


def _inputs(labels: Mapping[str, str]) -> list[dict[str, str]]:
    if read_fields(labels, SCENARIO_LABEL) is None:
        raise ChaosError(f"it has no label {SCENARIO_LABEL}")
    for key in (key for key in ("krknctl.title", "krknctl.description") if key not in labels):
        raise ChaosError(f"it has no label {key}")
    return [
        {_shown(key): _shown(value) for key, value in each.items()}
        for each in descriptors_in(labels[SCENARIO_LABEL], SCENARIO_LABEL)
        if each["type"].lower() != "group"
    ]


def _shown(text: str) -> str:
    return without_escapes(text[:_LONGEST_TEXT])
