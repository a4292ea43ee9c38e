"""The run's end of reading back: one read after another, by a job and maybe by a command in a pod."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from queue import Empty

from krkn_plugins.base import clock
from krkn_plugins.cluster.exec import Commands
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import Listener
from krkn_plugins.load.agent_pod import AgentFor, running
from krkn_plugins.load.pod_command import PodCommand, end_of
from krkn_plugins.load.writes.ids import Ids, Read, Tally
from krkn_plugins.load.writes.jobs import READ_BACK, ReadJob
from krkn_plugins.model.errors import ChaosError

_COMMAND_SECONDS = 60
# A read that sends a request for each id is the slowest.
_SLOWEST_READ_SECONDS, _SECONDS_A_WRITE = 120, 0.1


@contextmanager
def reading(job: ReadJob, context: Context, leftovers: list[str], agent_for: AgentFor) -> Iterator[Callable[[], Read]]:
    """Yields what waits for the next read. That raises ChaosError if there will be none."""
    heard: clock.Queue[Read | ChaosError] = clock.new_queue()
    command = job.load.read_back.exec if job.load.read_back else None

    def on_end(why: str) -> None:
        heard.put(ChaosError(why or "its reader has ended"))

    def next_read() -> Read:
        seconds = job.load.timeout + _SLOWEST_READ_SECONDS + _SECONDS_A_WRITE * job.writes
        try:
            read = context.cancel.interruptible(partial(heard.get, timeout=seconds))
        except Empty:
            raise ChaosError(f"its reader said nothing for {seconds:.0f}s") from None
        if isinstance(read, ChaosError):
            raise read
        # The job has then only written the marker.
        return _read_by(command, Ids(job.mark, job.series), context) if command and not read.problem else read

    agent = agent_for(context, job, Listener(READ_BACK, heard.put, on_loss=lambda: None), on_end)
    with running([agent], leftovers, hurries=lambda: True):
        yield next_read


def _read_by(command: PodCommand, markers: Ids, context: Context) -> Read:
    with closing(Commands(context.api, context.recorder.warn, keeps_all=True)) as commands:
        try:
            if not (place := command.place(context.api, context.namespace)):
                return Read(problem="no running pod matches readBack.exec")
            run = partial(commands.run, place, list(command.command), _COMMAND_SECONDS)
            status, output = context.cancel.interruptible(run)
        except ChaosError as error:
            return Read(problem=str(error))
    if status:
        return Read(problem=f"its command in Pod {place.pod} exited with {status}: {end_of(output)}")
    tally = Tally(markers)
    tally.add(output)
    return tally.as_read()
