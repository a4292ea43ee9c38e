"""Tags, digests and labels, from Docker and OCI manifests."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError

from krkn_plugins.model.errors import ChaosError, NotInRegistry
from krkn_plugins.model.objects import Json
from krkn_plugins.registry.logins import stored_login
from krkn_plugins.registry.reference import Reference
from krkn_plugins.registry.session import Answer, RegistrySession

_OCI_INDEX = "application/vnd.oci.image.index.v1+json"
_DOCKER_LIST = "application/vnd.docker.distribution.manifest.list.v2+json"
_IMAGE_TYPES = ("application/vnd.oci.image.manifest.v1+json", "application/vnd.docker.distribution.manifest.v2+json")
_MANIFEST_TYPES = ", ".join((_OCI_INDEX, _DOCKER_LIST, *_IMAGE_TYPES))
_MOST_TAG_PAGES = 1000
_LISTING_SECONDS = 30

ModelT = TypeVar("ModelT", bound=BaseModel)


class NotAnImage(ChaosError):
    pass


@dataclass(frozen=True)
class ImageFacts:
    digest: str
    """Of the index if there is one, so that each node still gets its own platform."""
    labels: dict[str, str]


class _Pointer(BaseModel):
    digest: str = Field(pattern="^sha256:[0-9a-f]{64}$")
    platform: Json = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class _Manifest(BaseModel):
    config: _Pointer | None = None
    manifests: list[_Pointer] = Field(default_factory=list)
    layers: list[_Pointer] = Field(default_factory=list)


class _Settings(BaseModel):
    labels: dict[str, str] | None = Field(None, alias="Labels")


class _Config(BaseModel):
    config: _Settings | None = None


class _Tags(BaseModel):
    tags: list[str] | None = None


class RegistryClient:
    def __init__(self, plain_http: bool = False, docker_config: Json | None = None, anonymous: bool = False) -> None:
        self._plain_http = plain_http
        self._find_login = lambda path, registry: {} if anonymous else stored_login(registry, docker_config, path)
        self._sessions: dict[str, RegistrySession] = {}

    def tags(self, repository: Reference) -> list[str]:
        what, tags = f"the tags of {repository.name}", list[str]()
        query, deadline = "", time.monotonic() + _LISTING_SECONDS
        for _ in range(_MOST_TAG_PAGES):
            if time.monotonic() > deadline:
                raise ChaosError(f"cannot read {what}: its pages did not end within {_LISTING_SECONDS}s")
            answer = self._get(repository, f"tags/list{query}", what)
            tags += _parsed(_Tags, answer, what).tags or ()
            if not answer.next_page:
                return tags
            # Only its query, so that the login goes to no other place.
            query = f"?{urlsplit(answer.next_page).query}"
        raise ChaosError(f"cannot read {what}: there are more than {_MOST_TAG_PAGES} pages")

    def inspect(self, image: Reference) -> ImageFacts:
        what = str(image)
        top = self._checked(image, "manifests", image.digest or str(image.tag))
        manifest = _parsed(_Manifest, top, what)
        if manifest.manifests:
            # Attestations are listed too, with the platform "unknown". Labels are the same on every real one.
            linux = [each for each in manifest.manifests if each.platform.get("os", "linux") == "linux"]
            if linux:
                manifest = _parsed(_Manifest, self._checked(image, "manifests", linux[0].digest), what)
        if not manifest.config:
            raise NotAnImage(f"cannot read {what}: it is not a Linux image with a Docker v2 or OCI manifest")
        settings = _parsed(_Config, self._checked(image, "blobs", manifest.config.digest), what).config
        return ImageFacts(_digest(top), (settings and settings.labels) or {})

    def layer_annotations(self, artefact: Reference) -> list[tuple[str, dict[str, str]]]:
        """Each layer's digest and annotations."""
        manifest = _parsed(_Manifest, self._checked(artefact, "manifests", str(artefact.tag)), str(artefact))
        return [(each.digest, each.annotations) for each in manifest.layers]

    def blob(self, image: Reference, digest: str) -> bytes:
        return self._checked(image, "blobs", digest).content

    def serves_labels_as_schema_1(self, image: Reference) -> bool:
        """To a request with no Accept header, which is how krknctl 0.12 and the Krkn operator ask."""
        try:
            answer = self._session(image).get(image.path, f"/v2/{image.path}/manifests/{image.tag}", str(image), None)
        except NotInRegistry:
            return False
        return "LABEL krknctl.input_fields=" in str(answer.json(str(image)).get("history"))

    def push_index(self, image: Reference, digests: Mapping[str, str]) -> str:
        """Gives the tag to a list of manifests that the repository has, by platform. Returns the list's digest."""
        entries: list[Json] = []
        for platform, digest in digests.items():
            answer = self._checked(image, "manifests", digest)
            # An engine that keeps attestations pushes an index of its own.
            own = {
                "mediaType": answer.json(str(image)).get("mediaType", _IMAGE_TYPES[0]),
                "digest": digest,
                "size": len(answer.content),
            }
            named = dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
            entries += answer.json(str(image)).get("manifests") or [own | {"platform": named}]
        media_type = _DOCKER_LIST if all("docker" in str(each["mediaType"]) for each in entries) else _OCI_INDEX
        content = json.dumps({"schemaVersion": 2, "mediaType": media_type, "manifests": entries}).encode()
        self._session(image).put(image.path, f"/v2/{image.path}/manifests/{image.tag}", str(image), content, media_type)
        return _digest(Answer(content, None))

    def add_tag(self, image: Reference) -> None:
        """Gives its tag to the manifest that has its digest."""
        answer, what = self._checked(image, "manifests", str(image.digest)), str(image)
        media_type = answer.json(what).get("mediaType", _IMAGE_TYPES[0])
        self._session(image).put(
            image.path, f"/v2/{image.path}/manifests/{image.tag}", what, answer.content, media_type
        )

    def _checked(self, image: Reference, section: str, name: str) -> Answer:
        answer = self._get(image, f"{section}/{name}", str(image))
        if name.startswith("sha256:") and _digest(answer) != name:
            raise ChaosError(f"cannot read {image}: the registry's answer does not have the digest {name}")
        return answer

    def _get(self, image: Reference, path: str, what: str) -> Answer:
        accept = _MANIFEST_TYPES if path.startswith("manifests") else "*/*"
        return self._session(image).get(image.path, f"/v2/{image.path}/{path}", what, accept)

    def _session(self, image: Reference) -> RegistrySession:
        if (key := f"{image.registry}/{image.path}") not in self._sessions:
            self._sessions[key] = RegistrySession(
                image.registry, self._plain_http, partial(self._find_login, image.path)
            )
        return self._sessions[key]


def _digest(answer: Answer) -> str:
    return f"sha256:{sha256(answer.content).hexdigest()}"


def _parsed(model: type[ModelT], answer: Answer, what: str) -> ModelT:
    try:
        return model.model_validate(answer.json(what))
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise ChaosError(f"cannot read {what}: the registry's answer is malformed at {place}") from None
