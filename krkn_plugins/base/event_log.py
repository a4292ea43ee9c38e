"""The one event log of a run."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from krkn_plugins.base import clock
from krkn_plugins.model.events import Event, Fact, Level, Note, Subject

Listener = Callable[[Event], None]


class EventLog:
    """Every listener gets every event, in the same order. None may block: an undo would wait for it."""

    def __init__(self, listeners: Iterable[Listener]) -> None:
        self._listeners = tuple(listeners)
        self._lock = threading.Lock()

    def append(self, event: Event) -> None:
        with self._lock:
            for listener in self._listeners:
                listener(event)


@dataclass(frozen=True)
class Recorder:
    """The log as one document writes to it."""

    log: EventLog
    subject: Subject

    def record(self, fact: Fact, at: float | None = None, replayed: bool = False) -> None:
        self.log.append(Event(clock.now() if at is None else at, self.subject, fact, replayed))

    def note(self, text: str) -> None:
        self.record(Note(text))

    def error(self, text: str) -> None:
        self.record(Note(text, Level.ERROR))

    def warn(self, text: str) -> None:
        self.record(Note(text, Level.WARNING))
