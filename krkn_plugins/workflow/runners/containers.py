"""The `docker` runner: one container a scenario."""

import io
import json
import re
import secrets
import tarfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from docker.errors import APIError, ImageNotFound
from docker.models.containers import Container
from docker.types import LogConfig

from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import ScenarioEnded
from krkn_plugins.model.image import IMAGE_KUBECONFIG, IMAGE_UID, RUN_LABEL, tag_of
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.runtime.cancel import in_background
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.workflow.runners.docker_engine import connect_docker, docker_errors
from krkn_plugins.workflow.runners.step_image import Relay, clean_up_after, step_variables

STOP_GRACE_SECONDS = 120
_SIGNAL_AGAIN_SECONDS = 0.5


class DockerRunner:
    def __init__(self, repository: str, presence: Presence) -> None:
        self._presence = presence
        self._repository = repository
        self._image_ids: dict[str, str] = {}

    def prepare(self, scenarios: Sequence[Scenario]) -> list[str]:
        """Pulls each image and pins it, so that a push during the run changes nothing."""
        self._client = connect_docker()
        warnings = []
        for kind in dict.fromkeys(scenario.kind for scenario in scenarios):
            reference = f"{self._repository}:{tag_of(kind)}"
            try:
                with docker_errors(f"pull {reference}"):
                    image = self._client.images.pull(reference)
            except ChaosError as failed_pull:
                try:
                    image = self._client.images.get(reference)
                except ImageNotFound:
                    raise ChaosError(f"{failed_pull}; make it with `images build --push`") from None
                warnings.append(f"using the engine's own copy: {failed_pull}")
            self._image_ids[kind] = str(image.id)
        return warnings

    def run(self, scenario: Scenario, context: Context) -> Result:
        step_run_id, relay = secrets.token_hex(6), Relay(context)
        try:
            with docker_errors(f"run the container of {scenario.name}"):
                result = self._run_container(scenario, context, step_run_id, relay)
        except Cancelled as cancelled:
            result = Result(Verdict.ABORTED, f"ended early by {cancelled}")
        except Exception as error:
            result = Result(Verdict.FAILED, explain(error))
        if not relay.heard_the_end and self._presence.writes_in(scenario.namespace):
            result = clean_up_after(step_run_id, context, result)
        context.recorder.record(ScenarioEnded(*result))
        return result

    def _run_container(self, scenario: Scenario, context: Context, step_run_id: str, relay: Relay) -> Result:
        step = re.sub(r"[^A-Za-z0-9_.]+", "-", context.recorder.subject.step or scenario.name)[:40]
        container = self._client.containers.create(
            self._image_ids[scenario.kind],
            name=f"krkn-plugins-{step}-{step_run_id}",
            environment=step_variables(scenario, context, self._presence.policies, step_run_id),
            labels={RUN_LABEL: context.run_id},
            network_mode="host",
            user=f"{IMAGE_UID}:{IMAGE_UID}",
            cap_drop=["ALL"],
            log_config=LogConfig(type="json-file"),
        )
        exited = threading.Event()
        try:
            # Copied, not mounted: the engine may be on another machine, and no file is left on this one.
            directory, _, name = IMAGE_KUBECONFIG.rpartition("/")
            kubeconfig = json.dumps(context.api.connection.as_kubeconfig()).encode()
            container.put_archive(directory, _archive(name, kubeconfig))
            context.cancel.check()
            container.start()
            with context.cancel.calling(lambda: in_background(lambda: _stop(container, exited))):
                for line in _lines(container.logs(stream=True, follow=True)):
                    relay.hear(line)
                return relay.result(container.wait()["StatusCode"])
        finally:
            exited.set()
            container.remove(force=True, v=True)


def _stop(container: Container, exited: threading.Event) -> None:
    with suppress(APIError):  # It has exited meanwhile.
        # PID 1 drops a signal that comes before it has set its handler, so one is not enough.
        for _ in range(int(STOP_GRACE_SECONDS / _SIGNAL_AGAIN_SECONDS)):
            container.kill("SIGTERM")
            if exited.wait(_SIGNAL_AGAIN_SECONDS):
                return
        container.kill()


def _archive(name: str, content: bytes) -> bytes:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode, entry.uid, entry.gid = len(content), 0o600, IMAGE_UID, IMAGE_UID
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in whole)
    yield rest.decode(errors="replace")
