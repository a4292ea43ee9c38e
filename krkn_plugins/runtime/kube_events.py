"""Tells whoever looks at a target, with `kubectl describe` or a dashboard, that its trouble is on purpose."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import EVENTS, Resource
from krkn_plugins.faults.base.action import Action
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import RUN_LABEL
from krkn_plugins.model.objects import Target


def post_events(actions: Sequence[Action], context: Context) -> None:
    """A run does not need them, so the first that is refused ends them with a warning."""
    subject = context.recorder.subject
    try:
        for action in actions:
            message = f"{action.verb} by {subject.kind} {subject.name}, in run {context.run_id}"
            namespace = action.namespace or subject.namespace
            post_event(context, action.target_resource, namespace, action.target, "ChaosInjected", message)
    except ChaosError as error:
        context.recorder.warn(f"no Event tells of the fault: {error}")


def post_event(context: Context, resource: Resource, namespace: str, target: Target, reason: str, message: str) -> None:
    now = datetime.fromtimestamp(clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    event = {
        "metadata": {
            "name": f"krkn-plugins.{context.run_id}.{secrets.token_hex(8)}",
            "labels": {RUN_LABEL: context.run_id},
        },
        # A node's Event would belong in `default`, where this run may not write.
        "involvedObject": {
            "apiVersion": resource.api_version,
            "namespace": namespace,
            "kind": target.kind,
            "name": target.name,
            "uid": target.uid,
        },
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": "krkn-plugins"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
    context.api.create(EVENTS, namespace, event)
