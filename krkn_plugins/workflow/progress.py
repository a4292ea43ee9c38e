"""A workflow's progress as the cluster keeps it: one ConfigMap, which `status` and `--continue` read."""

import gzip
import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.event_lines import from_line
from krkn_plugins.model.events import ScenarioEnded
from krkn_plugins.model.image import RECORD_LABEL, RUN_LABEL
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunId
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.workflow.engine.state import Checkpoint
from krkn_plugins.workflow.resolved import short_id

KEPT_SECONDS = 24 * 3600
_DATA_KEY = "record.json.gz"
_LARGEST_STORED = 900_000
_LARGEST_READ = 64 * 2**20


@dataclass(frozen=True)
class Progress:
    version: Literal[1]
    run: RunId
    workflow: str
    generation: int
    inputs: str
    """A digest of the documents. They are not stored: whoever continues brings them."""
    seed: int
    runner: str
    namespaces: list[str]
    """Those of its steps."""
    saved_at: float = 0
    digests: dict[str, str] = field(default_factory=dict)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    verdict: Verdict | None = None
    history: dict[str, list[str]] = field(default_factory=dict)
    """The event lines of each step's finished attempts, so that a continued run reports their victims."""

    @property
    def name(self) -> str:
        return f"krkn-plugins-workflow-{self.run}-{short_id(self.workflow)[:6]}"

    @property
    def ended(self) -> bool:
        return self.checkpoint.overall.phase.ended

    @property
    def skipped_steps(self) -> list[str]:
        """Those whose last attempt injected nothing, on purpose."""
        last = {name: from_line(lines[-1]) for name, lines in self.history.items() if lines}
        ends = {name: found[1] for name, found in last.items() if found}
        return [name for name, end in ends.items() if isinstance(end, ScenarioEnded) and end.verdict is Verdict.SKIPPED]


def read_progress(api: Api, namespace: str, run: str | None = None) -> list[Progress]:
    """Oldest first. What this release cannot read is left out."""
    selector = f"{RECORD_LABEL}=workflow" + (f",{RUN_LABEL}={run}" if run else "")
    found = api.list(CONFIG_MAPS, namespace, _read, labelSelector=selector).items
    return sorted(filter(None, found), key=lambda each: each.checkpoint.overall.started_at or each.saved_at)


def sweep_progress(api: Api, namespace: str) -> None:
    for each in read_progress(api, namespace):
        if each.ended and api.now() - each.saved_at > KEPT_SECONDS:
            api.remove(CONFIG_MAPS, namespace, each.name)


def save_progress(api: Api, namespace: str, progress: Progress, exists: bool) -> None:
    """Only the holder of the run's Lease may call this."""
    progress = replace(progress, saved_at=api.now())
    packed = _packed(progress)
    if len(packed) > _LARGEST_STORED:
        packed = _packed(replace(progress, history={name: lines[-1:] for name, lines in progress.history.items()}))
    body = {
        "metadata": {"name": progress.name, "labels": {RECORD_LABEL: "workflow", RUN_LABEL: progress.run}},
        "binaryData": {_DATA_KEY: b64encode(packed).decode()},
    }
    try:
        if not exists:
            api.create(CONFIG_MAPS, namespace, body)
            return
    except ApiError as error:
        if error.status != 409:
            raise
    api.patch(CONFIG_MAPS, namespace, progress.name, body)


def _packed(progress: Progress) -> bytes:
    return gzip.compress(_format().dump_json(progress, exclude_none=True), compresslevel=3)


def _read(stored: Json) -> Progress | None:
    try:
        packed = b64decode(stored["binaryData"][_DATA_KEY])
        progress = _format().validate_json(zlib.decompressobj(wbits=31).decompress(packed, _LARGEST_READ))
    except (KeyError, zlib.error, ValidationError):
        return None
    return progress if progress.name == stored["metadata"]["name"] else None


@cache
def _format() -> TypeAdapter[Progress]:
    return TypeAdapter(Progress)
