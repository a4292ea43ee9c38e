"""Makes a repository's images current: builds what changed, verifies it, and pushes it."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import CLIENTS_TAG, IMAGE_ENGINE, tag_of
from krkn_plugins.model.release import with_version
from krkn_plugins.packaging.image_engine import ImageEngine
from krkn_plugins.packaging.labels import FROM_BASE, label_instructions, labels_of, tools_instruction, tools_of
from krkn_plugins.packaging.sources import (
    SOURCE_LABEL,
    Files,
    base_context,
    clients_context,
    default_base,
    fingerprints,
)
from krkn_plugins.packaging.verify.image import check_image
from krkn_plugins.packaging.verify.labels import check_labels
from krkn_plugins.registry.client import RegistryClient
from krkn_plugins.registry.reference import Reference

BASE_TAG = "krkn-plugins-base"
_AT_ONCE = 8


@dataclass
class BuiltImage:
    kind: str
    reference: str
    fingerprint: str
    platform: str
    digest: str | None = None
    """The registry's."""
    local_id: str | None = None


class Builder:
    def __init__(self, repository: str, plain_http: bool, progress: Callable[[str, str], None]) -> None:
        self._engine = ImageEngine(progress)
        self._registry = RegistryClient(plain_http)
        self._repository = repository
        self._progress = progress

    def build(
        self, kinds: Sequence[str], base: str | None, wheelhouse: Path | None, push: bool, platforms: Sequence[str] = ()
    ) -> list[BuiltImage]:
        """Nothing is pushed until everything is built and verified, so a failure leaves the repository as it was."""
        for kind in (each for each in kinds if each != CLIENTS_TAG):
            _refuse(kind, [str(each) for each in check_labels(labels_of(kind)) if each.breaks])
        reuses_pushed = push and len(platforms) < 2
        built = [self._build_for(each or None, kinds, base, wheelhouse, reuses_pushed) for each in platforms or [""]]
        for variants in zip(*built, strict=True) if push else ():
            first, by_platform = variants[0], {each.platform: str(each.local_id) for each in variants}
            first.digest = first.digest or push_all(self._engine, self._registry, first.reference, by_platform)
            self._push_version_tag(first, by_platform)
        return built[0]

    def _push_version_tag(self, image: BuiltImage, by_platform: Mapping[str, str]) -> None:
        reference = with_version(image.reference)
        try:
            self._registry.add_tag(Reference.parse(reference).pinned(image.digest))
        except ChaosError:  # The engine is slower, but may trust a registry that this process does not.
            push_all(self._engine, self._registry, reference, by_platform)

    def _build_for(
        self, platform: str | None, kinds: Sequence[str], base: str | None, wheelhouse: Path | None, in_registry: bool
    ) -> list[BuiltImage]:
        base, files = base or default_base(), base_context()
        base_id = self._engine.obtain(base, platform)
        named = platform or self._engine.platform_of(base_id)
        self._progress("platform", named)
        images = [
            BuiltImage(kind, f"{self._repository}:{tag_of(kind)}", fingerprint, named)
            for kind, fingerprint in fingerprints(kinds, files, base_id, self._repository, named).items()
        ]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(lambda image: self._look_for(image, in_registry), images))
            for image in (each for each in images if each.kind == CLIENTS_TAG and not each.local_id):
                own = clients_context(image.fingerprint)
                image.local_id = build_base(self._engine, image.reference, own, base, wheelhouse, platform)
            if stale := [each for each in images if not each.local_id]:
                common = build_base(self._engine, BASE_TAG, files, base, wheelhouse, platform)
                self._build_all(stale, common, pool, platform)
            self._verify_all([each for each in images if not each.digest and each.kind != CLIENTS_TAG], pool)
        return images

    def _look_for(self, image: BuiltImage, in_registry: bool) -> None:
        local = self._engine.find(image.reference)
        if not local or (local["Config"].get("Labels") or {}).get(SOURCE_LABEL) != image.fingerprint:
            return
        image.local_id = local["Id"]
        self._progress(image.reference, "unchanged")
        with suppress(ChaosError):  # The push will say what is wrong with the registry.
            facts = self._registry.inspect(Reference.parse(image.reference)) if in_registry else None
            # Not by its label, which anyone can copy: what is found here may be signed next.
            if facts and any(each.endswith(f"@{facts.digest}") for each in local["RepoDigests"] or ()):
                image.digest = facts.digest

    def _build_all(
        self, images: Sequence[BuiltImage], common: str, pool: ThreadPoolExecutor, platform: str | None
    ) -> None:
        on_engine = self._engine.has_file(common, IMAGE_ENGINE)
        by_tools: dict[tuple[str, ...], list[BuiltImage]] = {}
        for image in images:
            by_tools.setdefault(tools_of(image.kind), []).append(image)

        given_up = threading.Event()

        def label(base: str, image: BuiltImage) -> None:
            if given_up.is_set():
                return
            text = f"{FROM_BASE}{label_instructions(image.kind, on_engine)}LABEL {SOURCE_LABEL}={image.fingerprint}\n"
            arguments = {"BASE": base, "REPOSITORY": self._repository}
            image.local_id = self._engine.label(image.reference, text, arguments, image.platform)

        def build_those_with(tools: tuple[str, ...]) -> None:
            first, *others = by_tools[tools]
            with_tools = self._with_tools(common, tools, platform)
            with self._engine.named(with_tools, BASE_TAG) as base, ThreadPoolExecutor(_AT_ONCE) as labelling:
                # Builds that start together share no step.
                label(base, first)
                list(labelling.map(partial(label, base), others))

        try:
            list(pool.map(build_those_with, by_tools))
        except BaseException:
            given_up.set()
            raise

    def _with_tools(self, common: str, tools: Sequence[str], platform: str | None) -> str:
        if not tools:
            return common
        tag = f"{BASE_TAG}:" + re.sub(r"[^\w.]+", "-", " ".join(("with", *tools)), flags=re.ASCII)[:128]
        files = {"Containerfile": (FROM_BASE + tools_instruction(tools)).encode()}
        return self._engine.build(tag, files, {"BASE": common}, "host", platform)

    def _verify_all(self, images: Sequence[BuiltImage], pool: ThreadPoolExecutor) -> None:
        # Images with the same files start alike.
        to_start = {self._engine.layers_of(str(each.local_id)): each for each in images}.values()

        def verify(image: BuiltImage) -> None:
            findings = check_image(self._engine.client, str(image.local_id), image in to_start)
            _refuse(image.reference, [str(each) for each in findings if each.breaks])

        list(pool.map(verify, images))


def build_base(
    engine: ImageEngine, tag: str, files: Files, base: str | None, wheelhouse: Path | None, platform: str | None
) -> str:
    wheels = {f"build/wheelhouse/{each.name}": each for each in sorted(wheelhouse.glob("*.whl"))} if wheelhouse else {}
    return engine.build(
        tag, {**files, **wheels}, {"BASE": base or default_base()}, "none" if wheelhouse else "host", platform
    )


def push_all(engine: ImageEngine, registry: RegistryClient, reference: str, by_platform: Mapping[str, str]) -> str:
    """The digest that the tag then has: of the one image, or of an index of them all."""
    digests = {platform: engine.push(reference, image_id) for platform, image_id in by_platform.items()}
    return registry.push_index(Reference.parse(reference), digests) if len(digests) > 1 else digests.popitem()[1]


def _refuse(what: str, problems: list[str]) -> None:
    if problems:
        raise ChaosError(f"{what} would not work in Krkn's clients, so nothing was pushed: {'. '.join(problems)}")
