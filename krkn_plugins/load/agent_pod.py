"""A short-lived pod from which load and probes leave, so that they can use the names of Services."""

import secrets
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol

from krkn_plugins.base import clock
from krkn_plugins.base.event_log import EventLog
from krkn_plugins.base.tasks import Task, in_parallel
from krkn_plugins.cluster.admission import create_pod
from krkn_plugins.cluster.attachment import TAKES_INPUT
from krkn_plugins.cluster.resources import CONFIG_MAPS, POD_LOGS, PODS, SECRETS, Permission, may
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.journal.store import record_change
from krkn_plugins.faults.journal.undo import undo_faults
from krkn_plugins.faults.objects.actions import Create
from krkn_plugins.load.agent import Listener, order_for
from krkn_plugins.load.agent_manifest import CONTAINER, HEARTBEAT_ANNOTATION, agent_manifest
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.measurements import FaultState
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_state import start_obstacle, state_of, with_advice
from krkn_plugins.model.secret import without_secrets
from krkn_plugins.model.spec import Spec
from krkn_plugins.runtime.secret_values import reveal

_HEARTBEAT_SECONDS = 5
_POLL_SECONDS = 0.2
_OBSTACLES = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerError")


def agent_permissions(job: Json) -> set[Permission]:
    own = may(PODS, "create", "get", "patch", "delete") | may(POD_LOGS, "get") | may(CONFIG_MAPS, "create", "delete")
    return own | (may(SECRETS, "create") if without_secrets(job, lambda _: "")[1] else set())


class Agent(Protocol):
    """What does one job in the cluster."""

    def create(self, load_mebibytes: int) -> None: ...

    def await_start(self) -> None: ...

    def remove(self) -> str: ...


AgentFor = Callable[[Context, Spec, Listener[Any], Callable[[str], None]], Agent]


class AgentPod:
    """It is recorded like any fault, and ends by itself if the run stops renewing an annotation on it."""

    def __init__(
        self,
        context: Context,
        job: Spec,
        listener: Listener[Any],
        on_end: Callable[[str], None],
        takes_input: bool = False,
    ) -> None:
        self._context, self._listener, self._on_end, self._takes_input = context, listener, on_end, takes_input
        self._job, self._secrets = without_secrets(job.as_data(), reveal)
        self.name = f"krkn-agent-{context.run_id}-{secrets.token_hex(3)}"
        self._removed = clock.new_flag()
        self._follower: Task[None] | None = None
        self._fault: AppliedFault | None = None
        self._bad_exit = ""

    def create(self, load_mebibytes: int) -> None:
        context, order = self._context, order_for(self._listener.work, self._job)
        action = Create(PODS, agent_manifest(self.name, order, bool(self._secrets), context))
        if self._takes_input:
            action.manifest["spec"]["containers"][0].update(TAKES_INPUT)
        # It is not a target, so it stays out of the report.
        quiet = replace(context, recorder=replace(context.recorder, log=EventLog([])))
        self._fault = fault = AppliedFault(quiet, action.target, action.verb, Lifetime.TICK, context.cancel.check)
        record_change(fault, action.change(context))
        create_pod(lambda pod: Create(PODS, pod).start(fault), action.manifest, load_mebibytes)
        if self._secrets and fault.state is FaultState.ACTIVE:
            uid = context.api.get(PODS, context.namespace, self.name)["metadata"]["uid"]
            owner = {"apiVersion": "v1", "kind": "Pod", "name": self.name, "uid": uid}
            data = {name: b64encode(value.encode()).decode() for name, value in self._secrets.items()}
            context.api.create(
                SECRETS, context.namespace, {"metadata": {"name": self.name, "ownerReferences": [owner]}, "data": data}
            )
        context.recorder.note(f"starts the pod {self.name}, to send from inside the cluster")
        Task(self._beat)
        self._follower = Task(self._follow)

    def await_start(self) -> None:
        assert self._follower
        context, listener, deadline = self._context, self._listener, clock.Deadline(self._context.options.start_timeout)
        while not listener.has_heard:
            context.cancel.check()
            if has_ended := self._follower.wait(_POLL_SECONDS):
                self._follower.result()
            if listener.has_heard:
                return
            obstacle = start_obstacle(context.api.get(PODS, context.namespace, self.name), CONTAINER) or ""
            if has_ended or deadline.passed or obstacle.startswith(_OBSTACLES):
                why = obstacle or with_advice(listener.last_text)
                raise ChaosError(f"the pod {self.name}, from which requests were to leave, did not start: {why}")

    def remove(self) -> str:
        """Returns once the pod has said all that it has to, and has gone. The answer is what was left behind."""
        if fault := self._fault:
            fault.settle()
            if fault.unanswered:
                fault.leave_unsettled()
            else:
                # While it starts it drops SIGTERM, as PID 1, and would then send for all of its grace period.
                if fault.state is FaultState.ACTIVE and not self._listener.has_heard:
                    with suppress(ChaosError):
                        self._context.api.delete(PODS, self._context.namespace, self.name, {"gracePeriodSeconds": 1})
                undo_faults(self._context.api, [fault])
        self._removed.set()
        if self._follower:
            self._follower.wait(_HEARTBEAT_SECONDS)
        self._listener.close()
        last_words = self._listener.error or self._listener.last_text or self._bad_exit
        if self._listener.has_heard and last_words and not self._listener.has_heard_the_end:
            self._context.recorder.warn(f"the pod {self.name} ended with: {last_words}")
        return fault.leftover if fault else ""

    def _beat(self) -> None:
        while not self._removed.wait(_HEARTBEAT_SECONDS):
            with suppress(ChaosError):
                patch = {"metadata": {"annotations": {HEARTBEAT_ANNOTATION: str(clock.now())}}}
                self._context.api.patch(PODS, self._context.namespace, self.name, patch)

    def _follow(self) -> None:
        try:
            self._read_log()
        except ChaosError as error:
            self._listener.error = str(error)
            raise
        finally:
            self._on_end(self._listener.error or self._bad_exit)

    def _read_log(self) -> None:
        api, namespace = self._context.api, self._context.namespace
        while not self._removed.is_set():
            try:
                # Asked first, so that the log is then read to its end.
                pod = api.get(PODS, namespace, self.name)
                for line in api.log_lines(namespace, self.name, CONTAINER):
                    self._listener.hear(line)
                ended = state_of(pod, CONTAINER).get("terminated")
                if ended and ended.get("exitCode"):
                    self._bad_exit = f"exit status {ended['exitCode']} ({ended.get('reason', 'Error')})"
                if ended is not None or pod["status"].get("phase") == "Failed":
                    return
            except ApiError as error:
                if error.status == 404 and self._listener.has_heard:
                    return
            self._removed.wait(_POLL_SECONDS)


@contextmanager
def running(pods: Sequence[Agent], leftovers: list[str], load_mebibytes: int = 0) -> Iterator[None]:
    try:
        for pod in pods:
            pod.create(load_mebibytes)
        for pod in pods:
            pod.await_start()
        yield
    finally:
        leftovers += filter(None, in_parallel(lambda pod: pod.remove(), pods, len(pods)))
