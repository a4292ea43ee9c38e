"""Where a load leaves from: this process, or pods."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Protocol
from urllib.parse import urlsplit

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import HURRY, SILENCE, Job, Listener, Work
from krkn_plugins.load.agent_pod import AgentFor, ask, running
from krkn_plugins.load.client import Client, client_for, find_client, known_client
from krkn_plugins.load.generator import Generator
from krkn_plugins.load.ledger import Batch
from krkn_plugins.load.spec import LoadSpec
from krkn_plugins.load.writes.jobs import remove_scratch
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.secret import AnyUrl
from krkn_plugins.runtime.secret_values import reveal_url

_SCHEME_SECONDS = 10


class Receiver(Protocol):
    """Senders go by number, and each calls from a thread of its own."""

    def on_batch(self, sender: int, batch: Batch) -> None: ...

    def on_loss(self, sender: int) -> None: ...

    def on_end(self, sender: int, why: str = "") -> None: ...

    def awaits_answers(self) -> bool: ...


Send = Callable[[Cancel, Cancel], str | None]
"""Takes a request to finish and one to abandon. It returns why it ended sooner, if it did."""


@contextmanager
def from_here(
    send: Send, on_end: Callable[[str], None], cancel: Cancel, awaits_answers: Callable[[], bool]
) -> Iterator[None]:
    finish, abandon = Cancel(), Cancel()

    def send_and_end() -> None:
        why = None
        try:
            why = send(finish, abandon)
        finally:
            on_end(why or "")

    task = Task(send_and_end)
    try:
        yield
    finally:
        (finish if awaits_answers() else abandon).request("the end of the tick")
        with cancel.calling(partial(abandon.request, "the end of the run")):
            task.result()


class LoadJob(Job):
    load: LoadSpec
    sender: int
    clock_offset: float
    """How far the API server's clock is ahead of the run's. A node's is taken to agree with the API server's."""
    mark: str = ""


def _send(job: LoadJob, say: Callable[[Batch], None], finish: Cancel) -> None:
    abandon, client = Cancel(), client_for(job.load)
    with finish.calling(lambda: abandon.request(HURRY) if finish.reason == HURRY else None):
        Generator(client, say, job.sender, job.clock_offset, job.mark).run(finish, abandon)
    if client.scratch and finish.reason == SILENCE:
        remove_scratch(job.load, [job.mark], lambda _: None, Cancel())
        raise ChaosError(f"it heard nothing more from its run, and so removed the {client.scratch}")


SEND_LOAD = Work("load", LoadJob, Batch, _send)


class SchemeJob(Job):
    url: AnyUrl


def _tell_the_scheme(job: SchemeJob, say: Callable[[str], None], finish: Cancel) -> None:
    try:
        scheme = urlsplit(reveal_url(job.url)).scheme
    except InputError:
        scheme = ""
    if not (scheme and find_client(scheme)):
        raise ChaosError("its value is not a URL with a scheme that a load can send, such as http://HOST/PATH")
    say(scheme)


TELL_THE_SCHEME = Work("scheme", SchemeJob, str, _tell_the_scheme)


def client_class_of(spec: LoadSpec, context: Context, leftovers: list[str], agent_for: AgentFor) -> type[Client]:
    """Only a pod can see a URL that is in a Secret. It tells the scheme, which decides the sender's image."""
    if found := known_client(spec):
        return found
    schemes, job = list[str](), SchemeJob(url=spec.given_url)
    error = ask(TELL_THE_SCHEME, job, _SCHEME_SECONDS, context, leftovers, agent_for, schemes.append)
    if not (found := find_client(schemes[0]) if schemes else None):
        raise ChaosError(f"load.url: the Secret {spec.given_url.content}: {error or 'its pod said nothing'}")
    return found


@contextmanager
def from_pods(
    specs: Mapping[int, LoadSpec],
    needs_clients: bool,
    mark: str,
    receiver: Receiver,
    context: Context,
    leftovers: list[str],
    agent_for: AgentFor,
) -> Iterator[None]:
    """One for each sender. Their specs may be the same, which its pods then share."""
    clock_offset, pods = context.api.now() - clock.now(), []
    for sender, spec in specs.items():
        job = LoadJob(
            load=spec,
            sender=sender % spec.pods,
            clock_offset=clock_offset,
            mark=mark,
            needs_clients=needs_clients,
            seconds_to_finish=spec.timeout,
        )
        listener = Listener(SEND_LOAD, partial(receiver.on_batch, sender), partial(receiver.on_loss, sender))
        pods.append(agent_for(context, job, listener, partial(receiver.on_end, sender)))

    def hurries() -> bool:
        """A journey could wait for minutes."""
        return any(each.waits for each in specs.values()) and not receiver.awaits_answers()

    with running(pods, leftovers, max(each.mebibytes_of_a_sender for each in specs.values()), hurries):
        yield
