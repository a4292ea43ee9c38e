"""Builds and pushes the images through the Docker SDK."""

import io
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import tag_of
from krkn_plugins.model.objects import Json
from krkn_plugins.packaging.labels import containerfile_of, tools_of
from krkn_plugins.workflow.runners.docker_engine import connect_docker, docker_errors

BASE_TAG = "krkn-plugins-base"
_PACKAGE = Path(__file__).parent.parent
_CONTEXT = Path(__file__).parent / "context"
_AT_ONCE = 4


@dataclass(frozen=True)
class BuiltImage:
    reference: str
    digest: str | None
    """None until it is pushed."""


class Builder:
    def __init__(self, repository: str, progress: Callable[[str, str], None]) -> None:
        self._api = connect_docker().api
        self._repository = repository
        self._progress = progress

    def build(self, kinds: Sequence[str], base: str | None, wheelhouse: Path | None, push: bool) -> list[BuiltImage]:
        """Nothing is pushed until everything is built, so a failed build leaves the repository as it was."""
        arguments = {"BASE": base} if base else {}
        common = self._build(BASE_TAG, _base_context(wheelhouse), arguments, "none" if wheelhouse else "host")

        def build_kind(kind: str) -> str:
            reference = f"{self._repository}:{tag_of(kind)}"
            files = {"Containerfile": containerfile_of(kind).encode()}
            self._build(
                reference, files, {"BASE": common, "REPOSITORY": self._repository}, "host" if tools_of(kind) else "none"
            )
            return reference

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            # One of each set of tools first, so that the others share its layer.
            list(pool.map(build_kind, {tools_of(kind): kind for kind in kinds if tools_of(kind)}.values()))
            references = list(pool.map(build_kind, kinds))
        return [BuiltImage(each, self._push(each) if push else None) for each in references]

    def _build(self, tag: str, files: Mapping[str, Path | bytes], arguments: dict[str, str], network: str) -> str:
        with docker_errors(f"build {tag}"), TemporaryFile() as context:
            with tarfile.open(fileobj=context, mode="w") as archive:
                for name, source in files.items():
                    content = source.read_bytes() if isinstance(source, Path) else source
                    entry = tarfile.TarInfo(name)
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
            context.seek(0)
            messages = self._api.build(
                fileobj=context,
                custom_context=True,
                dockerfile="Containerfile",
                tag=tag,
                buildargs=arguments,
                network_mode=network,
                rm=True,
                forcerm=True,
                decode=True,
            )
            # The ID is taken from the stream, since another build may move the tag.
            image_id = ""
            for message in _checked(messages, f"build {tag}"):
                if built := re.fullmatch(r"Successfully built (\w+)\s*", message.get("stream", "")):
                    image_id = built[1]
                for line in message.get("stream", "").splitlines():
                    if line.strip() and not line.startswith((" --->", "Removing intermediate")):
                        self._progress(tag, line)
            return image_id or tag

    def _push(self, reference: str) -> str:
        digest = None
        with docker_errors(f"push {reference}"):
            for message in _checked(self._api.push(reference, stream=True, decode=True), f"push {reference}"):
                status = message.get("status", "")
                if " digest: " in status:
                    digest = status.partition(" digest: ")[2].split()[0]
                elif status == "Pushed" or status.startswith("The push"):
                    self._progress(reference, f"{status} {message.get('id', '')}".strip())
        if not digest:
            raise ChaosError(f"cannot push {reference}: the engine ended without a digest")
        return str(digest)


def _checked(messages: Iterable[Json], doing: str) -> Iterator[Json]:
    # The engine answers 200 and puts a failure in the stream.
    for message in messages:
        if failure := message.get("error") or message.get("errorDetail", {}).get("message"):
            raise ChaosError(f"cannot {doing}: {failure.strip()}")
        yield message


def _base_context(wheelhouse: Path | None) -> dict[str, Path]:
    """Laid out as the repository is, from the installed package."""
    files = {
        "Containerfile": _CONTEXT / "Containerfile",
        "run.sh": _CONTEXT / "run.sh",
        "requirements/image.txt": _CONTEXT / "image.txt",
    }
    for path in sorted(_PACKAGE.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            files[f"krkn_plugins/{path.relative_to(_PACKAGE)}"] = path
    if wheelhouse:
        files |= {f"build/wheelhouse/{wheel.name}": wheel for wheel in sorted(wheelhouse.glob("*.whl"))}
    return files
