"""Sees changed workloads become fully available."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import WORKLOADS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import pods_of
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.monitor import KILL_SECONDS, Inbox, ObjectMonitor
from krkn_plugins.faults.base.readiness import ReadyCounts
from krkn_plugins.faults.workloads.changes import Restart, Scale
from krkn_plugins.model.objects import Json, Workload

# A pod that heeds SIGTERM has gone by then.
_PROMPT_EXIT_SECONDS = 2
_EXIT_POLL_SECONDS = 0.2


class WorkloadMonitor(ObjectMonitor):
    """A target that is not a workload is only seen to hold its fault."""

    def __init__(self, before: Mapping[AppliedFault, Workload], inbox: Inbox) -> None:
        super().__init__(inbox)
        self._before = before
        self._seen_down: dict[AppliedFault, float] = {}
        self._seen_gone: set[AppliedFault] = set()
        self._counts = {fault: ReadyCounts(fault.context.recorder, ()) for fault in before}
        for fault, workload in before.items():
            self._counts[fault].track_ready(workload.as_owner, workload.ready_replicas, clock.now())

    def has_taken_effect(self, fault: AppliedFault) -> bool:
        return not isinstance(fault.change, Scale) or fault in self._seen_gone

    def review(self) -> None:
        for fault in (each for each in self._seen_down if each.in_place and each not in self._seen_gone):
            with suppress(ApiError):  # The next review asks again.
                self._look_for_terminating_pods(fault)

    def _look_for_terminating_pods(self, fault: AppliedFault) -> None:
        grace, waited = self._grace_of_terminating_pods(fault), clock.now() - self._seen_down[fault]
        if grace is None or waited > grace + KILL_SECONDS:
            self._seen_gone.add(fault)
        still_serves = grace is not None and _PROMPT_EXIT_SECONDS < waited < grace
        fault.felt_since = None if still_serves else fault.felt_since or clock.now()

    def doubts(self) -> Iterator[str]:
        """A short fault is over before a pod that is slow to stop can be told from one that is slow to be reported."""
        for fault in self._seen_down:
            if not fault.felt_since or fault.in_place or fault in self._seen_gone:
                continue
            lost = f"the pods that {fault.target} lost"
            try:
                if self._was_outlived(fault):
                    yield f"{lost} were still running after the fault; give a longer duration"
            except ApiError as error:
                yield f"{lost} were not seen to exit: {error}"

    def _was_outlived(self, fault: AppliedFault) -> bool:
        while grace := self._grace_of_terminating_pods(fault):
            if (waited := clock.now() - self._seen_down[fault]) > min(grace, _PROMPT_EXIT_SECONDS):
                return waited < grace
            fault.context.cancel.sleep(_EXIT_POLL_SECONDS)
        return False

    def _grace_of_terminating_pods(self, fault: AppliedFault) -> int | None:
        """Such a pod gets no new connection, but may go on answering on those that it has."""
        pods = pods_of(fault.context.api, fault.context.namespace, self._before[fault])
        return max((each.grace_seconds for each in pods if each.terminating and each.phase == "Running"), default=None)

    def expect(self, fault: AppliedFault) -> bool:
        if fault.target.kind in WORKLOADS:
            self._follow_target(fault)
        return fault.target.kind in WORKLOADS

    def _see(self, fault: AppliedFault, current: Json | None, at: float) -> None:
        if fault.target.kind not in WORKLOADS:
            return
        if current is None:
            fault.give_up_recovery("it went away")
            return
        workload = Workload(fault.target.kind, current)
        if fault in self._counts:
            self._counts[fault].track_ready(workload.as_owner, workload.ready_replicas, at)
        if fault.in_place and isinstance(fault.change, Scale) and fault not in self._seen_down:
            # The number in the spec does nothing until the controller has taken the pods out.
            fault.felt_since = None if workload.ready_replicas > fault.change.after else at
            self._seen_down |= {fault: at} if fault.felt_since else {}
        if reason := self._invalid_reason(fault, workload):
            fault.doubt_recovery(reason)
        elif shortfall := workload.shortfall():
            fault.lacks = shortfall
        else:
            fault.recover(at)

    def _invalid_reason(self, fault: AppliedFault, current: Workload) -> str | None:
        """Why the workload being fully available would prove nothing."""
        if not (before := self._before.get(fault)):
            return None
        if isinstance(fault.change, Restart) and fault.change.is_rolled_back(current.json):
            return "someone rolled the restart back"
        if current.replicas < before.replicas:
            return f"someone scaled it from {before.replicas} to {current.replicas} meanwhile"
        return None
