"""How a Job fares after a fault. Its pods are meant to end, and one that is Ready may be about to fail. No I/O."""

import math
from collections.abc import Iterable

from krkn_plugins.model.objects import Json, Pod

SETTLE_SECONDS = 10
"""A Job that is still at work counts as back once none of its pods has failed for this long."""


class JobProgress:
    def __init__(self, before: Iterable[Pod]) -> None:
        self._working = {pod.uid: pod for pod in before if pod.live}
        self._lost_last = False
        """The latest of its pods to stop work did not finish it."""
        self._troubled_at = 0.0
        self._was_read = False
        self._pod_failed = False
        self.failure = ""
        """Why it has failed for good."""
        self.completed_at: float | None = None
        self.deleted = False
        """By someone else, with its work neither done nor failed."""

    def see_job(self, job: Json | None, at: float) -> None:
        if job is None:
            # One that was never there is another API group's kind of the same name.
            self.deleted = self._was_read and not (self.failure or self.completed_at or self._pod_failed)
            return
        self._was_read = True
        for condition in (each for each in job.get("status", {}).get("conditions", ()) if each["status"] == "True"):
            if condition["type"] in ("FailureTarget", "Failed"):
                self.failure = condition.get("reason") or "Failed"
            elif condition["type"] in ("SuccessCriteriaMet", "Complete"):
                self.completed_at = self.completed_at or at

    def see_pod(self, pod: Pod, at: float, deleted: bool = False) -> None:
        if pod.live and not (deleted or pod.finished):
            if self._is_down and pod.ready:
                self._troubled_at = at
            self._working[pod.uid] = pod
        elif self._working.pop(pod.uid, None):
            self._lost_last = not pod.finished
            self._pod_failed |= pod.phase == "Failed" and not pod.terminating
            if self._lost_last:
                self._troubled_at = at

    def see_pods(self, pods: Iterable[Pod], at: float) -> None:
        present = {pod.uid: pod for pod in pods}
        for pod in (self._working | present).values():
            self.see_pod(pod, at, deleted=pod.uid not in present)

    @property
    def _is_down(self) -> bool:
        return self._lost_last and not any(pod.ready for pod in self._working.values())

    def settles_at(self, back_at: float) -> float:
        """From when a recovery that was seen `back_at` stands. Never, while no pod works in place of a lost one."""
        if self.failure or self.completed_at or self.deleted:
            return back_at
        if self._is_down:
            return math.inf
        return max(back_at, self._troubled_at) + SETTLE_SECONDS if self._working else back_at
