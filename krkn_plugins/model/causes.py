"""From what was seen around a fault to sentences about it, and to its likely cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import NamedTuple, Self

from krkn_plugins.model.events import Diagnosis
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.words import counted, most_common, some

_MOST_LINES = 10
_LONGEST_MESSAGE = 200
_CANNOT_START = ("FailedCreate", "FailedScheduling", "FailedMount", "FailedAttachVolume", "Failed")
_BROKEN_CONNECTIONS = ("connection refused", "connection reset", "connection closed", "no route")


class WarningEvent(NamedTuple):
    at: float
    about: str
    reason: str
    message: str

    @classmethod
    def from_json(cls, event: Json) -> Self:
        times = (event.get("series", {}).get("lastObservedTime"), event.get("lastTimestamp"), event.get("eventTime"))
        at = datetime.fromisoformat(next(filter(None, times), event["metadata"]["creationTimestamp"])).timestamp()
        about = f"{event['involvedObject'].get('kind')} {event['involvedObject'].get('name')}"
        return cls(at, about, event.get("reason", ""), " ".join(event.get("message", "").split())[:_LONGEST_MESSAGE])


@dataclass(frozen=True)
class Evidence:
    measured: Measurements
    pods: Sequence[Pod]
    events: Sequence[WarningEvent]
    clock_offset: float
    """How far the cluster's clock is ahead of this machine's."""
    unread: Sequence[str]

    @property
    def start(self) -> float:
        return self.measured.started_at or 0

    def is_since_the_fault(self, cluster_time: float) -> bool:
        """The cluster's times are in whole seconds."""
        return cluster_time >= int(self.start + self.clock_offset)

    @property
    def restarted(self) -> list[Pod]:
        """Leaving out those that were killed on purpose."""
        killed = {each.target for each in self.measured.started if not each.lifetime.is_held}
        return [each for each in self.pods if self.is_since_the_fault(each.last_exit_at) and each.target not in killed]

    @property
    def warnings(self) -> list[WarningEvent]:
        """Without the run's own."""
        recent = (each for each in self.events if self.is_since_the_fault(each.at) and each.reason != "ChaosInjected")
        return sorted(each for each in recent if "krkn-agent-" not in each.about)


def diagnosis_of(evidence: Evidence) -> Diagnosis:
    def first(lines: Iterator[str]) -> tuple[str, ...]:
        return tuple(islice(dict.fromkeys(lines), _MOST_LINES))

    return Diagnosis(
        cause=next(_causes(evidence), ""),
        errors=first(_errors(evidence)),
        restarts=first(
            f"{each.target} has {counted(each.restarts, 'restart')}; {each.last_exit}" for each in evidence.restarted
        ),
        readiness=first(_readiness(evidence)),
        events=first(f"{each.about}: {each.reason}: {each.message}" for each in evidence.warnings),
        unread=tuple(evidence.unread),
    )


def _errors(evidence: Evidence) -> Iterator[str]:
    if not (errors := evidence.measured.load_errors):
        return
    yield f"requests failed with {most_common(errors.causes, 5)}"
    end = "were still failing when the load ended, at" if errors.never_ended else "ended at"
    times = f"they began at {_time(errors.first_at, evidence)} and {end} {_time(errors.last_at, evidence)}"
    lifted_at = _lifted_at(evidence.measured)
    yield f"{times}; the fault " + (f"was lifted at {_time(lifted_at, evidence)}" if lifted_at else "came at 0.0s")


def _readiness(evidence: Evidence) -> Iterator[str]:
    counts: defaultdict[str, list[str]] = defaultdict(list)
    last: dict[str, int] = {}
    for at, workload, ready in evidence.measured.ready:
        if last.get(workload) != ready:
            counts[workload].append(f"{ready} at {_time(at, evidence)}" if workload in last else str(ready))
        last[workload] = ready
    yield from (f"Ready pods of {name}: {some(each, 8)}" for name, each in counts.items() if len(each) > 1)
    yield from (f"{each.target} is not Ready" for each in evidence.pods if each.live and not each.ready)


def _causes(evidence: Evidence) -> Iterator[str]:
    """The likeliest first."""
    measured, errors, warnings = evidence.measured, evidence.measured.load_errors, evidence.warnings
    if errors and errors.earlier:
        yield f"the app, and not the fault: {errors.earlier} requests had failed before it began"
    bystanders = []
    for pod in evidence.restarted:
        who, own = pod.owner or pod.target, [each.message for each in warnings if each.about == str(pod.target)]
        if "OOMKilled" in pod.last_exit:
            yield f"{who} ran out of memory"
        elif any(each.startswith("Liveness probe") for each in own):
            yield f"the liveness probe of {who} failed under the fault, so the kubelet restarted it"
        elif any(each.target == pod.target for each in measured.started):
            yield f"{who} crashed under the fault: {pod.last_exit}"
        else:
            bystanders.append(f"{who} crashed during the fault: {pod.last_exit}")
    if any(each.not_recovered for each in measured.faults) or (errors and errors.never_ended):
        yield from (f"a new pod could not start: {each.message}" for each in warnings if each.reason in _CANNOT_START)
    slow = "requests waited for the part that was slow, as when a call to it has no timeout or too long a one"
    if measured.failed_checks and all(each.startswith("maxP99") for each in measured.failed_checks):
        yield slow
    if errors and errors.never_ended:
        yield "the app did not get over the fault by itself, as when it never reconnects to a dependency"
    if errors or any(each.startswith(("maxErrorRate", "maxOutage")) for each in measured.failed_checks):
        emptied = (workload for at, workload, ready in measured.ready if not ready and at >= evidence.start)
        yield from (f"{workload} had no Ready pod, so nothing could answer" for workload in emptied)
    if errors:
        main = max(errors.causes, key=errors.causes.__getitem__)
        removed = any(each.target.kind == "Pod" and not each.lifetime.is_held for each in measured.started)
        if main == "timeout":
            yield "requests hung under the fault, as when a call to a dependency has no timeout"
        elif removed and (main in _BROKEN_CONNECTIONS or main.startswith("5")):
            yield "requests went to a pod that had stopped or was not yet ready, as when it does not drain on SIGTERM"
        elif main.startswith("5"):
            yield f"the app passed the fault on to its callers as {main}, with no retry or fallback"
    if any(each.startswith("maxP99") for each in measured.failed_checks):
        yield slow
    # Nothing links these to the fault.
    yield from bystanders


def _lifted_at(measured: Measurements) -> float | None:
    return max((each.ended_at for each in measured.started if each.ended_at), default=None)


def _time(at: float, evidence: Evidence) -> str:
    return f"{max(0, at - evidence.start):.1f}s"
