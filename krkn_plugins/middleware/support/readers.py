"""Reads probes from wherever each is to leave."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.exec import Commands
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import Job, Listener, Work
from krkn_plugins.load.agent_manifest import GIVEN_PREFIX
from krkn_plugins.load.agent_pod import AgentFor, AgentPod, running
from krkn_plugins.load.spec import Origin
from krkn_plugins.middleware.support.abort_condition import AbortCondition
from krkn_plugins.middleware.support.probes import Probe, Reading
from krkn_plugins.model.errors import Unreachable, explain
from krkn_plugins.model.masking import masked
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.secret import shown_url

_SLACK_SECONDS = 5
_LOST = "some readings of the probes did not arrive in time from the pod that made them"

Read = Callable[[Probe], Reading]


class ProbeJob(Job):
    """It has probes or conditions."""

    probes: tuple[Probe, ...] = ()
    conditions: tuple[AbortCondition, ...] = ()
    interval: float | None = None


@dataclass(frozen=True)
class ProbeRead:
    position: int
    reading: Reading | None = None
    error: str = ""
    """Why there is no reading."""
    warning: str = ""


def _read_in_the_pod(job: ProbeJob, say: Callable[[ProbeRead], None], finish: Cancel) -> None:
    probes = job.probes or job.conditions

    hidden = partial(masked, secrets=list(_given_values()))

    def keep_reading(position: int) -> None:
        interval = probes[position].interval_among(job.interval)
        is_unchecked = bool(job.conditions)
        while True:
            next_at = clock.Deadline(interval or 0)
            warning = ""
            try:
                if is_unchecked:
                    job.conditions[position].check_spelling()
                    is_unchecked, warning = False, job.conditions[position].spelling_warning()
                found = probes[position].read_over_network()
                say(ProbeRead(position, found._replace(message=hidden(found.message)), warning=hidden(warning)))
            except Exception as error:
                say(ProbeRead(position, error=hidden(explain(error))))
            if not interval:
                return
            finish.sleep(next_at.remaining)

    finish.interruptible(partial(in_parallel, keep_reading, range(len(probes)), len(probes)))


def _given_values() -> Iterator[str]:
    """What the kubelet has read from Secrets. A probe would otherwise show its URL."""
    for name, value in os.environ.items():
        if name.startswith(GIVEN_PREFIX):
            yield value
            with suppress(ValueError):
                yield shown_url(value.strip())


READ_PROBES = Work("probes", ProbeJob, ProbeRead, _read_in_the_pod)


@contextmanager
def reading(
    probes: Sequence[Probe],
    interval: float | None,
    context: Context,
    measured: Measurements,
    in_turn: bool = False,
    agent_for: AgentFor = AgentPod,
) -> Iterator[Read]:
    """A pod reads its probes every `interval`, or else once. Each call gives the latest that is new, or the next."""
    remote = [each for each in probes if each.origin is Origin.CLUSTER]
    queues: list[clock.Queue[ProbeRead]] = [clock.new_queue() for _ in remote]
    commands = Commands(context.api, context.recorder.warn)

    def read(probe: Probe) -> Reading:
        if probe.origin is Origin.HERE:
            return probe.read(context.api, context.namespace, commands)
        if measured.dry_run:
            return Reading(True, "it was not read, since a dry run starts no pod")
        queue = next(queue for each, queue in zip(remote, queues, strict=True) if each is probe)
        with suppress(Empty):
            found = queue.get(timeout=probe.timeout + (probe.interval_among(interval) or 0) + _SLACK_SECONDS)
            # An abort condition must not miss a failure that came between two calls.
            while queue.qsize() and not in_turn and not (probe.aborts and found.reading and not found.reading.holds):
                found = queue.get()
            if not found.reading:
                raise Unreachable(found.error)
            return found.reading
        raise Unreachable("the pod that reads it has gone silent")

    def on_read(found: ProbeRead) -> None:
        if found.warning:
            context.recorder.warn(found.warning)
        queues[found.position].put(found)

    def on_loss() -> None:
        if (in_turn or remote[0].aborts) and _LOST not in measured.doubts:
            measured.doubts.append(_LOST)

    pods = []
    if remote and not measured.dry_run:
        job = ProbeJob.model_validate({"conditions" if remote[0].aborts else "probes": remote, "interval": interval})
        listener = Listener(READ_PROBES, on_read, on_loss)
        pods.append(agent_for(context, job, listener, lambda why: None))
    with closing(commands), running(pods, measured.leftovers):
        yield read
    for queue in queues:
        if not all(each.reading and each.reading.holds for each in clock.take_all(queue, 0)):
            on_loss()
