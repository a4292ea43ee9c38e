"""How many replicas are Ready over time, for the report's timeline."""

from collections.abc import Iterable

from krkn_plugins.base import clock
from krkn_plugins.base.event_log import Recorder
from krkn_plugins.model.events import ReadyChanged
from krkn_plugins.model.objects import Owner, Pod


class ReadyCounts:
    def __init__(self, recorder: Recorder, owners: Iterable[Owner]) -> None:
        self._recorder = recorder
        self._pods: dict[Owner, set[str]] = {owner: set() for owner in owners}
        self._recorded: dict[Owner, int] = {}

    def see_all(self, pods: Iterable[Pod], at: float | None = None) -> None:
        self._pods = {owner: set() for owner in self._pods}
        for pod in pods:
            if pod.owner in self._pods and pod.available:
                self._pods[pod.owner].add(pod.uid)
        for owner, ready in self._pods.items():
            self.track_ready(owner, len(ready), at or clock.now())

    def see(self, pod: Pod, deleted: bool, at: float) -> None:
        if pod.owner in self._pods:
            ready = self._pods[pod.owner]
            (ready.add if pod.available and not deleted else ready.discard)(pod.uid)
            self.track_ready(pod.owner, len(ready), at)

    def track_ready(self, owner: Owner, ready: int, at: float) -> None:
        if self._recorded.get(owner) != ready:
            self._recorded[owner] = ready
            self._recorder.record(ReadyChanged(str(owner), ready), at)
