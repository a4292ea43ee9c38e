"""Both ends of the protocol between a run and its agent: an order in one argument, and numbered lines in its log."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.base.tasks import Task
from krkn_plugins.model.errors import Cancelled, ChaosError, without_foreign_text
from krkn_plugins.model.objects import Json
from krkn_plugins.model.spec import Spec

VERSION = 5
HEARTBEAT_FILE = "/run/krkn-plugins/heartbeat"
ENDS_AFTER_SILENCE_SECONDS = 30
HURRY = "a run that awaits no answers"
"""The reason with which a job is told to finish at once."""
SILENCE = "the silence of its run"
_OTHER_RELEASE = "the image and the run are of different releases; build and push the images again"


class Job(Spec):
    needs_clients: bool = False
    """Whether its pod runs the image with the large libraries."""
    seconds_to_finish: float = 0
    """That what is under way may still take once it is told to."""


JobT = TypeVar("JobT", bound=Job)
MessageT = TypeVar("MessageT")


@dataclass(frozen=True)
class Work(Generic[JobT, MessageT]):
    """One thing that an agent can do. `do` runs in the pod until it is done, or is told to finish."""

    name: str
    job: type[JobT]
    message: type[MessageT]
    do: Callable[[JobT, Callable[[MessageT], None], Cancel], None]


class _Order(BaseModel):
    version: int
    work: str
    job: Json


class _Line(BaseModel):
    """A log that is opened again starts from its first line, and one that was rotated has lost some."""

    number: int
    version: int = 1
    message: Any = None
    """The first line and the last have none."""
    error: str = ""
    """With which the work ended."""


def order_for(work: Work[Any, Any], job: Json) -> str:
    return json.dumps(_Order(version=VERSION, work=work.name, job=job).model_dump())


def serve(
    works: Sequence[Work[Any, Any]],
    text: str,
    write: Callable[[str], None],
    heartbeat: Callable[[], str],
    finish: Cancel,
) -> None:
    """The pod's end."""
    Task(partial(_finish_without_heartbeat, heartbeat, finish))
    carry_out(works, text, write, finish)


def carry_out(works: Sequence[Work[Any, Any]], text: str, write: Callable[[str], None], finish: Cancel) -> None:
    try:
        order = _Order.model_validate_json(text)
        [work] = (each for each in works if each.name == order.work and order.version == VERSION)
        job = work.job.model_validate(order.job)
    except ValueError:
        raise ChaosError(_OTHER_RELEASE) from None
    numbers, writing, messages = count(), threading.Lock(), TypeAdapter(work.message)

    def say(message: object, error: str = "") -> None:
        with writing:
            plain = message and messages.dump_python(message, mode="json", exclude_defaults=True)
            line = _Line(number=next(numbers), version=VERSION, message=plain, error=error)
            write(line.model_dump_json(exclude_defaults=True))

    say(None)
    try:
        with suppress(Cancelled):
            work.do(job, say, finish)
    except Exception as error:
        say(None, without_foreign_text(error))
        raise ChaosError(without_foreign_text(error)) from None
    say(None)


def _finish_without_heartbeat(heartbeat: Callable[[], str], finish: Cancel) -> None:
    last, deadline = "", clock.Deadline(ENDS_AFTER_SILENCE_SECONDS)
    while not deadline.passed:
        finish.sleep(1)
        with suppress(OSError):
            if (beat := heartbeat()) != last:
                last, deadline = beat, clock.Deadline(ENDS_AFTER_SILENCE_SECONDS)
    finish.request(SILENCE)


class Listener(Generic[MessageT]):
    """The run's end."""

    def __init__(
        self, work: Work[Any, MessageT], on_message: Callable[[MessageT], None], on_loss: Callable[[], None]
    ) -> None:
        self.work, self._on_message, self._on_loss = work, on_message, on_loss
        self._messages = TypeAdapter(work.message)
        self._next_number = 0
        self.has_heard_the_end = False
        self.error = ""
        self.last_text = ""
        """The last line that was not of the protocol, such as an error."""

    @property
    def has_heard(self) -> bool:
        return self._next_number > 0

    def hear(self, text: str) -> None:
        try:
            line = _Line.model_validate_json(text)
        except ValidationError:
            self.last_text = text[:300]
            return
        if line.version != VERSION:
            raise ChaosError(_OTHER_RELEASE)
        if line.number < self._next_number:
            return
        if line.number > max(self._next_number, 1):
            self._on_loss()
        self._next_number = line.number + 1
        if line.error:
            self.error = line.error
        elif line.message is not None:
            try:
                message = self._messages.validate_python(line.message)
            except ValidationError:
                raise ChaosError(_OTHER_RELEASE) from None
            self._on_message(message)
        elif line.number:
            self.has_heard_the_end = True

    def close(self) -> None:
        if self.has_heard and not self.has_heard_the_end:
            self._on_loss()
