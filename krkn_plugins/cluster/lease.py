"""Leases: taken by compare-and-swap, kept by heartbeat, and judged by the API server's clock."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

from krkn_plugins.base import clock
from krkn_plugins.cluster.api import Api, pinned_to
from krkn_plugins.cluster.resources import LEASES
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json

DEAD_AFTER_SECONDS = 15
# A holder gives up before anyone else may take over.
_TRUSTED_FOR_SECONDS = 12
_HEARTBEAT_SECONDS = 2


def silence(api: Api, lease: Json) -> float:
    """Seconds since its last heartbeat."""
    heartbeat = lease["spec"].get("renewTime") or lease["metadata"]["creationTimestamp"]
    return api.now() - datetime.fromisoformat(heartbeat).timestamp()


def is_dead(api: Api, lease: Json) -> bool:
    return silence(api, lease) > DEAD_AFTER_SECONDS


class HeldLease:
    def __init__(self, api: Api, lease: Json, on_lost: Callable[[], object]) -> None:
        self._api = api
        self._lease = lease
        self._namespace, self._name = lease["metadata"]["namespace"], lease["metadata"]["name"]
        self._holder = _holder(lease)
        self._on_lost = on_lost
        self.taken_over = False
        """Someone else holds it, or has removed it."""
        self._writing = clock.new_lock()
        self._released = clock.new_flag()
        self._renewed_at = clock.monotonic() - max(0, silence(api, lease))
        clock.start_thread(self._beat)

    @classmethod
    def take(
        cls,
        api: Api,
        namespace: str,
        metadata: Json,
        holder: str,
        on_lost: Callable[[], object] = lambda: None,
        known_dead: str | None = None,
    ) -> Self | None:
        """None if someone else holds it. A holder that is `known_dead` need not have been silent."""
        spec = {"holderIdentity": holder, "leaseDurationSeconds": DEAD_AFTER_SECONDS}
        try:
            lease = api.create(LEASES, namespace, {"metadata": metadata, "spec": spec | _heartbeat(api)})
            return cls(api, lease, on_lost)
        except ApiError as error:
            # A full quota refuses the creation before the API server sees that the Lease exists.
            if error.status != 409 and not error.refused_by_quota:
                raise
            lease = api.find(LEASES, namespace, metadata["name"]) or {}
            if not lease and error.refused_by_quota:
                raise
        if lease and (_holder(lease) == known_dead or is_dead(api, lease)):
            try:
                patch = {"metadata": pinned_to(lease), "spec": spec | _heartbeat(api)}
                lease = api.patch(LEASES, namespace, metadata["name"], patch)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                lease = api.find(LEASES, namespace, metadata["name"]) or {}
        # It is ours after a refusal too, if the answer to an earlier try was lost.
        return cls(api, lease, on_lost) if _holder(lease) == holder else None

    @property
    def trusted(self) -> bool:
        # The monotonic clock stands still while a machine sleeps, so the server's is asked too.
        age = max(clock.monotonic() - self._renewed_at, silence(self._api, self._lease))
        return age < _TRUSTED_FOR_SECONDS and not self.taken_over

    def confirm(self) -> bool:
        """Whether it is trusted, asking the API server if the heartbeat has lapsed."""
        if not self.trusted:
            self._beat_once()
        return self.trusted

    def release(self) -> None:
        """If this fails, the lease just runs out."""
        self._released.set()
        with self._writing, suppress(ChaosError):
            # A request that was left on it has moved its version on.
            current = self._api.get(LEASES, self._namespace, self._name)
            if _holder(current) == self._holder:
                self._api.delete(LEASES, self._namespace, self._name, {"preconditions": pinned_to(current)})

    def _beat(self) -> None:
        while not self.taken_over and not self._released.wait(_HEARTBEAT_SECONDS):
            self._beat_once()

    def _beat_once(self) -> None:
        lapsed = not self.trusted
        with self._writing, suppress(ChaosError):
            if not (self._released.is_set() or self.taken_over):
                self._renew()
        if lapsed or not self.trusted:
            self._on_lost()

    def _renew(self) -> None:
        sent_at = clock.monotonic()
        try:
            try:
                self._patch(self._lease)
            except ApiError as error:
                if error.status != 409:
                    raise
                current = self._api.get(LEASES, self._namespace, self._name)
                if _holder(current) != self._holder:
                    self.taken_over = True
                    return
                self._patch(current)
        except ApiError as error:
            self.taken_over = error.status == 404
            return
        self._renewed_at = sent_at

    def _patch(self, lease: Json) -> None:
        patch = {"metadata": pinned_to(lease), "spec": _heartbeat(self._api)}
        self._lease = self._api.patch(LEASES, self._namespace, self._name, patch)


def _holder(lease: Json) -> str:
    return str(lease.get("spec", {}).get("holderIdentity", ""))


def _heartbeat(api: Api) -> Json:
    return {"renewTime": datetime.fromtimestamp(api.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
