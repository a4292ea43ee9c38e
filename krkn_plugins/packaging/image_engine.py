"""Builds and pushes through the Docker SDK."""

import io
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile

from docker.errors import ImageNotFound

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.packaging.sources import content_of
from krkn_plugins.workflow.runners.docker_engine import connect_docker, docker_errors


class ImageEngine:
    def __init__(self, progress: Callable[[str, str], None]) -> None:
        self.client = connect_docker()
        self._api = self.client.api
        self._progress = progress

    def find(self, image: str) -> Json | None:
        with docker_errors(f"look for {image}"):
            try:
                return self.client.images.get(image).attrs
            except ImageNotFound:
                return None

    def pull(self, image: str) -> str:
        """Its ID."""
        self._progress(image, "pulling")
        with docker_errors(f"pull {image}"):
            return str(self.client.images.pull(image).id)

    def build(self, tag: str, files: Mapping[str, Path | bytes], arguments: dict[str, str], network: str) -> str:
        with docker_errors(f"build {tag}"), TemporaryFile() as context:
            with tarfile.open(fileobj=context, mode="w") as archive:
                for name, source in files.items():
                    content = content_of(source)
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

    def push(self, reference: str) -> str:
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
