"""Sees pods that have gone be replaced."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.follower import Changed, Follower, Lost, Relisted, present_in
from krkn_plugins.cluster.resources import JOBS, PODS, WORKLOADS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.monitor import Inbox, Monitor
from krkn_plugins.faults.base.readiness import ReadyCounts
from krkn_plugins.faults.remove_pod.jobs import JobProgress
from krkn_plugins.faults.remove_pod.replacements import Replaced, Replacements
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.measurements import EarlyEnd
from krkn_plugins.model.objects import Json, Owner, Pod, by_owner

_REVISION_LABELS = ("pod-template-hash", "controller-revision-hash")


class PodMonitor(Monitor):
    _follows_victims = False
    """Otherwise there is nothing to see where no victim has a controller."""

    def __init__(
        self, victims: Mapping[AppliedFault, Pod], view: ClusterView, inbox: Inbox, expects_replacement: bool = False
    ) -> None:
        super().__init__(inbox)
        context, before = next(iter(victims)).context, by_owner(view.pods())
        owners = dict.fromkeys(pod.owner for pod in victims.values() if pod.owner)
        self._view = view
        self._victims = victims
        self._expects_replacement = expects_replacement
        self._awaited: defaultdict[str, list[AppliedFault]] = defaultdict(list)
        self._groups = {owner: Replacements(owner, before[owner]) for owner in owners}
        self._desired = {owner: self._desired_now(owner, before[owner]) for owner in owners}
        self._jobs = {owner: JobProgress(before[owner]) for owner in owners if owner.kind == JOBS.kind}
        self._finished_at: dict[str, float] = {}
        self._faults_on: defaultdict[str, list[AppliedFault]] = defaultdict(list)
        for fault, pod in victims.items():
            self._faults_on[pod.uid].append(fault)
        self._reading: Task[None] | None = None
        self._ready = ReadyCounts(context.recorder, owners)
        self._ready.see_all(view.pods())
        if owners or self._follows_victims:
            # The whole namespace, since a replacement need not carry the labels that chose its victim.
            relist = partial(context.api.list, PODS, view.namespace, Pod.from_json)
            watch = partial(context.api.watch, PODS, view.namespace)
            self._follow(PODS, relist, watch, Pod.from_json, self._see, view.pod_listing.version)
        for owner in self._jobs:
            self._follow_job(context.api, owner)

    def expect(self, fault: AppliedFault) -> bool:
        victim = self._victims[fault]
        if victim.uid in self._finished_at:
            self._see_finished(fault)
            return True
        if victim.owner is None and self._expects_replacement:
            fault.give_up_recovery("it has no controller, so nothing will replace it")
            return True
        if victim.owner is None:
            fault.gone_for_good = True
            fault.context.recorder.warn(f"{fault.target} has no controller, so nothing will replace it")
            return False
        fault.lacks = f"{victim.owner} has no Ready pod in its place"
        self._awaited[victim.uid].append(fault)
        self._record(self._groups[victim.owner].expect(victim))
        self._judge_by_job(fault)
        return True

    def settles_at(self, fault: AppliedFault) -> float:
        job = self._job_of(fault)
        return job.settles_at(fault.over_at or 0) if job else 0

    def review(self) -> None:
        """Where no replacement is on its way, the workload may no longer want one."""
        due = [owner for owner, group in self._groups.items() if owner.kind in WORKLOADS and group.is_stalled]
        if due and (not self._reading or self._reading.done()):
            self._reading = Task(partial(self._read_sizes, due))

    def _desired_now(self, owner: Owner, pods: list[Pod]) -> int:
        """That is how many it has, unless a rollout has added some."""
        live = [pod for pod in pods if pod.live]
        if owner.kind in WORKLOADS and len({tuple(map(pod.labels.get, _REVISION_LABELS)) for pod in live}) > 1:
            with suppress(ChaosError):
                return self._view.workload(owner).replicas
        return len(live)

    def _read_sizes(self, owners: list[Owner]) -> None:
        for owner in owners:
            # Without the right to read the workload, only a new pod can show that it is back.
            with suppress(ChaosError):
                self._inbox.put(partial(self._see_size, owner, self._view.workload(owner).replicas))

    def _see_size(self, owner: Owner, replicas: int) -> None:
        group, before = self._groups[owner], self._desired[owner]
        if replicas >= before:
            self._record(group.accept_size(replicas))
            return
        for uid in group.stop_waiting():
            for fault in self._awaited.pop(uid, ()):
                fault.doubt_recovery(f"someone scaled {owner} from {before} to {replicas} meanwhile")

    def _see(self, seen: Changed[Pod] | Relisted[Pod]) -> None:
        if isinstance(seen, Relisted):
            self._ready.see_all(seen.items, seen.at)
            groups = by_owner(seen.items)
            for owner, replacements in self._groups.items():
                self._record(replacements.observe_all(groups[owner], seen.at))
            for owner, job in self._jobs.items():
                job.see_pods(groups[owner], seen.at)
        elif seen.item.owner in self._groups:
            self._ready.see(seen.item, seen.deleted, seen.at)
            self._record(self._groups[seen.item.owner].observe(seen.item, seen.at, seen.deleted))
            if seen.item.owner in self._jobs:
                self._jobs[seen.item.owner].see_pod(seen.item, seen.at, seen.deleted)
        for pod in seen.items if isinstance(seen, Relisted) else [seen.item]:
            for fault in self._faults_on.get(pod.uid, ()) if pod.finished else ():
                self._finished_at.setdefault(pod.uid, seen.at)
                self._see_finished(fault)

    def _see_finished(self, fault: AppliedFault) -> None:
        at = self._finished_at[fault.target.uid]
        fault.end(at, EarlyEnd.FINISHED)
        if fault.early_end is EarlyEnd.TARGET_GONE:  # Its undo found that out first.
            fault.early_end = EarlyEnd.FINISHED
        fault.recover(at)

    def _job_of(self, fault: AppliedFault) -> JobProgress | None:
        owner = self._victims[fault].owner
        return self._jobs.get(owner) if owner else None

    def _follow_job(self, api: Api, owner: Owner) -> None:
        """Without the right to read it, its pods alone tell how it fares."""
        namespace = self._view.namespace

        def pass_on(seen: Changed[Json] | Relisted[Json] | Lost) -> None:
            if not isinstance(seen, Lost):
                found = present_in(seen)
                self._inbox.put(partial(self._see_job, owner, next(iter(found), None), seen.at))
            elif isinstance(seen.error, ApiError) and seen.error.status == 403:
                follower.close()

        read = partial(api.list_one, JOBS, namespace, owner.name)
        watch = partial(api.watch, JOBS, namespace, fieldSelector=f"metadata.name={owner.name}")
        self._followers[owner] = follower = Follower(read, watch, dict, pass_on)
        follower.start()

    def _see_job(self, owner: Owner, job: Json | None, at: float) -> None:
        self._jobs[owner].see_job(job, at)
        for fault in (fault for fault, victim in self._victims.items() if victim.owner == owner):
            self._judge_by_job(fault)

    def _judge_by_job(self, fault: AppliedFault) -> None:
        if not (job := self._job_of(fault)):
            return
        victim = self._victims[fault]
        if job.failure:
            fault.rule_out_recovery(f"{victim.owner} has failed for good: {job.failure}")
        elif job.completed_at:
            fault.recover(job.completed_at)
        elif job.deleted:
            fault.doubt_recovery(f"someone deleted {victim.owner} meanwhile")

    def _record(self, replaced: list[Replaced]) -> None:
        for each in replaced:
            for fault in self._awaited.pop(each.victim_uid, ()):
                fault.recover(each.at, max(0, each.scheduled_at - (fault.recovering_since or 0)), each.by)
