"""A short-lived pod of the run's own. It is recorded like any fault."""

import secrets
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from krkn_plugins.base import clock
from krkn_plugins.base.event_log import EventLog
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.admission import create_pod
from krkn_plugins.cluster.resources import CONFIG_MAPS, PODS, SECRETS, Permission, may
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.journal.store import record_change
from krkn_plugins.faults.journal.undo import undo_faults
from krkn_plugins.faults.objects.actions import Create
from krkn_plugins.load.agent_manifest import CONTAINER, HEARTBEAT_ANNOTATION, pod_manifest
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.measurements import FaultState
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_state import start_obstacle
from krkn_plugins.model.secret import Secret, without_secrets

HEARTBEAT_SECONDS = 5
POLL_SECONDS = 0.2
PULL_ERRORS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def own_pod_permissions(job: Json) -> set[Permission]:
    own = may(PODS, "create", "get", "patch", "delete") | may(CONFIG_MAPS, "create", "delete")
    return own | (may(SECRETS, "create") if without_secrets(job, lambda _: "")[1] else set())


class OwnPod:
    """It is to end by itself if the run stops renewing an annotation on it."""

    def __init__(self, context: Context, purpose: str = "to send from inside the cluster") -> None:
        self._context, self._purpose = context, purpose
        self.name = f"krkn-agent-{context.run_id}-{secrets.token_hex(3)}"
        self.removed = clock.new_flag()
        self._fault: AppliedFault | None = None

    def create(
        self,
        own: Json,
        grace_seconds: int,
        values: Mapping[str, str],
        given: Mapping[str, Secret],
        load_mebibytes: int,
        spec: Json | None = None,
    ) -> None:
        """Its variables are the `values`, through a Secret that goes with it, and those that are `given`."""
        context = self._context
        manifest = pod_manifest(self.name, own, grace_seconds, given, bool(values), context)
        action = Create(PODS, manifest | {"spec": manifest["spec"] | (spec or {})})
        # It is not a target, so it stays out of the report.
        quiet = replace(context, recorder=replace(context.recorder, log=EventLog([])))
        self._fault = fault = AppliedFault(quiet, action.target, action.verb, Lifetime.TICK, context.cancel.check)
        record_change(fault, action.change(context))
        create_pod(lambda pod: Create(PODS, pod).start(fault), action.manifest, load_mebibytes)
        if values and fault.state is FaultState.ACTIVE:
            uid = context.api.get(PODS, context.namespace, self.name)["metadata"]["uid"]
            owner = {"apiVersion": "v1", "kind": "Pod", "name": self.name, "uid": uid}
            data = {name: b64encode(value.encode()).decode() for name, value in values.items()}
            context.api.create(
                SECRETS, context.namespace, {"metadata": {"name": self.name, "ownerReferences": [owner]}, "data": data}
            )
        context.recorder.note(f"starts the pod {self.name}, {self._purpose}")
        Task(self._beat)

    def read(self) -> Json:
        return self._context.api.get(PODS, self._context.namespace, self.name)

    def obstacle(self) -> tuple[str | None, bool]:
        """What keeps it from starting, if anything does, and whether that will last."""
        obstacle = start_obstacle(self.read(), CONTAINER)
        said = obstacle or ""
        # Its own Secret comes a moment after it.
        lacks_a_secret = said.startswith("CreateContainerConfigError") and self.name not in said
        return obstacle, lacks_a_secret or said.startswith((*PULL_ERRORS, "CreateContainerError"))

    def remove(self, at_once: bool) -> str:
        """Returns once it has gone. The answer is what was left behind."""
        if fault := self._fault:
            fault.settle()
            if fault.unanswered:
                fault.leave_unsettled()
            else:
                # While it starts it drops SIGTERM, as PID 1, and would then send for all of its grace period.
                if fault.state is FaultState.ACTIVE and at_once:
                    with suppress(ChaosError):
                        self._context.api.delete(PODS, self._context.namespace, self.name, {"gracePeriodSeconds": 1})
                undo_faults(self._context.api, [fault])
        self.removed.set()
        return fault.leftover if fault else ""

    def _beat(self) -> None:
        while not self.removed.wait(HEARTBEAT_SECONDS):
            with suppress(ChaosError):
                patch = {"metadata": {"annotations": {HEARTBEAT_ANNOTATION: str(clock.now())}}}
                self._context.api.patch(PODS, self._context.namespace, self.name, patch)
