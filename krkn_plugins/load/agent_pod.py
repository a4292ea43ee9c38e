"""A short-lived pod from which load and probes leave, so that they can use the names of Services."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task, in_parallel
from krkn_plugins.cluster.attachment import TAKES_INPUT
from krkn_plugins.cluster.resources import POD_LOGS, PODS, Permission, may
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import Job, JobT, Listener, MessageT, Work, order_for
from krkn_plugins.load.agent_manifest import CONTAINER, agent_container, grace_seconds_for, variable_for
from krkn_plugins.load.own_pod import HEARTBEAT_SECONDS, POLL_SECONDS, PULL_ERRORS, OwnPod, own_pod_permissions
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.image import lacking_clients
from krkn_plugins.model.objects import Json
from krkn_plugins.model.pod_state import state_of, with_advice
from krkn_plugins.model.secret import Secret, secrets_in_the_cluster, without_secrets
from krkn_plugins.runtime.secret_values import reveal

_BRIEF_SECONDS = 30


def agent_permissions(job: Json) -> set[Permission]:
    return own_pod_permissions(job) | may(POD_LOGS, "get")


def as_a_variable(secret: Secret) -> Json:
    return {"env": variable_for(secret)}


class Agent(Protocol):
    """What does one job in the cluster."""

    def create(self, load_mebibytes: int) -> None: ...

    def await_start(self) -> None: ...

    def remove(self, hurry: bool = False) -> str: ...


AgentFor = Callable[[Context, Job, Listener[Any], Callable[[str], None]], Agent]


class AgentPod:
    def __init__(
        self,
        context: Context,
        job: Job,
        listener: Listener[Any],
        on_end: Callable[[str], None],
        takes_input: bool = False,
    ) -> None:
        self._context, self._listener, self._on_end, self._takes_input = context, listener, on_end, takes_input
        self._job, self._pod = job, OwnPod(context)
        self.name = self._pod.name
        self._follower: Task[None] | None = None
        self._bad_exit = ""

    def create(self, load_mebibytes: int) -> None:
        job = self._job
        data, values = without_secrets(job.as_data(), reveal, as_a_variable)
        own = agent_container(job, order_for(self._listener.work, data), self._context)
        given = {variable_for(each): each for each in secrets_in_the_cluster(job).values()}
        own |= TAKES_INPUT if self._takes_input else {}
        self._pod.create(own, grace_seconds_for(job), values, given, load_mebibytes)
        self._follower = Task(self._follow)

    def await_start(self) -> None:
        assert self._follower
        context, listener, deadline = self._context, self._listener, clock.Deadline(self._context.options.start_timeout)
        while not listener.has_heard:
            context.cancel.check()
            if has_ended := self._follower.wait(POLL_SECONDS):
                self._follower.result()
            if listener.has_heard:
                return
            obstacle, will_last = self._pod.obstacle()
            if has_ended or deadline.passed or will_last:
                why = obstacle or with_advice(listener.last_text)
                if self._job.needs_clients and why.startswith(PULL_ERRORS):
                    why = f"{lacking_clients(context.options.repository)} ({why})"
                raise ChaosError(f"the pod {self.name}, from which requests were to leave, did not start: {why}")

    def remove(self, hurry: bool = False) -> str:
        """Returns once the pod has said all that it has to, and has gone. The answer is what was left behind."""
        if self._follower and self._listener.has_heard and not hurry and self._job.seconds_to_finish > _BRIEF_SECONDS:
            hurry = not self._has_finished(self._follower)
        leftover = self._pod.remove(at_once=hurry or not self._listener.has_heard)
        if self._follower:
            self._follower.wait(HEARTBEAT_SECONDS)
        self._listener.close()
        last_words = self._listener.error or self._listener.last_text or self._bad_exit
        if self._listener.has_heard and last_words and not self._listener.has_heard_the_end:
            self._context.recorder.warn(f"the pod {self.name} ended with: {last_words}")
        return leftover

    def _has_finished(self, follower: Task[None]) -> bool:
        """An undo would not wait for so long."""
        context = self._context
        with suppress(ChaosError, Cancelled):
            context.api.delete(PODS, context.namespace, self.name, {})
            return context.cancel.interruptible(partial(follower.wait, grace_seconds_for(self._job)))
        return False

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
        while not self._pod.removed.is_set():
            try:
                # Asked first, so that the log is then read to its end.
                pod = self._pod.read()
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
            self._pod.removed.wait(POLL_SECONDS)


@contextmanager
def running(
    pods: Sequence[Agent], leftovers: list[str], load_mebibytes: int = 0, hurries: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    try:
        for pod in pods:
            pod.create(load_mebibytes)
        for pod in pods:
            pod.await_start()
        yield
    finally:
        leftovers += filter(None, in_parallel(lambda pod: pod.remove(hurries()), pods, len(pods)))


def ask(
    work: Work[JobT, MessageT],
    job: JobT,
    seconds: float,
    context: Context,
    leftovers: list[str],
    agent_for: AgentFor,
    on_message: Callable[[MessageT], None],
) -> str:
    """For a job that ends by itself within that time. The answer is the error with which it ended."""
    listener, ended = Listener(work, on_message, lambda: None), clock.new_flag()
    with running([agent_for(context, job, listener, lambda why: ended.set())], leftovers):
        context.cancel.interruptible(partial(ended.wait, seconds))
    return listener.error
