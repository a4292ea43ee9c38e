"""The command of `--check`. Only the caller can make one, since no key of a document leads here."""

import os
from dataclasses import replace
from typing import ClassVar

from krkn_plugins.base.event_log import EventLog
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.session import Session
from krkn_plugins.middleware.load import Load
from krkn_plugins.model import events
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.spec import parse

_FIGURES = (events.LoadStarted, events.LoadSliced, events.Outage, events.LoadEnded)


class Check(Load):
    depth = Load.depth + 1
    runs_here: ClassVar[bool] = True
    is_in_documents = False

    def session(self, context: Context, measured: Measurements) -> Session:
        """A scenario's report has the figures of one load, so they are its own `load`'s if it has that too."""
        if not measured.has_load:
            return super().session(context, measured)

        def pass_on(event: events.Event) -> None:
            if not isinstance(event.fact, _FIGURES):
                context.recorder.log.append(event)

        return super().session(replace(context, recorder=replace(context.recorder, log=EventLog([pass_on]))), measured)


def check_of(command: object, timeout: object, spelt: tuple[str, str]) -> Check:
    """`spelt` has the names of the two as the caller knows them."""
    if command is None:
        raise InputError(f"{spelt[1]}: needs {spelt[0]}")
    if isinstance(command, str) and not command.strip():
        raise InputError(f"{spelt[0]}: is empty; give a command or leave it out")
    words = [command] if isinstance(command, os.PathLike) else command
    if isinstance(words, list | tuple):
        words = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in words]
    fields = {"command": words, "requests": {"timeout": timeout}}
    return parse(Check, fields, lambda path: spelt["requests" in path])
