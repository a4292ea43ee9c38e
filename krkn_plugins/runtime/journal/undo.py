"""Carries out undo records. It can be repeated, and no signal or stop interrupts it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto

from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.errors import explain
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.runtime.journal.changes import ChangedByOthers, InPod
from krkn_plugins.runtime.journal.injectors import Ending, NotYet, wind_down
from krkn_plugins.runtime.journal.journal import update
from krkn_plugins.runtime.journal.record import Record

BUDGET_SECONDS = 60
_RETRY_PAUSE_SECONDS = 0.25
# An API server that has just started refuses everyone until it has read its roles and accounts.
_REFUSED_ROUNDS = 20


class Fate(Enum):
    LIFTED = auto()
    LET_STAND = auto()
    ALREADY_BACK = auto()
    """Someone else put the old value back."""
    ABSENT = auto()
    """The object is gone, or bears no stamp."""
    OVERTAKEN = auto()
    """Someone else changed the value. It is theirs now, and the record is closed."""
    STUCK = auto()
    """The record stays, for `recover`."""


@dataclass(frozen=True)
class Undone:
    record: Record
    fate: Fate
    detail: str = ""
    retry: bool = False
    refused: bool = False
    ending: Ending = field(default_factory=Ending)

    @property
    def leftover(self) -> str | None:
        return f"{self.record} is not undone: {self.detail}" if self.fate in (Fate.OVERTAKEN, Fate.STUCK) else None


def undo_all(
    api: Api,
    records: Sequence[Record],
    was_applied: Callable[[Record], bool] = lambda _: False,
    restore: bool = True,
) -> Iterator[Undone]:
    """Newest first. One that fails does not hold up the rest, and is tried again after them.

    Without `restore`, the changes stand, and only their stamps and records go.
    """
    deadline = clock.monotonic() + BUDGET_SECONDS
    pending = list(reversed(records))
    refusals: Counter[str] = Counter()
    while pending:
        again = []
        for record in pending:
            undone = _undo(api, record, was_applied(record), restore)
            refusals[record.name] += undone.refused
            worth_it = undone.retry or (undone.refused and refusals[record.name] < _REFUSED_ROUNDS)
            if worth_it and clock.monotonic() < deadline:
                again.append(record)
            else:
                yield undone
        if pending := again:
            clock.sleep(_RETRY_PAUSE_SECONDS)


def _undo(api: Api, record: Record, was_applied: bool, restore: bool) -> Undone:
    undone = Undone(record, Fate.ABSENT)

    def restored(current: Json) -> Json | None:
        nonlocal undone
        undone, patch = _judge(record, current, was_applied, restore)
        if isinstance(record.change, InPod) and undone.fate in (Fate.LIFTED, Fate.ALREADY_BACK):
            live = Pod.from_json(current).live
            undone = (
                Undone(record, Fate.LIFTED, ending=wind_down(api, record, current))
                if live
                else Undone(record, Fate.ABSENT)
            )
        return None if patch is None else patch | {"metadata": {"labels": {record.stamp_key: None}}}

    try:
        update(api, record, restored)
    except NotYet as why:
        return Undone(record, Fate.STUCK, str(why), retry=True)
    except Exception as error:
        api_error = error if isinstance(error, ApiError) else None
        if not (api_error and api_error.status == 404):
            retry = api_error is not None and (api_error.transient or api_error.status == 409)
            return Undone(record, Fate.STUCK, explain(error), retry, bool(api_error and api_error.status in (401, 403)))
        undone = Undone(record, Fate.ABSENT)
    if undone.fate is not Fate.STUCK:
        # With its stamp gone the record is harmless, and the next run clears it away.
        with suppress(ApiError):
            api.delete(CONFIG_MAPS, record.namespace, record.name, {})
    return undone


def _judge(record: Record, current: Json, was_applied: bool, restore: bool) -> tuple[Undone, Json | None]:
    """What becomes of the record, and the patch for it. Only a matching stamp allows a patch."""
    stamp = current["metadata"].get("labels", {}).get(record.stamp_key)
    if current["metadata"]["uid"] != record.change.target.uid or (stamp is None and not was_applied):
        return Undone(record, Fate.ABSENT), None
    if stamp not in (None, record.stamp_value):
        return Undone(record, Fate.STUCK, f"ConfigMap {record.name} does not match the object's stamp"), None
    if not restore:
        return Undone(record, Fate.LET_STAND), {}
    try:
        patch = record.change.backward(current)
    except ChangedByOthers as error:
        return Undone(record, Fate.OVERTAKEN, str(error)), {} if stamp else None
    if stamp:
        return Undone(record, Fate.LIFTED if patch else Fate.ALREADY_BACK), patch
    if patch:
        return Undone(record, Fate.OVERTAKEN, "someone removed its stamp, so it was not touched"), None
    return Undone(record, Fate.LIFTED), None


def fence(api: Api, record: Record) -> None:
    """Moves the object's version on, so that a patch which was never answered cannot land after its undo."""
    stamp = {"metadata": {"labels": {record.stamp_key: record.stamp_value}}}
    with suppress(ApiError):
        update(api, record, lambda current: stamp if current["metadata"]["uid"] == record.change.target.uid else None)
