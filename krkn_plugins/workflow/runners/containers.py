"""The `docker` runner: one container a step."""

import io
import tarfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

from docker import DockerClient
from docker.errors import APIError, ImageNotFound, NotFound
from docker.models.containers import Container
from docker.types import LogConfig

from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import IMAGE_KUBECONFIG, IMAGE_UID, RUN_LABEL
from krkn_plugins.model.words import lines_of
from krkn_plugins.registry.reference import DEFAULT_REGISTRY, Reference
from krkn_plugins.workflow.runners.backend import STEP_TOKEN, STOP_GRACE_SECONDS, Image, Payload, Place
from krkn_plugins.workflow.runners.docker_engine import connect_docker, docker_errors, login_for

_SIGNAL_AGAIN_SECONDS = 1


class DockerBackend:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @cached_property
    def _client(self) -> DockerClient:
        return connect_docker()

    def start(self, place: Place, image: Image, payload: Payload, foreign: bool) -> None:
        with docker_errors(f"start the container of {place.step_name}"):
            container = self._client.containers.create(
                image.run_as,
                name=place.name,
                environment={**payload.variables, **payload.secrets},
                labels=place.labels,
                network_mode="host",
                # As under krknctl, a foreign image keeps its own user.
                user=None if foreign else f"{IMAGE_UID}:{IMAGE_UID}",
                cap_drop=None if foreign else ["ALL"],
                log_config=LogConfig(type="json-file"),
            )
            # Copied, not mounted: the engine may be on another machine, and no file is left on this one.
            kubeconfig = self._connection.as_kubeconfig_file(STEP_TOKEN if payload.token else None)
            token = {STEP_TOKEN: payload.token} if payload.token else {}
            container.put_archive("/", _archive({IMAGE_KUBECONFIG: kubeconfig, **token, **payload.files}))
            container.start()

    def follow(self, place: Place, on_line: Callable[[str], None], cancel: Cancel) -> int | None:
        exited = threading.Event()
        with docker_errors(f"follow the container of {place.step_name}"):
            container = self._client.containers.get(place.name)
            if container.status == "created":
                raise ChaosError("its run died before it had started the container")
            try:
                with cancel.calling(lambda: Task(lambda: _stop(container, exited))):
                    for line in lines_of(container.logs(stream=True, follow=True)):
                        on_line(line)
                    return int(container.wait()["StatusCode"])
            finally:
                exited.set()

    def replace_token(self, place: Place, token: bytes) -> None:
        with docker_errors(f"write to the container {place.name}"):
            self._client.api.put_archive(place.name, "/", _archive({STEP_TOKEN: token}))

    def remove(self, place: Place) -> None:
        with docker_errors(f"remove the container {place.name}"), suppress(NotFound):
            _remove(self._client.containers.get(place.name))


def pull_image(reference: Reference) -> Image:
    client, warning = connect_docker(), None
    try:
        with docker_errors(f"pull {reference}"):
            image = client.images.pull(
                reference.name, tag=reference.digest or reference.tag, auth_config=login_for(reference.name)
            )
    except ChaosError as failed_pull:
        try:
            image = client.images.get(str(reference))
        except ImageNotFound:
            raise failed_pull from None
        warning = f"using the engine's own copy: {failed_pull}"
    # The engine leaves Docker Hub's name out.
    name = reference.name.removeprefix(f"{DEFAULT_REGISTRY}/").removeprefix("library/")
    pulled = (each for each in image.attrs.get("RepoDigests") or () if each.startswith(f"{name}@"))
    return Image(str(image.id), reference.digest or next(pulled, "").partition("@")[2] or None, image.labels, warning)


def remove_step_containers(run_id: str) -> Iterator[str]:
    with docker_errors("remove containers"):
        for container in connect_docker().containers.list(all=True, filters={"label": f"{RUN_LABEL}={run_id}"}):
            _remove(container)
            yield str(container.name)


def _remove(container: Container) -> None:
    if container.status == "running":
        container.stop(timeout=STOP_GRACE_SECONDS)
    container.remove(force=True, v=True)


def _stop(container: Container, exited: threading.Event) -> None:
    with suppress(APIError):  # It has exited meanwhile.
        # PID 1 drops a signal that comes before it has set its handler, so one is not enough.
        for _ in range(STOP_GRACE_SECONDS // _SIGNAL_AGAIN_SECONDS):
            container.kill("SIGTERM")
            if exited.wait(_SIGNAL_AGAIN_SECONDS):
                return
        container.kill()


def _archive(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            # Readable by whichever user the image has. Nothing else is in the container.
            entry.size, entry.mode, entry.uid, entry.gid = len(content), 0o644, IMAGE_UID, IMAGE_UID
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
