"""Where a load leaves from: this process, or pods."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import Listener, Work
from krkn_plugins.load.agent_pod import AgentFor, running
from krkn_plugins.load.client import Client, client_for
from krkn_plugins.load.generator import Generator
from krkn_plugins.load.ledger import Batch
from krkn_plugins.load.spec import LoadSpec
from krkn_plugins.model.spec import Spec


class Receiver(Protocol):
    """Senders go by number, and each calls from a thread of its own."""

    def on_batch(self, sender: int, batch: Batch) -> None: ...

    def on_loss(self, sender: int) -> None: ...

    def on_end(self, sender: int, why: str = "") -> None: ...


@contextmanager
def from_here(client: Client, receiver: Receiver, cancel: Cancel, awaits_answers: Callable[[], bool]) -> Iterator[None]:
    finish, abandon = Cancel(), Cancel()
    generator = Generator(client, partial(receiver.on_batch, 0))
    task = Task(partial(generator.run, finish, abandon), on_done=partial(receiver.on_end, 0))
    try:
        yield
    finally:
        (finish if awaits_answers() else abandon).request("the end of the tick")
        with cancel.calling(partial(abandon.request, "the end of the run")):
            task.result()


class LoadJob(Spec):
    load: LoadSpec
    sender: int
    clock_offset: float
    """How far the API server's clock is ahead of the run's. A node's is taken to agree with the API server's."""


def _send(job: LoadJob, say: Callable[[Batch], None], finish: Cancel) -> None:
    Generator(client_for(job.load), say, job.sender, job.clock_offset).run(finish, Cancel())


SEND_LOAD = Work("load", LoadJob, Batch, _send)


@contextmanager
def from_pods(
    specs: Sequence[LoadSpec], receiver: Receiver, context: Context, leftovers: list[str], agent_for: AgentFor
) -> Iterator[None]:
    """One for each spec. They may be the same, which its pods then share."""
    clock_offset, pods = context.api.now() - clock.now(), []
    for sender, spec in enumerate(specs):
        job = LoadJob(load=spec, sender=sender % spec.pods, clock_offset=clock_offset)
        listener = Listener(SEND_LOAD, partial(receiver.on_batch, sender), partial(receiver.on_loss, sender))
        pods.append(agent_for(context, job, listener, partial(receiver.on_end, sender)))
    with running(pods, leftovers, specs[0].mebibytes_of_a_sender):
        yield
