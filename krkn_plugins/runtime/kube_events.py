"""Tells whoever looks at a target, with `kubectl describe` or a dashboard, that its trouble is on purpose."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import EVENTS
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import RUN_LABEL


def post_events(actions: Sequence[Action], context: Context) -> None:
    """A run does not need them, so the first that is refused ends them with a warning."""
    subject, now = context.recorder.subject, datetime.fromtimestamp(clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    for action in actions:
        target, namespace = action.target, action.namespace or subject.namespace
        event = {
            "metadata": {
                "name": f"krkn-plugins.{context.run_id}.{secrets.token_hex(8)}",
                "labels": {RUN_LABEL: context.run_id},
            },
            # A node's Event would belong in `default`, where this run may not write.
            "involvedObject": {
                "apiVersion": action.target_resource.api_version,
                "namespace": namespace,
                "kind": target.kind,
                "name": target.name,
                "uid": target.uid,
            },
            "type": "Warning",
            "reason": "ChaosInjected",
            "message": f"{action.verb} by {subject.kind} {subject.name}, in run {context.run_id}",
            "source": {"component": "krkn-plugins"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            context.api.create(EVENTS, namespace, event)
        except ChaosError as error:
            context.recorder.warn(f"no Event tells of the fault: {error}")
            return
