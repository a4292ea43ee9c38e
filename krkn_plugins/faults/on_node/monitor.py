"""Sees what a fault does to a node and its pods, and sees them come back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.follower import Changed, Relisted, present_in
from krkn_plugins.cluster.resources import JOBS, NODES, PODS, everywhere
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.monitor import Inbox, Monitor
from krkn_plugins.faults.base.readiness import ReadyCounts
from krkn_plugins.faults.remove_pod.replacements import Replaced, Replacements
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.events import Eviction, NodeObserved
from krkn_plugins.model.image import STEP_LABEL
from krkn_plugins.model.judge import TOLERANCE_SECONDS
from krkn_plugins.model.measurements import EarlyEnd
from krkn_plugins.model.node import Node, Resident
from krkn_plugins.model.objects import Json, Owner, Pod, by_owner
from krkn_plugins.model.words import counted, some

# The control plane gives a silent node 40s or 50s by default, and looks every 5s.
_NOT_READY_ADVICE = "give a duration of at least 70s"
_LOOK_SECONDS = 2


@dataclass
class Watched:
    residents: Sequence[Resident]
    must_turn_not_ready: bool
    earlier_pressures: set[str]
    must_leave: frozenset[str] = frozenset()
    """The UIDs of those that have not recovered for as long as they are still there."""
    tolerating: set[str] = field(default_factory=set)
    """The UIDs of those that should outlast a taint. They are watched in case it is lifted late."""
    node: Node | None = None
    """Since the fault started."""
    not_ready_at: float | None = None
    pressures: dict[str, None] = field(default_factory=dict)
    healthy_since: float | None = None
    failed_earlier: set[str] | None = None
    other_failures: dict[str, None] = field(default_factory=dict)
    """Of pods that were not Ready on it at the start, and so may have failed anyway."""


class NodeMonitor(Monitor):
    """A node is back once it is Ready, and so is each of its pods or that one's replacement."""

    def __init__(self, watched: Mapping[AppliedFault, Watched], view: ClusterView, inbox: Inbox) -> None:
        super().__init__(inbox)
        context = next(iter(watched)).context
        residents = [each for found in watched.values() for each in found.residents]
        self._watched, self._home = watched, view.namespace
        self._latest: dict[str, Resident | None] = {each.pod.uid: each for each in residents}
        self._evicted_at: dict[str, float] = {}
        self._failed: set[str] = set()
        self._context = context
        self._looking: Task[None] | None = None
        self._look_at = clock.Deadline(_LOOK_SECONDS)
        self._replaced: dict[str, Replaced] = {}
        self._groups: dict[tuple[str, Owner | None], Replacements] = {}
        at_home = (each.pod.owner for each in residents if each.namespace == self._home and each.pod.owner)
        self._ready = ReadyCounts(context.recorder, at_home)
        self._ready.see_all(view.pods())
        for namespace in {self._home, *(each.namespace for each in residents)}:
            pods = view.elsewhere(namespace).pod_listing
            groups = by_owner(pods.items)
            for owner in {each.pod.owner for each in residents if each.namespace == namespace and each.pod.owner}:
                self._groups[namespace, owner] = Replacements(owner, groups[owner])
            relist = partial(context.api.list, PODS, namespace, Resident.from_json)
            watch = partial(context.api.watch, PODS, namespace)
            self._follow(namespace, relist, watch, Resident.from_json, partial(self._see_pods, namespace), pods.version)

    def observe(self, fault: AppliedFault) -> None:
        api, name = fault.context.api, fault.target.name
        self._follow_node(fault)
        on_it = {"fieldSelector": f"spec.nodeName={name}", "labelSelector": f"!{STEP_LABEL}"}
        relist = partial(api.list, everywhere(PODS), None, Resident.from_json, **on_it)
        watch = partial(api.watch, everywhere(PODS), None, **on_it)
        self._follow((fault, PODS), relist, watch, Resident.from_json, partial(_note_failures, self._watched[fault]))

    def _follow_node(self, fault: AppliedFault) -> None:
        api, name = fault.context.api, fault.target.name
        read = partial(api.list_one, NODES, "", name)
        watch = partial(api.watch, NODES, None, fieldSelector=f"metadata.name={name}")
        self._follow(fault, read, watch, dict, partial(self._see_node, fault))

    def review(self) -> None:
        """A node under stress still takes new pods. One that is cut off cannot start them."""
        stressed = [each for each in self._watched if each.in_place and not each.cuts_off_a_node]
        if stressed and self._look_at.passed and (not self._looking or self._looking.done()):
            self._look_at, self._looking = clock.Deadline(_LOOK_SECONDS), Task(partial(self._find_opt_outs, stressed))

    def _find_opt_outs(self, faults: Sequence[AppliedFault]) -> None:
        def give_way(fault: AppliedFault, resident: Resident) -> None:
            if fault.in_place:
                raise Cancelled(f"{_named(resident)}, which opts out and has come to {fault.target}")

        view = ClusterView(self._context.api, self._home)
        with suppress(ChaosError):  # The next look asks again.
            for fault in faults:
                node = self._watched[fault].node
                for each in view.residents(node) if node else ():
                    pod, there = each.pod, view.elsewhere(each.namespace)
                    if pod.uid not in self._latest and (pod.opts_out or (pod.owner and there.opted_out(pod.owner))):
                        self._inbox.put(partial(give_way, fault, each))

    def doubts(self) -> Iterator[str]:
        for fault, watched in self._watched.items():
            if watched.other_failures:
                yield f"{some(watched.other_failures, 3)} failed on {fault.target}, perhaps through the fault"
            if fault.noticed_after > TOLERANCE_SECONDS:
                yield f"the run learnt of the {fault} {fault.noticed_after:.0f}s late, so its checks may have missed it"
            if fault.started_at and watched.must_turn_not_ready and watched.not_ready_at is None:
                yield f"{fault.target} never turned NotReady, so no pod felt the fault; {_NOT_READY_ADVICE}"

    def expect(self, fault: AppliedFault) -> bool:
        if fault.early_end is EarlyEnd.TARGET_GONE:
            fault.give_up_recovery("it went away")
        self._judge(clock.now())
        return True

    def close(self) -> None:
        super().close()
        for observed in self._observations():
            self._context.recorder.record(observed)

    def remarks(self) -> Iterator[str]:
        yield from map(str, self._observations())
        spared = {uid for watched in self._watched.values() for uid in watched.tolerating} - set(self._evicted_at)
        residents = (each for found in self._watched.values() for each in found.residents if each.pod.uid not in spared)
        if hit := dict.fromkeys(f"{each.pod.owner or each.pod.target} of {each.namespace}" for each in residents):
            yield f"the pods that met it were of {some(hit)}"

    def _observations(self) -> Iterator[NodeObserved]:
        for fault, watched in self._watched.items():
            # A node is watched only once its fault is known to have started.
            if (start := fault.started_at) is None or fault.noticed_after > TOLERANCE_SECONDS:
                continue
            evictions = []
            for each in (each for each in watched.residents if each.pod.uid in self._evicted_at):
                seconds, replaced = round(self._evicted_at[each.pod.uid] - start, 3), self._replaced.get(each.pod.uid)
                back = (replaced.by, round(replaced.at - start, 3)) if replaced else ()
                evictions.append(Eviction(each.namespace, each.pod.name, seconds, *back))
            not_ready_after = None if watched.not_ready_at is None else round(watched.not_ready_at - start, 3)
            yield NodeObserved(fault.target, not_ready_after, tuple(watched.pressures), tuple(evictions))

    def _see_node(self, fault: AppliedFault, seen: Changed[Json] | Relisted[Json]) -> None:
        found = present_in(seen)
        watched = self._watched[fault]
        watched.node = node = next((each for each in map(Node.from_json, found) if each.target == fault.target), None)
        if node is None:
            fault.end(seen.at, EarlyEnd.TARGET_GONE)
            fault.give_up_recovery("it went away")
            return
        if not node.ready and watched.not_ready_at is None:
            watched.not_ready_at = seen.at
            fault.context.recorder.note(f"{fault.target} is NotReady")
        watched.pressures |= dict.fromkeys(each for each in node.pressures if each not in watched.earlier_pressures)
        self._judge(seen.at)

    def _see_pods(self, namespace: str, seen: Changed[Resident] | Relisted[Resident]) -> None:
        if isinstance(seen, Changed):
            self._see_pod(seen.item, seen.deleted, seen.at)
        else:
            listed = {each.pod.uid for each in seen.items}
            for each in seen.items:
                self._see_pod(each, False, seen.at)
            for last in list(self._latest.values()):
                if last and last.namespace == namespace and last.pod.uid not in listed:
                    # It went while nothing was watching, and so may have been evicted.
                    self._see_eviction(last, seen.at)
                    self._see_pod(last, True, seen.at)
        self._judge(seen.at)

    def _see_pod(self, resident: Resident, deleted: bool, at: float) -> None:
        pod = resident.pod
        if resident.namespace == self._home:
            self._ready.see(pod, deleted, at)
            for fault in (each for each in self._watched if each.record and each.record.stamp.container == pod.name):
                fault.injector_ended = deleted or not pod.live or pod.name in pod.ended_ephemeral_containers
        if self._latest.get(pod.uid):
            self._latest[pod.uid] = resident if pod.live and not deleted else None
            if resident.is_evicted and not self._latest[pod.uid]:
                self._see_eviction(resident, at)
            elif _has_failed(pod):
                self._failed.add(pod.uid)
                self._await_replacement(resident)
        if group := self._groups.get((resident.namespace, pod.owner)):
            self._replaced |= {each.victim_uid: each for each in group.observe(pod, at, deleted)}

    def _see_eviction(self, resident: Resident, at: float) -> None:
        pod = resident.pod
        self._evicted_at[pod.uid] = at
        self._context.recorder.note(f"{_named(resident)} is evicted from Node {pod.node}")
        self._await_replacement(resident)

    def _await_replacement(self, resident: Resident) -> None:
        if group := self._groups.get((resident.namespace, resident.pod.owner)):
            self._replaced |= {each.victim_uid: each for each in group.expect(resident.pod)}

    def _judge(self, at: float) -> None:
        for fault, watched in self._watched.items():
            if fault.started_at is None:
                continue
            if restarted := [_named(each) for each in watched.residents if self._has_restarted(each.pod)]:
                fault.restarts = (
                    f"had {counted(len(restarted), 'pod')} with a restart or a failure: {some(restarted, 3)}"
                )
            if lacks := list(self._lacks(watched)):
                fault.lacks, watched.healthy_since = some(lacks, 3), None
            else:
                watched.healthy_since = watched.healthy_since or at
                if self._is_from_after(fault, watched):
                    fault.recover(watched.healthy_since)

    def _has_restarted(self, before: Pod) -> bool:
        """One that was failing already is not the fault's doing."""
        now = self._latest[before.uid]
        return before.ready and (before.uid in self._failed or bool(now and now.pod.restarts > before.restarts))

    def _is_from_after(self, fault: AppliedFault, watched: Watched) -> bool:
        """The stamp goes only once the kubelet has answered again, by removing the injector's pod."""
        return bool(fault.record and watched.node and fault.record.stamp.key not in watched.node.touched.labels)

    def _lacks(self, watched: Watched) -> Iterator[str]:
        if not (watched.node and watched.node.ready):
            yield "it is not Ready"
        for each in (each for each in watched.residents if each.pod.ready):
            uid, group = each.pod.uid, self._groups.get((each.namespace, each.pod.owner))
            if now := self._latest[uid]:
                if not now.pod.ready:
                    yield f"{_named(each)} is not Ready"
                elif uid in watched.must_leave:
                    yield f"{_named(each)} has not been evicted"
            elif uid in self._evicted_at or uid in self._failed:
                if uid not in self._replaced:
                    no_pod = f"{each.pod.owner} has no Ready pod" if each.pod.owner else "no controller puts a pod"
                    what = "failed" if uid in self._failed else "was evicted"
                    yield f"{_named(each)} {what}, and {no_pod} in its place"
            elif group and group.has_new_pod_pending:
                # It finished or was deleted, and its workload may want no other.
                yield f"{_named(each)} has gone, and a new pod of {each.pod.owner} is not Ready"


def _has_failed(pod: Pod) -> bool:
    """A Job deletes its pods when it fails as a whole, as at its deadline."""
    if pod.terminating:
        return bool(pod.owner and pod.owner.kind == JOBS.kind and pod.phase != "Succeeded")
    return pod.phase == "Failed"


def _note_failures(watched: Watched, seen: Changed[Resident] | Relisted[Resident]) -> None:
    failed = [each for each in (seen.items if isinstance(seen, Relisted) else [seen.item]) if _has_failed(each.pod)]
    was_ready = {each.pod.uid: each.pod.ready for each in watched.residents}
    if watched.failed_earlier is None:
        watched.failed_earlier = {each.pod.uid for each in failed} - was_ready.keys()
    for each in failed:
        if each.pod.uid not in watched.failed_earlier and not was_ready.get(each.pod.uid):
            watched.other_failures[_named(each)] = None


def _named(resident: Resident) -> str:
    return f"{resident.pod.target} of {resident.namespace}"
