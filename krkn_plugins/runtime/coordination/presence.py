"""A run's place among the others: its Leases, its ear for stop signals, and its turn at the floor."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.base.tasks import in_background
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.lease import DEAD_AFTER_SECONDS, HeldLease
from krkn_plugins.cluster.resources import Permission
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.policy import Policy
from krkn_plugins.model.words import some
from krkn_plugins.runtime.coordination.needs import Needs
from krkn_plugins.runtime.coordination.owner import DELETION, is_deleted
from krkn_plugins.runtime.coordination.run_key import sweep_keys
from krkn_plugins.runtime.coordination.runs import (
    ABORT_REQUEST,
    FLOOR_LEASE,
    announce,
    lift_faults,
    read_requests,
    recover,
)
from krkn_plugins.runtime.coordination.stop_signal import stop_reason
from krkn_plugins.runtime.journal.journal import Journal
from krkn_plugins.runtime.journal.undo import Fate

_STOP_POLL_SECONDS = 0.5
_DEAF_FOR_AT_MOST_SECONDS = 12
_FLOOR_POLL_SECONDS = 0.1
_FLOOR_WAIT_SECONDS = 60
_LEASE_LOST = "the loss of its lease"


class Presence:
    def __init__(self, api: Api, run_id: str, needs: Needs, policies: Sequence[Policy], cancel: Cancel) -> None:
        self._api = api
        self._run_id = run_id
        self._needs = needs
        self._cancel = cancel
        self._leases: dict[str, HeldLease] = {}
        self._floor_turns = {namespace: clock.new_lock() for namespace in needs.namespaces}
        self._left = clock.new_flag()
        self.policies = policies
        self.journal = Journal(api)
        self._subscribers: list[tuple[str, Callable[[Mapping[str, str]], None]]] = []

    def is_guarded(self, namespace: str) -> bool:
        return namespace in self._needs.guarded

    def writes_in(self, namespace: str) -> bool:
        return namespace in self._leases

    def was_taken_over(self, namespace: str) -> bool:
        return namespace in self._leases and self._leases[namespace].taken_over

    def subscribe(self, namespace: str, hear: Callable[[Mapping[str, str]], None]) -> None:
        """`hear` gets all requests that are on the run's Lease, twice a second."""
        self._subscribers.append((namespace, hear))
        if self._needs.options.aborted_by:
            self._cancel.request(self._needs.options.aborted_by)
        # One may have been left for the process that died, and must be heard before anything starts.
        if self._needs.options.continue_run:
            try:
                reason = self._pass_on_requests(namespace)
            except ChaosError as error:
                reason = f"a guard that failed: {error}"
            if reason:
                self._cancel.request(reason)

    def enter(self, about: str, continuing: bool = False) -> None:
        """Refuses, with nothing written, if a right is missing or a stop is set."""
        writes = not self._needs.dry and (self._needs.guarded or self._needs.options.uncoordinated)
        self._cancel.interruptible(partial(self._check_stops_and_rights, check_rights=bool(writes)))
        for namespace in self._needs.guarded if writes else ():
            self._leases[namespace] = self._announce(namespace, about, continuing)
        for namespace in self._needs.namespaces:
            in_background(partial(self._listen_for_stop, namespace))

    def _announce(self, namespace: str, about: str, continuing: bool) -> HeldLease:
        # A new name, so that the last process finds its Lease gone if it was only suspended.
        holder = f"{self._run_id}-{secrets.token_hex(3)}" if continuing else self._run_id
        on_lost, parent = partial(self._cancel.request, _LEASE_LOST), self._needs.options.parent_run_id
        deadline = clock.monotonic() + (DEAD_AFTER_SECONDS + 3 if continuing else 0)
        while not (lease := announce(self._api, namespace, self._run_id, about, parent, on_lost, holder)):
            if clock.monotonic() > deadline:
                raise ChaosError(f"run {self._run_id} is still going on in namespace {namespace}")
            self._cancel.sleep(_STOP_POLL_SECONDS)
        return lease

    def leave(self) -> None:
        self._left.set()
        for lease in self._leases.values():
            lease.release()

    def lift_faults_of_dead_runs(self, recorder: Recorder, own_too: bool) -> None:
        for namespace in self._leases:
            recovery = recover(self._api, namespace)
            if own_too:
                recovery.undone.extend(lift_faults(self._api, namespace, self._run_id))
            for warning in recovery.unreadable:
                recorder.warn(warning)
            for each in recovery.undone:
                if each.fate is not Fate.ABSENT:
                    recorder.warn(f"dead run {each.record.run}: {each.leftover or f'undid the {each.record}'}")
            if stuck := [str(each.record) for each in recovery.undone if each.fate is Fate.STUCK]:
                raise ChaosError(f"a dead run left its {some(stuck)}; lift it with `recover -n {namespace}`")
            sweep_keys(self._api, namespace)

    def check_lease(self, namespace: str) -> None:
        """Asked right before each fault, since the heartbeat cannot notice while the process is suspended."""
        if namespace in self._leases and not self._leases[namespace].trusted:
            self._cancel.request(_LEASE_LOST)
            raise Cancelled(_LEASE_LOST)

    @contextmanager
    def floor_turn(self, namespace: str, cancel: Cancel) -> Iterator[Callable[[], bool]]:
        """Only one run at a time counts pods and removes some. Yields whether the turn still holds."""
        while not self._floor_turns[namespace].acquire(timeout=_FLOOR_POLL_SECONDS):
            cancel.check()
        lease = None
        try:
            lease = self._take_floor(namespace, cancel) if namespace in self._leases else None
            yield lambda: lease is None or lease.trusted
        finally:
            if lease:
                lease.release()
            self._floor_turns[namespace].release()

    def _take_floor(self, namespace: str, cancel: Cancel) -> HeldLease:
        holder = f"{self._run_id}-{secrets.token_hex(3)}"
        deadline = clock.monotonic() + _FLOOR_WAIT_SECONDS
        while not (lease := HeldLease.take(self._api, namespace, {"name": FLOOR_LEASE}, holder)):
            if clock.monotonic() > deadline:
                raise ChaosError(f"other runs held the Lease {FLOOR_LEASE} for {_FLOOR_WAIT_SECONDS}s")
            cancel.sleep(_FLOOR_POLL_SECONDS)
        return lease

    def _check_stops_and_rights(self, check_rights: bool) -> None:
        try:
            if check_rights and (missing := self._needs.missing_rights(self._api)):
                advice = "`krkn-plugins rbac` prints the Role that grants them"
                raise ChaosError(f"missing permissions: {'; '.join(missing)}. {advice}")
            for namespace in self._needs.namespaces:
                if reason := self._stop_reason(namespace):
                    raise Cancelled(reason)
        except ApiError as error:
            if error.status not in (0, 401):
                raise
            # No request can succeed, so name the ones that matter and not whichever came first.
            namespace, permissions = next(iter(self._needs.permissions().items()), ("", set()))
            wanted = some((each.described(namespace) for each in sorted(permissions, key=_pods_first)), 2)
            raise ChaosError(f"cannot {wanted or 'start'}: {error.detail}") from None

    def _stop_reason(self, namespace: str) -> str | None:
        return stop_reason(self._api, namespace, fail_closed=self.is_guarded(namespace))

    def _pass_on_requests(self, namespace: str) -> str | None:
        """The reason, if the whole run is asked to abort."""
        requests = read_requests(self._api, namespace, self._run_id) if namespace in self._leases else {}
        for _, hear in (each for each in self._subscribers if each[0] == namespace):
            hear(requests)
        owner = self._needs.options.owner if namespace in self._needs.homes else None
        return DELETION if owner and is_deleted(self._api, namespace, owner) else requests.get(ABORT_REQUEST)

    def _listen_for_stop(self, namespace: str) -> None:
        heard_at = clock.monotonic()
        while not self._left.wait(_STOP_POLL_SECONDS):
            try:
                reason = self._stop_reason(namespace) or self._pass_on_requests(namespace)
                heard_at = clock.monotonic()
            except Exception as error:
                denied = isinstance(error, ApiError) and error.status == 403
                deaf = denied or clock.monotonic() - heard_at > _DEAF_FOR_AT_MOST_SECONDS
                reason = f"a guard that failed: {explain(error)}" if deaf and self.is_guarded(namespace) else None
            if reason:
                self._cancel.request(reason)
                return


def _pods_first(permission: Permission) -> tuple[bool, Permission]:
    return not permission.resource.plural.startswith("pods"), permission
