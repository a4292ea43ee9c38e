"""A run's place among the others: its Leases, the stops and requests that it heeds, and the lock on each floor."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.lease import DEAD_AFTER_SECONDS, HeldLease
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.coordination.owner import DELETION, is_deleted
from krkn_plugins.coordination.run_key import sweep_keys
from krkn_plugins.coordination.runs import ABORT_REQUEST, FLOOR_LEASE, announce, lift_faults, read_requests, recover
from krkn_plugins.coordination.stop_signal import stop_reason
from krkn_plugins.faults.base.record import Record
from krkn_plugins.faults.journal.undo import UndoStatus
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.policy import Policy
from krkn_plugins.model.words import some

_STOP_POLL_SECONDS = 0.5
_STOP_UNREAD_FOR_AT_MOST_SECONDS = 12
_FLOOR_POLL_SECONDS = 0.1
_FLOOR_WAIT_SECONDS = 60
_LEASE_LOST = "the loss of its lease"


@dataclass(frozen=True)
class Namespaces:
    all: Sequence[str]
    guarded: Sequence[str]
    """Where the run refuses to go on without reading the guards. Elsewhere it heeds those that it can read."""
    leased: Sequence[str]
    homes: Sequence[str]
    """Where it keeps state whatever its scenarios do."""


class RunCoordinator:
    def __init__(
        self,
        api: Api,
        run_id: str,
        namespaces: Namespaces,
        options: RunOptions,
        policies: Sequence[Policy],
        cancel: Cancel,
    ) -> None:
        self._api = api
        self._run_id = run_id
        self._namespaces = namespaces
        self._options = options
        self._cancel = cancel
        self._leases: dict[str, HeldLease] = {}
        self._floor_locks: dict[str, clock.Lock] = {}
        self._reached: list[str] = []
        self._left = clock.new_flag()
        self._subscribers: list[tuple[str, Callable[[Mapping[str, str]], None]]] = []
        self.policies = policies

    def is_guarded(self, namespace: str) -> bool:
        return namespace in self._namespaces.guarded

    def writes_in(self, namespace: str) -> bool:
        return namespace in self._leases

    def was_taken_over(self, namespace: str) -> bool:
        return namespace in self._leases and self._leases[namespace].taken_over

    def holds_lease(self, namespace: str) -> bool:
        """Asks the API server if the heartbeat has lapsed."""
        return namespace not in self._leases or self._leases[namespace].confirm()

    def check_lease(self, namespace: str) -> None:
        """Asked right before each fault, since the heartbeat cannot notice while the process is suspended."""
        if namespace in self._leases and not self._leases[namespace].trusted:
            self._cancel.request(_LEASE_LOST)
            raise Cancelled(_LEASE_LOST)

    def subscribe(self, namespace: str, on_requests: Callable[[Mapping[str, str]], None]) -> None:
        """It gets all requests that are on the run's Lease, twice a second."""
        self._subscribers.append((namespace, on_requests))
        if self._options.aborted_by:
            self._cancel.request(self._options.aborted_by)
        # One may have been left for the process that died, and must be read before anything starts.
        if self._options.continue_run:
            try:
                reason = self._pass_on_requests(namespace)
            except ChaosError as error:
                reason = f"a guard that failed: {error}"
            if reason:
                self._cancel.request(reason)

    def check_stops(self) -> None:
        if reason := self._stop_reason(self._namespaces.all):
            raise Cancelled(reason)

    def enter(self, about: str, continuing: bool = False) -> None:
        for namespace in self._namespaces.leased:
            self._leases[namespace] = self._announce(namespace, about, continuing)
        for namespace in self._namespaces.all:
            self._listen(partial(self._reason_to_end, namespace), self.is_guarded(namespace))

    def reach_into(self, namespaces: Iterable[str]) -> None:
        """A node's fault is about to hit pods there, so from now on the run heeds their stops too."""
        others = [each for each in namespaces if each not in self._namespaces.all]
        if reason := self._stop_reason(others):
            self._cancel.request(reason)
            raise Cancelled(reason)
        if others and not self._reached:
            self._listen(lambda: self._stop_reason(list(self._reached)), fail_closed=True)
        self._reached += (each for each in others if each not in self._reached)

    def leave(self) -> None:
        self._left.set()
        for lease in self._leases.values():
            lease.release()

    def lift_faults_of_dead_runs(self, recorder: Recorder, is_own_leftover: Callable[[Record], bool] | None) -> None:
        """With `is_own_leftover`, also those of the process that this one continues."""
        for namespace in self._leases:
            cleanup = recover(self._api, namespace)
            if is_own_leftover:
                cleanup.undone.extend(lift_faults(self._api, namespace, self._run_id, is_own_leftover))
            for warning in cleanup.unreadable:
                recorder.warn(warning)
            for each in (each for each in cleanup.undone if each.status is not UndoStatus.ABSENT):
                recorder.warn(f"dead run {each.record.run}: {each}")
            if stuck := [str(each.record) for each in cleanup.undone if each.status is UndoStatus.STUCK]:
                raise ChaosError(f"a dead run left its {some(stuck)}; lift it with `recover -n {namespace}`")
            sweep_keys(self._api, namespace)

    @contextmanager
    def floor_lock(self, namespaces: Iterable[str], cancel: Cancel) -> Iterator[Callable[[], bool]]:
        """Only one run at a time counts a namespace's pods and removes some. Yields whether it still holds them all."""
        leases = []
        with ExitStack() as held:
            # In name order, so that two runs cannot wait for each other.
            for namespace in sorted(namespaces):
                lock = self._floor_locks.setdefault(namespace, clock.new_lock())
                while not lock.acquire(timeout=_FLOOR_POLL_SECONDS):
                    cancel.check()
                held.callback(lock.release)
                if self._leases:
                    leases.append(lease := self._take_floor(namespace, cancel))
                    held.callback(lease.release)
            yield lambda: all(lease.trusted for lease in leases)

    def _announce(self, namespace: str, about: str, continuing: bool) -> HeldLease:
        # A new name, so that the last process finds its Lease gone if it was only suspended.
        holder = f"{self._run_id}-{secrets.token_hex(3)}" if continuing else self._run_id
        on_lost, parent = partial(self._cancel.request, _LEASE_LOST), self._options.parent_run_id
        deadline = clock.Deadline(DEAD_AFTER_SECONDS + 3 if continuing else 0)
        while not (lease := announce(self._api, namespace, self._run_id, about, parent, on_lost, holder)):
            if deadline.passed:
                raise ChaosError(f"run {self._run_id} is still going on in namespace {namespace}")
            self._cancel.sleep(_STOP_POLL_SECONDS)
        return lease

    def _take_floor(self, namespace: str, cancel: Cancel) -> HeldLease:
        holder, deadline = f"{self._run_id}-{secrets.token_hex(3)}", clock.Deadline(_FLOOR_WAIT_SECONDS)
        while not (lease := HeldLease.take(self._api, namespace, {"name": FLOOR_LEASE}, holder)):
            if deadline.passed:
                raise ChaosError(f"other runs held the Lease {FLOOR_LEASE} of {namespace} for {_FLOOR_WAIT_SECONDS}s")
            cancel.sleep(_FLOOR_POLL_SECONDS)
        return lease

    def _stop_reason(self, namespaces: Iterable[str]) -> str | None:
        def fails_closed(namespace: str) -> bool:
            return self.is_guarded(namespace) or namespace not in self._namespaces.all

        return next(filter(None, (stop_reason(self._api, each, fails_closed(each)) for each in namespaces)), None)

    def _reason_to_end(self, namespace: str) -> str | None:
        return self._stop_reason([namespace]) or self._pass_on_requests(namespace)

    def _pass_on_requests(self, namespace: str) -> str | None:
        """The reason, if the whole run is asked to abort."""
        requests = read_requests(self._api, namespace, self._run_id) if namespace in self._leases else {}
        for _, on_requests in (each for each in self._subscribers if each[0] == namespace):
            on_requests(requests)
        owner = self._options.owner if namespace in self._namespaces.homes else None
        return DELETION if owner and is_deleted(self._api, namespace, owner) else requests.get(ABORT_REQUEST)

    def _listen(self, reason_to_end: Callable[[], str | None], fail_closed: bool) -> None:
        read_at, problem = clock.monotonic(), "the stop signal could not be read"

        def listen() -> None:
            nonlocal read_at, problem
            while not self._left.wait(_STOP_POLL_SECONDS):
                try:
                    reason, read_at = reason_to_end(), clock.monotonic()
                except Exception as error:
                    problem, denied = explain(error), isinstance(error, ApiError) and error.status == 403
                    reason = f"a guard that failed: {problem}" if denied and fail_closed else None
                if reason:
                    self._cancel.request(reason)
                    return

        def end_if_unread() -> None:
            """On a thread of its own, since the other may be waiting for an answer."""
            while (remaining := read_at + _STOP_UNREAD_FOR_AT_MOST_SECONDS - clock.monotonic()) > 0:
                if self._left.wait(remaining):
                    return
            self._cancel.request(f"a guard that failed: {problem}")

        Task(listen)
        if fail_closed:
            Task(end_if_unread)
