"""The Lease by which a run shows that it is alive, and the taking over of dead runs."""

import secrets
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Api, pinned_to
from krkn_plugins.cluster.lease import DEAD_AFTER_SECONDS, HeldLease, is_dead, silence
from krkn_plugins.cluster.resources import LEASES
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.record import Record
from krkn_plugins.faults.journal.store import read_records
from krkn_plugins.faults.journal.undo import UndoResult, undo_all
from krkn_plugins.model.image import RECORD_LABEL, RUN_LABEL
from krkn_plugins.model.objects import Json

FLOOR_LEASE = "krkn-plugins-floor"
ABORT_REQUEST = "krkn-plugins/abort"
_PARENT_LABEL = "krkn-plugins/parent"
_RUN_LEASE_PREFIX = "krkn-plugins-run-"
_ABOUT_ANNOTATION = "krkn-plugins/about"


@dataclass(frozen=True)
class RunLease:
    run: str
    about: str
    started_at: float
    silence: float
    parent: str | None
    requests: Mapping[str, str]

    @property
    def live(self) -> bool:
        return self.silence <= DEAD_AFTER_SECONDS


def announce(
    api: Api, namespace: str, run: str, about: str, parent: str | None, on_lost: Callable[[], object], holder: str
) -> HeldLease | None:
    metadata = _metadata(run, about)
    metadata["labels"] |= {_PARENT_LABEL: parent} if parent else {}
    return HeldLease.take(api, namespace, metadata, holder, on_lost)


def send_request(api: Api, namespace: str, run: str, request: str, text: str) -> None:
    api.patch(LEASES, namespace, _RUN_LEASE_PREFIX + run, {"metadata": {"annotations": {request: text}}})


def read_requests(api: Api, namespace: str, run: str) -> Mapping[str, str]:
    lease = api.find(LEASES, namespace, _RUN_LEASE_PREFIX + run)
    return dict(lease["metadata"].get("annotations", {})) if lease else {}


def read_runs(api: Api, namespace: str) -> dict[str, RunLease]:
    runs = {}
    for lease in api.list(LEASES, namespace, dict, labelSelector=f"{RECORD_LABEL}=run").items:
        metadata = lease["metadata"]
        if metadata["name"].startswith(_RUN_LEASE_PREFIX):
            run = metadata["name"].removeprefix(_RUN_LEASE_PREFIX)
            annotations, parent = metadata.get("annotations", {}), metadata["labels"].get(_PARENT_LABEL)
            about = annotations.get(_ABOUT_ANNOTATION, "")
            started_at = datetime.fromisoformat(metadata["creationTimestamp"]).timestamp()
            runs[run] = RunLease(run, about, started_at, silence(api, lease), parent, annotations)
    return runs


@dataclass(frozen=True)
class DeadRunCleanup:
    dead: list[str]
    live: list[RunLease]
    undone: list[UndoResult]
    unreadable: list[str]


def recover(api: Api, namespace: str) -> DeadRunCleanup:
    # Records first: a run writes its Lease before any, so a record with no Lease in the later list is dead.
    records = read_records(api, namespace)
    runs = read_runs(api, namespace)
    live = [each for each in runs.values() if each.live]
    newest_first = dict.fromkeys([*(record.run for record in reversed(records.readable) if record.is_fault), *runs])
    dead = [run for run in newest_first if run not in runs or not runs[run].live]
    undone = [each for run in dead for each in take_over(api, namespace, run) or ()]
    if dead:
        _clear_floor(api, namespace)
    return DeadRunCleanup(dead, live, undone, records.unreadable)


def await_heartbeats(api: Api, namespace: str, awaited: Collection[str], longest_silence: float) -> None:
    """Until each of these runs has renewed its Lease, has ended, or has been silent for that long."""
    silences = dict.fromkeys(awaited, 0.0)
    while silences:
        runs = read_runs(api, namespace)
        silences = {
            run: runs[run].silence
            for run, last in silences.items()
            if run in runs and last <= runs[run].silence <= longest_silence
        }
        clock.sleep(0.25 * bool(silences))


def recover_when_silent(api: Api, namespace: str) -> Iterator[DeadRunCleanup]:
    """Again and again while any run is live, but only until one that died just now would count as dead."""
    deadline = clock.monotonic() + DEAD_AFTER_SECONDS + 5
    while True:
        yield (cleanup := recover(api, namespace))
        if not cleanup.live or clock.monotonic() > deadline:
            return
        clock.sleep(0.25)


def take_over(api: Api, namespace: str, run: str, seen_to_die: bool = False) -> list[UndoResult] | None:
    """None if the run turns out to be alive, or someone else takes it first."""
    with holding(api, namespace, run, seen_to_die) as held:
        return lift_faults(api, namespace, run) if held else None


def lift_faults(
    api: Api, namespace: str, run: str, only: Callable[[Record], bool] = lambda _: True
) -> list[UndoResult]:
    records = read_records(api, namespace).readable
    return undo_all(api, [each for each in records if each.run == run and each.is_fault and only(each)])


@contextmanager
def holding(api: Api, namespace: str, run: str, seen_to_die: bool = False) -> Iterator[bool]:
    holder, metadata = f"recovery-{secrets.token_hex(6)}", _metadata(run, "being recovered")
    try:
        lease = HeldLease.take(api, namespace, metadata, holder, known_dead=run if seen_to_die else None)
        held = lease is not None
    except ApiError as error:
        if not error.refused_by_quota:
            raise
        # The run has no Lease, and cannot get one to go on with either. Two undos of one record do no harm.
        lease, held = None, True
    try:
        yield held
    finally:
        if lease:
            lease.release()


def _clear_floor(api: Api, namespace: str) -> None:
    with suppress(ApiError):  # The next run that needs it takes it over anyway.
        lease = api.get(LEASES, namespace, FLOOR_LEASE)
        if is_dead(api, lease):
            api.delete(LEASES, namespace, FLOOR_LEASE, {"preconditions": pinned_to(lease)})


def _metadata(run: str, about: str) -> Json:
    return {
        "name": _RUN_LEASE_PREFIX + run,
        "labels": {RECORD_LABEL: "run", RUN_LABEL: run},
        "annotations": {_ABOUT_ANNOTATION: about},
    }
