"""One agent's pod that does many jobs, each of which would otherwise start a pod. They arrive on its standard input."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from pydantic import BaseModel

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.attachment import Attachment
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.context import Context, Sharing
from krkn_plugins.load.agent import HURRY, Job, Listener, Work, carry_out, order_for
from krkn_plugins.load.agent_manifest import CONTAINER, grace_seconds_for
from krkn_plugins.load.agent_pod import Agent, AgentPod, as_a_variable
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.secret import Secret, secrets_in_the_cluster, with_secrets_in_place
from krkn_plugins.runtime.secret_values import reveal

_POLL_SECONDS = 0.02
_PATIENCE_AFTER_A_SIGNAL_SECONDS = 15


class _Request(BaseModel):
    job: int
    order: str = ""
    """Without one, the job is to finish."""
    hurry: bool = False


class _AllJobs(Job):
    """What their pod must have from its start."""

    secrets: tuple[Secret, ...] = ()

    def with_room_for(self, job: Job) -> "_AllJobs":
        return _AllJobs(
            needs_clients=self.needs_clients or job.needs_clients,
            seconds_to_finish=max(self.seconds_to_finish, job.seconds_to_finish),
            secrets=tuple(dict.fromkeys([*self.secrets, *secrets_in_the_cluster(job).values()])),
        )

    def is_like(self, other: "_AllJobs") -> bool:
        return (self.needs_clients, self.secrets) == (other.needs_clients, other.secrets)


@dataclass(frozen=True)
class JobLine:
    job: int
    text: str


def taking_jobs(works: Sequence[Work[Any, Any]] = (), lines: Iterable[str] = ()) -> Work[_AllJobs, JobLine]:
    """The pod's end."""

    def take_jobs(_job: _AllJobs, say: Callable[[JobLine], None], finish: Cancel) -> None:
        jobs: dict[int, tuple[Task[None], Cancel]] = {}

        def start(request: _Request) -> None:
            own = Cancel()
            work = partial(carry_out, works, request.order, lambda text: say(JobLine(request.job, text)), own)
            jobs[request.job] = Task(work), own

        def read() -> None:
            for request in map(_Request.model_validate_json, filter(str.strip, lines)):
                finish.check()
                if request.order:
                    start(request)
                else:
                    jobs[request.job][1].request(HURRY if request.hurry else "its run")

        try:
            finish.interruptible(read)
        finally:
            for _, own in list(jobs.values()):
                own.request("the end of its pod")
            for task, _ in list(jobs.values()):
                task.wait()

    return Work("jobs", _AllJobs, JobLine, take_jobs)


class SharedAgent:
    """The run's end. Its pod starts with the first job, and again if it has gone or lacks what a job needs."""

    def __init__(self, context: Context, sharing: Sharing, load_mebibytes: int) -> None:
        self._context, self._sharing, self._load_mebibytes = context, sharing, load_mebibytes
        self._pod: AgentPod | None = None
        self._input: Attachment | None = None
        self._jobs: dict[int, _Job] = {}
        self._numbers, self._starting = count(), clock.new_lock()
        self._leftovers: list[str] = []
        self._has = _AllJobs()

    def agent_for(self, context: Context, job: Job, listener: Listener[Any], on_end: Callable[[str], None]) -> Agent:
        with self._starting:
            needs, is_open = self._has.with_room_for(job), self._input and self._input.is_open
            if not self._sharing.is_refused and not (is_open and (self._jobs or needs.is_like(self._has))):
                self._start(needs)
            if not (self._input and self._input.is_open and needs.is_like(self._has)):
                return AgentPod(context, job, listener, on_end)
            number = next(self._numbers)
            self._jobs[number] = _Job(number, self._input, context, job, listener, on_end)
            return self._jobs[number]

    def remove(self) -> list[str]:
        """What was left behind."""
        if self._input:
            self._input.close()
        if self._pod and (leftover := self._pod.remove(hurry=bool(self._jobs))):
            self._leftovers.append(leftover)
        self._pod = self._input = None
        return self._leftovers

    def _start(self, needs: _AllJobs) -> None:
        self.remove()
        # Each job's own listener notices a lost line.
        listener = Listener(taking_jobs(), self._hear, on_loss=lambda: None)
        self._pod = pod = AgentPod(self._context, needs, listener, self._end_jobs, takes_input=True)
        try:
            pod.create(self._load_mebibytes)
        except ApiError as error:
            if error.status not in (400, 403, 422):
                raise
            self._sharing.give_up(self._context, error)
        else:
            pod.await_start()
            self._has = needs
            self._input = self._sharing.attach(self._context, pod.name, CONTAINER)
        if not self._input:
            self.remove()

    def _hear(self, line: JobLine) -> None:
        if job := self._jobs.get(line.job):
            job.hear(line.text)
            if job.has_ended:
                del self._jobs[line.job]

    def _end_jobs(self, why: str) -> None:
        if self._input:
            self._input.close()
        while self._jobs:
            self._jobs.popitem()[1].end(why or "its pod has ended")


class _Job:
    def __init__(
        self,
        number: int,
        pods_input: Attachment,
        context: Context,
        job: Job,
        listener: Listener[Any],
        on_end: Callable[[str], None],
    ) -> None:
        self._number, self._input, self._context, self._job = number, pods_input, context, job
        self._listener, self._on_end = listener, on_end
        self._ended, self._why_ended = clock.new_flag(), ""

    @property
    def has_ended(self) -> bool:
        return self._ended.is_set()

    def create(self, load_mebibytes: int) -> None:
        order = order_for(self._listener.work, with_secrets_in_place(self._job.as_data(), reveal, as_a_variable))
        self._input.send(_Request(job=self._number, order=order).model_dump_json())

    def await_start(self) -> None:
        deadline = clock.Deadline(self._context.options.start_timeout)
        while not self._listener.has_heard:
            if self.has_ended or deadline.passed:
                raise ChaosError(f"the pod from which requests were to leave sent none: {self._why_ended or 'silence'}")
            self._context.cancel.sleep(_POLL_SECONDS)

    def remove(self, hurry: bool = False) -> str:
        with suppress(ChaosError):
            self._input.send(_Request(job=self._number, hurry=hurry).model_dump_json())
        deadline, cancel = clock.Deadline(grace_seconds_for(self._job)), self._context.cancel
        with suppress(Cancelled):
            cancel.interruptible(partial(self._ended.wait, deadline.remaining))
        if not self._ended.wait(min(max(0, deadline.remaining), _PATIENCE_AFTER_A_SIGNAL_SECONDS)):
            # It must not go on sending.
            self._input.close()
            self.end("its pod did not answer")
        self._listener.close()
        return ""

    def hear(self, text: str) -> None:
        if not self.has_ended:
            self._listener.hear(text)
            if self._listener.has_heard_the_end or self._listener.error:
                self.end(self._listener.error)

    def end(self, why: str) -> None:
        if not self.has_ended:
            self._why_ended = why
            self._on_end(why)
            self._ended.set()
