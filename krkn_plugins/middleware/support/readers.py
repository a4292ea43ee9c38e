"""Reads probes from wherever each is to leave."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext

from krkn_plugins.base import clock
from krkn_plugins.cluster.exec import Commands
from krkn_plugins.faults.base.context import Context
from krkn_plugins.middleware.support.agent_pod import AgentPod, Origin
from krkn_plugins.middleware.support.probes import Probe, Reading, job_of
from krkn_plugins.model.errors import Unreachable
from krkn_plugins.model.objects import Json

_SLACK_SECONDS = 5

Read = Callable[[Probe], Reading]


@contextmanager
def reading(
    probes: Sequence[Probe], interval: float | None, context: Context, leftovers: list[str], dry_run: bool
) -> Iterator[Read]:
    """A pod reads its probes every `interval`, or else once, and each call gives the latest that is new."""
    remote = [each for each in probes if each.origin is Origin.CLUSTER]
    readings: list[clock.Queue[Json]] = [clock.new_queue() for _ in remote]
    commands = Commands(context.api, context.recorder.warn)

    def read(probe: Probe) -> Reading:
        if probe.origin is Origin.HERE:
            return probe.read(context.api, context.namespace, commands)
        if dry_run:
            return Reading(True, "it was not read, since a dry run starts no pod")
        queue = next(queue for each, queue in zip(remote, readings, strict=True) if each is probe)
        if not (found := clock.take_all(queue, probe.timeout + (probe.interval_among(interval) or 0) + _SLACK_SECONDS)):
            raise Unreachable("the pod that reads it has gone silent")
        # An abort condition must not miss a failure that came between two calls.
        latest = next((each for each in found if each.get("holds") is False and probe.aborts), found[-1])
        if "error" in latest:
            raise Unreachable(latest["error"])
        return Reading(latest["holds"], latest["message"])

    def on_message(message: Json) -> None:
        if "probe" in message:
            readings[message["probe"]].put(message)

    job = job_of(remote) | {"interval": interval}
    with closing(commands), AgentPod(context, job, on_message, leftovers) if remote and not dry_run else nullcontext():
        yield read
