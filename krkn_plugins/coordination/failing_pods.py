"""The Events in which an audit that ended early names the pods that it may have left failing."""

from collections.abc import Iterator
from typing import NamedTuple

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import EVENTS, PODS
from krkn_plugins.cluster.transport import ignoring
from krkn_plugins.model.image import RUN_LABEL
from krkn_plugins.model.objects import Pod

LEFT_FAILING = "ChaosLeftFailing"
NOT_SEEN_TO_RECOVER = "ChaosRecoveryUnseen"


class FailingPod(NamedTuple):
    run: str
    text: str
    was_seen_failing: bool


def read_failing_pods(api: Api, namespace: str) -> Iterator[FailingPod]:
    """Those that have not been replaced since. A cluster keeps an Event for about an hour."""
    with ignoring(403):  # Whoever may stop a run need not have the right to read these.
        events = [
            event
            for reason in (LEFT_FAILING, NOT_SEEN_TO_RECOVER)
            for event in api.list(EVENTS, namespace, dict, fieldSelector=f"reason={reason}").items
        ]
        live = {each.uid for each in api.list(PODS, namespace, Pod.from_json).items if each.live} if events else set()
        for event in events:
            pod, run = event["involvedObject"], event["metadata"].get("labels", {}).get(RUN_LABEL, "")
            if pod.get("uid") in live:
                text = f"run {run}: Pod {pod['name']} {event.get('message')}"
                yield FailingPod(run, text, event["reason"] == LEFT_FAILING)
