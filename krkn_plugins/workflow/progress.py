"""A workflow's progress as the cluster keeps it: one ConfigMap, which `status` and `--continue` read."""

import gzip
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.writes import version_of
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.event_lines import from_line
from krkn_plugins.model.events import ScenarioEnded
from krkn_plugins.model.image import RECORD_LABEL, RUN_LABEL
from krkn_plugins.model.judge import judge_workflow
from krkn_plugins.model.objects import Json
from krkn_plugins.model.options import RunId
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.workflow.engine.state import Checkpoint
from krkn_plugins.workflow.resolved import short_id

KEPT_SECONDS = 24 * 3600
_DATA_KEY = "record.json.gz"
_CHANGES_KEY = "changes.json.gz"
"""In a large workflow, the steps that have changed since the whole was written. It is a Progress too."""
_LARGEST_STORED = 900_000
_SAVE_ATTEMPTS = 3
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
    held: dict[str, list[str]] | None = None
    """The undo records that each step has left for the workflow's end. The first release stored no such list."""

    @property
    def name(self) -> str:
        return f"krkn-plugins-workflow-{self.run}-{short_id(self.workflow)[:6]}"

    @property
    def ended(self) -> bool:
        return self.checkpoint.overall.phase.ended

    def steps_with(self, verdict: Verdict) -> list[str]:
        return [name for name, step in self.checkpoint.steps.items() if step.verdict is verdict]


def read_progress(api: Api, namespace: str, run: str | None = None) -> list[Progress]:
    """Oldest first. What this release cannot read is left out."""
    selector = f"{RECORD_LABEL}=workflow" + (f",{RUN_LABEL}={run}" if run else "")
    found = api.list(CONFIG_MAPS, namespace, _read, labelSelector=selector).items
    return sorted(filter(None, found), key=lambda each: each.checkpoint.overall.started_at or each.saved_at)


def sweep_progress(api: Api, namespace: str) -> None:
    for each in read_progress(api, namespace):
        if each.ended and api.now() - each.saved_at > KEPT_SECONDS:
            api.remove(CONFIG_MAPS, namespace, each.name)


class ProgressWriter:
    """Each save is pinned to a version that was read under the run's Lease, so a stale process overwrites nothing."""

    def __init__(self, api: Api, namespace: str, holds_lease: Callable[[], bool]) -> None:
        self._api = api
        self._namespace = namespace
        self._holds_lease = holds_lease
        self._version: str | None = None

    def save(self, progress: Progress, only_changes: bool = False) -> None:
        """With `only_changes`, it holds just the steps that differ from the last save without."""
        body = _config_map(replace(progress, saved_at=self._api.now()), only_changes)
        if self._version is None and progress.saved_at:
            self._read_version(progress)
        for attempts_left in reversed(range(_SAVE_ATTEMPTS)):
            if not self._holds_lease():
                raise ChaosError("the run's Lease has lapsed")
            try:
                self._version = version_of(self._write(body))
                return
            except ApiError as error:
                # An earlier save may have landed with its answer lost.
                if (error.status != 409 and not error.refused_by_quota) or not attempts_left:
                    raise
            self._read_version(progress)

    def _read_version(self, progress: Progress) -> None:
        selector = f"{RECORD_LABEL}=workflow,{RUN_LABEL}={progress.run}"
        found = self._api.list(CONFIG_MAPS, self._namespace, dict, labelSelector=selector).items
        self._version = next((version_of(each) for each in found if each["metadata"]["name"] == progress.name), None)

    def _write(self, body: Json) -> Json:
        if self._version is None:
            if _DATA_KEY not in body["binaryData"]:
                raise ChaosError(f"someone has deleted ConfigMap {body['metadata']['name']}")
            return self._api.create(
                CONFIG_MAPS, self._namespace, body | {"binaryData": {_DATA_KEY: body["binaryData"][_DATA_KEY]}}
            )
        pinned = body | {"metadata": body["metadata"] | {"resourceVersion": self._version}}
        return self._api.patch(CONFIG_MAPS, self._namespace, body["metadata"]["name"], pinned)


def _config_map(progress: Progress, only_changes: bool) -> Json:
    packed = _packed(progress)
    if len(packed) > _LARGEST_STORED:
        packed = _packed(replace(progress, history={name: lines[-1:] for name, lines in progress.history.items()}))
    text = b64encode(packed).decode()
    return {
        "metadata": {"name": progress.name, "labels": {RECORD_LABEL: "workflow", RUN_LABEL: progress.run}},
        "binaryData": {_CHANGES_KEY: text} if only_changes else {_DATA_KEY: text, _CHANGES_KEY: None},
    }


def _packed(progress: Progress) -> bytes:
    return gzip.compress(_format().dump_json(progress, exclude_none=True), compresslevel=3)


def _read(stored: Json) -> Progress | None:
    try:
        progress = _unpacked(stored["binaryData"][_DATA_KEY])
        if changes := stored["binaryData"].get(_CHANGES_KEY):
            progress = _with_changes(progress, _unpacked(changes))
    except (KeyError, zlib.error, ValidationError):
        return None
    return _with_verdicts(progress) if progress.name == stored["metadata"]["name"] else None


def _unpacked(text: str) -> Progress:
    return _format().validate_json(zlib.decompressobj(wbits=31).decompress(b64decode(text), _LARGEST_READ))


def _with_changes(whole: Progress, changes: Progress) -> Progress:
    checkpoint = replace(changes.checkpoint, steps={**whole.checkpoint.steps, **changes.checkpoint.steps})
    return replace(changes, checkpoint=checkpoint, history=whole.history | changes.history)


def _with_verdicts(progress: Progress) -> Progress:
    """The first release kept a step's verdict only in its last event line, and mostly none for the workflow."""
    if progress.held is not None:
        return progress
    steps = dict(progress.checkpoint.steps)
    for name, lines in progress.history.items():
        with suppress(ChaosError):
            _, fact = (lines and from_line(lines[-1])) or (0, None)
            if isinstance(fact, ScenarioEnded) and name in steps and steps[name].phase.ended:
                steps[name] = replace(steps[name], verdict=fact.verdict)
    parts = [progress.verdict, *(each.verdict for each in steps.values())]
    verdict = judge_workflow(progress.checkpoint.overall.phase, parts) if progress.ended else None
    return replace(progress, checkpoint=replace(progress.checkpoint, steps=steps), verdict=verdict)


@cache
def _format() -> TypeAdapter[Progress]:
    return TypeAdapter(Progress)
